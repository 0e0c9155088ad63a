import itertools
import json
import shutil

import pytest

import feedline
from support import digest, save_recipe, small_recipe


def open_loader(data, content=None, **options):
    return feedline.Loader(content or small_recipe(), data=data, **options)


def one_pass(loader):
    return [digest(batch) for batch in loader]


def state_of(loader, steps):
    with loader:
        list(itertools.islice(loader, steps))
        return json.loads(json.dumps(loader.state_dict()))


def state_after(data, steps, **options):
    return state_of(open_loader(data, **options), steps)


@pytest.fixture(scope="module")
def three_epochs(tree):
    with open_loader(tree, seed=3, rank=0, world_size=1) as loader:
        return [one_pass(loader) for _ in range(3)]


@pytest.fixture(scope="module")
def uninterrupted(workload):
    with workload.loader(seed=3, rank=0, world_size=1) as loader:
        return [one_pass(loader) for _ in range(3)]


@pytest.mark.parametrize("steps", [0, 2, 5])
@pytest.mark.parametrize("sets_epoch", [False, True])
def test_a_resumed_run_continues_exactly(workload, uninterrupted, steps, sets_epoch):
    state = state_of(workload.loader(seed=3), steps)
    assert state["position"] == 8 * steps  # and not what was prefetched
    with workload.loader() as loader:
        loader.load_state_dict(state)
        assert (loader.state_dict(), loader.seed, loader.epoch, len(loader)) == (state, 3, 0, 5)
        for number, expected in enumerate([uninterrupted[0][steps:], *uninterrupted[1:]]):
            if sets_epoch:
                loader.set_epoch(number)
            assert one_pass(loader) == expected
        loader.set_epoch(0)
        assert one_pass(loader) == uninterrupted[0]


def test_a_state_from_after_the_loop_resumes_with_the_next_epoch(tree, three_epochs):
    state = state_after(tree, None, seed=3)
    with open_loader(tree) as loader:
        loader.load_state_dict(state)
        assert loader.epoch == 1
        assert one_pass(loader) == three_epochs[1]
        loader.load_state_dict(state)
        loader.set_epoch(0)
        assert one_pass(loader) == []
        assert one_pass(loader) == three_epochs[1]


def test_a_look_at_one_batch_does_not_lose_the_restored_position(tree, three_epochs):
    with open_loader(tree) as loader:
        loader.load_state_dict(state_after(tree, 2, seed=3))
        next(iter(loader))
        loader.set_epoch(0)
        assert one_pass(loader) == three_epochs[0][2:]


def test_another_epoch_than_the_restored_one_starts_at_its_beginning(tree, three_epochs):
    with open_loader(tree) as loader:
        loader.load_state_dict(state_after(tree, 2, seed=3))
        loader.set_epoch(2)
        assert one_pass(loader) == three_epochs[2]


@pytest.mark.parametrize(("world_size", "batch_size"), [(1, 5), (3, 2), (4, 64)])
def test_resuming_on_another_world_and_batch_size(workload, world_size, batch_size):
    state = state_of(workload.loader(rank=1, world_size=2, batch_size=3), 2)
    ranks = []
    for rank in range(world_size):
        with workload.loader(rank=rank, world_size=world_size, batch_size=batch_size) as loader:
            loader.load_state_dict(state)
            ranks.append(list(loader))
    rest = [batch for step in zip(*ranks, strict=True) for batch in step]
    assert workload.rows(rest) == workload.epoch()[12:]


def test_resuming_computes_nothing_that_came_before(tree):
    with open_loader(tree, prefetch=1) as loader:
        loader.load_state_dict(state_after(tree, 4) | {"epoch": 10**15})
        assert len(list(loader)) == 1
        assert loader.stats()["recipes"][0]["images_computed"] <= 16


def test_saving_and_loading_need_no_living_daemon(serve, tree, tmp_path):
    daemon = serve(save_recipe(tmp_path / "r.yaml", small_recipe()), "--data", tree)
    with feedline.Loader("r", endpoint=daemon.endpoint, timeout=5) as loader:
        next(iter(loader))
        daemon.stop()
        assert loader.state_dict() == state_after(tree, 1)
        loader.load_state_dict(state_after(tree, 3))


def test_a_changed_dataset_or_recipe_is_refused_by_name(tree, tmp_path):
    state = state_after(tree, 2)
    moved = shutil.copytree(tree, tmp_path / "moved")
    with open_loader(moved, threads=1, last_batch="pad", overrides={"flip.p": 0.5}) as loader:
        loader.load_state_dict(state)
    with open_loader(tree, overrides={"flip.p": 0.4}) as loader:
        with pytest.raises(feedline.Error, match="another recipe,"):
            loader.load_state_dict(state)
        assert loader.state_dict()["position"] == 0
    (moved / "class0/00000.jpg").unlink()
    with open_loader(moved) as loader:
        with pytest.raises(feedline.Error, match="another dataset,"):
            loader.load_state_dict(state)
        loader.load_state_dict(state, strict=False)
        assert sum(len(labels) for _, labels in loader) == 39 - 16


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"version": 2}, "version 2"),
        ({"position": -1}, "out of range"),
        ({"dataset": "xyz"}, "out of range"),
        ({"epoch": "3"}, "not a loader's state"),
    ],
)
def test_a_damaged_or_later_state_is_refused(tree, change, words):
    with open_loader(tree) as loader, pytest.raises(feedline.Error, match=words):
        loader.load_state_dict(loader.state_dict() | change)
