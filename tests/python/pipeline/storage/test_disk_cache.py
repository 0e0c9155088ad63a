"""The disk cache: what it saves, its bound, and what may happen to it."""

import contextlib
import os
import resource
import signal

import numpy as np
import pytest

import feedline
from remote_fixtures import batches_of, run_epoch, traffic
from support import digest, run, small_recipe, wait_until

LARGE = "large/{000..002}.tar"


@pytest.fixture(scope="module")
def local(site):
    return run_epoch(f"{site}/{LARGE}")


@pytest.fixture
def cache_file(tmp_path):
    return tmp_path / "cache/feedline/remote/blocks-1.cache"


def size_of(folder):
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())


@pytest.mark.parametrize(
    ("path", "folder", "objects"), [(LARGE, "large", 3), ("list.csv", "tree", 41)]
)
def test_what_fits_is_fetched_once_and_later_only_confirmed(site, web, path, folder, objects):
    with feedline.Loader(small_recipe(), data=f"{web.url}/{path}") as loader:
        first = batches_of(loader)
        wait_until(lambda: traffic(loader)["requests_in_flight"] == 0)
        before = traffic(loader)
        batches_of(loader)
        wait_until(lambda: traffic(loader)["cache_hits"] > before["cache_hits"])
        assert traffic(loader)["requests"] == before["requests"]
    assert web.body_bytes < 1.03 * size_of(site / folder)
    web.requests.clear()
    assert run_epoch(f"{web.url}/{path}") == first
    assert [request.body_bytes for request in web.requests if request.status != 404] == [
        1
    ] * objects


def test_a_small_cache_keeps_its_bound(web, local, cache_file):
    assert run_epoch(f"{web.url}/{LARGE}", small_recipe(storage={"cache_size": "1M"})) == local
    assert run_epoch(f"{web.url}/{LARGE}") == local, "without a size, it keeps the one that it has"
    assert 0.7 * 2**20 < size_of(cache_file.parent) <= 2**20


def test_a_size_without_its_unit_is_refused():
    done = run("check", "imagenet-eval", "--set", "storage.cache_size=100")
    assert "cache_size must be 0 or at least 1M" in done.stderr


def test_daemons_share_what_any_of_them_has_fetched(site, web, tmp_path):
    index = ["index", "imagenet-eval", f"--data={web.url}/{LARGE}", "--set=storage.cache_size=0"]
    assert run(*index, "-o", tmp_path / "listing").returncode == 0
    with contextlib.ExitStack() as stack:
        first, second = (
            stack.enter_context(feedline.Loader(small_recipe(), data=tmp_path / "listing", seed=n))
            for n in range(2)
        )
        len(second)
        batches_of(first)
        web.requests.clear()
        assert batches_of(second) == run_epoch(f"{site}/{LARGE}", seed=1)
    assert web.body_bytes <= 3


@pytest.mark.parametrize("harm", ["flipped bytes", "cut", "noise"])
def test_a_damaged_cache_only_costs_requests(site, web, local, cache_file, harm):
    content = small_recipe(storage={"cache_size": "16M"})
    run_epoch(f"{web.url}/{LARGE}", content)
    stored = np.fromfile(cache_file, np.uint8)
    if harm == "flipped bytes":
        stored[100::50_000] ^= 1
    elif harm == "noise":
        stored[16:] = np.random.default_rng(0).integers(0, 256, len(stored) - 16)
    stored[: len(stored) // 2 if harm == "cut" else None].tofile(cache_file)
    web.requests.clear()
    assert run_epoch(f"{web.url}/{LARGE}", content) == local
    assert web.body_bytes > size_of(site / "large") / 4


def test_daemons_that_are_killed_while_they_fill_it_leave_it_right(web, local):
    content = small_recipe(storage={"cache_size": "2M"})
    with feedline.Loader(content, data=f"{web.url}/{LARGE}") as loader:
        seen = []
        for batch in loader:
            seen.append((loader.address, digest(batch)))
            if len(seen) % 20 == 0:
                os.kill(loader.stats()["pid"], signal.SIGKILL)
    assert seen == local


def test_a_full_disk_is_logged_once_and_changes_no_byte(web, local, tmp_path, capfd):
    """A limit on the size of files fails writes as a full disk does. Python has the daemon ignore
    the signal that comes with that."""
    index = ["index", "imagenet-eval", f"--data={web.url}/{LARGE}", "--set=storage.cache_size=0"]
    assert run(*index, "-o", tmp_path / "listing").returncode == 0
    content = small_recipe(storage={"cache_size": "16M"})
    with feedline.Loader(content, data=tmp_path / "listing") as loader:
        resource.prlimit(loader.stats()["pid"], resource.RLIMIT_FSIZE, (1_000_000, 1_000_000))
        assert batches_of(loader) == local
    assert capfd.readouterr().err.count("cannot write to the disk cache") == 1
    assert run_epoch(tmp_path / "listing", content) == local


def test_a_cache_that_cannot_be_made_is_done_without(site, web, local, capfd):
    content = small_recipe(storage={"cache": site / "list.csv/cache"})
    assert run_epoch(f"{web.url}/{LARGE}", content) == local
    assert "set storage.cache to a folder that can be written" in capfd.readouterr().err
