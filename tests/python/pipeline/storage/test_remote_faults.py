"""What the network and the server may do, and what monitoring says of it."""

import itertools
import os
import shutil
import threading
import time

import pytest

import feedline
from fault_proxy import RESET, SHORT_BODY, STALL, Reply, failing
from remote_fixtures import batches_of, noise_samples, run_epoch, traffic, write_shards
from support import run, small_recipe, wait_until

SHARDS, LARGE = "shards/{000..003}.tar", "large/{000..002}.tar"
UNCACHED = small_recipe(storage={"cache_size": 0})


def first_times(count, fault):
    numbers = itertools.count()
    return lambda request: fault if next(numbers) < count else None


@pytest.mark.parametrize("path", [LARGE, "list.csv"])
def test_failing_requests_change_no_byte_and_make_no_bad_sample(site, web, path):
    web.rule = failing(0.05 if path == LARGE else 0.15, seed=1)
    with feedline.Loader(UNCACHED, data=f"{web.url}/{path}") as loader:
        assert batches_of(loader) == run_epoch(f"{site}/{path}")
        assert traffic(loader)["retries"] > 0
        assert loader.stats()["recipes"][0]["bad_samples"] == 0


@pytest.mark.parametrize("fault", [RESET, SHORT_BODY, Reply(408), Reply(429), Reply(502)], ids=str)
def test_each_fault_is_retried_after_longer_and_longer_pauses(site, web, fault):
    web.rule = first_times(4, fault)
    assert run_epoch(f"{web.url}/shards/000.tar") == run_epoch(site / "shards/000.tar")
    assert web.requests[4].time - web.requests[3].time >= 0.16


def test_retry_after_is_honored(web):
    web.rule = first_times(1, Reply(503, {"retry-after": 1}))
    run_epoch(f"{web.url}/shards/000.tar")
    assert web.requests[1].time - web.requests[0].time >= 1


def test_a_straggler_is_asked_for_again(site, web):
    with feedline.Loader(UNCACHED, data=f"{web.url}/list.csv") as loader:
        len(loader)
        web.rule = first_times(1, STALL)
        assert batches_of(loader) == run_epoch(site / "list.csv")
        assert traffic(loader)["hedges"] > 0
        assert traffic(loader)["retries"] == 0


def test_a_cancelled_batch_cancels_its_reads(site, web):
    with feedline.Loader(UNCACHED, data=f"{web.url}/list.csv", timeout=3) as loader:
        len(loader)
        web.rule = lambda request: STALL
        with pytest.raises(feedline.Error, match="no batch within 3 s"):
            next(iter(loader))
        assert web.most_in_flight >= 8
        wait_until(lambda: web.in_flight == 0 and traffic(loader)["requests_in_flight"] == 0)
        web.rule = lambda request: None
        loader.set_epoch(0)
        assert batches_of(loader) == run_epoch(site / "list.csv")


def test_an_outage_is_ridden_out(site, web):
    with feedline.Loader(UNCACHED, data=f"{web.url}/{SHARDS}") as loader:
        len(loader)
        web.is_down = True
        threading.Timer(1.5, setattr, (web, "is_down", False)).start()
        assert batches_of(loader) == run_epoch(f"{site}/{SHARDS}")
        assert "reset" in traffic(loader)["last_failure"]


def test_a_timeout_during_an_outage_names_the_server_and_its_failure(web):
    host = web.url.removeprefix("http://")
    with feedline.Loader(UNCACHED, data=f"http://me:HIDDEN@{host}/list.csv", timeout=3) as loader:
        len(loader)
        web.rule = lambda request: Reply(503)
        with pytest.raises(feedline.Error, match="no batch within 3 s") as failure:
            next(iter(loader))
    assert f"its storage is failing: {host}: the server fails (HTTP 503)" in str(failure.value)


def test_an_outage_that_outlasts_the_timeout_of_a_start_gives_its_cause(web):
    web.rule = lambda request: Reply(503)
    with pytest.raises(feedline.Error, match=r"the server fails \(HTTP 503\); gave up after"):
        run_epoch(f"{web.url}/{SHARDS}", timeout=3)


@pytest.mark.parametrize(("status", "words"), [(403, "access is denied"), (404, "no such object")])
def test_a_refused_sample_fails_its_batch_without_a_retry(web, status, words):
    web.rule = lambda request: Reply(status) if "00009" in request.target else None
    with pytest.raises(feedline.Error, match=f"class1/00009.jpg: .*{words}"):
        run_epoch(f"{web.url}/list.csv", batch_size=40, prefetch=1)
    assert sum("00009" in request.target for request in web.requests) == 1


@pytest.mark.parametrize(
    ("dropped", "words"),
    [
        ({"range", "content-length"}, "no Content-Length"),
        ({"content-range"}, "does not say how large"),
    ],
)
def test_an_answer_that_could_be_cut_unseen_is_refused(web, dropped, words):
    web.dropped_headers = dropped
    with pytest.raises(feedline.Error, match=words):
        run_epoch(f"{web.url}/shards/000.tar")


def touch_later(path):
    os.utime(path, (path.stat().st_mtime + 10,) * 2)


def test_a_shard_may_be_uploaded_again_but_not_changed(site, web):
    samples = noise_samples(16, 100)
    write_shards(site / "changing", samples, 1)
    shard = site / "changing/000.tar"
    with feedline.Loader(UNCACHED, data=f"{web.url}/changing/000.tar", prefetch=1) as loader:
        len(loader)
        touch_later(shard)
        assert batches_of(loader) == run_epoch(shard)
        write_shards(site / "changing", samples[::-1], 1)
        with pytest.raises(feedline.Error, match=r"000\.tar.*has changed since it was listed"):
            [list(loader) for _ in range(3)]


def test_a_single_object_that_changes_fails_its_batch_and_a_new_run_sees_it(site, web):
    shutil.copy(site / "tree/class1/00005.jpg", site / "single.jpg")
    (site / "single.txt").write_text("single.jpg 0\n")
    before = run_epoch(f"{web.url}/single.txt")
    with feedline.Loader(UNCACHED, data=f"{web.url}/single.txt", last_batch="partial") as loader:
        len(loader)
        shutil.copy(site / "tree/class1/00009.jpg", site / "single.jpg")
        with pytest.raises(feedline.Error, match=r"single\.jpg: the object has changed"):
            list(loader)
    assert run_epoch(f"{web.url}/single.txt") == run_epoch(site / "single.txt") != before


def test_an_object_without_a_version_is_never_taken_from_an_earlier_runs_cache(site, web):
    web.dropped_headers = {"etag", "last-modified"}
    samples = noise_samples(8, 40)
    for order in samples, samples[::-1]:
        write_shards(site / "unversioned", order, 1)
        assert run_epoch(f"{web.url}/unversioned/000.tar") == run_epoch(
            site / "unversioned/000.tar"
        )


def await_verdict(loader, bottleneck):
    deadline = time.monotonic() + 30
    for _ in itertools.chain.from_iterable(itertools.repeat(loader)):
        verdict = loader.stats()["verdict"]
        if verdict["bottleneck"] == bottleneck:
            return verdict["sentence"]
        assert time.monotonic() < deadline, verdict


@pytest.mark.parametrize(
    ("bottleneck", "network", "storage", "advice"),
    [
        ("storage_latency", {"delay": 0.05}, {"cache_size": 0}, "raise the loader's prefetch"),
        ("storage_bandwidth", {"bytes_per_second": 4e6}, {"cache_size": 0}, "nearer to the data"),
        ("storage_cache", {"delay": 0.05}, {"cache_size": "1M"}, "raise storage.cache_size"),
    ],
)
def test_the_verdict_tells_the_limits_apart(web, bottleneck, network, storage, advice):
    with feedline.Loader(small_recipe(storage=storage), data=f"{web.url}/{LARGE}") as loader:
        len(loader)
        vars(web).update(network)
        assert advice in await_verdict(loader, bottleneck)


def test_the_figures_are_those_that_the_server_saw(web, serve):
    web.delay = 0.02
    daemon = serve("r=imagenet-eval", "--data", f"{web.url}/list.csv")
    with feedline.Loader("r", endpoint=daemon.endpoint, batch_size=8) as loader:
        batches_of(loader)
        wait_until(lambda: traffic(loader)["requests_in_flight"] == 0)
        figures = traffic(loader)
    assert figures["requests"] == len(web.requests)
    assert figures["bytes"] == pytest.approx(web.body_bytes, rel=0.01 + 0.1 * figures["hedges"])
    assert figures["first_byte_seconds"] >= 0.02 * figures["answers"]
    assert figures["cache_hits"] + figures["cache_misses"] >= 40
    assert "requests/s" in run("stats", daemon.endpoint).stdout
