"""rand_augment and erase against timm's, and the deit preset."""

import random

import numpy as np
import pytest
import timm.data
import torch
from PIL import Image
from timm.data import auto_augment

import feedline
from replay import alike_ops, assert_adjusted, box_of, load, replay, to_picture
from support import alike, drawn, explain, link_copies, recipe, write_tree

COUNT, HEIGHT, WIDTH = 6000, 90, 140
FILL = (124, 116, 104)
DEIT = "rand-m9-mstd0.5-inc1"


RENAMED = {"saturation": "color", "autocontrast": "auto_contrast"}
RENAMED |= {"translate_x": "translate_x_rel", "translate_y": "translate_y_rel"}
WITHOUT_VALUE = {"autocontrast", "equalize", "invert"}


def timm_call(op, height, width):
    """The name of timm's function for an item of `ops`, and its argument."""
    unit = {"translate_x": -width, "translate_y": -height}.get(op["op"], 1)
    return RENAMED.get(op["op"], op["op"]), op["value"] / unit


def timm_applies(image, op):
    name, value = timm_call(op, image.height, image.width)
    arguments = [] if op["op"] in WITHOUT_VALUE else [int(value) if value.is_integer() else value]
    resample = Image.Resampling[op.get("mode", "nearest").upper()]
    return getattr(auto_augment, name)(image, *arguments, resample=resample, fillcolor=FILL)


def assert_step(image, before, op):
    if op["op"] == "identity":
        np.testing.assert_array_equal(image, before)
    elif "mode" not in op:
        np.testing.assert_array_equal(image, timm_applies(before, op))
    else:
        assert_adjusted(image, before, op, FILL)


@pytest.fixture(scope="module")
def tree(tmp_path_factory):
    return write_tree(tmp_path_factory.mktemp("tree"), 256, sides=(40, 80))


@pytest.fixture(scope="module")
def copies(tmp_path_factory):
    return link_copies(tmp_path_factory.mktemp("copies"), COUNT, HEIGHT, WIDTH)


def test_each_op_is_timms_and_bilinear_warps_differ_only_at_the_edge(tree):
    options = {"rule": "timm", "magnitude": 5, "magnitude_std": 4, "num_ops": 1}
    seen = set()
    for image, line in replay(
        [{"rand_augment": {**options, "mode": "bilinear", "fill": FILL}}], tree
    ):
        [op], before = drawn(line, "rand_augment")["ops"], load(line)
        assert_step(image, before, op)
        seen.add(op["op"])
        if "mode" in op:
            core = Image.new("RGB", before.size)
            core.paste("white", (2, 2, before.width - 2, before.height - 2))
            inside = (np.asarray(timm_applies(core, op)) == 255).all(axis=2)
            assert np.abs(image - np.asarray(timm_applies(before, op), int))[inside].max() <= 1
    assert len(seen) == 16


def timm_draws(transform):
    calls = []
    for op in transform.ops:
        name = op.aug_fn.__name__
        op.aug_fn = lambda _, value=0, name=name, **__: calls.append((name, value))
    random.seed(0)
    np.random.seed(0)
    for _ in range(COUNT):
        transform(None)
    return calls


@pytest.mark.parametrize(
    ("config", "options"),
    [
        (DEIT, {"rule": "timm_increasing", "magnitude_std": 0.5}),
        ("rand-m3-mstd4-n3", {"rule": "timm", "magnitude": 3, "magnitude_std": 4, "num_ops": 3}),
    ],
)
def test_rand_augment_draws_as_timm(copies, config, options):
    lines = explain(recipe({"rand_augment": options}), copies, "--count", COUNT)
    ops = [op for line in lines for op in drawn(line, "rand_augment")["ops"]]
    ours = [timm_call(op, HEIGHT, WIDTH) for op in ops if op["op"] != "identity"]
    theirs = timm_draws(auto_augment.rand_augment_transform(config, {}))
    assert alike_ops(ours, theirs)
    assert abs(len(ours) - len(theirs)) < 0.04 * len(theirs)


def test_deit_draws_as_timms_training_transform(copies):
    transform = timm.data.create_transform(
        224,
        is_training=True,
        auto_augment=DEIT,
        interpolation="bicubic",
        re_prob=0.25,
        re_mode="pixel",
    )
    crop, _, augment, *_, erase = transform.transforms
    assert augment.ops[0].kwargs == {"fillcolor": FILL, "resample": Image.BICUBIC}
    lines = explain("deit", copies, "--count", COUNT)

    ops = [op for line in lines for op in drawn(line, "rand_augment")["ops"]]
    ours = [timm_call(op, 224, 224) for op in ops if op["op"] != "identity"]
    assert alike_ops(ours, timm_draws(augment))
    assert {op.get("mode") for op in ops} == {None, "bicubic"}

    # timm's crop differs from torchvision's only when no box fits.
    image = Image.new("L", (WIDTH, HEIGHT))
    theirs = [crop.get_params(image, crop.scale, crop.ratio) for _ in range(COUNT)]
    ours = [box_of(drawn(line, "random_resized_crop")) for line in lines]
    assert all(map(alike, np.transpose(ours), np.transpose(theirs)))

    def erased_box():
        rows, columns = np.nonzero(erase(torch.zeros(1, 224, 224))[0].numpy())
        return [rows[0], columns[0], np.ptp(rows) + 1, np.ptp(columns) + 1] if len(rows) else None

    theirs = list(filter(None, (erased_box() for _ in range(COUNT))))
    ours = [box_of(notes) for line in lines if (notes := drawn(line, "erase"))["applied"]]
    assert all(map(alike, np.transpose(ours), np.transpose(theirs)))
    assert abs(len(ours) - len(theirs)) < 0.12 * len(theirs)


def test_deit_one_step_after_another(tree):
    def first_batch(**overrides):
        with feedline.Loader("deit", data=tree, overrides={"mix.p": 0, **overrides}) as loader:
            return next(iter(loader))[0]

    steps = [first_batch(**{"erase.p": 0, "num_ops": count}) for count in range(3)]
    lines = explain("deit", tree, "--count", 64)
    for *images, erased, line in zip(*steps, first_batch(), lines, strict=True):
        for step, op in enumerate(drawn(line, "rand_augment")["ops"]):
            assert_step(np.array(to_picture(images[step + 1])), to_picture(images[step]), op)
        box = np.zeros(erased.shape, bool)
        if (notes := drawn(line, "erase"))["applied"]:
            top, left, height, width = box_of(notes)
            box[:, top : top + height, left : left + width] = True
            assert erased[box].std() == pytest.approx(1, abs=0.06)
        np.testing.assert_array_equal(erased[~box], images[-1][~box])
