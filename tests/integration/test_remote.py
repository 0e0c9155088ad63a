"""Remote storage at sizes and over times that the quick tests cannot afford."""

import contextlib
import os
import signal
import threading

import conftest
import feedline
import remote_fixtures as shared
from fault_proxy import failing
from remote_fixtures import batches_of, noise_samples, run_epoch, write_shards
from support import digest, run, small_recipe

runtime_dir, isolated = conftest.runtime_dir, shared._isolated
site, minio, proxy_to, s3 = shared.site, shared.minio, shared.proxy_to, shared.s3


def test_a_listing_of_several_pages_is_whole_and_spares_later_requests(s3, minio, tmp_path):
    for index, (image, _) in enumerate(noise_samples(2, 8) * 1003):
        path = tmp_path / f"paged/{index % 2}/{index} +=é.jpg"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(image if index else b"")
    minio.upload(tmp_path / "paged", "paged")
    minio.s3.put_object(Bucket="paged", Key="0/", Body=b"")
    assert run_epoch("s3://paged", batch_size=128) == run_epoch(tmp_path / "paged", batch_size=128)
    assert sum("continuation-token" in request.target for request in s3.requests) >= 2
    assert not any(request.body_bytes == 1 for request in s3.requests)


def test_four_daemons_with_a_cache_of_a_tenth_fetch_a_window_shuffle_about_once(
    s3, minio, tmp_path
):
    write_shards(tmp_path / "shards", noise_samples(64, 150) * 100, 8)
    size = sum(path.stat().st_size for path in (tmp_path / "shards").iterdir())
    minio.upload(tmp_path / "shards", "window")
    index = ["index", "imagenet-eval", "--data=s3://window/*.tar", "--set=storage.cache_size=0"]
    assert run(*index, "-o", tmp_path / "listing").returncode == 0
    sampler = {"shuffle": True, "window": 256, "block": 16, "streams": 4, "group": 8}
    content = small_recipe(sampler=sampler, storage={"cache_size": size // 10})

    def epoch(data):
        options = {"data": data, "world_size": 4, "shared": False, "threads": 1, "prefetch": 3}
        with contextlib.ExitStack() as stack:
            ranks = [
                stack.enter_context(feedline.Loader(content, rank=r, **options)) for r in range(4)
            ]
            return [list(map(digest, step)) for step in zip(*ranks, strict=True)]

    s3.requests.clear()
    assert epoch(tmp_path / "listing") == epoch(tmp_path / "shards/*.tar")
    assert 0.95 * size < s3.body_bytes < 1.3 * size


def test_failures_an_outage_and_a_killed_daemon_change_no_byte(site, s3):
    s3.delay, s3.rule = 0.05, failing(0.05)
    content, seen = small_recipe(storage={"cache_size": "2M"}), []
    with feedline.Loader(content, data="s3://data/large/*.tar") as loader:
        for batch in loader:
            seen.append((loader.address, digest(batch)))
            if len(seen) == 10:
                s3.is_down = True
                threading.Timer(30, setattr, (s3, "is_down", False)).start()
            if len(seen) in (11, 50):  # once during the outage, and once after it
                os.kill(loader.stats()["pid"], signal.SIGKILL)
    with feedline.Loader(content, data=site / "large/*.tar") as loader:
        assert seen == batches_of(loader)
