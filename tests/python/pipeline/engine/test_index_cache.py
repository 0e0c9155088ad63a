"""Seek indexes on disk serve later runs, and whatever happens to their file changes no byte."""

import contextlib
import mmap
import os
import random
import resource
import shutil
import signal
import tarfile
import time
import zipfile

import pytest
from PIL import Image

import feedline
from support import ALL_FIELDS, recipe, run, stream, write_tree

CROPS = recipe({"random_resized_crop": {"size": 48}}, sampler={"shuffle": True})
FILES, STEPS = 40, 5  # of an epoch


@pytest.fixture
def cache(cache_home):
    return cache_home / "feedline/index/seek-1.cache"


@pytest.fixture(scope="module")
def expected(tree):
    """Three epochs, by libjpeg-turbo alone."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("FEEDLINE_DISABLE", "index")
        with open_loader(tree) as loader:
            return stream(loader, 3 * STEPS)


def open_loader(data, content=CROPS, **options):
    return feedline.Loader(content, data=data, fields=ALL_FIELDS, prefetch=1, **options)


def figures(loader):
    return loader.stats()["recipes"][0]


def wait_for(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def make_ahead(data, *more):
    done = run("index", "imagenet-train", "--data", data, "--seek", *more)
    assert done.returncode == 0, done.stderr
    return done.stdout


@contextlib.contextmanager
def pinned(loader):
    """Keeps the file's data in memory. Linux may evict a page at any time, and a daemon then makes
    that index again rather than wait for the disk."""
    map_locked = 0x2000
    with contextlib.ExitStack() as stack:
        file = stack.enter_context(open(figures(loader)["index_cache"]["path"], "rb")).fileno()
        end = 0
        with contextlib.suppress(OSError):  # which is how the last seek says that no data follows
            while True:
                start = os.lseek(file, end, os.SEEK_DATA)
                end = os.lseek(file, start, os.SEEK_HOLE)
                flags = mmap.MAP_SHARED | map_locked
                stack.enter_context(
                    mmap.mmap(file, end - start, flags, mmap.PROT_READ, offset=start)
                )
        yield


def assert_makes_no_index(loader):
    with pinned(loader):
        batches = stream(loader, len(loader))
    assert figures(loader)["index_cache_hits"] >= len(loader.labels)
    assert loader.stats()["index_entries"] == figures(loader)["index_cache"]["stored"] == 0
    return batches


def test_a_later_run_makes_no_index(tree, expected, cache):
    with open_loader(tree) as loader:
        assert stream(loader, STEPS) == expected[:STEPS]
    with open_loader(tree) as loader:
        assert assert_makes_no_index(loader) == expected[:STEPS]
        kept = figures(loader)["index_cache"]
    assert (kept["path"], kept["size"], kept["problem"]) == (str(cache), 10 << 30, "")
    assert 0 < kept["bytes"] < cache.stat().st_blocks * 512 < 1 << 20


def test_indexes_serve_any_recipe_and_container(tree, tmp_path):
    assert f"{FILES} seek indexes made, 0 found" in make_ahead(tree)
    with (
        tarfile.open(tmp_path / "a.tar", "w") as tar,
        zipfile.ZipFile(tmp_path / "a.zip", "w") as z,
    ):
        for path in sorted(tree.rglob("*.jpg")):
            tar.add(path, path.relative_to(tree))
            z.write(path, path.relative_to(tree), zipfile.ZIP_DEFLATED)
    other = recipe({"center_crop": 32}, seed=5, source={"split": {"part": "train"}})
    for data in tmp_path / "a.tar", tmp_path / "a.zip":
        with open_loader(data, other) as loader:
            assert_makes_no_index(loader)


def test_running_daemons_share_them_and_a_kill_loses_none(tree, expected):
    with open_loader(tree) as first, open_loader(tree) as second:
        stream(first, STEPS)
        wait_for(lambda: figures(first)["index_cache"]["stored"] >= FILES)
        assert_makes_no_index(second)
        with pinned(first):
            os.kill(first.stats()["pid"], signal.SIGKILL)
            assert stream(first, 2 * STEPS) == expected[STEPS:]
        assert first.stats()["index_entries"] == 0


def test_files_beyond_the_memory_are_read_by_the_indexes_on_disk(tree, expected, monkeypatch):
    monkeypatch.setenv("FEEDLINE_DISABLE", "index_memory")
    with open_loader(tree) as loader:
        stream(loader, STEPS)
        wait_for(lambda: figures(loader)["index_cache"]["stored"] >= FILES)
        before = figures(loader)["index_cache_hits"]
        with pinned(loader):
            assert stream(loader, 2 * STEPS) == expected[STEPS:]
        assert figures(loader)["index_cache_hits"] - before >= FILES
        assert loader.stats()["index_entries"] == 0


def flip_bits(cache):
    rng, size = random.Random(0), cache.stat().st_size
    with cache.open("r+b") as file:
        for _ in range(30):
            file.seek(place := size - 1 - rng.randrange(20_000))
            byte = file.read(1)[0]
            file.seek(place)
            file.write(bytes([byte ^ 1 << rng.randrange(8)]))


HARMS = {
    "flipped": flip_bits,
    "cut": lambda cache: os.truncate(cache, cache.stat().st_size - 10_000),
    "emptied": lambda cache: os.truncate(cache, 0),
    "overwritten": lambda cache: cache.write_bytes(random.Random(0).randbytes(100_000)),
    "deleted": lambda cache: shutil.rmtree(cache.parent),
}


@pytest.mark.parametrize("harm", HARMS)
def test_harm_during_a_run_costs_no_pixel_and_is_mended(tree, expected, cache, harm):
    make_ahead(tree)
    with open_loader(tree) as loader:
        pid = loader.stats()["pid"]
        batches = stream(loader, STEPS)
        wait_for(lambda: figures(loader)["images_computed"] > FILES + 7)  # the prefetched batch
        HARMS[harm](cache)
        assert batches + stream(loader, 2 * STEPS) == expected
        assert loader.stats()["pid"] == pid
        assert (loader.stats()["index_entries"] > 0) == (harm != "deleted")
    made = FILES if harm == "deleted" else 0
    assert f" {made} seek indexes made" in make_ahead(tree)


def test_a_file_that_changed_gets_a_new_index(tmp_path):
    write_tree(tmp_path, 8, sides=(200, 200))
    make_ahead(tmp_path)
    write_tree(tmp_path, 8, sides=(200, 200), seed=1)
    assert "8 seek indexes made, 0 found" in make_ahead(tmp_path)


@pytest.mark.parametrize(
    ("variables", "source", "problem"),
    [
        ({}, {"index_cache_size": 0}, "size is set to 0"),
        ({"FEEDLINE_INDEX_CACHE_SIZE": "0"}, {}, "size is set to 0"),
        ({"FEEDLINE_DISABLE": "index"}, {}, "FEEDLINE_DISABLE"),
        ({"XDG_CACHE_HOME": "", "HOME": ""}, {}, "set source.index_cache"),
        ({"XDG_CACHE_HOME": "/dev/null"}, {}, "Not a directory"),
    ],
)
def test_without_the_cache_a_run_goes_on_and_says_why(
    tree, expected, cache, monkeypatch, variables, source, problem
):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    with open_loader(tree, CROPS | {"source": source}) as loader:
        assert stream(loader, STEPS) == expected[:STEPS]
        assert problem in figures(loader)["index_cache"]["problem"]
    command = ["imagenet-train", "--data", tree]
    command += [word for key in source for word in ("--set", f"source.{key}={source[key]}")]
    assert problem in run("check", *command).stdout
    refused = run("index", *command, "--seek")
    assert refused.returncode == 1
    assert problem in refused.stderr
    assert not cache.exists()


def test_the_bound_holds_and_check_tells_of_it(tmp_path):
    (tmp_path / "data/a").mkdir(parents=True)
    Image.new("L", (1024, 1024)).save(first := tmp_path / "data/a/0.jpg")  # its index has 24 KB
    for number in range(1, 60):
        first.with_stem(str(number)).write_bytes(first.read_bytes() + bytes([number]))
    command = ["imagenet-train", "--data", tmp_path / "data"]
    command += ["--set", f"source.index_cache={tmp_path / 'here'}"]
    cache = tmp_path / "here/seek-1.cache"
    assert f"kept in {cache}: 0 B of 10 GiB used" in run("check", *command).stdout
    assert not cache.parent.exists()

    refused = run("index", *command, "--seek", "--set", "source.index_cache_size=1M")
    assert refused.returncode == 1
    assert "too small" in refused.stderr
    assert 1 << 19 < cache.stat().st_size <= 1 << 20
    assert "of 1.0 MiB used" in run("check", *command).stdout
    # A second run has room for the rest only by overwriting what it has just found.
    assert "replace the oldest" in run("index", *command, "--seek").stdout
    enough = run("index", *command, "--seek", "--set", "source.index_cache_size=2M")
    assert (enough.returncode, "replace the oldest" in enough.stdout) == (0, False)


def test_under_a_limit_on_addresses_it_is_mapped_only_on_request(tree, cache):
    def index(*more):
        limit = (11 << 30,) * 2  # which the default size would leave too little of
        command = ["index", "imagenet-train", "--data", tree, "--seek", *more]
        return run(*command, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, limit))

    refused = index()
    assert (refused.returncode, "ulimit -v" in refused.stderr, cache.exists()) == (1, True, False)
    assert f"{FILES} seek indexes made" in index("--set", "source.index_cache_size=1M").stdout


@pytest.mark.parametrize("size", ["1000", "2T", "much"])
def test_a_wrong_bound_is_refused(tree, size, monkeypatch):
    command = ["check", "imagenet-train", "--data", tree]
    refused = run(*command, "--set", f"source.index_cache_size={size}")
    assert (refused.returncode, "index_cache_size" in refused.stderr) == (2, True)
    monkeypatch.setenv("FEEDLINE_INDEX_CACHE_SIZE", size)
    refused = run(*command)
    assert (refused.returncode, "FEEDLINE_INDEX_CACHE_SIZE" in refused.stderr) == (2, True)


def test_making_them_ahead_resumes_and_counts_the_other_files(tree, tmp_path):
    data = shutil.copytree(tree, tmp_path / "data")
    Image.new("RGB", (99, 99)).save(data / "class0/a.png")
    Image.new("RGB", (99, 99)).save(data / "class0/b.jpg", progressive=True)
    Image.new("RGB", (9, 9)).save(data / "class0/c.jpg")
    (data / "class0/d.jpg").write_bytes(b"\xff\xd8\xff")
    assert "12 seek indexes made" in make_ahead(tree, "--set", "source.limit=12")
    report = make_ahead(data, "-o", tmp_path / "saved.listing")
    assert "28 seek indexes made, 12 found" in report
    assert "no sequential JPEG: 3" in report
    assert "--files` lists: 1" in report
    assert f"0 seek indexes made, {FILES} found" in make_ahead(tmp_path / "saved.listing")


def test_the_recipes_of_a_daemon_share_a_file_that_they_both_use(tree, serve, tmp_path):
    def recipe_of(name, folder):
        where = f"--set=source.index_cache={tmp_path / folder}"
        return f"{name}=imagenet-eval", "--data", tree, where

    daemon = serve(*recipe_of("a", "one"), *recipe_of("b", "other"), *recipe_of("c", "one"))
    with open(f"/proc/{daemon.process.pid}/maps") as maps:
        mapped = [line.split("/")[-2] for line in maps if "seek-1.cache" in line]
    assert sorted(mapped) == ["one", "other"]
    assert daemon.stop() == 0
