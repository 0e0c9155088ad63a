"""Byte for byte against torchvision on Pillow images."""

import numpy as np
import pytest
import torch
from torchvision import datasets, transforms
from torchvision.transforms import functional

import feedline
from replay import MEAN, NORMALIZE, STD, box_of, load, replay
from support import drawn, epoch, explain, picture, recipe

to_normalized = transforms.Compose([transforms.ToTensor(), transforms.Normalize(MEAN, STD)])


def test_imagenet_eval_is_bit_exact(dataset):
    steps = transforms.Compose([transforms.Resize(256), transforms.CenterCrop(224), to_normalized])
    reference = datasets.ImageFolder(dataset, steps)
    images, labels = epoch("imagenet-eval", dataset, ("images", "labels"))
    assert labels.tolist() == reference.targets
    for image, (expected, _) in zip(images, reference, strict=True):
        assert image.tobytes() == expected.numpy().tobytes()


def test_imagenet_train_is_bit_exact_given_its_draws(dataset):
    images, labels = epoch("imagenet-train", dataset, ("images", "labels"))
    lines = explain("imagenet-train", dataset, "--count", len(images))
    assert labels.tolist() == [line["label"] for line in lines]
    for image, line in zip(images, lines, strict=True):
        box = box_of(drawn(line, "random_resized_crop"))
        expected = functional.resized_crop(load(line), *box, [224, 224])
        if drawn(line, "flip")["applied"]:
            expected = functional.hflip(expected)
        assert image.tobytes() == to_normalized(expected).numpy().tobytes()


BICUBIC = transforms.InterpolationMode.BICUBIC


@pytest.mark.parametrize(
    ("stage", "reference"),
    [
        ({"resize": {"size": 64}}, transforms.Resize(64)),
        ({"resize": {"size": 500}}, transforms.Resize(500)),
        ({"resize": {"size": 100, "max_size": 130}}, transforms.Resize(100, max_size=130)),
        ({"resize": {"size": [50, 333]}}, transforms.Resize([50, 333])),
        ({"resize": {"size": 77, "mode": "bicubic"}}, transforms.Resize(77, BICUBIC)),
        ({"center_crop": {"size": [61, 64]}}, transforms.CenterCrop([61, 64])),
        ({"center_crop": {"size": [255, 300]}}, transforms.CenterCrop([255, 300])),
        ({"flip": {"p": 1}}, functional.hflip),
        ({"flip": {"p": 1, "axis": "vertical"}}, functional.vflip),
        ({"flip": {"p": 0}}, lambda image: image),
    ],
    ids=lambda value: getattr(value, "__name__", str(value)),
)
def test_a_fixed_stage(tree, stage, reference):
    for image, line in replay([stage], tree):
        np.testing.assert_array_equal(image, reference(load(line)))


@pytest.mark.parametrize("shape", [(1, 1), (3, 700), (700, 3), (1200, 7)])
def test_resizing_extreme_shapes(tmp_path, shape):
    (tmp_path / "a").mkdir()
    picture(np.random.default_rng(0), *shape).save(tmp_path / "a" / "0.jpg")
    [(image, line)] = replay([{"resize": {"size": [40, 30]}}], tmp_path)
    np.testing.assert_array_equal(image, transforms.Resize([40, 30])(load(line)))


def test_random_resize_then_random_crop(tree):
    stages = [{"random_resize": {"range": [70, 140]}}, {"random_crop": {"size": [64, 70]}}]
    for image, line in replay(stages, tree):
        size = drawn(line, "random_resize")
        resized = functional.resize(load(line), min(size["height"], size["width"]))
        assert resized.size == (size["width"], size["height"])
        expected = functional.crop(resized, *box_of(drawn(line, "random_crop")))
        np.testing.assert_array_equal(image, expected)


def test_random_crop_pads_with_its_fill(tree):
    stage = {"size": 300, "padding": 9, "pad_if_needed": True, "fill": [1, 2, 3]}
    for image, line in replay([{"random_crop": stage}], tree):
        top, left, height, width = box_of(drawn(line, "random_crop"))
        padded = functional.pad(load(line), 300, fill=(1, 2, 3))
        np.testing.assert_array_equal(
            image, functional.crop(padded, top + 300, left + 300, height, width)
        )


@pytest.mark.parametrize("layout", ["nchw", "nhwc"])
@pytest.mark.parametrize("dtype", ["uint8", "float32", "float16", "bfloat16"])
def test_layouts_and_dtypes(tree, layout, dtype):
    stages = [{"center_crop": {"size": [37, 45]}}] + [NORMALIZE] * (dtype != "uint8")
    to_tensor = transforms.PILToTensor() if dtype == "uint8" else to_normalized
    reference = datasets.ImageFolder(
        tree, transforms.Compose([transforms.CenterCrop([37, 45]), to_tensor])
    )
    expected = torch.stack([reference[i][0] for i in range(8)]).to(getattr(torch, dtype))
    content = recipe(*stages, batch={"size": 8, "layout": layout, "dtype": dtype})
    with feedline.Loader(content, data=tree, framework="torch") as loader:
        images, labels = next(iter(loader))
        assert loader.classes == reference.classes
    assert (images.dtype, labels.dtype) == (expected.dtype, torch.int64)
    assert torch.equal(images, expected if layout == "nchw" else expected.permute(0, 2, 3, 1))
