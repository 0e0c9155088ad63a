"""Loader(transform=...)."""

import collections
import os
import threading
import traceback

import numpy as np
import pytest
import torch

import feedline
from support import by_address, digest, small_recipe, stream, wait_until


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
    with loader(tree) as parent:
        first = digest(next(iter(parent)))
        if (child := os.fork()) == 0:
            try:
                os._exit(digest(parent.batch(parent.address)) != first)
            finally:
                os._exit(2)
        assert os.waitpid(child, 0)[1] == 0
