"""`decode.downscale` has JPEGs decoded at a half, a quarter or an eighth of their size."""

import numpy as np
import pytest
from PIL import Image, ImageOps

import feedline
from support import drawn, epoch, explain, picture, recipe

SIDES = [(40, 700), (63, 90), (64, 64), (130, 201), (300, 255), (257, 403), (900, 601)]
CROP = {"random_resized_crop": {"size": 32}}


@pytest.fixture(scope="module")
def large(tmp_path_factory):
    folder = tmp_path_factory.mktemp("large")
    (folder / "class").mkdir()
    rng = np.random.default_rng(0)
    for number, (height, width) in enumerate(2 * SIDES):
        exif = Image.Exif()
        exif[0x0112] = 1 + number % 8
        options = {"subsampling": number % 3, "progressive": number % 5 == 4, "exif": exif}
        picture(rng, height, width).save(folder / "class" / f"{number:02}.jpg", **options)
    picture(rng, 300, 300).save(folder / "class" / "other.png")
    return folder


def downscaled(*stages):
    content = recipe(*stages)
    content["stages"][0] = {"decode": {"downscale": True}}
    return content


def factors(content, data):
    lines = explain(content, data, "--count", 15)
    return [drawn(line, "decode")["downscale"] for line in lines]


def test_a_resize_equals_pillow_s_of_a_draft(large):
    content = downscaled({"resize": {"size": [32, 32]}})
    assert factors(content, large) == 2 * [1, 1, 2, 4, 4, 8, 8] + [1]
    for got, path in zip(epoch(content, large), sorted(large.glob("*/*")), strict=True):
        with Image.open(path) as image:
            image.draft("RGB", (32, 32))
            expected = ImageOps.exif_transpose(image).resize((32, 32), Image.BILINEAR)
        assert np.array_equal(got.transpose(1, 2, 0), expected), path


def test_the_same_box_is_cut_and_keeps_enough_pixels(large):
    content, exact = downscaled("flip", CROP), recipe("flip", CROP)
    lines = explain(content, large, "--count", 15)
    assert {drawn(line, "decode")["downscale"] for line in lines} == {1, 2, 4, 8}
    pairs = zip(epoch(content, large), epoch(exact, large), strict=True)
    for line, other, (got, expected) in zip(
        lines, explain(exact, large, "--count", 15), pairs, strict=True
    ):
        box, factor = drawn(line, "random_resized_crop"), drawn(line, "decode")["downscale"]
        assert box == drawn(other, "random_resized_crop")
        assert factor == 1 or min(box["height"], box["width"]) >= 32 * factor
        error = np.abs(got.astype(int) - expected).mean()
        one_pixel_off = np.abs(expected[:, 1:, 1:].astype(int) - expected[:, :-1, :-1]).mean()
        assert 0 < error < one_pixel_off if factor > 1 else error == 0


def test_a_stage_that_counts_pixels_gets_them_all(large):
    assert set(factors(downscaled({"grid_sample": {"rotate": 9}}, CROP), large)) == {1}
    assert set(factors(downscaled({"center_crop": {"size": 32}}), large)) == {1}


def test_tuning_and_seek_indexes_change_no_byte(large, monkeypatch):
    padded = {"random_crop": {"size": 280, "padding": 33, "pad_if_needed": True}}

    def three_epochs(content):
        with feedline.Loader(content, data=large, batch_size=15) as loader:
            return [images.tobytes() for _ in range(3) for images, _labels in loader]

    for content in (downscaled(CROP, "flip"), downscaled(padded, "flip", CROP)):
        monkeypatch.delenv("FEEDLINE_DISABLE", raising=False)
        expected = three_epochs(content)
        for disabled in ("index", "simd,narrow,fuse", "index,narrow"):
            monkeypatch.setenv("FEEDLINE_DISABLE", disabled)
            assert three_epochs(content) == expected, disabled


def test_it_is_part_of_the_fingerprint(large):
    with feedline.Loader(recipe(CROP), data=large) as exact:
        state = exact.state_dict()
    with (
        feedline.Loader(downscaled(CROP), data=large) as loader,
        pytest.raises(feedline.Error, match="recipe"),
    ):
        loader.load_state_dict(state)
