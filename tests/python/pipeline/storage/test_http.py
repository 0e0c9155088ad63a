"""Datasets over HTTP and HTTPS, from nginx."""

import json
import os

import psutil
import pytest

import feedline
from fault_proxy import Reply
from remote_fixtures import batches_of, noise_samples, run_epoch, traffic, write_shards
from support import digest, recipe, run, small_recipe

SHARDS, LARGE = "shards/{000..003}.tar", "large/{000..002}.tar"
NO_CACHE = {"cache_size": 0}


@pytest.mark.parametrize("path", [SHARDS, "list.csv", "tree.zip", "parquet/{000..001}.parquet"])
def test_every_layout_has_the_local_fingerprint_and_bytes(site, web, path):
    assert run_epoch(f"{web.url}/{path}") == run_epoch(f"{site}/{path}")


def test_masks_and_a_root_may_be_urls_under_a_local_list(site, web, tmp_path):
    names = sorted(path.relative_to(site / "tree") for path in site.glob("tree/*/*"))
    (tmp_path / "list.tsv").write_text("".join(f"{name}\t0\n" for name in names))
    local, remote = (
        run_epoch(
            tmp_path / "list.tsv",
            small_recipe(source={"root": f"{top}/tree", "masks": f"{top}/masks"}),
            fields=("images", "masks"),
        )
        for top in (site, web.url)
    )
    assert remote == local


def test_parts_may_be_local_and_remote(site, web):
    local, mixed = (
        run_epoch(
            None, small_recipe(source={"parts": [{"path": f"{site}/{SHARDS}"}, {"path": other}]})
        )
        for other in (f"{site}/large/000.tar", f"{web.url}/large/000.tar?sig=made-up")
    )
    assert mixed == local


def test_a_run_resumes_on_the_other_copy(site, web):
    with feedline.Loader(small_recipe(), data=f"{site}/{SHARDS}") as loader:
        batches = iter(loader)
        next(batches)
        state, rest = loader.state_dict(), list(map(digest, batches))
    with feedline.Loader(small_recipe(), data=f"{web.url}/{SHARDS}") as loader:
        loader.load_state_dict(state)
        assert list(map(digest, loader)) == rest


def test_hundreds_of_reads_are_in_flight_on_few_threads_and_kept_connections(site, web):
    for index in range(600):
        os.link(site / "tree/class1/00005.jpg", site / f"many-{index}.jpg")
    (site / "many.txt").write_text(
        "".join(f"many-{index}.jpg {index % 2}\n" for index in range(600))
    )
    content = small_recipe(storage=NO_CACHE)
    with feedline.Loader(content, data=f"{web.url}/many.txt", batch_size=200, threads=2) as loader:
        daemon = psutil.Process(loader.stats()["pid"])
        web.delay = 0.5
        batches_of(loader)
        assert daemon.num_threads() < 25
        assert web.connections <= 257 + traffic(loader)["hedges"] < len(web.requests)
    assert web.most_in_flight >= 200


def test_storage_reads_bounds_the_requests_in_flight(web):
    web.delay = 0.01
    with feedline.Loader(small_recipe(storage={"reads": 3}), data=f"{web.url}/list.csv") as loader:
        batches_of(loader)
        assert 2 <= web.most_in_flight <= 3 + traffic(loader)["hedges"]


def test_neighboring_samples_share_requests(web):
    content = recipe({"resize": [8, 8]}, batch={"size": 200}, storage=NO_CACHE)
    with feedline.Loader(content, data=f"{web.url}/{LARGE}") as loader:
        len(loader)
        web.requests.clear()
        batches_of(loader)
    assert len(web.requests) < web.body_bytes / (3 * 32768)


def test_shards_are_indexed_with_few_reads_and_only_once(site, web, tmp_path):
    index = ["index", "imagenet-eval", f"--data={web.url}/{LARGE}", "--set=storage.cache_size=0"]
    assert run(*index, "-o", tmp_path / "first").returncode == 0
    assert len(web.requests) <= 3 * 12
    web.requests.clear()
    assert run(*index, "-o", tmp_path / "second").returncode == 0
    assert web.body_bytes < 4 * 32768


def test_a_remote_listing_starts_without_a_scan(site, web, tmp_path, monkeypatch):
    done = run("index", "imagenet-eval", "--data", f"{web.url}/{LARGE}", "-o", site / "a.listing")
    assert done.returncode == 0, done.stderr
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "another host"))
    web.requests.clear()
    with feedline.Loader(
        small_recipe(), data=f"{web.url}/a.listing", last_batch="partial"
    ) as loader:
        assert len(loader) == 75
        assert web.body_bytes < 200_000
        assert batches_of(loader) == run_epoch(f"{site}/{LARGE}")
    done = run("index", "imagenet-eval", "--data", site / "tree", "-o", f"{web.url}/b.listing")
    assert "save the listing as a local file" in done.stderr


def test_the_timeout_counts_time_without_progress(site, web):
    write_shards(site / "slow", noise_samples(2, 16) * 40, 80)
    web.delay = 0.25
    content = small_recipe(storage={"reads": 4})
    with feedline.Loader(content, data=f"{web.url}/slow/{{000..079}}.tar", timeout=4) as loader:
        assert len(loader) == 10


@pytest.mark.parametrize("header", ["", "url,label\n"])
def test_a_list_of_urls_is_not_looked_up_under_each_delimiter(site, web, tmp_path, header):
    names = sorted(path.relative_to(site) for path in site.glob("tree/*/000??.jpg"))
    rows = [f"{web.url}/{names[row % len(names)]},{row % 2}\n" for row in range(40)]
    (tmp_path / "list.csv").write_text(header + "".join(rows))
    with feedline.Loader(small_recipe(), data=tmp_path / "list.csv") as loader:
        assert loader.num_samples == 40
    assert sum(request.status == 404 for request in web.requests) <= 3


def test_answers_that_a_file_is_missing_are_progress(web, tmp_path):
    """The listing looks for eight of the files, one after the other."""
    rows = [f"{web.url}/absent/{row}.jpg,{row % 2}\n" for row in range(40)]
    (tmp_path / "list.csv").write_text("".join(rows))
    web.delay = 0.5
    with feedline.Loader(small_recipe(), data=tmp_path / "list.csv", timeout=3) as loader:
        assert loader.num_samples == 40
    assert len(web.requests) * web.delay > 3


def test_a_server_that_ignores_ranges_works_through_the_cache(site, web):
    web.dropped_headers = {"range"}
    assert run_epoch(f"{web.url}/{LARGE}") == run_epoch(f"{site}/{LARGE}")
    assert len(web.requests) <= 2 * 3
    with pytest.raises(feedline.Error, match=r"ignores ranges.*storage\.cache_size"):
        run_epoch(f"{web.url}/large/000.tar", small_recipe(storage=NO_CACHE))


@pytest.mark.parametrize(
    ("path", "words"),
    [
        ("tree/", "HTTP cannot list a folder"),
        ("shards/*.tar", "HTTP cannot list a folder"),
        ("shards/{000..004}.tar", r"shards/004.tar: there is no such object \(HTTP 404\)"),
        ("absent.csv", "absent.csv: there is no such object"),
    ],
)
def test_a_wrong_url_is_explained(web, path, words):
    with pytest.raises(feedline.Error, match=words):
        run_epoch(f"{web.url}/{path}")


@pytest.mark.parametrize(
    ("data", "words"), [("gs://bucket/a", "storage.endpoint"), ("s3:/bucket/a", "pathlib")]
)
def test_what_is_no_url_of_ours_is_explained(data, words):
    with pytest.raises(feedline.Error, match=words):
        run_epoch(data)


def test_https_verifies_the_certificate(site, nginx, monkeypatch):
    for name in "SSL_CERT_FILE", "CURL_CA_BUNDLE", "REQUESTS_CA_BUNDLE":
        monkeypatch.delenv(name, raising=False)
    with pytest.raises(feedline.Error, match="cannot verify the server's certificate"):
        run_epoch(f"{nginx.secure_url}/{SHARDS}")
    monkeypatch.setenv("SSL_CERT_FILE", str(nginx.certificate))
    assert run_epoch(f"{nginx.secure_url}/{SHARDS}") == run_epoch(f"{site}/{SHARDS}")
    with pytest.raises(feedline.Error, match="redirects to http, which is not followed"):
        run_epoch(f"{nginx.secure_url}/downgrade/a.tar")


def tokens(proxy):
    return {request.headers.get("authorization") for request in proxy.requests}


def test_the_token_follows_a_redirect_only_on_its_own_server(
    site, nginx, web, proxy_to, monkeypatch
):
    monkeypatch.setenv("FEEDLINE_HTTP_TOKEN", "made-up\n")
    other = proxy_to(nginx)

    def redirect(request):
        _, step, rest = request.target.split("/", 2)
        return Reply(302, {"location": f"/next/{rest}" if step == "old" else f"{other.url}/{rest}"})

    web.rule = redirect
    assert run_epoch(f"{web.url}/old/{SHARDS}") == run_epoch(f"{site}/{SHARDS}")
    assert (tokens(web), tokens(other)) == ({"Bearer made-up"}, {None})
    web.rule = lambda request: Reply(302, {"location": request.target})
    with pytest.raises(feedline.Error, match="more than 10 redirects"):
        run_epoch(f"{web.url}/list.csv")


def test_the_token_goes_to_a_rows_server_only_if_that_is_named(web, tmp_path, monkeypatch):
    monkeypatch.setenv("FEEDLINE_HTTP_TOKEN", "made-up")
    (tmp_path / "list.txt").write_text(f"{web.url}/tree/class1/00005.jpg 0\n")
    run_epoch(tmp_path / "list.txt")
    assert tokens(web) == {None}
    web.requests.clear()
    monkeypatch.setenv("FEEDLINE_HTTP_TOKEN_HOST", "127.0.0.1")
    run_epoch(tmp_path / "list.txt")
    assert tokens(web) == {"Bearer made-up"}


def all_that_shows(data, proxy, tmp_path, capfd):
    """Of a run that works and one that is denied, with the files that they leave."""
    with feedline.Loader(
        small_recipe(), data=data, fields=("paths",), last_batch="partial"
    ) as loader:
        shown = [list(loader), loader.state_dict(), loader.stats(), loader.address, repr(loader)]
    for command in ["check"], ["explain"], ["index", "-o", tmp_path / "saved"]:
        shown.append(run(*command, "imagenet-eval", "--data", data))
    proxy.rule = lambda request: Reply(403)
    with pytest.raises(feedline.Error, match="access is denied") as denial:
        run_epoch(data)
    shown = [getattr(each, "stdout", each) for each in shown] + [
        getattr(each, "stderr", "") for each in shown
    ]
    files = [path for path in tmp_path.rglob("*") if path.is_file() and path != data]
    text = json.dumps([shown, str(denial.value), capfd.readouterr()])
    return text + "".join(path.read_text("latin-1") for path in files)


def test_a_sources_query_and_password_are_sent_but_never_shown(web, tmp_path, capfd):
    data = web.url.replace("//", "//me:HIDDEN@") + f"/{SHARDS}?sv=1&sig=HIDDEN%2B"
    shown = all_that_shows(data, web, tmp_path, capfd)
    assert all(request.target.endswith("?sv=1&sig=HIDDEN%2B") for request in web.requests)
    assert tokens(web) == {"Basic bWU6SElEREVO"}
    assert f"{web.url}/shards/000.tar" in shown
    assert (tmp_path / "saved").exists()
    assert "HIDDEN" not in shown


def test_a_rows_signature_is_never_shown_or_saved(web, tmp_path, capfd):
    rows = [f"{web.url}/tree/class1/{n:05}.jpg?X-Amz-Signature=HIDDEN,{n}\n" for n in (5, 9)]
    (tmp_path / "list.csv").write_text("path,label\n" + "".join(rows))
    shown = all_that_shows(tmp_path / "list.csv", web, tmp_path, capfd)
    assert "which a saved listing must not hold" in shown
    assert "HIDDEN" not in shown


def test_a_list_whose_later_rows_are_urls_has_many_reads_in_flight(site, web, tmp_path):
    names = [path.relative_to(site) for path in sorted(site.glob("tree/class?/000*.jpg"))]
    rows = [f"{site}/{names[0]},0"] * 100 + [f"{web.url}/{name},1" for name in names]
    (tmp_path / "list.csv").write_text("\n".join(["path,label", *rows]))
    with feedline.Loader(
        small_recipe(), data=tmp_path / "list.csv", batch_size=len(rows), threads=1
    ) as loader:
        len(loader)
        assert not web.requests
        web.delay = 1
        next(iter(loader))
    assert web.most_in_flight > 16


@pytest.mark.parametrize("expiry", [Reply(403), Reply(503), Reply(200, body=b"Sign in")], ids=str)
def test_a_redirect_is_remembered_until_its_url_expires(site, nginx, web, proxy_to, expiry):
    other, ticket = proxy_to(nginx), "?first"
    web.rule = lambda request: Reply(302, {"location": other.url + request.target + ticket})
    other.rule = lambda request: None if request.target.endswith(ticket) else expiry
    local, uncached = run_epoch(site / "large/000.tar"), small_recipe(storage=NO_CACHE)
    with feedline.Loader(uncached, data=f"{web.url}/large/000.tar") as loader:
        assert batches_of(loader) == local
        assert len(web.requests) < 3 < len(other.requests)
        ticket = "?second"
        loader.set_epoch(0)
        assert batches_of(loader) == local
        assert other.requests[-1].target.endswith(ticket)
