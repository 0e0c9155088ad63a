"""Loader(transform=...)."""

import collections
import os
import pickle
import threading
import time
import traceback

import numpy as np
import pytest
import torch

import feedline
from support import by_address, digest, small_recipe, start_python, stream, wait_until


def add_noise(batch, rng):
    images, labels = batch
    return images + rng.normal(size=images.shape), labels


def loader(tree, transform=add_noise, **options):
    return feedline.Loader(small_recipe(), data=tree, transform=transform, **options)


def test_it_gets_each_batch_in_order(tree):
    with loader(tree, None) as plain, loader(tree, lambda batch, rng: batch) as same:
        assert stream(same, 12) == stream(plain, 12)


def test_draws_differ_between_addresses_and_replay_at_each(tree):
    def draws(**options):
        with loader(tree, lambda batch, rng: rng.random(), **options) as drawing:
            log = by_address(drawing, float) | by_address(drawing, float)
            assert {address: drawing.batch(address) for address in log} == log
        return list(log.values())

    assert draws() == draws()
    assert len({*draws(), *draws(seed=1)}) == 20
    assert not {*draws(rank=0, world_size=2)} & {*draws(rank=1, world_size=2)}


def test_it_runs_ahead_but_a_state_counts_only_what_the_trainer_got(tree):
    calls = []

    def counted(batch, rng):
        calls.append(threading.current_thread())
        return add_noise(batch, rng)

    with loader(tree, counted) as first, loader(tree) as second:
        batches = iter(first)
        next(batches)
        wait_until(lambda: first.stats()["images_total"] >= 40)
        next(batches)
        wait_until(lambda: len(calls) > 2)
        assert threading.current_thread() not in calls
        assert first.state_dict()["position"] == 16
        second.load_state_dict(first.state_dict())
        assert list(map(digest, second)) == list(map(digest, batches))
        assert first.state_dict() == second.state_dict()


def test_its_exception_arrives_whole_in_its_turn_and_the_batch_can_be_tried_again(tree):
    with loader(tree, None) as plain:
        expected = stream(plain, 5)
    fault = KeyError("mine", 3)
    faults = {expected[2]: fault}

    def fails_once(batch, rng):
        if digest(batch) in faults:
            raise faults.pop(digest(batch))
        return batch

    with loader(tree, fails_once) as failing:
        batches = iter(failing)
        got = [next(batches), next(batches)]
        with pytest.raises(KeyError) as caught:
            next(batches)
        assert caught.value is fault
        assert traceback.extract_tb(fault.__traceback__)[-1].name == "fails_once"
        assert list(map(digest, [*got, *batches])) == expected


@pytest.mark.parametrize(
    ("function", "kind", "words"),
    [
        (lambda batch, rng: next(iter(())), RuntimeError, "raised StopIteration at s0-e0-p0"),
        (lambda batch, rng: None, feedline.Error, "returned None"),
        ("flip", feedline.Error, "must be a function"),
    ],
)
def test_slips_are_named(tree, function, kind, words):
    with pytest.raises(kind, match=words), loader(tree, function) as wrong:
        list(wrong)


def test_a_stuck_transform_times_out(tree):
    release = threading.Event()
    with loader(tree, lambda batch, rng: release.wait(), timeout=3) as stuck:
        with pytest.raises(feedline.Error, match="the transform took over 3 s at s0-e0-p0"):
            next(iter(stuck))
        release.set()


def test_a_stuck_transform_lets_python_end(tree):
    code = """if True:
        import sys, time, feedline
        def stuck(batch, rng):
            time.sleep(600)
        next(iter(feedline.Loader("cifar10-train", data=sys.argv[1], batch_size=1, timeout=2,
                                  transform=stuck)))
    """
    with start_python(code, tree) as trainer:
        try:
            assert trainer.wait(60) == 1
        finally:
            trainer.kill()


@pytest.mark.parametrize("transform", [None, lambda batch, rng: batch[:1]])
def test_a_batch_that_fails_to_move_is_not_lost(tree, transform, monkeypatch):
    moved = {"framework": "torch", "to_device": "cpu"}
    with loader(tree, transform, **moved) as plain, loader(tree, transform, **moved) as failing:
        batches = iter(failing)
        got = [next(batches)]
        with monkeypatch.context() as patch:
            patch.setattr(torch.Tensor, "to", lambda *arguments: 1 / 0)
            with pytest.raises(ZeroDivisionError):
                next(batches)
        assert failing.state_dict()["position"] == 8
        assert list(map(digest, [*got, *batches])) == stream(plain, 5)


def test_a_pickled_copy_has_the_recipe_as_it_was_given(tree):
    content = small_recipe()
    with feedline.Loader(content, data=tree, transform=add_noise) as original:
        content["stages"][-1]["batch"]["size"] = 3
        with pickle.loads(pickle.dumps(original)) as copy:
            assert stream(copy, 3) == stream(original, 3)


def test_to_device_moves_whatever_it_returns(tree):
    pair = collections.namedtuple("pair", "views name")

    def nest(batch, rng):
        assert batch[0].device.type == "cpu"
        return {"x": pair([batch[0]], "kept"), "y": torch.ones(1)}

    with loader(tree, nest, framework="torch", to_device="meta") as moved:
        batch = next(iter(moved))
    assert (batch["x"].views[0].is_meta, batch["y"].is_meta, batch["x"].name) == (
        True,
        True,
        "kept",
    )
    to_numpy = loader(tree, lambda b, rng: np.ones(1), framework="torch", to_device="meta")
    with to_numpy, pytest.raises(feedline.Error, match="cannot move the NumPy array"):
        next(iter(to_numpy))


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_it_runs_in_a_forked_child(tree):
    def slow(batch, rng):
        time.sleep(0.2)  # so that the fork finds work unfinished
        return add_noise(batch, rng)

    with loader(tree) as plain:
        expected = stream(plain, 5)
    with loader(tree, slow, timeout=20) as parent:
        batches = iter(parent)
        got = [next(batches), next(batches)]
        if (child := os.fork()) == 0:
            try:
                os._exit(list(map(digest, [*got, *batches])) != expected)
            finally:
                os._exit(2)
        assert os.waitpid(child, 0)[1] == 0
