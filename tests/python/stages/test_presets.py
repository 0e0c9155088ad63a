"""Each preset replayed through torchvision, and its draws held against its reference's numbers."""

import math
from collections import Counter

import numpy as np
import pytest
import torch
from PIL import Image
from torchvision import datasets, transforms
from torchvision.transforms import InterpolationMode, functional

import feedline
from replay import (
    assert_adjusted,
    assert_within_one_level,
    box_of,
    jittered,
    load,
    normalized,
    pillow_blur,
    to_picture,
)
from support import alike, drawn, epoch, explain, link_copies, picture, write_tree

COUNT, HEIGHT, WIDTH = 1280, 90, 140
BICUBIC = InterpolationMode.BICUBIC
CIFAR = [0.4914, 0.4822, 0.4465], [0.2023, 0.1994, 0.2010]
CLIP = [0.48145466, 0.4578275, 0.40821073], [0.26862954, 0.26130258, 0.27577711]


@pytest.fixture(scope="module")
def copies(tmp_path_factory):
    return link_copies(tmp_path_factory.mktemp("copies"), COUNT, HEIGHT, WIDTH)


def first_batch(preset, data, size, **options):
    with feedline.Loader(preset, data=data, batch_size=size, prefetch=1, **options) as loader:
        return next(iter(loader))


def view_of(line, number):
    return {"stages": [notes for notes in line["stages"] if notes.get("view") == number]}


def cropped_and_flipped(image, line, side, mode):
    box = box_of(drawn(line, "random_resized_crop"))
    image = functional.resized_crop(image, *box, [side, side], mode)
    return functional.hflip(image) if drawn(line, "flip")["applied"] else image


def applied(line, stage):
    """A stage that is always applied need not say so."""
    return any(notes["stage"] == stage and notes.get("applied", True) for notes in line["stages"])


def assert_share(lines, stage, p):
    share = np.mean([applied(line, stage) for line in lines])
    assert abs(share - p) <= 4 * math.sqrt(p * (1 - p) / len(lines)), stage


def assert_spans(values, low, high):
    assert alike(values, np.linspace(low, high, 10000))
    assert [min(values), max(values)] == pytest.approx(
        [low, high], abs=8 * (high - low) / len(values)
    )


def assert_crops(lines, scale, flip=0.5, size=(HEIGHT, WIDTH)):
    torch.manual_seed(0)
    image, ratio = torch.empty(1, *size), (3 / 4, 4 / 3)
    theirs = [transforms.RandomResizedCrop.get_params(image, scale, ratio) for _ in lines]
    ours = [box_of(drawn(line, "random_resized_crop")) for line in lines]
    assert all(map(alike, np.transpose(ours), np.transpose(theirs)))
    assert_share(lines, "flip", flip)


def test_cifar10(tmp_path):
    data = write_tree(tmp_path, 128, sides=(32, 32))
    images, lines = epoch("cifar10-train", data), explain("cifar10-train", data, "--count", 128)
    for image, line in zip(images, lines, strict=True):
        top, left, *size = box_of(drawn(line, "random_crop"))
        expected = functional.crop(functional.pad(load(line), 4), top + 4, left + 4, *size)
        expected = functional.hflip(expected) if applied(line, "flip") else expected
        np.testing.assert_array_equal(image, normalized(expected, *CIFAR))
    assert {drawn(line, "random_crop")["top"] for line in lines} == set(range(-4, 5))
    assert_share(lines, "flip", 0.5)

    expected = [normalized(image, *CIFAR) for image, _ in datasets.ImageFolder(data)]
    np.testing.assert_array_equal(epoch("cifar10-eval", data), expected)


def test_clip_train(tree):
    """tests/integration holds both presets against OpenCLIP itself."""
    images, _ = first_batch("clip-train", tree, 8)
    for image, line in zip(images, explain("clip-train", tree, "--count", 8), strict=True):
        box = box_of(drawn(line, "random_resized_crop"))
        expected = functional.resized_crop(load(line), *box, [224, 224], BICUBIC)
        np.testing.assert_array_equal(image, normalized(expected, *CLIP))


def test_clip_train_draws_as_its_reference(tmp_path):
    """Boxes this large fit only a picture that is nearly square."""
    lines = explain("clip-train", link_copies(tmp_path, COUNT, 120, 130), "--count", COUNT)
    assert_crops(lines, (0.9, 1), flip=0, size=(120, 130))


def test_clip_eval(tree):
    steps = transforms.Compose([transforms.Resize(224, BICUBIC), transforms.CenterCrop(224)])
    expected = [normalized(image, *CLIP) for image, _ in datasets.ImageFolder(tree, steps)]
    np.testing.assert_array_equal(epoch("clip-eval", tree), expected)


def colour_view(source, view, side):
    """What SimCLR and DINO do before they blur."""
    image = cropped_and_flipped(source, view, side, BICUBIC)
    if applied(view, "color_jitter"):
        image = jittered(image, drawn(view, "color_jitter"))
    return functional.rgb_to_grayscale(image, 3) if applied(view, "grayscale") else image


def test_simclr(tree):
    views, _ = first_batch("simclr", tree, 8)
    assert len(views) == 2
    for row, line in enumerate(explain("simclr", tree, "--count", 8)):
        for number, images in enumerate(views):
            view = view_of(line, number)
            expected = colour_view(load(line), view, 224)
            if applied(view, "gaussian_blur"):
                expected = functional.gaussian_blur(
                    expected, 23, drawn(view, "gaussian_blur")["sigma"]
                )
                assert_within_one_level(np.array(to_picture(images[row], 0, 1)), expected)
            else:
                np.testing.assert_array_equal(images[row], functional.to_tensor(expected))


def test_dino_is_bit_exact(tree):
    views, _ = first_batch("dino", tree, 16)
    lines = explain("dino", tree, "--count", 16)
    for row, line in enumerate(lines):
        for number, (images, side) in enumerate(zip(views, [224] * 2 + [96] * 8, strict=True)):
            view = view_of(line, number)
            expected = colour_view(load(line), view, side)
            if applied(view, "gaussian_blur"):
                expected = pillow_blur(expected, drawn(view, "gaussian_blur"))
            if applied(view, "solarize"):
                expected = functional.solarize(expected, 128)
            np.testing.assert_array_equal(images[row], normalized(expected))
    assert any(applied(line, "solarize") for line in lines)


SIMCLR_VIEW = {"scale": (0.08, 1), "jitter": (0.8, 0.8, 0.8, 0.2), "blur": 0.5, "solarize": 0}
DINO_VIEW = {"scale": (0.4, 1), "jitter": (0.4, 0.4, 0.2, 0.1), "blur": 1, "solarize": 0}
DINO_SMALL = DINO_VIEW | {"scale": (0.05, 0.4), "blur": 0.5}
VIEWS = {
    "simclr": {0: SIMCLR_VIEW, 1: SIMCLR_VIEW},
    "dino": {0: DINO_VIEW, 1: DINO_VIEW | {"blur": 0.1, "solarize": 0.2}, 9: DINO_SMALL},
}


@pytest.mark.parametrize("preset", VIEWS)
def test_views_draw_as_their_reference(copies, preset):
    lines = explain(preset, copies, "--count", COUNT)
    for number, reference in VIEWS[preset].items():
        views = [view_of(line, number) for line in lines]
        assert_crops(views, reference["scale"])
        assert_share(views, "color_jitter", 0.8)
        assert_share(views, "grayscale", 0.2)
        assert_share(views, "gaussian_blur", reference["blur"])
        assert_share(views, "solarize", reference["solarize"])
        blurs = [drawn(view, "gaussian_blur") for view in views if applied(view, "gaussian_blur")]
        assert_spans([notes["sigma"] for notes in blurs], 0.1, 2)
        ops = [op for view in views for op in drawn(view, "color_jitter").get("ops", [])]
        jitter = transforms.ColorJitter(*reference["jitter"])
        for name in ("brightness", "contrast", "saturation", "hue"):
            assert_spans([op["value"] for op in ops if op["op"] == name], *getattr(jitter, name))


def test_imagenet_v2_before_mixing(tree):
    whole, _ = first_batch("imagenet-v2", tree, 40, overrides={"mix.p": 0, "erase.p": 0})
    erased, _ = first_batch("imagenet-v2", tree, 40, overrides={"mix.p": 0})
    assert not np.array_equal(whole, erased)
    for image, line in zip(whole, explain("imagenet-v2", tree, "--count", 40), strict=True):
        before = cropped_and_flipped(load(line), line, 176, InterpolationMode.BILINEAR)
        [op] = drawn(line, "trivial_augment")["ops"]
        assert op.get("mode", "bilinear") == "bilinear"
        assert_adjusted(np.array(to_picture(image)), before, op)
        if applied(line, "erase"):
            functional.erase(
                torch.from_numpy(image), *box_of(drawn(line, "erase")), 0, inplace=True
            )
    np.testing.assert_array_equal(erased, whole)


def test_deit_before_rand_augment(tree):
    """tests/integration has the rest, against timm."""
    overrides = {"mix.p": 0, "erase.p": 0, "rand_augment.num_ops": 0}
    images, _ = first_batch("deit", tree, 8, overrides=overrides)
    for image, line in zip(images, explain("deit", tree, "--count", 8), strict=True):
        expected = cropped_and_flipped(load(line), line, 224, BICUBIC)
        np.testing.assert_array_equal(image, normalized(expected))


@pytest.mark.parametrize(
    ("preset", "partners", "smoothing"),
    [("imagenet-v2", [3, 0, 1, 2], 0), ("deit", [3, 2, 1, 0], 0.1)],
)
def test_a_preset_mixes_as_its_reference(tree, preset, partners, smoothing):
    kinds = set()
    for seed in range(4):
        images, labels = first_batch(preset, tree, 4, seed=seed)
        plain, _ = first_batch(preset, tree, 4, seed=seed, overrides={"mix.p": 0})
        lines = explain(preset, tree, "--count", 4, "--seed", seed, "--set", "batch.size=4")
        mix = drawn(lines[0], "mix")
        kinds.add(mix["kind"])
        own = np.eye(4)[[line["label"] for line in lines]] * (1 - smoothing) + smoothing / 4
        blend = [
            mix["weight"] * rows + (1 - mix["weight"]) * rows[partners] for rows in (own, plain)
        ]
        if mix["kind"] == "cutmix":
            top, left, height, width = box_of(mix)
            box, blend[1] = np.s_[..., top : top + height, left : left + width], plain.copy()
            blend[1][box] = plain[partners][box]
        np.testing.assert_allclose(labels, blend[0], atol=1e-6)
        np.testing.assert_allclose(images, blend[1], atol=1e-6)
    assert kinds == {"mixup", "cutmix"}


@pytest.mark.parametrize(
    ("preset", "repeats", "erase", "alpha"), [("imagenet-v2", 4, 0.1, 0.2), ("deit", 3, 0.25, 0.8)]
)
def test_a_mixing_preset_draws_as_its_reference(copies, preset, repeats, erase, alpha):
    lines = explain(preset, copies, "--count", COUNT, "--set", "batch.size=1")
    assert_crops(lines, (0.08, 1))
    assert_share(lines, "erase", erase)
    assert set(Counter(line["index"] for line in lines[:768]).values()) == {repeats}
    assert len({line["index"] for line in lines[:64]}) == 64
    weights = [mix["weight"] for line in lines if (mix := drawn(line, "mix"))["kind"] == "mixup"]
    assert abs(len(weights) - COUNT / 2) < 2 * math.sqrt(COUNT)
    assert alike(weights, np.random.default_rng(0).beta(alpha, alpha, 10000))


@pytest.fixture(scope="module")
def voc(tmp_path_factory):
    folder, rng = tmp_path_factory.mktemp("voc"), np.random.default_rng(0)
    for part in ("images", "masks"):
        (folder / part).mkdir()
    for index in range(8):
        size = tuple(rng.integers(60, 100, 2))
        picture(rng, *size).save(folder / "images" / f"{index}.jpg")
        Image.fromarray(rng.integers(0, 21, size, np.uint8)).save(folder / "masks" / f"{index}.png")
    return folder


def segmented(preset, voc):
    """Each image and mask, beside its line of `explain` and the files that it came from."""
    options = {"overrides": {"source.masks": str(voc / "masks")}, "batch_size": 1}
    with feedline.Loader(
        preset, data=voc / "images", fields=("images", "masks"), **options
    ) as loader:
        lines = explain(preset, voc / "images", "--count", 8)
        for (images, masks), line in zip(loader, lines, strict=True):
            mask = Image.open(voc / "masks" / f"{line['index']}.png")
            yield images[0], masks[0], line, load(line), mask


def resized_mask(mask, side):
    return functional.resize(functional.pil_to_tensor(mask), side, InterpolationMode.NEAREST_EXACT)[
        0
    ]


def test_segmentation_train(voc):
    def placed(image, line, fill):
        image = functional.hflip(image) if applied(line, "flip") else image
        width, height = functional.get_image_size(image)
        image = functional.pad(image, [0, 0, max(480 - width, 0), max(480 - height, 0)], fill)
        return functional.crop(image, *box_of(drawn(line, "random_crop"))[:2], 480, 480)

    padded = 0
    for image, mask, line, source, labels in segmented("segmentation-train", voc):
        side = min(drawn(line, "random_resize")[key] for key in ("height", "width"))
        expected = placed(functional.resize(source, side), line, 0)
        np.testing.assert_array_equal(image, normalized(expected))
        np.testing.assert_array_equal(mask, placed(resized_mask(labels, side), line, 255))
        padded += 255 in mask
    assert 0 < padded < 8


def test_segmentation_train_draws_its_sides_as_torchvision(copies):
    lines = explain("segmentation-train", copies, "--count", COUNT)
    assert_spans([drawn(line, "random_resize")["height"] for line in lines], 260, 1040)
    assert_share(lines, "flip", 0.5)


def test_segmentation_eval(voc):
    for image, mask, _, source, labels in segmented("segmentation-eval", voc):
        np.testing.assert_array_equal(image, normalized(functional.resize(source, 520)))
        np.testing.assert_array_equal(mask, resized_mask(labels, 520))
