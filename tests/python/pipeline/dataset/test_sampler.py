"""Repeated augmentation and weights."""

import shutil

import numpy as np
import pytest

import feedline
from support import epoch, small_recipe


def sampling(**options):
    return small_recipe(sampler={"shuffle": True, **options})


def shares(content, data, field, size):
    with feedline.Loader(content, data=data, fields=[field], batch_size=64) as loader:
        drawn = np.concatenate([values for _ in range(60) for (values,) in loader])
    return np.bincount(drawn, minlength=size) / len(drawn)


def test_repeats_follow_the_plain_order_with_draws_of_their_own(tree):
    order = epoch(sampling(), tree, ["indices"])
    images, indices = epoch(sampling(repeats=3), tree, ("images", "indices"))
    assert np.array_equal(indices, order.repeat(3)[:40])
    assert len({image.tobytes() for image in images}) == 40
    spread = epoch(sampling(repeats=2, repeat_gap=8), tree, ["indices"])
    assert np.array_equal(spread, order.reshape(5, 8).repeat(2, axis=0).ravel()[:40])


def test_balance_makes_classes_equally_likely(tree, tmp_path):
    data = shutil.copytree(tree, tmp_path / "skewed")
    for path in sorted((data / "class0").iterdir())[1:]:
        path.unlink()
    assert np.abs(shares(sampling(balance=True), data, "labels", 4) - 0.25).max() < 0.04


def test_weights_are_shares_and_zero_means_never_even_as_a_replacement(tree, tmp_path):
    data = shutil.copytree(tree, tmp_path / "data")
    (data / "class0/00004.jpg").write_bytes(b"")
    weights = [0, 1, 6, 3] + [0] * 35 + [1]
    (tmp_path / "weights.txt").write_text("\ufeff" + "\r\n".join(map(str, weights)))
    seen = shares(sampling(weights=tmp_path / "weights.txt"), data, "indices", 40)
    assert np.flatnonzero(seen).tolist() == [2, 3, 39]
    assert np.abs(seen[[2, 3, 39]] - [0.6, 0.3, 0.1]).max() < 0.04


def test_weighted_draws_are_a_function_of_the_position(tree):
    content = sampling(weights=list(range(40)), balance=True, repeats=2)
    assert np.array_equal(epoch(content, tree, batch_size=3, threads=8), epoch(content, tree))


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"weights": [1] * 39}, "39 values, but the dataset has 40"),
        ({"weights": [1] * 39 + [-1]}, "value 40 of sampler.weights, '-1'"),
        ({"weights": ["0,5"] * 40}, "value 1 of sampler.weights, '0,5'"),
        ({"weights": [0] * 40}, "all 0"),
        ({"balance": True, "shuffle": False}, "needs shuffle: true"),
    ],
)
def test_bad_weights_are_refused(tree, options, words):
    with pytest.raises(feedline.Error, match=words):
        feedline.Loader(sampling(**options), data=tree)


def test_a_longer_epoch_goes_through_the_dataset_again_with_other_draws(tree):
    order = epoch(sampling(), tree, ["indices"])
    images, indices = epoch(sampling(epoch_size=100), tree, ("images", "indices"))
    first, second, rest = np.split(indices, [40, 80])
    assert np.array_equal(first, order)
    assert sorted(second) == list(range(40))
    assert not np.array_equal(second, first)
    assert len(rest) == len(set(rest)) == 20
    assert len({image.tobytes() for image in images}) == 100
    assert np.array_equal(epoch(sampling(epoch_size=10), tree, ["indices"]), order[:10])
    plain = epoch(sampling(epoch_size=50, shuffle=False), tree, ["indices"])
    assert np.array_equal(plain, np.arange(50) % 40)
    weighted = epoch(sampling(epoch_size=50, weights=[0] * 39 + [1]), tree, ["indices"])
    assert weighted.tolist() == [39] * 50


@pytest.mark.parametrize("option", [{"window": 1 << 20}, {"aspect_groups": 2}, {"per_class": 2}])
def test_an_epoch_size_is_refused_beside_an_option_that_arranges_one_pass(tree, option):
    with pytest.raises(feedline.Error, match=f"sampler.{next(iter(option))} arranges one pass"):
        epoch(sampling(epoch_size=100, **option), tree)
