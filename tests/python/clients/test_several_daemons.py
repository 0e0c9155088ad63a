"""One trainer with a list of endpoints."""

import contextlib
import shutil
import signal
import threading
import time

import pytest

import feedline
from support import computed, stream


def images_by(daemon):
    with feedline.Loader("r", endpoint=daemon.endpoint) as loader:
        return computed(loader)


def test_several_daemons_share_the_load_and_deliver_in_order(start, quiet):
    daemons = [start(), start(bind="tcp://127.0.0.1:*")]
    with feedline.Loader("r", endpoint=[daemon.endpoint for daemon in daemons]) as loader:
        assert stream(loader, 40) == quiet[:40]
    assert all(images_by(daemon) >= 16 for daemon in daemons)


def test_a_slow_daemon_is_asked_for_less(start, tree):
    slow, fast = start(), start()
    loader = feedline.Loader("r", endpoint=[slow.endpoint, fast.endpoint], prefetch=6)
    with loader, throttled(slow.process):
        stream(loader, 120)
    assert 0 < images_by(slow) < images_by(fast) / 2


@contextlib.contextmanager
def throttled(process):
    """Lets the process run for a twentieth of the time."""
    done = threading.Event()

    def throttle():
        while not done.is_set():
            process.send_signal(signal.SIGSTOP)
            time.sleep(0.095)
            process.send_signal(signal.SIGCONT)
            time.sleep(0.005)

    thread = threading.Thread(target=throttle)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGSTOP])
def test_it_fails_over(start, quiet, runtime_dir, how):
    daemons = [start(), start()]
    endpoints = [f"ipc://{runtime_dir}/never-started", *(daemon.endpoint for daemon in daemons)]
    with feedline.Loader("r", endpoint=endpoints, timeout=30) as loader:
        seen = stream(loader, 5)
        daemons[0].process.send_signal(how)
        assert seen + stream(loader, 35) == quiet[:40]


def test_a_daemon_with_another_fingerprint_is_refused(start):
    endpoints = [start().endpoint, start("--set", "flip.p=0").endpoint]
    with pytest.raises(feedline.Error, match=r"serves another recipe than ipc://"):
        feedline.Loader("r", endpoint=endpoints)


def test_a_daemon_that_comes_back_changed_is_not_used(start, quiet):
    changing, steady = start(), start()
    with feedline.Loader("r", endpoint=[changing.endpoint, steady.endpoint]) as both:
        alone = feedline.Loader("r", endpoint=changing.endpoint)
        changing.stop()
        changing.arguments += ["--set", "flip.p=0"]
        changing.start()
        with pytest.raises(feedline.Error, match="another recipe than this loader began with"):
            list(alone)
        assert stream(both, 40) == quiet[:40]


def test_a_daemon_that_loses_its_files_is_passed_over(serve, start, tree, tmp_path, quiet):
    copy = shutil.copytree(tree, tmp_path / "copy")
    endpoints = [serve("r=imagenet-train", "--data", copy).endpoint, start().endpoint]
    shutil.rmtree(copy)
    with feedline.Loader("r", endpoint=endpoints, batch_size=8) as loader:
        assert stream(loader, 20) == quiet[:20]


def test_a_daemon_whose_storage_hangs_is_passed_over(start, tree, hang, quiet):
    with hang(tree):
        hanging = start()
    with feedline.Loader("r", endpoint=[hanging.endpoint, start().endpoint], timeout=30) as loader:
        assert stream(loader, 20) == quiet[:20]


def test_daemons_must_agree_on_what_the_loader_leaves_to_them(start):
    endpoints = [start().endpoint, start("--set", "seed=1").endpoint]
    with pytest.raises(feedline.Error, match="its seed differs"):
        feedline.Loader("r", endpoint=endpoints)
    assert feedline.Loader("r", endpoint=endpoints, seed=5).seed == 5


def test_daemons_that_follow_different_pillows_are_not_mixed(start):
    current, former = start(), start("--set", "pillow=12")
    with pytest.raises(feedline.Error, match=r"resizes as Pillow 1[23] does, unlike ipc") as raised:
        feedline.Loader("r", endpoint=[current.endpoint, former.endpoint])
    assert raised.value.status == "mismatch"
    with feedline.Loader("r", endpoint=current.endpoint) as loader:
        current.stop()
        start("--set", "pillow=12", bind=current.endpoint)
        with pytest.raises(feedline.Error, match="Pillow 12 does, unlike the daemon that this"):
            next(iter(loader))
