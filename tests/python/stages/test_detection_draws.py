"""The draws of the detectors' stages against their references' distributions. All are seeded."""

import itertools
import math
from collections import Counter

import numpy as np
import pytest
import torch
from torchvision.transforms import v2

from replay import alike_ops
from support import alike, drawn, explain, link_copies, recipe

COUNT, HEIGHT, WIDTH = 3000, 90, 140
IMAGE = torch.empty(3, HEIGHT, WIDTH)


@pytest.fixture(scope="module")
def copies(tmp_path_factory):
    return link_copies(tmp_path_factory.mktemp("copies"), COUNT, HEIGHT, WIDTH)


def draws(data, name, options):
    return [drawn(line, name) for line in explain(recipe({name: options}), data, "--count", COUNT)]


def columns(notes, *keys):
    return np.array([[each[key] for each in notes] for key in keys])


def torchvision_draws(transform):
    torch.manual_seed(0)
    return [transform.make_params([IMAGE]) for _ in range(COUNT)]


def is_uniform(values, low, high):
    return low <= min(values) <= max(values) <= high and alike(values, np.linspace(low, high, 9999))


def is_share(count, p):
    return abs(count / COUNT - p) < 4 * math.sqrt(p * (1 - p) / COUNT)


def are_independent(values):
    return np.abs(np.corrcoef(values) - np.eye(len(values))).max() < 4 / math.sqrt(len(values[0]))


def test_scale_jitter_draws_as_torchvision(copies):
    ours = columns(draws(copies, "scale_jitter", 128), "height", "width")
    theirs = np.transpose([each["size"] for each in torchvision_draws(v2.ScaleJitter((128, 128)))])
    assert all(map(alike, ours, theirs))
    assert not alike(ours[0], theirs[0] * 1.1)


def test_zoom_out_draws_as_torchvision(copies):
    zoomed = [notes for notes in draws(copies, "zoom_out", {}) if notes["applied"]]
    assert is_share(len(zoomed), 0.5)
    top, left, height, width = columns(zoomed, "top", "left", "height", "width")
    ours = [-left, -top, width + left - WIDTH, height + top - HEIGHT]
    theirs = np.transpose([each["padding"] for each in torchvision_draws(v2.RandomZoomOut())])
    assert all(map(alike, ours, theirs))
    assert alike(ours[0] - ours[1], theirs[0] - theirs[1])
    assert np.abs(width / WIDTH - height / HEIGHT).max() < 1 / HEIGHT


def test_random_size_crop_draws_as_detr(copies):
    notes = draws(copies, "random_size_crop", [60, 100])
    ours = columns(notes, "top", "left", "height", "width")
    rng = np.random.default_rng(0)
    height, width = rng.integers(60, HEIGHT + 1, COUNT), rng.integers(60, 101, COUNT)
    theirs = [rng.integers(HEIGHT - height + 1), rng.integers(WIDTH - width + 1), height, width]
    assert all(map(alike, ours, theirs))
    assert (set(ours[2]), set(ours[3])) == (set(range(60, HEIGHT + 1)), set(range(60, 101)))
    assert are_independent(ours[2:])


def test_fixed_size_crop_takes_both_offsets_from_one_draw(copies):
    top, left = columns(draws(copies, "fixed_size_crop", [HEIGHT - 10, WIDTH - 40]), "top", "left")
    np.testing.assert_array_equal(top, left // 4)
    assert set(left) == set(range(40))
    assert alike(left, np.arange(8000) % 40)


def test_affine_warp_draws_each_number_apart(copies):
    options = {"size": [50, 200], "scale": [0.5, 1.5], "translate": 0.1, "rotate": 10, "shear": 5}
    notes = draws(copies, "affine_warp", options | {"perspective": 0.001})
    pairs = columns(notes, "center", "shear", "perspective").transpose(0, 2, 1).reshape(6, -1)
    values = [*columns(notes, "scale", "angle"), *pairs]
    ranges = [(0.5, 1.5), (-10, 10), (80, 120), (20, 30), *[(-5, 5)] * 2, *[(-0.001, 0.001)] * 2]
    assert all(is_uniform(each, *ends) for each, ends in zip(values, ranges, strict=True))
    assert are_independent(values)


def test_hsv_jitter_has_yolos_gains(copies):
    hue, saturation, value = columns(draws(copies, "hsv_jitter", {}), "hue", "saturation", "value")
    assert is_uniform(hue, -0.015, 0.015)
    assert is_uniform(saturation, 0.3, 1.7)
    assert is_uniform(value, 0.6, 1.4)
    assert are_independent([hue, saturation, value])


def torchvision_ops(params):
    names = ["brightness", "saturation", "hue"]
    names.insert(1 if params["contrast_before"] else 3, "contrast")
    return [(name, value) for name in names if (value := params[f"{name}_factor"]) is not None]


def test_photometric_distort_draws_as_torchvision(copies):
    notes = draws(copies, "photometric_distort", {})
    ours = [[(op["op"], op["value"]) for op in each["ops"]] for each in notes]
    theirs = list(map(torchvision_ops, torchvision_draws(v2.RandomPhotometricDistort())))
    assert alike_ops(list(itertools.chain(*ours)), list(itertools.chain(*theirs)))

    our_orders, their_orders = (
        Counter(tuple(name for name, _ in ops) for ops in lists) for lists in (ours, theirs)
    )
    assert our_orders.keys() == their_orders.keys()
    for order, count in our_orders.items():
        assert abs(count - their_orders[order]) < 4 * math.sqrt(count + their_orders[order]), order

    permutations = Counter(tuple(each["channels"]) for each in notes if "channels" in each)
    assert all(is_share(permutations[each], 0.5 / 6) for each in itertools.permutations(range(3)))
