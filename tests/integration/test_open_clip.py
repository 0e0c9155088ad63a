"""The clip presets against OpenCLIP's own transforms."""

from unittest import mock

import numpy as np
import open_clip
import pytest
import torch
from PIL import Image

from replay import box_of
from support import alike, drawn, epoch, explain, link_copies, picture, write_tree


def transform_of(preset, **options):
    return open_clip.image_transform(224, is_train=preset == "clip-train", **options)


def pairs(preset, data, opened=Image.open):
    """Each picture of the preset, beside OpenCLIP's for the same box."""
    transform, images = transform_of(preset), epoch(preset, data)
    for image, line in zip(images, explain(preset, data, "--count", len(images)), strict=True):
        crop = transform.transforms[0]
        if preset == "clip-train":
            crop.get_params = mock.Mock(return_value=box_of(drawn(line, "random_resized_crop")))
        yield image, transform(opened(line["path"])).numpy()


def one_file(folder, mode, name):
    rng = np.random.default_rng(0)
    image = picture(rng, 150, 170).convert(mode)
    if "A" in mode:
        image.putalpha(picture(rng, 150, 170).convert("L"))
    (folder / "a").mkdir()
    image.save(folder / "a" / name)
    return folder


@pytest.fixture(params=["clip-train", "clip-eval"])
def preset(request):
    return request.param


def test_color_pictures_are_equal(preset, tmp_path):
    for ours, theirs in pairs(preset, write_tree(tmp_path, 24, sides=(60, 500))):
        np.testing.assert_array_equal(ours, theirs)


def test_gray_pictures_are_equal(preset, tmp_path):
    [(ours, theirs)] = pairs(preset, one_file(tmp_path, "L", "0.jpg"))
    np.testing.assert_array_equal(ours, theirs)


@pytest.mark.parametrize("mode", ["P", "1", "RGBA", "LA", "CMYK"])
def test_other_pictures_are_equal_only_if_converted_first(preset, tmp_path, mode):
    """These are the differences that docs/reference/augmentation.md lists."""
    data = one_file(tmp_path, mode, "0.jpg" if mode == "CMYK" else "0.png")
    if mode == "CMYK":  # converting from RGB leaves the black ink out
        inks = np.random.default_rng(0).integers(0, 256, (150, 170, 4), dtype=np.uint8)
        Image.frombytes(mode, (170, 150), inks.tobytes()).save(data / "a/0.jpg")
    [(ours, theirs)] = pairs(preset, data)
    assert not np.array_equal(ours, theirs)
    [(ours, theirs)] = pairs(preset, data, lambda path: Image.open(path).convert("RGB"))
    np.testing.assert_array_equal(ours, theirs)


def test_squash_is_a_resize_to_both_sides(tmp_path):
    data, transform = one_file(tmp_path, "RGB", "0.png"), transform_of("", resize_mode="squash")
    [image] = epoch("clip-eval", data, overrides={"resize.size": [224, 224]})
    np.testing.assert_array_equal(image, transform(Image.open(data / "a/0.png")))


def test_boxes_are_drawn_alike(tmp_path):
    lines = explain("clip-train", link_copies(tmp_path, 2000, 120, 130), "--count", 2000)
    crop = transform_of("clip-train").transforms[0]
    torch.manual_seed(0)
    theirs = [crop.get_params(torch.empty(1, 120, 130), crop.scale, crop.ratio) for _ in lines]
    ours = [box_of(drawn(line, "random_resized_crop")) for line in lines]
    assert all(map(alike, np.transpose(ours), np.transpose(theirs)))
