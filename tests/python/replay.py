"""Does to a picture what a line of `explain` says, with torchvision and Pillow."""

import itertools
from unittest import mock

import numpy as np
import torch
from PIL import Image, ImageFilter
from torchvision.transforms import InterpolationMode, autoaugment, functional

import feedline
from support import alike, explain, recipe

MEAN, STD = [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]
NORMALIZE = {"normalize": {"mean": MEAN, "std": STD}}
FACTORS = {"brightness", "contrast", "saturation", "sharpness"}
TORCHVISION_NAMES = {"saturation": "Color", "autocontrast": "AutoContrast"}


def load(line, mode="RGB"):
    return Image.open(line["path"]).convert(mode)


def box_of(notes):
    return [notes[key] for key in ("top", "left", "height", "width")]


def normalized(image, mean=MEAN, std=STD):
    return functional.normalize(functional.to_tensor(image), mean, std).numpy()


def to_picture(image, mean=MEAN, std=STD):
    """Undoes `normalized`."""
    return Image.fromarray(np.rint((image.transpose(1, 2, 0) * std + mean) * 255).astype(np.uint8))


def replay(stages, data):
    """Each picture that the stages give, beside its line of `explain`."""
    content = recipe(*stages, batch={"size": 1, "layout": "nhwc"})
    with feedline.Loader(content, data=data) as loader:
        lines = explain(content, data, "--count", loader.num_samples)
        return [(images[0], line) for (images, _), line in zip(loader, lines, strict=True)]


def torchvision_call(op):
    """The name and magnitude under which torchvision's policies know an item of `ops`."""
    name = TORCHVISION_NAMES.get(op["op"], op["op"].title().replace("_", ""))
    return name, op["value"] - (op["op"] in FACTORS)


def adjust(image, op):
    """One item of `ops` that moves no pixel."""
    if op["op"] == "hue":
        return functional.adjust_hue(image, op["value"])
    return autoaugment._apply_op(image, *torchvision_call(op), None, None)


def jittered(image, notes):
    for op in notes["ops"]:
        image = adjust(image, op)
    return image


def warp(image, op, fill, nudge=(0, 0)):
    """One that does, by the tensor path. That pads with zeros, so the fill is taken off first."""

    def sample(pixels, grid, **options):
        options["mode"] = op["mode"]  # torchvision itself does not pass bicubic on
        return torch.nn.functional.grid_sample(pixels, grid + torch.tensor(nudge), **options)

    fill = torch.tensor(fill, dtype=torch.float32).reshape(-1, 1, 1)
    pixels, mode = functional.pil_to_tensor(image) - fill, InterpolationMode.NEAREST
    with mock.patch("torchvision.transforms._functional_tensor.grid_sample", sample):
        if op["op"].startswith("translate"):  # timm's shifts are not whole, as torchvision's are
            shift = [op["value"] * op["op"].endswith(axis) for axis in "xy"]
            moved = functional.affine(pixels, 0, shift, 1, [0, 0], mode)
        else:
            moved = autoaugment._apply_op(pixels, *torchvision_call(op), mode, None)
    return (moved + fill).round().clamp(0, 255).permute(1, 2, 0).numpy()


def assert_within_one_level(image, expected):
    assert image.shape == np.shape(expected)
    assert np.abs(image - np.asarray(expected, dtype=float)).max() <= 1


def assert_adjusted(image, before, op, fill=0):
    """`image` is what one item of `ops` makes of `before`."""
    if "mode" not in op:
        np.testing.assert_array_equal(image, adjust(before, op))
    elif op["mode"] == "nearest":
        # A position midway between two pixels goes where its last bit takes it.
        nudges = itertools.product([-1e-5, 1e-5], repeat=2)
        matches = [(image == warp(before, op, fill, nudge)).all(axis=2) for nudge in nudges]
        assert np.any(matches, axis=0).all()
    else:
        assert_within_one_level(image, warp(before, op, fill))


def pillow_blur(image, notes):
    return image.filter(ImageFilter.GaussianBlur(notes["sigma"]))


def alike_ops(ours, theirs):
    """Whether two lists of (name, value) have the same names as often, each with like values."""
    names = sorted({name for name, _ in theirs})

    def values(calls, wanted):
        # Rounding hides float32's error; the offset keeps round values away from its ties.
        return np.round([value + 1.234e-4 for name, value in calls if name == wanted], 3)

    ranks = ([names.index(name) for name, _ in calls] for calls in (ours, theirs))
    return alike(*ranks) and all(alike(values(ours, name), values(theirs, name)) for name in names)
