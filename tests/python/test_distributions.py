"""Draws against their references' distributions. All are seeded, so none of this is flaky."""

import math
import os

import numpy as np
import pytest
import torch
from PIL import Image
from torchvision import transforms

from support import drawn, explain, recipe

COUNT = 4000
HEIGHT, WIDTH = 90, 140
BOX = ("top", "left", "height", "width")


@pytest.fixture(scope="module")
def copies(tmp_path_factory):
    folder = tmp_path_factory.mktemp("copies")
    (folder / "a").mkdir()
    Image.new("L", (WIDTH, HEIGHT)).save(folder / "a" / "0.jpg")
    for index in range(1, COUNT):
        os.link(folder / "a" / "0.jpg", folder / "a" / f"{index}.jpg")
    return folder


def draws(data, name, options, keys):
    lines = explain(recipe({name: options}), data, "--count", COUNT)
    return np.array([[drawn(line, name)[key] for key in keys] for line in lines])


def alike(ours, theirs):
    """The two-sample Kolmogorov-Smirnov test, at a significance of 0.001."""
    points = np.concatenate([ours, theirs])
    below = [np.searchsorted(np.sort(s), points, "right") / len(s) for s in (ours, theirs)]
    return np.abs(below[0] - below[1]).max() < 1.95 * math.sqrt(1 / len(ours) + 1 / len(theirs))


def alike_boxes(ours, theirs):
    def features(boxes):
        top, left, height, width = np.transpose(boxes)
        return top, left, height, width, height * width, width / height

    return all(map(alike, features(ours), features(theirs)))


def torchvision_boxes(scale, ratio):
    torch.manual_seed(0)
    image = torch.empty(1, HEIGHT, WIDTH)
    return [transforms.RandomResizedCrop.get_params(image, scale, ratio) for _ in range(COUNT)]


def paddleclas_boxes(ratios):
    rng = np.random.default_rng(0)
    ratio = rng.uniform(*ratios, COUNT)
    fitting = np.minimum(WIDTH / HEIGHT / ratio, HEIGHT / WIDTH * ratio)
    area = HEIGHT * WIDTH * rng.uniform(np.minimum(0.08, fitting), np.minimum(1, fitting))
    height, width = np.sqrt(area / ratio).astype(int), np.sqrt(area * ratio).astype(int)
    top, left = rng.integers(HEIGHT - height + 1), rng.integers(WIDTH - width + 1)
    return np.stack([top, left, height, width], axis=1)


@pytest.mark.parametrize(("scale", "ratio"), [([0.08, 1], [3 / 4, 4 / 3]), ([0.7, 1], [0.3, 3])])
def test_random_resized_crop_draws_as_torchvision(copies, scale, ratio):
    ours = draws(copies, "random_resized_crop", {"size": 8, "scale": scale, "ratio": ratio}, BOX)
    assert alike_boxes(ours, torchvision_boxes(scale, ratio))
    assert not alike_boxes(ours, torchvision_boxes([scale[0] + 0.1, 1], ratio))


def test_the_paddleclas_rule_draws_as_paddleclas(copies):
    ratio = [0.4, 2.5]  # wide, since the two rules are hard to tell apart at the default
    options = {"size": 8, "rule": "paddleclas", "ratio": ratio}
    ours = draws(copies, "random_resized_crop", options, BOX)
    assert alike_boxes(ours, paddleclas_boxes(ratio))
    assert not alike_boxes(ours, torchvision_boxes([0.08, 1], ratio))


def assert_uniform(values, choices):
    seen, counts = np.unique(values, return_counts=True)
    assert seen.tolist() == sorted(choices)
    expected = len(values) / len(seen)
    assert np.abs(counts - expected).max() < 4.5 * math.sqrt(expected)


def test_random_crop_reaches_every_place_equally(copies):
    options = {"size": [HEIGHT - 2, WIDTH + 7], "padding": 2, "pad_if_needed": True}
    top, left = draws(copies, "random_crop", options, ("top", "left")).T
    assert_uniform(top, range(-2, 5))
    assert_uniform(left, range(-5, -1))  # 3 short after padding, so 3 more at each end
    assert abs(np.corrcoef(top, left)[0, 1]) < 0.06


@pytest.mark.parametrize(
    ("options", "sides"),
    [({"range": [10, 19]}, range(10, 20)), ({"sizes": [8, 64, 9]}, [8, 9, 64])],
)
def test_random_resize_draws_each_side_equally(copies, options, sides):
    assert_uniform(draws(copies, "random_resize", options, ["height"]), sides)


def test_a_list_of_modes_is_drawn_from_equally(copies):
    modes = ["bicubic", "bilinear", "nearest"]
    assert_uniform(draws(copies, "resize", {"size": 8, "mode": modes}, ["mode"]), modes)


@pytest.mark.parametrize("p", [0.1, 0.5])
def test_flip_has_its_probability(copies, p):
    share = draws(copies, "flip", {"p": p}, ["applied"]).mean()
    assert abs(share - p) < 4 * math.sqrt(p * (1 - p) / COUNT)
