"""Files that vanish in the middle of an epoch, and descriptors that run out."""

import contextlib
import os
import resource
import shutil
import socket
import subprocess
import tarfile

import psutil
import pytest

import feedline
from support import PROGRAM, digest, save_recipe, small_recipe, start_python, stream, wait_until

OUT_OF_DESCRIPTORS = "oo many open files"


@contextlib.contextmanager
def moved_away(path):
    path.rename(path.with_name(".away"))
    yield
    path.with_name(".away").rename(path)


@contextlib.contextmanager
def cut_short(path):
    contents = path.read_bytes()
    os.truncate(path, len(contents) // 2)
    yield
    path.write_bytes(contents)


@pytest.mark.parametrize(
    ("source", "victim", "harm", "words"),
    [
        ("tree", "tree/class3/00039.jpg", moved_away, r"00039\.jpg: No such file"),
        ("tree", "tree/class3", moved_away, r"class3/\d+\.jpg: No such file"),
        ("tree", "tree", moved_away, r"tree/class\d/\d+\.jpg: No such file"),
        ("tree.tar", "tree.tar", moved_away, r"tree\.tar:.*jpg: No such file"),
        ("tree.tar", "tree.tar", cut_short, r"tree\.tar:.*jpg: the shard .* is now truncated"),
    ],
)
def test_the_epoch_goes_on_when_what_vanished_is_back(tree, tmp_path, source, victim, harm, words):
    shutil.copytree(tree, tmp_path / "tree")
    with tarfile.open(tmp_path / "tree.tar", "w") as tar:
        tar.add(tree, "tree")
    content = small_recipe(sampler={"shuffle": False}, source={"index_cache": tmp_path / "index"})
    with feedline.Loader(content, data=tmp_path / source, prefetch=1) as loader:
        expected = stream(loader, 5)
    with feedline.Loader(content, data=tmp_path / source, prefetch=1) as loader:
        batches = iter(loader)
        seen = [digest(next(batches))]
        with harm(tmp_path / victim), pytest.raises(feedline.Error, match=words):
            seen.extend(map(digest, batches))
        assert len(seen) < 5
        assert [*seen, *map(digest, batches)] == expected


@pytest.fixture
def recipe_file(tree, tmp_path):
    return save_recipe(tmp_path / "r.yaml", small_recipe(source={"path": tree}))


@pytest.fixture
def expected(recipe_file):
    with feedline.Loader(recipe_file) as loader:
        return stream(loader, 5)


def limit_descriptors(count, pid=0):
    resource.prlimit(pid, resource.RLIMIT_NOFILE, (count, count))


@pytest.mark.parametrize("bind", ["local", "tcp://127.0.0.1:*"])
def test_a_daemon_with_too_few_descriptors_says_so_or_serves(recipe_file, expected, bind):
    for limit in range(4, 200):
        with subprocess.Popen(
            ["prlimit", f"--nofile={limit}", PROGRAM, "serve", recipe_file, "--bind", bind],
            stdin=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            text=True,
        ) as daemon:
            try:
                log = daemon.stderr.readline() + daemon.stderr.readline()
                if "serving on" not in log:
                    assert (daemon.wait(), OUT_OF_DESCRIPTORS in log) == (1, True), log
                    continue
                with feedline.Loader("r", endpoint=log.split()[-4], timeout=20) as loader:
                    assert stream(loader, 5) == expected
                return
            except feedline.Error as error:
                if OUT_OF_DESCRIPTORS not in str(error):
                    raise
            finally:
                daemon.kill()
    pytest.fail("the daemon never served")


@pytest.mark.parametrize("bind", [None, "tcp://127.0.0.1:*"])
def test_a_daemon_outlasts_more_connections_than_it_has_descriptors(
    serve, recipe_file, expected, bind
):
    daemon = serve(recipe_file, bind=bind)
    process = psutil.Process(daemon.process.pid)
    limit = process.num_fds() + 30
    limit_descriptors(limit, process.pid)
    scheme, _, place = daemon.endpoint.partition("://")
    with feedline.Loader("r", endpoint=daemon.endpoint, prefetch=1, timeout=20) as loader:
        batches = iter(loader)
        with contextlib.ExitStack() as crowd:
            for _ in range(60):
                if scheme == "ipc":
                    crowd.enter_context(socket.socket(socket.AF_UNIX)).connect(place)
                else:
                    crowd.enter_context(socket.create_connection(place.split(":")))
            wait_until(lambda: OUT_OF_DESCRIPTORS in daemon.log)
            with pytest.raises(feedline.Error, match=OUT_OF_DESCRIPTORS):
                next(batches)
        wait_until(lambda: process.num_fds() < limit - 20)
        assert list(map(digest, batches)) == expected
    with feedline.Loader("r", endpoint=daemon.endpoint, timeout=20) as newcomer:
        assert stream(newcomer, 5) == expected
    assert daemon.stop() == 0


TRAINER = """
import os, resource, sys, feedline
from support import stream
recipe, endpoint = sys.argv[1], sys.argv[2] or None
_, most = resource.getrlimit(resource.RLIMIT_NOFILE)
for spare in range(40):
    resource.setrlimit(resource.RLIMIT_NOFILE, (3 + spare, most))
    try:
        with feedline.Loader(recipe, endpoint=endpoint, timeout=10) as loader:
            print(*stream(loader, 5))
            break
    except feedline.Error as error:
        print(error)
resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
print(len(os.listdir("/proc/self/fd")) - 1, "descriptors")
"""


@pytest.mark.parametrize("private", [False, True])
def test_a_trainer_with_too_few_descriptors_is_told_so(serve, recipe_file, expected, private):
    arguments = (recipe_file, "") if private else ("r", serve(recipe_file).endpoint)
    with start_python(TRAINER, *arguments, stdin=subprocess.DEVNULL) as trainer:
        *errors, digests, left_open = trainer.stdout.read().splitlines()
    assert trainer.returncode == 0
    assert errors
    assert [error for error in errors if OUT_OF_DESCRIPTORS not in error] == []
    assert (digests.split(), left_open) == (expected, "3 descriptors")


def test_a_trainer_that_runs_out_of_descriptors_can_go_on_later(serve, recipe_file, expected):
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    with feedline.Loader("r", endpoint=serve(recipe_file).endpoint, prefetch=1) as loader:
        batches = iter(loader)
        seen = [digest(next(batches))]
        try:
            resource.setrlimit(resource.RLIMIT_NOFILE, (8, limits[1]))
            with pytest.raises(feedline.Error, match=OUT_OF_DESCRIPTORS):
                seen.extend(map(digest, batches))
        finally:
            resource.setrlimit(resource.RLIMIT_NOFILE, limits)
        assert [*seen, *map(digest, batches)] == expected
