"""Ctrl-C, or any signal handler that raises, arrives and costs nothing; nor does an exec."""

import contextlib
import gc
import itertools
import os
import subprocess
import sys
import threading

import psutil
import pytest

import feedline
from support import (
    BUILD,
    child_environment,
    digest,
    interrupt_at,
    small_recipe,
    start_python,
    stream,
    wait_until,
)


@pytest.mark.parametrize("transform", [None, lambda batch, rng: batch], ids=["plain", "transform"])
@pytest.mark.parametrize("step", [0, 2, 4])
def test_an_interrupt_anywhere_in_next_loses_no_batch(tree, transform, step):
    with feedline.Loader(small_recipe(), data=tree, transform=transform) as loader:
        expected = stream(loader, 5)
        for moment in itertools.count():
            loader.set_epoch(0)
            batches = iter(loader)
            got = [next(batches) for _ in range(step)]
            before = loader.state_dict(), loader.address
            try:
                with interrupt_at(moment):
                    got.append(next(batches))
                break
            except KeyboardInterrupt:
                assert (loader.state_dict(), loader.address) == before, moment
            assert list(map(digest, [*got, *batches])) == expected, moment
    assert moment > 30


def test_an_interrupt_anywhere_in_the_constructor_leaves_nothing(tree, runtime_dir):
    gc.collect()
    me = psutil.Process()
    before = me.num_fds()
    for moment in itertools.count():
        try:
            with interrupt_at(moment):
                loader = feedline.Loader(small_recipe(), data=tree)
            break
        except KeyboardInterrupt:
            pass
        assert (me.children(), os.listdir(runtime_dir), me.num_fds()) == ([], [], before), moment
    loader.close()
    assert moment > 30


@pytest.mark.parametrize("framework", ["numpy", "torch"])
def test_dropping_a_batch_a_pass_or_a_loader_runs_no_python(tree, runtime_dir, framework):
    """Python discards what a signal's handler raises in a destructor."""
    options = {"data": tree, "framework": framework, "transform": lambda batch, rng: batch}
    threads = set(threading.enumerate())
    owners = [feedline.Loader(small_recipe(), **options)]
    owners.append(iter(owners[0]))
    owners.append(next(owners[1]))
    gc.collect()
    calls = []
    sys.setprofile(lambda frame, event, _: event == "call" and calls.append(frame.f_code))
    while owners:
        del owners[-1]
    sys.setprofile(None)
    assert calls == []
    assert os.listdir(runtime_dir) == []
    wait_until(lambda: set(threading.enumerate()) <= threads)


def test_a_loader_that_was_collected_with_its_user_says_that_it_is_closed(tree):
    code = """if True:
        import gc, sys, feedline
        class Trainer:
            def __init__(self):
                self.loader = feedline.Loader("imagenet-eval", data=sys.argv[1])
                self.steps = self.train()
                next(self.steps)
            def train(self):
                try:
                    yield
                finally:
                    try:
                        self.loader.state_dict()
                    except feedline.Error as error:
                        print(error)
        Trainer()
        gc.collect()
    """
    with start_python(code, tree) as trainer:
        assert trainer.stdout.read() in ("", "the loader is closed\n")
    assert trainer.returncode == 0


def test_the_training_thread_unmaps_no_batch(tree):
    code = """if True:
        import sys, feedline
        with feedline.Loader("imagenet-train", data=sys.argv[1], batch_size=8) as loader:
            for _ in range(4):
                for images, _ in loader:
                    images[0] = 0  # or its mapping would be kept
            del images
    """
    preload = {"LD_PRELOAD": str(BUILD / "tests/libwatched_munmap.so")}
    batch_bytes = 8 * 3 * 224 * 224 * 4
    environment = child_environment(**preload, WATCHED_MUNMAP_BYTES=str(batch_bytes))
    with start_python(code, tree, env=environment) as trainer:
        threads = trainer.stdout.read().split()
    assert len(threads) >= 20
    assert set(threads[:16]) == {"feedline"}  # closing the loader unmaps those that were prefetched


@pytest.mark.parametrize("variables", [{}, {"RANK": "0", "WORLD_SIZE": "2"}], ids=["own", "shared"])
def test_an_exec_ends_the_daemon(tree, runtime_dir, variables):
    code = """if True:
        import os, sys, feedline
        loader = feedline.Loader("imagenet-eval", data=sys.argv[1])
        print(loader.stats()["pid"])
        input()
        os.execvp("cat", ["cat"])
    """
    environment = child_environment(**variables)
    with start_python(code, tree, env=environment, stdin=subprocess.PIPE) as trainer:
        daemon = psutil.Process(int(trainer.stdout.readline()))
        print(file=trainer.stdin, flush=True)
        with contextlib.suppress(psutil.NoSuchProcess):
            wait_until(lambda: daemon.status() == psutil.STATUS_ZOMBIE)
        assert (trainer.poll(), os.listdir(runtime_dir)) == (None, [])
