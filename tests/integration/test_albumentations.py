"""Converted Albumentations pipelines against the pipelines themselves."""

import importlib
import os
import random
import warnings

import numpy as np
import pytest
import yaml
from PIL import Image
from scipy.stats import ks_2samp

os.environ["NO_ALBUMENTATIONS_UPDATE"] = "1"

import albumentations as alb
import cv2
from albumentations.pytorch import ToTensorV2

import feedline
from painted_objects import rows, write_painted
from support import ROOT, picture

pytestmark = pytest.mark.filterwarnings(
    "error::feedline.ConversionWarning", "ignore:.* rounding differs:feedline.ConversionWarning"
)

SIZES = [(64, 64), (48, 71), (90, 53), (45, 45)]
DRAWS = 1000


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    root, rng = tmp_path_factory.mktemp("albumentations"), np.random.default_rng(0)
    for folder in ("images", "masks", "copies"):
        (root / folder).mkdir()
    for index, size in enumerate(SIZES):
        picture(rng, *size).save(root / f"images/{index}.png")
        Image.fromarray(rng.integers(1, 9, size, dtype=np.uint8)).save(root / f"masks/{index}.png")
    for index in range(DRAWS):
        os.link(root / "images/1.png", root / f"copies/{index}.png")
    return root


def stored(data, folder):
    return [np.array(Image.open(path)) for path in sorted((data / folder).iterdir())]


def converted_rows(compose, data, fields=("images",), **options):
    return rows(feedline.recipe_from(compose), data, fields, batch_size=1, **options)


def twice(value):
    """A range that leaves nothing to draw."""
    return value, value


def seeded(compose):
    """`seed=` would give every step the same sequence, and so tie their draws together."""
    compose.set_random_state(np.random.default_rng(0), random.Random(0))
    return compose


def name_of(case):
    return type(case).__name__ if isinstance(case, alb.BasicTransform) else None


def affine(**options):
    shear, shift = {"x": twice(10), "y": twice(-4)}, {"x": twice(0.1), "y": twice(-0.07)}
    scale = {"x": twice(1.2), "y": twice(0.9)}
    return alb.Affine(scale, shift, rotate=twice(25), shear=shear, **options)


# Each with the most levels by which a value may differ.
GEOMETRY = [
    (alb.HorizontalFlip(), 0),
    (alb.VerticalFlip(), 0),
    (alb.Transpose(), 0),
    (alb.CenterCrop(30, 38), 0),
    (alb.CenterCrop(80, 50, pad_if_needed=True, fill=7, fill_mask=3), 0),
    (alb.PadIfNeeded(77, 60, fill=(1, 2, 3), fill_mask=200), 0),
    (alb.PadIfNeeded(None, None, 32, 8, "bottom_right", cv2.BORDER_REFLECT_101), 0),
    (alb.PadIfNeeded(99, 99, position="top_right", border_mode=cv2.BORDER_REFLECT), 0),
    (alb.Pad((1, 2, 3, 4), border_mode=cv2.BORDER_REPLICATE), 0),
    (alb.Pad((5, 2)), 0),
    (alb.Affine(translate_px={"x": twice(5), "y": twice(-3)}, fill=50, fill_mask=9), 0),
    (affine(fill=(9, 99, 199)), 1),
    (affine(border_mode=cv2.BORDER_REFLECT_101), 1),
    (affine(interpolation=cv2.INTER_CUBIC, border_mode=cv2.BORDER_REPLICATE), 1),
    (alb.Rotate(twice(33), fill=128), 1),
]
OTHERS = [
    (alb.Resize(40, 100), 1),
    (alb.Resize(40, 100, cv2.INTER_CUBIC), 1),
    (alb.Resize(30, 20, cv2.INTER_AREA), 1),
    (alb.LongestMaxSize(57), 1),
    (alb.SmallestMaxSize(57), 1),
    (alb.LongestMaxSize(max_size_hw=(32, None)), 1),
    (alb.LongestMaxSize(max_size_hw=(None, 32)), 1),
    (alb.SmallestMaxSize(max_size_hw=(None, 32)), 1),
    (alb.SmallestMaxSize(max_size_hw=(50, 32)), 1),
    (alb.RandomBrightnessContrast(twice(0.13), twice(-0.27)), 0),
    (alb.RandomGamma(twice(73)), 0),
    (alb.HueSaturationValue(twice(-13.4), twice(-21.7), twice(17.9)), 1),
    (alb.HueSaturationValue(twice(7.7), twice(40.2), twice(-30.5)), 1),
    (alb.RGBShift(twice(-20.5), twice(7.5), twice(99.9)), 0),
    (alb.ToGray(), 1),
    (alb.InvertImg(), 0),
    (alb.Solarize(twice(0.6)), 0),
    (alb.Posterize(3), 0),
    (alb.CLAHE(twice(3), (3, 5)), 2),
    (alb.Blur(twice(5)), 1),
    (alb.GaussianBlur(twice(5), twice(1.5)), 1),
    (alb.GaussianBlur(0, twice(1.1)), 1),
    (alb.MedianBlur(twice(5)), 0),
    (alb.MotionBlur(twice(7), False, twice(200), twice(0.3)), 1),
    (alb.MotionBlur(twice(15), False, twice(77), twice(-0.6)), 1),
    (alb.Sharpen(twice(0.3), twice(0.8)), 1),
    (alb.GaussNoise(twice(0), twice(-0.1)), 0),
    (alb.ImageCompression(quality_range=twice(35)), 0),
    (alb.NoOp(), 0),
]


@pytest.mark.parametrize(("step", "levels"), GEOMETRY + OTHERS, ids=name_of)
def test_a_step_without_chance_gives_its_pixels(data, step, levels):
    step.p = 1
    compose = alb.Compose([step])
    found = converted_rows(compose, data / "images")
    for row, image in zip(found, stored(data, "images"), strict=True):
        theirs = compose(image=image)["image"]
        assert row.images.shape == theirs.shape
        assert np.abs(row.images.astype(int) - theirs).max() <= levels


def test_nearest_takes_its_pixels_where_no_position_is_a_tie(data):
    compose = alb.Compose([alb.Resize(41, 97, cv2.INTER_NEAREST)])
    with pytest.warns(feedline.ConversionWarning, match="exactly between two pixels"):
        found = converted_rows(compose, data / "images")
    for row, image in zip(found, stored(data, "images"), strict=True):
        assert np.array_equal(row.images, compose(image=image)["image"])


@pytest.mark.parametrize("step", [step for step, _ in GEOMETRY], ids=name_of)
def test_masks_get_its_labels(data, step):
    step.p = 1
    compose, overrides = alb.Compose([step]), {"source.masks": str(data / "masks")}
    found = converted_rows(compose, data / "images", ["masks"], overrides=overrides)
    for row, image, mask in zip(found, stored(data, "images"), stored(data, "masks"), strict=True):
        assert (row.masks != compose(image=image, mask=mask)["mask"]).mean() < 0.002


def alike(ours, theirs):
    """This file compares 250 pairs of samples, so each needs a small significance."""
    return ks_2samp(ours, theirs, method="asymp").pvalue > 1e-5


def summary(image):
    """Numbers that move with the colors, the sharpness, the size and the geometry."""
    pixels = image.astype(float)
    height, width, _ = pixels.shape
    steps = [np.abs(np.diff(pixels, axis=axis)).mean() for axis in (0, 1)]
    parts = [pixels[: height // 3, : width // 3].mean(), pixels[height // 2 :, : width // 4].mean()]
    return [height, width, *pixels.mean((0, 1)), pixels.std(), *steps, *parts]


with warnings.catch_warnings(action="ignore"):  # that it is a special case of Affine
    SHIFT_SCALE_ROTATE = alb.ShiftScaleRotate(0.2, 0.3, (-10, 40), p=0.8)

RANDOM_STEPS = [
    alb.RandomRotate90(p=0.6),
    alb.D4(),
    alb.RandomResizedCrop((24, 32), (0.3, 1), p=0.7),
    alb.RandomCrop(60, 40, pad_if_needed=True, pad_position="random"),
    alb.LongestMaxSize([20, 30, 30], interpolation=cv2.INTER_CUBIC),
    SHIFT_SCALE_ROTATE,
    alb.Affine((0.8, 2), translate_px=(-9, 3), shear=(0, 20), balanced_scale=True, keep_ratio=True),
    alb.RandomBrightnessContrast(0.3, (-0.1, 0.5)),
    alb.HueSaturationValue(),
    alb.RGBShift(),
    alb.ChannelShuffle(p=1),
    alb.RandomGamma(),
    alb.CLAHE(),
    alb.Posterize((2, 5)),
    alb.GaussianBlur((3, 7)),
    alb.MotionBlur(9, p=1),
    alb.GaussNoise(p=0.9),
    alb.GaussNoise((0.01, 0.03), (-0.1, 0.1), per_channel=False),
    alb.ImageCompression(quality_range=(5, 40)),
    alb.CoarseDropout((1, 6), p=0.9),
    alb.CoarseDropout((2, 3), (5, 20), (10, 30), fill="random", p=1),
    alb.CoarseDropout((2, 3), (0.2, 0.6), (0.3, 0.4), fill="random_uniform", p=1),
    alb.OneOf([alb.InvertImg(p=0.1), alb.MedianBlur(p=0.3), alb.Transpose(p=0.6)], p=0.8),
    alb.Sequential([alb.Transpose(), alb.OneOf([alb.InvertImg(), alb.D4()], p=0.6)], p=0.7),
]


@pytest.mark.parametrize("step", RANDOM_STEPS, ids=lambda step: type(step).__name__)
def test_a_random_step_draws_as_it_does(data, step):
    compose, image = seeded(alb.Compose([step])), stored(data, "images")[1]
    ours = np.array([summary(row.images) for row in converted_rows(compose, data / "copies")])
    theirs = np.array([summary(compose(image=image)["image"]) for _ in range(DRAWS)])
    # A level's rounding must not separate two values that many draws share.
    blur = np.random.default_rng(0).normal(0, 0.3, (2, *ours.shape))
    assert all(map(alike, (ours + blur[0]).T, (theirs + blur[1]).T))


def test_the_benchmarks_kaggle_pipeline_converts_and_draws_alike(data, monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "tests/bench")
    compose = seeded(importlib.import_module("peers").kaggle_transform())
    content = feedline.recipe_from(compose, shuffle=True)
    assert yaml.safe_load(repr(content)) == content
    names = [stage if isinstance(stage, str) else next(iter(stage)) for stage in content["stages"]]
    assert names == [
        "decode", "random_resized_crop", "transpose", "flip", "random_affine", "hsv_shift",
        "brightness_contrast", "one_of", "erase_holes", "normalize", "batch",
    ]  # fmt: skip
    with feedline.Loader(compose, data=data / "copies", fields=["images"]) as loader:
        ours = [summary(image.transpose(1, 2, 0)) for (images,) in loader for image in images]
    image = stored(data, "images")[1]
    theirs = [summary(compose(image=image)["image"].permute(1, 2, 0).numpy()) for _ in ours]
    assert all(map(alike, np.transpose(ours), np.transpose(theirs)))


@pytest.mark.parametrize(
    "steps",
    [
        [alb.Normalize(), ToTensorV2()],
        [alb.Normalize(0.5, 0.25)],
        [alb.Normalize((120, 110, 100), (60, 50, 70), max_pixel_value=1), alb.VerticalFlip(p=1)],
        [alb.ToFloat(), ToTensorV2()],
        [alb.ToFloat(100), alb.Normalize(max_pixel_value=2)],
        [ToTensorV2()],
    ],
)
def test_the_end_gives_its_values_and_layout(data, steps):
    compose = alb.Compose(steps)
    found = converted_rows(compose, data / "images")
    for row, image in zip(found, stored(data, "images"), strict=True):
        theirs = np.asarray(compose(image=image)["image"])
        assert (row.images.dtype, row.images.shape) == (theirs.dtype, theirs.shape)
        np.testing.assert_allclose(row.images, theirs, atol=1e-5)


def test_holes_after_normalize_get_the_nearest_fill_and_a_warning(data):
    compose = alb.Compose([alb.Normalize(), alb.CoarseDropout((1, 1), twice(45), twice(45), p=1)])
    with pytest.warns(feedline.ConversionWarning, match="CoarseDropout: .* rounded"):
        square = converted_rows(compose, data / "images")[3].images
    assert np.abs(square).max() < 0.5 / 255 / 0.224


def in_format(boxes, name, size):
    corners, sides = boxes.reshape(-1, 2, 2), boxes[:, 2:] - boxes[:, :2]
    numbers = {"coco": [boxes[:, :2], sides], "yolo": [corners.mean(1), sides]}.get(name, [boxes])
    return np.hstack(numbers) / (np.tile(size, 2) if name in ("yolo", "albumentations") else 1)


@pytest.mark.parametrize("name", ["pascal_voc", "coco", "yolo", "albumentations"])
def test_boxes_come_in_its_format_and_within_its_limits(tmp_path, name):
    painted = write_painted(tmp_path)
    steps = [alb.Transpose(p=1), alb.Resize(80, 100), alb.Rotate(twice(20), p=1)]
    params = alb.BboxParams(name, ["labels"], min_area=900)
    compose = alb.Compose([*steps, alb.CenterCrop(50, 60)], params)
    with pytest.warns(feedline.ConversionWarning, match="BboxParams: its limits are checked once"):
        found = converted_rows(compose, painted.path, ["boxes", "box_labels"])
    for row, sample in zip(found, painted.samples, strict=True):
        boxes = in_format(sample.boxes, name, sample.images.shape[1::-1])
        theirs = compose(image=sample.images, bboxes=boxes, labels=sample.box_labels.tolist())
        assert row.box_labels.tolist() == theirs["labels"]
        np.testing.assert_allclose(row.boxes, np.reshape(theirs["bboxes"], (-1, 4)), atol=1e-3)
    assert 0 < sum(len(row.boxes) for row in found) < sum(len(s.boxes) for s in painted.samples)


def test_keypoints_go_where_its_go(tmp_path):
    painted = write_painted(tmp_path)
    steps = [alb.PadIfNeeded(200, 200), alb.Rotate(twice(50), p=1)]
    compose = alb.Compose(steps, keypoint_params=alb.KeypointParams("xy"))
    with pytest.warns(feedline.ConversionWarning, match="a mirror swaps left and right"):
        found = converted_rows(compose, painted.path, ["keypoints"])
    for row, sample in zip(found, painted.samples, strict=True):
        centers = sample.keypoints[..., :2].reshape(-1, 2) - 0.5
        theirs = np.reshape(compose(image=sample.images, keypoints=centers)["keypoints"], (-1, 2))
        np.testing.assert_allclose(row.keypoints[..., :2].reshape(-1, 2), theirs + 0.5, atol=1e-3)


class OwnFlip(alb.HorizontalFlip):
    def apply(self, img, **params):
        return img


BOXES = {"bbox_params": alb.BboxParams("coco")}


@pytest.mark.parametrize(
    ("steps", "options", "message"),
    [
        ([alb.OneOf([alb.Blur(), alb.RandomFog()])], {}, "RandomFog has no equal"),
        ([alb.ElasticTransform()], {}, "ElasticTransform .* grid_sample's elastic"),
        ([alb.SomeOf([alb.Blur()], 1)], {}, "SomeOf has no equal"),
        ([OwnFlip()], {}, "OwnFlip .* overrides HorizontalFlip's apply"),
        ([alb.Affine(fit_output=True)], {}, r"Affine\(fit_output=True\)"),
        ([alb.Rotate(crop_border=True)], {}, r"Rotate\(crop_border=True\)"),
        ([alb.Rotate(border_mode=cv2.BORDER_WRAP)], {}, r"border_mode=3"),
        ([alb.Rotate(border_mode=cv2.BORDER_REFLECT)], BOXES, "would have no boxes"),
        ([alb.Rotate(rotate_method="ellipse")], BOXES, "rotate_method='ellipse'"),
        ([alb.Resize(8, 8, area_for_downscale="image")], {}, "area_for_downscale='image'"),
        ([alb.RandomBrightnessContrast(brightness_by_max=False)], {}, "brightness_by_max=False"),
        ([alb.GaussNoise(noise_scale_factor=0.5)], {}, "noise_scale_factor=0.5"),
        ([alb.ImageCompression("webp")], {}, "compression_type='webp'"),
        ([alb.CoarseDropout(fill="inpaint_ns")], {}, "fill='inpaint_ns'"),
        ([alb.MedianBlur(17)], {}, r"MedianBlur\(blur_limit"),
        ([alb.ToGray(1)], {}, "num_output_channels=1"),
        ([alb.Normalize(normalization="image")], {}, "normalization='image'"),
        ([alb.Normalize(p=0.5)], {}, "every image or none"),
        ([alb.Normalize()], {"p": 0.5}, "every image or none"),
        ([alb.Normalize(), alb.RandomGamma()], {}, "RandomGamma .* after Normalize"),
        ([ToTensorV2(), alb.HorizontalFlip()], {}, "after ToTensorV2"),
        ([], {"bbox_params": alb.BboxParams("coco", min_width=3)}, "min_width=3"),
        ([], {"keypoint_params": alb.KeypointParams("yx")}, "format='yx'"),
    ],
)
def test_what_has_no_equal_is_refused_by_name(steps, options, message):
    with pytest.raises(feedline.ConversionError, match=f"{message}.*sample_transform"):
        feedline.recipe_from(alb.Compose(steps, **options))


@pytest.mark.parametrize(
    ("steps", "options", "message"),
    [
        ([alb.ColorJitter()], {}, "ColorJitter: .* Pillow's"),
        ([alb.Equalize()], {}, "Equalize: .* Pillow's"),
        ([alb.Posterize(1)], {}, "Posterize: one bit"),
        ([alb.Resize(8, 8, cv2.INTER_LANCZOS4)], {}, "Resize: lanczos"),
        ([alb.Resize(8, 8)], {"mask_interpolation": cv2.INTER_LINEAR}, "the nearest label"),
        ([alb.Normalize(), alb.Resize(8, 8)], {}, "Resize: it is moved before Normalize"),
        ([alb.Rotate(), alb.Pad(2, fill_mask=9)], {}, "Pad: .* masks get 0 and not 9"),
        ([alb.CoarseDropout()], BOXES, "however much the holes hide"),
        ([alb.Blur()], {"additional_targets": {"depth": "image"}}, r"targets \(depth\)"),
    ],
)
def test_what_is_only_close_gets_a_warning_and_runs(data, steps, options, message):
    with pytest.warns(feedline.ConversionWarning, match=message):
        assert len(converted_rows(alb.Compose(steps, **options), data / "images")) == len(SIZES)


def test_a_nested_compose_keeps_its_chance():
    inner = alb.Compose([alb.InvertImg(p=1), alb.ToGray(p=0.25)], p=0.6)
    branch = {"stages": ["invert", {"grayscale": {"p": 0.25}}]}
    content = feedline.recipe_from(alb.Compose([inner], seed=5))
    assert content["stages"][1] == {"one_of": {"p": 0.6, "branches": [branch]}}
    assert content["seed"] == 5


def test_version_1_is_refused(monkeypatch):
    monkeypatch.setattr(alb, "__version__", "1.3.1")
    with pytest.raises(feedline.ConversionError, match=r"Albumentations 1\.3\.1"):
        feedline.recipe_from(alb.Compose([alb.Blur()]))


def test_one_warning_names_the_steps_that_round_differently():
    steps = [alb.HorizontalFlip(), alb.Resize(20, 30), alb.RandomGamma(), alb.Blur()]
    with pytest.warns(feedline.ConversionWarning, match="^Resize, Blur: rounding differs") as found:
        feedline.recipe_from(alb.Compose(steps))
    assert len(found) == 1
