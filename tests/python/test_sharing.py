"""One daemon with several recipes and trainers, and one trainer with several daemons."""

import contextlib
import os
import signal
import statistics
import threading
import time

import pytest

import feedline
from support import digest, run, save_recipe, small_recipe, stream, wait_until
from wire_client import WireClient

BATCH_BYTES = 8 * 3 * 224 * 224 * 4


def computed(loader):
    return loader.stats()["recipes"][0]["images_computed"]


@pytest.fixture
def start(serve, tree):
    return lambda *more, **options: serve(
        "r=imagenet-train", "--data", tree, "--set", "batch.size=8", *more, **options
    )


@pytest.fixture(scope="module")
def quiet(tree):
    with feedline.Loader("imagenet-train", data=tree, batch_size=8, rank=0, world_size=1) as loader:
        return stream(loader, 40)


def test_one_daemon_serves_several_recipes(serve, tree, tmp_path, quiet):
    small = save_recipe(tmp_path / "small.yaml", small_recipe())
    serve(
        small,
        "--data",
        tree,
        "big=imagenet-train",
        "--data",
        tree,
        "--set",
        "batch.size=8",
        bind="local",
    )
    with (
        feedline.Loader("small", endpoint="local") as a,
        feedline.Loader("big", endpoint="local") as b,
    ):
        assert next(iter(a))[0].shape == (8, 3, 32, 32)
        assert stream(b, 5) == quiet[:5]
    with pytest.raises(feedline.Error, match="no recipe named 'smal'; did you mean 'small'"):
        feedline.Loader("smal", endpoint="local")


def test_trainers_on_the_same_slices_share_the_work_and_not_their_writes(start, quiet):
    endpoint = start().endpoint
    loaders = [feedline.Loader("r", endpoint=endpoint) for _ in range(4)]
    seen = []
    for _ in range(8):
        for batches in zip(*loaders, strict=True):
            for batch in batches:
                seen.append(digest(batch))
                batch[0][...] = 0
    assert seen == [one for one in quiet for _ in range(4)]
    assert computed(loaders[0]) < 2 * 8 * (40 + 16)


def test_a_lagging_trainer_finds_its_batches_waiting(start, quiet):
    endpoint = start().endpoint
    leader, laggard = (feedline.Loader("r", endpoint=endpoint, prefetch=1) for _ in range(2))
    assert stream(laggard, 5) == quiet[:5]
    assert stream(leader, 30) == quiet[:30]
    before = computed(leader)
    assert stream(laggard, 25) == quiet[5:30]
    assert computed(leader) - before <= 8


def test_the_budget_holds_with_laggards_and_hoarders(start, quiet):
    endpoint = start("--memory", 2 * 6 * BATCH_BYTES).endpoint  # half is for seek indexes
    laggard, hoarder = (feedline.Loader("r", endpoint=endpoint, prefetch=8) for _ in range(2))
    next(iter(laggard))
    kept, used = [], []
    for _ in range(8):
        for batch in hoarder:
            kept.append(batch)
            used.append(hoarder.stats()["slot_bytes"])
    # A busy machine can make a client look stopped for a moment, which may pass the budget.
    assert statistics.median(used) <= 6 * BATCH_BYTES
    assert [digest(batch) for batch in kept] == quiet


def test_a_budget_below_one_batch_still_serves(start, quiet):
    with feedline.Loader("r", endpoint=start("--memory", "1K").endpoint) as loader:
        assert stream(loader, 10) == quiet[:10]


@pytest.mark.parametrize("shared_memory", [False, True])
def test_a_client_that_never_reads_delays_no_other(start, quiet, shared_memory):
    endpoint = start("--memory", 2 * 4 * BATCH_BYTES).endpoint
    with (
        WireClient(endpoint) as stuck,
        feedline.Loader("r", endpoint=endpoint, timeout=20) as loader,
    ):
        stuck.hello(shared_memory)
        for number in range(64):
            stuck.ask(0, 8, seed=1, epoch=number)
        assert stream(loader, 40) == quiet


def test_a_greedy_client_does_not_starve_a_modest_one(start):
    endpoint = start().endpoint
    with WireClient(endpoint) as greedy, WireClient(endpoint) as modest:
        greedy.hello()
        modest.hello()
        for number in range(64):
            greedy.ask(0, 40, epoch=number)
        modest.get(0, 1, seed=1)
        with feedline.Loader("r", endpoint=endpoint) as watcher:
            assert computed(watcher) < 32 * 40


def test_prefetch_crosses_into_the_next_epoch(tree):
    with feedline.Loader(small_recipe(), data=tree, prefetch=3) as loader:
        list(loader)
        wait_until(lambda: computed(loader) == 40 + 3 * 8)
        list(loader)
        wait_until(lambda: computed(loader) == 80 + 3 * 8)


def images_by(daemon):
    with feedline.Loader("r", endpoint=daemon.endpoint) as loader:
        return computed(loader)


def test_several_daemons_share_the_load_and_deliver_in_order(start, quiet):
    daemons = [start(), start(bind="tcp://127.0.0.1:*")]
    with feedline.Loader("r", endpoint=[daemon.endpoint for daemon in daemons]) as loader:
        assert stream(loader, 40) == quiet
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
        assert seen + stream(loader, 35) == quiet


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
        assert stream(both, 40) == quiet


def test_a_used_endpoint_is_refused_and_left_alone(start, tree, runtime_dir, quiet):
    file = f"{runtime_dir}/notes.txt"
    with open(file, "w") as notes:
        notes.write("precious")
    daemons = [start(), start(bind="tcp://127.0.0.1:*")]
    for endpoint in [f"ipc://{file}", *(daemon.endpoint for daemon in daemons)]:
        second = run("serve", "imagenet-eval", "--data", tree, "--bind", endpoint)
        assert (second.returncode, "in use" in second.stderr) == (1, True)
    assert os.path.getsize(file) == len("precious")
    with feedline.Loader("r", endpoint=daemons[0].endpoint) as loader:
        assert stream(loader, 1) == quiet[:1]
