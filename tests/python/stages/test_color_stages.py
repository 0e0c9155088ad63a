"""The stages that keep a picture's shape, and pad, against torchvision on Pillow images."""

import numpy as np
import pytest
import torch
from PIL import Image
from torchvision.transforms import functional

import feedline
from replay import (
    NORMALIZE,
    assert_adjusted,
    assert_within_one_level,
    box_of,
    jittered,
    load,
    pillow_blur,
    replay,
)
from support import drawn, epoch, explain, picture, recipe

JITTER = {"brightness": 0.8, "contrast": 1.5, "saturation": [0.2, 3], "hue": 0.5}


@pytest.fixture(scope="module")
def pictures(tmp_path_factory):
    """Ordinary ones, dull ones, flat ones, and some narrower than a filter."""
    folder = tmp_path_factory.mktemp("pictures")
    (folder / "a").mkdir()
    rng = np.random.default_rng(0)
    images = [picture(rng, *rng.integers(24, 100, 2)) for _ in range(16)]
    images += [image.point(lambda level: 90 + level // 7) for image in images[:4]]
    images += [picture(rng, *size) for size in [(1, 1), (2, 50), (50, 1), (3, 3), (12, 12)]]
    images.append(Image.new("RGB", (40, 30), (0, 77, 255)))
    for index, image in enumerate(images):
        image.save(folder / "a" / f"{index:02}.png")
    return folder


EXACT = [
    ({"color_jitter": JITTER}, jittered),
    ("grayscale", lambda image, _: image.convert("L").convert(image.mode)),
    ("invert", lambda image, _: functional.invert(image)),
    ("autocontrast", lambda image, _: functional.autocontrast(image)),
    ("equalize", lambda image, _: functional.equalize(image)),
    ("solarize", lambda image, _: functional.solarize(image, 128)),
    ({"solarize": [0, 256]}, lambda image, notes: functional.solarize(image, notes["threshold"])),
    ({"posterize": 3}, lambda image, _: functional.posterize(image, 3)),
    ({"sharpness": 2}, lambda image, _: functional.adjust_sharpness(image, 2)),
    (
        {"sharpness": [0, 3]},
        lambda image, notes: functional.adjust_sharpness(image, notes["factor"]),
    ),
    ({"gaussian_blur": {"rule": "pillow"}}, pillow_blur),
    ({"gaussian_blur": {"rule": "pillow", "sigma": [2, 60]}}, pillow_blur),
]


@pytest.mark.parametrize("mode", ["RGB", "L"])
@pytest.mark.parametrize(("stage", "reference"), EXACT, ids=[str(stage) for stage, _ in EXACT])
def test_a_stage_is_exact(pictures, stage, reference, mode):
    content = recipe(stage, batch={"size": 1, "layout": "nhwc"})
    content["stages"][0] = {"decode": {"channels": len(mode)}}
    with feedline.Loader(content, data=pictures) as loader:
        lines = explain(content, pictures, "--count", loader.num_samples)
        for (images, _), line in zip(loader, lines, strict=True):
            expected = reference(load(line, mode), line["stages"][1])
            np.testing.assert_array_equal(images[0], np.atleast_3d(expected))


def test_hue_is_exact_for_every_colour(tmp_path):
    colours = np.arange(1 << 24, dtype="<u4").view(np.uint8).reshape(4096, 4096, 4)[..., :3]
    (tmp_path / "a").mkdir()
    Image.fromarray(colours).save(tmp_path / "a" / "all.ppm")
    [(image, line)] = replay([{"color_jitter": {"hue": [-0.3, -0.3]}}], tmp_path)
    assert np.array_equal(image, functional.adjust_hue(load(line), -0.3))


@pytest.mark.parametrize(("size", "sigma"), [([23, 23], [0.1, 2]), ([3, 9], [1, 8])])
def test_torchvisions_blur_is_within_one_level_and_unbiased(pictures, size, sigma):
    errors = []
    for image, line in replay([{"gaussian_blur": {"kernel_size": size, "sigma": sigma}}], pictures):
        if min(image.shape[:2]) > max(size) // 2:  # torchvision refuses the others
            notes = drawn(line, "gaussian_blur")
            expected = functional.gaussian_blur(load(line), size[::-1], notes["sigma"])
            assert_within_one_level(image, expected)
            errors.append(image.mean() - np.mean(expected))
    assert abs(np.mean(errors)) < 0.02


@pytest.mark.parametrize("mode", ["constant", "edge", "reflect", "symmetric"])
@pytest.mark.parametrize("padding", [4, [3, 0], [1, 2, 30, 4]], ids=str)
def test_pad(pictures, padding, mode):
    fill = (1, 2, 3) if mode == "constant" else 0
    stage = {"pad": {"padding": padding, "fill": fill, "padding_mode": mode}}
    for image, line in replay([stage], pictures):
        np.testing.assert_array_equal(image, functional.pad(load(line), padding, fill, mode))


def test_pad_fills_up_to_a_size(pictures):
    for image, line in replay([{"pad": {"min_size": [60, 45]}}], pictures):
        width, height = load(line).size
        missing = [0, 0, max(45 - width, 0), max(60 - height, 0)]
        np.testing.assert_array_equal(image, functional.pad(load(line), missing))


@pytest.fixture(scope="module")
def many(tmp_path_factory):
    folder = tmp_path_factory.mktemp("many")
    (folder / "a").mkdir()
    rng = np.random.default_rng(1)
    for index in range(150):
        picture(rng, 45, 70).save(folder / "a" / f"{index}.bmp")
    return folder


@pytest.mark.parametrize(("mode", "fill"), [("nearest", [0]), ("bilinear", [124, 116, 104])])
def test_trivial_augment(many, mode, fill):
    seen = set()
    for image, line in replay([{"trivial_augment": {"mode": mode, "fill": fill}}], many):
        [op] = drawn(line, "trivial_augment")["ops"]
        assert op.get("mode", mode) == mode
        assert_adjusted(image, load(line), op, fill)
        seen.add(op["op"])
    assert len(seen) == 14


def test_rand_augment_one_step_after_another(many):
    first, both = (replay([{"rand_augment": {"num_ops": count}}], many) for count in (1, 2))
    for (midway, _), (image, line) in zip(first, both, strict=True):
        ops = drawn(line, "rand_augment")["ops"]
        assert_adjusted(midway, load(line), ops[0])
        assert_adjusted(image, Image.fromarray(midway), ops[1])


@pytest.mark.parametrize("layout", ["nchw", "nhwc"])
@pytest.mark.parametrize("dtype", ["uint8", "float32", "float16", "bfloat16"])
def test_erase_writes_its_value_into_what_is_delivered(many, layout, dtype):
    stages, value = ([], [9, 0, 255]) if dtype == "uint8" else ([NORMALIZE], [0, -1.3, 2.7])
    batch = {"size": 20, "layout": layout, "dtype": dtype}
    content = recipe(*stages, {"erase": {"value": value}}, batch=batch)

    def first_batch(content):
        with feedline.Loader(content, data=many, framework="torch") as loader:
            images, _ = next(iter(loader))
        return images if layout == "nchw" else images.permute(0, 3, 1, 2)

    images, expected = first_batch(content), first_batch(recipe(*stages, batch=batch))
    assert not torch.equal(images, expected)
    for row, line in zip(expected, explain(content, many, "--count", 20), strict=True):
        if (notes := drawn(line, "erase"))["applied"]:
            functional.erase(row, *box_of(notes), torch.tensor(value)[:, None, None], inplace=True)
    assert torch.equal(images, expected)


def test_erasing_noise_is_standard_normal_and_independent(many):
    content = recipe(NORMALIZE, {"erase": {"p": 1, "noise": True}})
    images, plain = epoch(content, many), epoch(recipe(NORMALIZE), many)
    boxes = []
    for image, rest, line in zip(
        images, plain, explain(content, many, "--count", 150), strict=True
    ):
        top, left, height, width = box_of(drawn(line, "erase"))
        box = np.s_[:, top : top + height, left : left + width]
        boxes.append(image[box])
        rest[box] = image[box]
    assert np.array_equal(images, plain)

    values = torch.from_numpy(np.sort(np.concatenate(boxes, axis=None)))
    assert (torch.special.ndtr(values) - torch.linspace(0, 1, len(values))).abs().max() < 0.005
    assert len({box[0, 0, 0] for box in boxes}) == len(boxes)
    for axis in range(3):
        products = [np.delete(box, 0, axis) * np.delete(box, -1, axis) for box in boxes]
        assert abs(np.concatenate(products, axis=None).mean()) < 0.01


@pytest.mark.parametrize(
    ("stages", "message"),
    [
        ([{"pad": [1, 2, 3]}], "padding has 3 values"),
        ([{"pad": {"fill": 9, "padding_mode": "edge"}}], "fill needs padding_mode constant"),
        ([{"color_jitter": {"contrast": [2, 1]}}], "contrast runs from 2 down to 1"),
        (["gaussian_blur"], "give a kernel_size"),
        ([{"gaussian_blur": [3, 4]}], "3 high x 4 wide, but both sides must be odd"),
        ([{"gaussian_blur": {"kernel_size": 3, "rule": "pillow"}}], "has no kernel_size"),
        ([{"invert": 3}], "p must be from 0 to 1, not 3"),
        ([{"rand_augment": 31}], "magnitude 31 is above 30"),
        ([{"rand_augment": 2.5}], "magnitude 2.5 must be whole"),
        ([{"rand_augment": {"magnitude": 11, "rule": "timm"}}], "magnitude 11 is above 10"),
        ([{"rand_augment": {"magnitude_std": 1}}], "magnitude_std 1 needs rule timm"),
        ([{"trivial_augment": {"fill": [1, 2]}}], "fill has 2 values"),
        ([{"erase": {"noise": True}}], "noise needs 'normalize'"),
        ([{"erase": {"value": 0.5}}], "value 0.5 must be a whole number"),
        ([NORMALIZE, {"erase": {"noise": True, "value": 2}}], "either noise or value 2"),
        (["erase", NORMALIZE], "'normalize' cannot follow 'erase'"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_options_that_cannot_work_are_refused(pictures, stages, message):
    with pytest.raises(feedline.Error, match=message):
        feedline.Loader(recipe(*stages), data=pictures)
