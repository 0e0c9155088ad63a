"""Each sample gets the bytes of its own object, a listing loses none, and no secret shows."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

import feedline
from fault_proxy import STALL, Reply
from remote_fixtures import noise_samples, run_epoch, write_shards
from support import run, small_recipe, wait_until

MASKED = {"fields": ("images", "masks", "labels")}


def digests(batches):
    return [digest for _, digest in batches]


@pytest.mark.parametrize("ending", ["", "/"])
@pytest.mark.parametrize("place", ["local", "http", "s3"])
def test_a_parts_masks_are_found_wherever_they_lie(site, web, s3, place, ending):
    def epoch(masks):
        parts = [{"path": f"{site}/tree", "masks": masks}] * 2
        return run_epoch(None, small_recipe(source={"parts": parts}), **MASKED)

    top = {"local": site, "http": web.url, "s3": "s3://data"}[place]
    assert epoch(f"{top}/masks{ending}") == epoch(f"{site}/masks")


@pytest.mark.parametrize("path", ["list.csv", "tree.zip", "parquet/{000..001}.parquet"])
@pytest.mark.parametrize("place", ["http", "s3"])
def test_remote_parts_may_be_saved_without_their_secrets(site, web, s3, tmp_path, place, path):
    def content(top, query=""):
        return small_recipe(source={"parts": [{"path": f"{top}/{path}{query}"}] * 2})

    remote = content(web.url, "?sig=HIDDEN") if place == "http" else content("s3://data")
    local = run_epoch(None, content(site))
    assert run_epoch(None, remote) == local
    (tmp_path / "recipe.yaml").write_text(json.dumps(remote))
    done = run("index", tmp_path / "recipe.yaml", "-o", tmp_path / "saved")
    assert done.returncode == 0, done.stderr
    shown = run("explain", tmp_path / "recipe.yaml").stdout + done.stdout + done.stderr
    assert "HIDDEN" not in shown + (tmp_path / "saved").read_text("latin-1")
    assert run_epoch(tmp_path / "saved") == local


@pytest.mark.parametrize("place", ["http", "s3"])
def test_fields_may_be_remote(site, web, s3, place):
    content = small_recipe(source={"fields": {"number": {"from": "cls", "type": "int64"}}})
    local, remote = (
        run_epoch(f"{top}/shards/{{000..003}}.tar", content, fields=("images", "number"))
        for top in (site, web.url if place == "http" else "s3://data")
    )
    assert remote == local


@pytest.mark.parametrize("name", ["token", "sig", "st", "id"])
def test_rows_that_differ_only_in_their_query_are_different_objects(web, tmp_path, name):
    images = [image.ljust(4000, b"\0") for image, _ in noise_samples(8, 24)]
    web.rule = lambda request: Reply(200, body=images[int(request.target[-1])])
    for index, image in enumerate(images):
        (tmp_path / f"{index}.jpg").write_bytes(image)
    for file, row in ("local", "{}.jpg"), ("remote", f"{web.url}/get?{name}={{}}"):
        rows = "".join(f"{row.format(index)},{index}\n" for index in range(8))
        (tmp_path / f"{file}.csv").write_text("path,label\n" + rows)
    assert digests(run_epoch(tmp_path / "remote.csv")) == digests(run_epoch(tmp_path / "local.csv"))


def test_a_file_that_two_queries_fit_is_refused(web):
    paths = [f"{web.url}/shards/{{000..001}}.tar?v=1", f"{web.url}/shards/{{002..003}}.tar?v=2"]
    with pytest.raises(feedline.Error, match="different queries"):
        run_epoch(None, small_recipe(source={"parts": [{"path": path} for path in paths]}))


def test_a_rows_query_never_becomes_part_of_a_masks_name(web, tmp_path):
    (tmp_path / "list.txt").write_text(f"{web.url}/tree/class1/00005.jpg?token=HIDDEN.b 0\n")
    content = small_recipe(source={"masks": f"{web.url}/masks/class1"})
    with pytest.raises(feedline.Error, match=r"source\.mask_column") as refusal:
        run_epoch(tmp_path / "list.txt", content, **MASKED)
    assert "HIDDEN" not in str(refusal.value)
    assert not any("/masks/" in request.target for request in web.requests)


@pytest.mark.parametrize(
    "url",
    [
        "{scheme}me:HIDDEN#2@{host}/list.csv",
        "{scheme}me:HIDDEN/2@{host}/list.csv",
        "{scheme}me:HIDDEN?2@{host}/list.csv",
        "s3://key:HIDDEN/2@data/list.csv",
    ],
)
def test_a_password_that_breaks_its_url_is_not_shown(web, s3, url):
    with pytest.raises(feedline.Error) as refusal:
        run_epoch(url.format(scheme="http://", host=web.url.removeprefix("http://")))
    assert "HIDDEN" not in str(refusal.value)


def test_a_query_after_a_space_is_not_shown(site, web, tmp_path):
    name = next((site / "tree/class 3+é").glob("0*.jpg")).relative_to(site)
    (tmp_path / "list.csv").write_text(f"path,label\n{web.url}/{name}?sig=HIDDEN,0\n")
    options = {"data": tmp_path / "list.csv", "fields": ("paths",), "last_batch": "partial"}
    with feedline.Loader(small_recipe(), **options) as loader:
        shown = str(list(loader))
    assert name.name in shown
    assert "HIDDEN" not in shown


def test_a_token_in_the_clear_passes_no_proxy(web, nginx, proxy_to, monkeypatch):
    between = proxy_to(nginx)
    monkeypatch.setenv("http_proxy", between.url)
    monkeypatch.setenv("FEEDLINE_HTTP_TOKEN", "made-up")
    run_epoch(f"{web.url}/shards/000.tar")
    assert web.requests
    assert not between.requests


def test_a_password_follows_no_redirect_to_another_server(web, nginx, proxy_to):
    other = proxy_to(nginx)
    web.rule = lambda request: Reply(302, {"location": other.url + request.target})
    run_epoch(web.url.replace("//", "//me:HIDDEN@") + "/list.csv")
    assert {request.headers.get("authorization") for request in other.requests} == {None}


def test_a_change_shows_when_a_whole_answer_follows_a_cached_block(site, web, tmp_path):
    """A content delivery network ignores the range of an object that it has yet to fetch."""
    samples, url = noise_samples(2, 400), f"{web.url}/replaced/000.tar"
    write_shards(site / "replaced", samples, 1)
    run("index", "imagenet-eval", "--data", url, "--set=storage.cache_size=0", "-o", tmp_path / "a")
    with feedline.Loader(small_recipe(), data=url, last_batch="partial") as loader:
        len(loader)  # which reads the first image, in whose last block the second starts
        write_shards(site / "replaced", samples[::-1], 1)
        whole = Reply(200, {"etag": "new"}, (site / "replaced/000.tar").read_bytes())
        web.rule = lambda request: whole
        with pytest.raises(feedline.Error, match="has changed"):
            list(loader)


def page(folders, rest=""):
    entries = "".join(f"<CommonPrefixes><Prefix>{f}</Prefix></CommonPrefixes>" for f in folders)
    return Reply(200, body=f"<ListBucketResult>{entries}{rest}</ListBucketResult>".encode())


def paging(prefix, first, second):
    """A rule that answers for the listing of one folder."""

    def rule(request):
        if request.target.endswith(f"max-keys=1000&prefix={prefix}"):
            return second if "continuation-token" in request.target else first
        return None

    return rule


MORE = "<NextContinuationToken>t</NextContinuationToken>"
CUT = "<IsTruncated>true</IsTruncated>"
CLASSES = ["tree/class 3+é/", "tree/class0/", "tree/class1/", "tree/class2/"]


@pytest.mark.parametrize(
    "pages",
    [
        (page(CLASSES[:2], MORE + CUT), page(CLASSES[1:])),
        (page(CLASSES[:2], MORE), page(CLASSES[2:])),
        (page([], MORE + CUT), page(CLASSES)),
    ],
    ids=["a folder on both", "only a token", "an empty page"],
)
def test_pages_give_each_class_once(site, s3, pages):
    s3.rule = paging("tree%2F", *pages)
    assert run_epoch("s3://data/tree") == run_epoch(site / "tree")
    assert any("continuation-token" in request.target for request in s3.requests)


def test_a_lost_page_does_not_pass_for_the_end_of_a_glob(s3):
    s3.rule = paging("", page(["shards/"], MORE + CUT), Reply(404))
    with pytest.raises(feedline.Error, match="cannot list the bucket"):
        run_epoch("s3://data/*/000.tar")


@pytest.mark.parametrize("is_reindexing", [False, True])
def test_a_daemon_stops_during_an_outage(site, web, serve, is_reindexing):
    url, shard = f"{web.url}/large/000.tar", (site / "large/000.tar").read_bytes()
    daemon = serve("r=imagenet-eval", "--data", url, "--set=storage.cache_size=0")
    web.requests.clear()

    def rule(request):
        if not is_reindexing or len(web.requests) > 1:
            return STALL
        first, last = map(int, request.headers["range"].removeprefix("bytes=").split("-"))
        headers = {"etag": "new", "content-range": f"bytes {first}-{last}/{len(shard)}"}
        return Reply(206, headers, shard[first : last + 1])

    web.rule = rule
    with (
        feedline.Loader("r", endpoint=daemon.endpoint, batch_size=8, timeout=1) as loader,
        ThreadPoolExecutor(1) as pool,
    ):
        epoch = pool.submit(list, loader)
        wait_until(lambda: web.in_flight > 0 and len(web.requests) > 1)
        assert daemon.stop() == 0
        assert isinstance(epoch.exception(), feedline.Error)
