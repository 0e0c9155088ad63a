"""Daemons and trainers that die, stop and fork."""

import contextlib
import functools
import gc
import itertools
import os
import random
import shutil
import signal
import socket
import socketserver
import subprocess
import threading
import time

import psutil
import pytest

import feedline
from support import digest, fixed_port, save_recipe, small_recipe, start_python, stream, wait_until
from workloads import OBJECT_RECIPES

TRAINER = """
import sys, feedline
endpoint, seed = sys.argv[1], int(sys.argv[2])
loader = feedline.Loader("imagenet-train", endpoint=endpoint, batch_size=8, seed=seed)
kept = next(iter(loader))
print("training")
while True:
    for batch in loader:
        pass
"""


def own_daemon(pid=None):
    """The living private daemon of a process, if it has one."""
    for child in psutil.Process(pid).children():
        with contextlib.suppress(psutil.Error):
            if "--parent" in child.cmdline():
                return child
    return None


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@contextlib.contextmanager
def python(code, *arguments, **options):
    with start_python(code, *arguments, **options) as process:
        try:
            yield process
        finally:
            process.kill()


def endless(loader):
    return map(digest, itertools.chain.from_iterable(itertools.repeat(loader)))


EVERY_KIND = pytest.mark.parametrize("workload", ["imagenet-train", *OBJECT_RECIPES], indirect=True)


@pytest.fixture(scope="module")
def undisturbed(workload):
    with workload.loader(batch_size=8, rank=0, world_size=1) as loader:
        return stream(loader, 100)


@EVERY_KIND
@pytest.mark.parametrize("transport", ["shared memory", "tcp"])
def test_twenty_kills_change_no_byte_and_leave_nothing(
    serve, workload, undisturbed, runtime_dir, tmp_path, transport
):
    gc.collect()
    me, rng = psutil.Process(), random.Random(0)
    descriptors = me.num_fds()
    # A budget this small leaves no room for leases, so every tensor crosses the TCP socket.
    budget = "10M" if workload.recipe == "imagenet-train" else "100K"
    over_tcp = transport == "tcp"
    bind = f"tcp://127.0.0.1:{fixed_port()}" if over_tcp else None
    daemon = serve(
        *workload.serve_arguments("imagenet-train", tmp_path),
        *["--memory", budget] * over_tcp,
        bind=bind,
    )
    idle_descriptors = psutil.Process(daemon.process.pid).num_fds()
    options = {"batch_size": 8, "prefetch": 16, "timeout": 60, "fields": workload.fields}
    loader = feedline.Loader("imagenet-train", endpoint=daemon.endpoint, **options)
    batches, seen = endless(loader), []

    with contextlib.ExitStack() as others:
        for kill in range(20):
            seen += itertools.islice(batches, 2)
            time.sleep(rng.random() / 50)
            daemon.stop(signal.SIGKILL)
            daemon.start()
            if kill % 5 == 4:
                other = others.enter_context(python(TRAINER, daemon.endpoint, kill % 2))
                assert other.stdout.readline() == "training\n"
                other.send_signal(signal.SIGSTOP if kill % 2 else signal.SIGKILL)
            seen += itertools.islice(batches, 2)
        seen += itertools.islice(batches, 20)
    assert seen == undisturbed
    for _ in range(options["prefetch"]):  # as many of the last 20 may be the previous daemon's
        next(batches)
    stats = loader.stats()
    assert stats["batches_copied" if over_tcp else "batches_leased"] >= 20
    assert not over_tcp or stats["batches_leased"] == 0

    del batches
    loader.close()
    server = psutil.Process(daemon.process.pid)
    wait_until(lambda: server.num_fds() == idle_descriptors)
    for process in (server, me):
        assert not [area for area in process.memory_maps() if "feedline-slot" in area.path]
    assert daemon.stop() == 0
    assert (os.listdir(runtime_dir), me.children(), me.num_fds()) == ([], [], descriptors)


@EVERY_KIND
def test_the_loader_restarts_its_own_daemon(
    workload, undisturbed, runtime_dir, tmp_path, monkeypatch
):
    monkeypatch.chdir(workload.data.parent)
    with workload._replace(data=workload.data.name).loader(batch_size=8) as loader:
        monkeypatch.chdir(tmp_path)
        first = next(iter(loader))
        loader.set_epoch(0)
        batches, seen = endless(loader), []
        for _ in range(20):
            daemon = wait_until(own_daemon)
            daemon.kill()
            wait_until(functools.partial(has_ended, daemon))
            seen += itertools.islice(batches, 5)
    assert seen == undisturbed
    assert digest(first) == undisturbed[0]
    assert (os.listdir(runtime_dir), psutil.Process().children()) == ([], [])


@pytest.mark.parametrize(
    ("script", "words"),
    [("exit 3", "exited with status 3"), ("kill -KILL $$", "keeps dying: it died of signal 9")],
)
def test_a_daemon_that_cannot_run_is_reported(tree, tmp_path, monkeypatch, script, words):
    program = tmp_path / "feedline"
    program.write_text(f"#!/bin/sh\n{script}\n")
    program.chmod(0o755)
    monkeypatch.setattr(feedline._library, "PROGRAM", program)
    with pytest.raises(feedline.Error, match=words):
        feedline.Loader("imagenet-eval", data=tree)


def test_a_restart_survives_an_edited_recipe_a_cleaned_folder_and_an_outage(
    tree, tmp_path, runtime_dir
):
    (tmp_path / "data").symlink_to(tree)
    path = save_recipe(tmp_path / "r.yaml", small_recipe(source={"path": "data"}))
    with feedline.Loader(path, timeout=3, prefetch=1) as loader:
        expected = stream(loader, 5)
        path.write_text("stages: [")
        shutil.rmtree(runtime_dir)
        (tmp_path / "data").unlink()
        own_daemon().kill()
        loader.set_epoch(0)
        batches = iter(loader)
        with pytest.raises(feedline.Error, match=r"being restarted: .*data: No such file"):
            next(batches)
        (tmp_path / "data").symlink_to(tree)
        assert [digest(batch) for batch in batches] == expected


def test_a_forwarder_with_nothing_behind_it_is_waited_out(start, quiet):
    port = fixed_port()
    daemon = start(bind=f"tcp://127.0.0.1:{port}")
    with feedline.Loader("r", endpoint=daemon.endpoint, timeout=3) as loader:
        daemon.stop()
        batches = iter(loader)
        with socketserver.TCPServer(("127.0.0.1", port), lambda *_: None, False) as closer:
            closer.allow_reuse_address = True
            closer.server_bind()
            closer.server_activate()
            threading.Thread(target=closer.serve_forever).start()
            with pytest.raises(feedline.Error) as failure:
                next(batches)
            closer.shutdown()
        assert failure.value.status == "timeout"
        daemon.start()
        assert digest(next(batches)) == quiet[0]


def test_a_private_daemon_dies_with_a_killed_trainer_whose_child_lives(tree, runtime_dir):
    code = """
import os, sys, feedline
loader = feedline.Loader("imagenet-eval", data=sys.argv[1])
next(iter(loader))
if os.fork():
    print("forked")
sys.stdin.read()
"""
    with python(code, tree, stdin=subprocess.PIPE) as trainer:
        assert trainer.stdout.readline() == "forked\n"
        daemon = own_daemon(trainer.pid)
        trainer.kill()
        wait_until(lambda: has_ended(daemon))
        assert os.listdir(runtime_dir) == []


def test_the_socket_of_a_killed_private_daemon_is_swept(tree, runtime_dir):
    with socket.socket(socket.AF_UNIX) as dead:
        dead.bind(f"{runtime_dir}/private-1-0.sock")
    with feedline.Loader("imagenet-eval", data=tree), feedline.Loader("imagenet-eval", data=tree):
        assert len(os.listdir(runtime_dir)) == 2
    assert os.listdir(runtime_dir) == []


def test_a_private_daemon_outlives_the_thread_that_started_it(tree):
    made = []
    thread = threading.Thread(
        target=lambda: made.append(feedline.Loader(small_recipe(), data=tree))
    )
    thread.start()
    thread.join()
    with made[0] as loader:
        daemon = own_daemon()
        time.sleep(0.5)
        assert len(list(loader)) == 5
        assert own_daemon() == daemon


def test_a_forked_child_may_use_or_drop_the_loader(tree, quiet, runtime_dir):
    code = """
import os, sys, feedline
from support import digest
loader = feedline.Loader("imagenet-train", data=sys.argv[1], batch_size=8)
batches = iter(loader)
kept = next(batches)
for uses_it in (False, True):
    if os.fork() == 0:
        if uses_it:
            print(digest(kept), digest(next(batches)))
        sys.exit()
    assert os.wait()[1] == 0
print(*map(digest, batches), loader.stats()["recipes"][0]["images_computed"] >= 40)
"""
    with python(code, tree) as trainer:
        assert trainer.stdout.read().split() == [*quiet[:2], *quiet[1:5], "True"]
        assert trainer.wait() == 0
    assert os.listdir(runtime_dir) == []


def test_waits_time_out_with_a_cause_and_can_be_tried_again(serve, tree, quiet, runtime_dir):
    with pytest.raises(feedline.Error, match=r"no daemon answered within 0\.3 s; ipc://.*/nobody"):
        feedline.Loader("r", endpoint=f"ipc://{runtime_dir}/nobody", timeout=0.3)
    daemon = serve("imagenet-train", "--data", tree)
    with feedline.Loader(
        "imagenet-train", endpoint=daemon.endpoint, batch_size=8, timeout=2
    ) as loader:
        daemon.stop()
        batches = iter(loader)
        with pytest.raises(feedline.Error, match=r"no batch within 2 s; ipc://.*: the connection"):
            next(batches)
        daemon.start()
        assert digest(next(batches)) == quiet[0]


def test_ctrl_c_ends_a_wait_and_spares_the_private_daemon(tree):
    code = """
import signal, sys, feedline
signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job inherits SIG_IGN
loader = feedline.Loader("imagenet-eval", data=sys.argv[1])
batches = iter(loader)
print("open")
input()
try:
    print("waiting")
    next(batches)
except KeyboardInterrupt:
    print("interrupted")
print(len(next(batches)[1]))
"""
    with python(code, tree, stdin=subprocess.PIPE, start_new_session=True) as trainer:
        assert trainer.stdout.readline() == "open\n"
        daemon = own_daemon(trainer.pid)
        daemon.suspend()
        print(file=trainer.stdin, flush=True)
        assert trainer.stdout.readline() == "waiting\n"
        time.sleep(0.3)
        os.killpg(trainer.pid, signal.SIGINT)
        assert trainer.stdout.readline() == "interrupted\n"
        assert os.getpgid(daemon.pid) != trainer.pid
        daemon.resume()
        assert trainer.stdout.read() == "40\n"


def test_close_ends_another_threads_wait(tree):
    loader = feedline.Loader(small_recipe(), data=tree)
    daemon = own_daemon()
    daemon.suspend()
    closer = threading.Timer(0.3, loader.close)
    closer.start()
    with pytest.raises(feedline.Error, match="closed"):
        list(loader)
    closer.join()
    assert has_ended(daemon)


def test_sigterm_is_clean_while_a_stopped_trainer_holds_batches(serve, tree, runtime_dir):
    daemon = serve("imagenet-train", "--data", tree, "--memory", "1M")
    with python(TRAINER, daemon.endpoint, 0) as trainer:
        assert trainer.stdout.readline() == "training\n"
        trainer.send_signal(signal.SIGSTOP)
        time.sleep(0.2)
        assert daemon.stop() == 0
    assert os.listdir(runtime_dir) == []
