"""One daemon with several recipes and trainers."""

import concurrent.futures
import os
import shutil
import statistics

import msgpack
import pytest

import feedline
from support import computed, digest, recipe, run, save_recipe, small_recipe, stream, wait_until
from wire_client import WireClient

BATCH_BYTES = 8 * 3 * 224 * 224 * 4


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
    assert seen == [one for one in quiet[:40] for _ in range(4)]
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
    # A busy machine can make a client look stopped, which lets two more batches start.
    assert statistics.median(used) <= 6 * BATCH_BYTES
    assert max(used) < 8.1 * BATCH_BYTES
    assert [digest(batch) for batch in kept] == quiet[:40]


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
        assert stream(loader, 40) == quiet[:40]


def test_trainers_get_equal_rows_whatever_their_batch_sizes(start):
    endpoint = start().endpoint
    with WireClient(endpoint) as large, WireClient(endpoint) as small:
        large.hello(shared_memory=True)
        small.hello()
        for number in range(64):
            large.ask(0, 40, epoch=number)
            small.ask(0, 2, seed=1, epoch=number)
        for _ in range(64):
            small.receive_batch()
        with feedline.Loader("r", endpoint=endpoint) as watcher:
            assert computed(watcher) < 32 * 40  # taking turns by batch, all 64 would be done


@pytest.mark.parametrize(
    ("memory", "size", "rows"),
    [("600K", [100, 100], 16), ("1G", 8, 1)],
    ids=["a batch over the budget", "a size not yet known"],
)
def test_a_busy_trainer_leaves_a_new_one_room(serve, tree, tmp_path, memory, size, rows):
    slow = recipe({"resize": 1000}, "equalize", {"resize": {"size": size}})
    path = save_recipe(tmp_path / "r.yaml", slow)
    endpoint = serve(path, "--data", tree, "--memory", memory, "--threads", 1).endpoint
    with WireClient(endpoint) as busy, WireClient(endpoint) as new:
        busy.hello()
        new.hello()
        for number in range(16):
            busy.ask(0, 1, epoch=number)
        for number in range(16, 200):
            busy.get(0, 1, epoch=number)
            if number == 20:
                new.ask(0, rows, seed=1)
            if new.socket.poll(0) and msgpack.unpackb(new.socket.recv())["type"] == "batch":
                return
    pytest.fail("the new trainer got nothing while the other got 180 batches")


def test_the_budget_holds_when_the_images_decide_the_size(tree):
    content = recipe({"resize": 500}, "normalize", batch={"size": 1})
    with feedline.Loader(content, data=tree, memory="48M") as loader:
        assert max(loader.stats()["slot_bytes"] for _ in loader) < 96 << 20


def test_storage_that_hangs_holds_up_no_other_recipe(start, tree, tmp_path, hang, quiet):
    doomed = shutil.copytree(tree, tmp_path / "doomed")
    with hang(doomed):
        endpoint = start("doomed=imagenet-eval", "--data", doomed).endpoint
    stuck = iter(feedline.Loader("doomed", endpoint=endpoint, timeout=0.3))
    for _ in range(3):
        with pytest.raises(feedline.Error, match="alive but slow") as failure:
            next(stuck)
    assert failure.value.status == "timeout"
    with feedline.Loader("r", endpoint=endpoint, timeout=20) as loader:
        assert stream(loader, 10) == quiet[:10]


@pytest.mark.parametrize(("memory", "size"), [("1K", [8, 8]), ("1G", 8)])
def test_nor_one_that_lacks_room_or_a_known_size(serve, tree, tmp_path, hang, memory, size):
    doomed = shutil.copytree(tree, tmp_path / "doomed")
    path = save_recipe(tmp_path / "r.yaml", recipe({"resize": {"size": size}}, batch={"size": 1}))
    with hang(doomed):
        daemon = serve(path, "--data", tree, "imagenet-eval", "--data", doomed, "--memory", memory)
    with WireClient(daemon.endpoint) as stuck:
        stuck.hello(recipe="imagenet-eval")
        for start in range(3):
            stuck.ask(start, 1)
        with feedline.Loader("r", endpoint=daemon.endpoint, timeout=10) as loader:
            wait_until(lambda: loader.stats()["queues"]["reading"] >= 2)
            assert len(list(loader)) == 40


def test_a_thread_that_polls_does_not_put_off_a_timeout(tree, hang):
    with hang(tree):
        loader = feedline.Loader(small_recipe(), data=tree, timeout=1)
    with loader, concurrent.futures.ThreadPoolExecutor() as pool:
        waiting = pool.submit(list, loader)
        wait_until(lambda: loader.stats() and waiting.done())
        assert waiting.exception().status == "timeout"


def test_prefetch_crosses_into_the_next_epoch(tree):
    with feedline.Loader(small_recipe(), data=tree, prefetch=3) as loader:
        list(loader)
        wait_until(lambda: computed(loader) == 40 + 3 * 8)
        list(loader)
        wait_until(lambda: computed(loader) == 80 + 3 * 8)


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
