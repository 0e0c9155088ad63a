"""Draws against their references' distributions. All are seeded, so none of this is flaky."""

import itertools
import math

import numpy as np
import pytest
import torch
from PIL import Image
from torchvision import transforms
from torchvision.transforms import autoaugment

from replay import alike_ops, torchvision_call
from support import alike, drawn, explain, link_copies, recipe

COUNT = 4000
HEIGHT, WIDTH = 90, 140
BOX = ("top", "left", "height", "width")


@pytest.fixture(scope="module")
def copies(tmp_path_factory):
    return link_copies(tmp_path_factory.mktemp("copies"), COUNT, HEIGHT, WIDTH)


def draws(data, name, options, keys):
    lines = explain(recipe({name: options}), data, "--count", COUNT)
    return np.array([[drawn(line, name)[key] for key in keys] for line in lines])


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


def drawn_ops(data, name, options):
    return [
        drawn(line, name)["ops"]
        for line in explain(recipe({name: options}), data, "--count", COUNT)
    ]


def test_color_jitter_draws_as_torchvision(copies):
    options = {"brightness": 0.4, "contrast": 1.5, "saturation": [0.5, 0.7], "hue": 0.1}
    ours = drawn_ops(copies, "color_jitter", options)
    orders = [" ".join(op["op"] for op in ops) for ops in ours]
    assert_uniform(orders, map(" ".join, itertools.permutations(options)))

    torch.manual_seed(0)
    jitter = transforms.ColorJitter(**options)
    ranges = [getattr(jitter, name) for name in options]
    theirs = [zip(options, jitter.get_params(*ranges)[1:], strict=True) for _ in range(COUNT)]
    calls = [(op["op"], op["value"]) for ops in ours for op in ops]
    assert alike_ops(calls, list(itertools.chain(*theirs)))


def test_color_jitter_leaves_out_what_is_not_asked_for(copies):
    ours = drawn_ops(copies, "color_jitter", {"contrast": 0.2, "saturation": [1, 1]})
    assert {op["op"] for ops in ours for op in ops} == {"contrast"}


@pytest.mark.parametrize(
    ("name", "options", "policy"),
    [
        ("trivial_augment", {}, transforms.TrivialAugmentWide),
        ("trivial_augment", {"num_magnitude_bins": 5}, transforms.TrivialAugmentWide),
        ("rand_augment", {}, transforms.RandAugment),
        ("rand_augment", {"num_ops": 1, "magnitude": 25}, transforms.RandAugment),
    ],
)
def test_a_policy_draws_as_torchvision(copies, monkeypatch, name, options, policy):
    theirs = []

    def record(image, op, magnitude, **_):
        theirs.append((op, int(magnitude) if op.startswith("Translate") else magnitude))
        return image

    monkeypatch.setattr(autoaugment, "_apply_op", record)
    torch.manual_seed(0)
    transform, image = policy(**options), Image.new("L", (WIDTH, HEIGHT))
    for _ in range(COUNT):
        transform(image)
    ours = [torchvision_call(op) for ops in drawn_ops(copies, name, options) for op in ops]
    assert len(ours) == len(theirs)
    assert alike_ops(ours, theirs)


def test_gaussian_blur_draws_as_torchvision(copies):
    torch.manual_seed(0)
    blur = transforms.GaussianBlur(3)
    theirs = [blur.get_params(*blur.sigma) for _ in range(COUNT)]
    assert alike(draws(copies, "gaussian_blur", {"kernel_size": 3}, ["sigma"])[:, 0], theirs)


@pytest.mark.parametrize("options", [{}, {"p": 0.9, "scale": [0.3, 0.6], "ratio": [0.2, 1]}])
def test_erase_draws_as_torchvision(copies, options):
    lines = explain(recipe({"erase": options}), copies, "--count", COUNT)
    ours = [
        [notes[key] for key in BOX] for line in lines if (notes := drawn(line, "erase"))["applied"]
    ]
    torch.manual_seed(0)
    erase, image = transforms.RandomErasing(**options), torch.empty(1, HEIGHT, WIDTH)
    tries = (erase.get_params(image, erase.scale, erase.ratio, [0]) for _ in range(COUNT))
    theirs = [box for *box, value in tries if value is not image]
    assert alike_boxes(ours, theirs)
    assert abs(len(ours) - erase.p * len(theirs)) < 2 * math.sqrt(COUNT)
