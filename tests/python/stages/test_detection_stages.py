"""The detectors' stages against torchvision v2 and OpenCV, given the same draws."""

import math

import numpy as np
import pytest
from PIL import Image
from torchvision.transforms import v2
from torchvision.transforms.v2 import functional

import feedline
from opencv_replay import letterboxed, resized, warp_matrix, warped, with_hsv_gains
from replay import assert_within_one_level, box_of, jittered, load, replay
from support import drawn, epoch, explain, recipe, write_blanks, write_tree

FILL = [123, 117, 104]


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    return write_tree(tmp_path_factory.mktemp("small"), 24, sides=(30, 110))


def replayed(name, options, data):
    for image, line in replay([{name: options}], data):
        yield image, load(line), drawn(line, name)


def size_of(notes):
    return notes["height"], notes["width"]


def sizes_after(name, options, folder, sizes):
    lines = explain(recipe({name: options}), write_blanks(folder, sizes), "--count", len(sizes))
    return [drawn(line, name) for line in lines]


@pytest.mark.parametrize(
    ("rule", "expected"),
    [
        ("torchvision", [(800, 1066), (1333, 666), (266, 1333), (800, 1201), (749, 1333)]),
        ("shortest_size", [(800, 1066), (1333, 666), (266, 1333), (800, 1201), (749, 1333)]),
        ("detr", [(800, 1066), (1332, 666), (267, 1335), (800, 1201), (750, 1333)]),
        ("huggingface", [(800, 1066), (1333, 666), (267, 1333), (800, 1201), (750, 1333)]),
    ],
)
@pytest.mark.parametrize("stage", ["resize", "random_resize"])
def test_each_rule_rounds_in_its_own_way(tmp_path, stage, rule, expected):
    sizes = [(480, 640), (640, 320), (100, 500), (426, 640), (360, 640)]
    options = {"size" if stage == "resize" else "sizes": 800, "max_size": 1333, "rule": rule}
    assert list(map(size_of, sizes_after(stage, options, tmp_path, sizes))) == expected


def test_the_shortest_size_rule_is_torchvisions(tmp_path):
    sizes = np.random.default_rng(0).integers(20, 200, (200, 2)).tolist()
    options = {"sizes": 480, "max_size": 1333, "rule": "shortest_size"}
    ours = map(size_of, sizes_after("random_resize", options, tmp_path, sizes))
    reference = v2.RandomShortestSize(480, 1333)
    theirs = [reference.make_params([Image.new("1", size[::-1])])["size"] for size in sizes]
    assert list(ours) == theirs
    assert any(min(size) == 479 for size in theirs), "the product should sometimes fall short"


@pytest.mark.parametrize("rule", ["shortest_size", "detr", "huggingface"])
def test_a_sliver_keeps_a_pixel_and_the_limit(tmp_path, rule):
    options = {"size": 8, "max_size": 16, "rule": rule}
    assert list(map(size_of, sizes_after("resize", options, tmp_path, [(1, 64)]))) == [(1, 16)]


@pytest.mark.parametrize(
    ("rounding", "function"), [("up", math.ceil), ("nearest", round), ("down", int)]
)
def test_resize_longer(small, rounding, function):
    options = {"size": 49, "rounding": rounding}
    for image, source, _ in replayed("resize_longer", options, small):
        longer, factor = max(source.size), 49 / max(source.size)
        size = [49 if side == longer else function(side * factor) for side in source.size[::-1]]
        assert_within_one_level(image, resized(np.array(source), *size))


def test_resize_longer_can_antialias(small):
    for image, source, notes in replayed("resize_longer", {"size": 32, "antialias": True}, small):
        np.testing.assert_array_equal(image, functional.resize(source, size_of(notes)))


def test_letterbox(small):
    for image, source, notes in replayed("letterbox", {"size": [64, 80]}, small):
        assert image.shape == (64, 80, 3)
        assert_within_one_level(image, letterboxed(np.array(source), notes))


@pytest.mark.parametrize(
    ("options", "size", "inner", "box"),
    [
        ({}, (427, 640), [427, 640], [-106, 0, 640, 640]),
        ({}, (333, 100), [640, 192], [0, -224, 640, 640]),
        ({"enlarge": False}, (333, 100), [333, 100], [-153, -270, 640, 640]),
        ({"enlarge": False}, (5, 1280), [2, 640], [-319, 0, 640, 640]),
        ({"center": False}, (375, 500), [480, 640], [0, 0, 640, 640]),
        ({"stride": 32}, (427, 640), [427, 640], [-10, 0, 448, 640]),
    ],
)
def test_letterbox_places_the_picture(tmp_path, options, size, inner, box):
    [notes] = sizes_after("letterbox", {"size": 640} | options, tmp_path, [size])
    assert (notes["resized"], box_of(notes)) == (inner, box)


def test_scale_jitter_fits_the_height_to_the_height(small):
    for image, source, notes in replayed("scale_jitter", {"size": [40, 90]}, small):
        factor = min(40 / source.height, 90 / source.width) * notes["scale"]
        size = [int(source.height * factor), int(source.width * factor)]
        np.testing.assert_array_equal(image, functional.resize(source, size))


def test_zoom_out(small):
    for image, source, notes in replayed("zoom_out", {"fill": FILL, "p": 1}, small):
        top, left, height, width = box_of(notes)
        padding = [-left, -top, width + left - source.width, height + top - source.height]
        assert min(padding) >= 0
        np.testing.assert_array_equal(image, functional.pad(source, padding, tuple(FILL)))


def test_random_size_crop_keeps_a_side_that_is_too_short(small):
    short = 0
    for image, source, notes in replayed("random_size_crop", [50, 70], small):
        np.testing.assert_array_equal(image, functional.crop(source, *box_of(notes)))
        for kept, side in zip(size_of(notes), source.size[::-1], strict=True):
            assert min(side, 50) <= kept <= min(side, 70)
            short += side < 50
    assert short > 0


def test_fixed_size_crop_pads_the_bottom_and_the_right(small):
    for image, source, notes in replayed(
        "fixed_size_crop", {"size": [60, 70], "fill": FILL}, small
    ):
        height, width = min(source.height, 60), min(source.width, 70)
        kept = functional.crop(source, notes["top"], notes["left"], height, width)
        expected = functional.pad(kept, [0, 0, 70 - width, 60 - height], tuple(FILL))
        np.testing.assert_array_equal(image, expected)


@pytest.mark.parametrize("more", [{}, {"rotate": 40, "shear": 15}, {"perspective": 0.004}], ids=str)
def test_affine_warp(small, more):
    options = {"size": [64, 80], "scale": [0.3, 1.8], "translate": 0.2} | more
    content = recipe({"affine_warp": options}, batch={"size": 24, "layout": "nhwc"})
    images, matrices = epoch(content, small, ("images", "matrices"))
    lines = explain(content, small, "--count", 24)
    for image, matrix, line in zip(images, matrices, lines, strict=True):
        source, notes = np.array(load(line)), drawn(line, "affine_warp")
        assert_within_one_level(image, warped(source, notes, (64, 80)))
        expected = warp_matrix(notes, *source.shape[:2])
        np.testing.assert_allclose(matrix, expected / expected[2, 2], rtol=1e-4, atol=1e-4)


def test_a_perspective_keeps_the_picture_before_the_horizon(tmp_path):
    options = {"size": 64, "perspective": 0.01}
    tilts = sizes_after("affine_warp", options, tmp_path, [(300, 400)] * 50)
    assert max(np.abs(notes["perspective"]) @ [200, 150] for notes in tilts) == pytest.approx(0.9)


def test_photometric_distort(small):
    orders = set()
    for image, source, notes in replayed("photometric_distort", 0.8, small):
        order = notes.get("channels", [0, 1, 2])
        expected = functional.permute_channels(jittered(source, notes), order)
        np.testing.assert_array_equal(image, expected)
        orders.add(tuple(order))
    assert orders & {(1, 2, 0), (2, 0, 1)}, "only these two differ from their inverses"


@pytest.mark.parametrize("options", [{}, {"hue": 1, "saturation": 1, "value": 1}], ids=str)
def test_hsv_jitter(tmp_path, options):
    (tmp_path / "a").mkdir()
    for index, noise in enumerate(np.random.default_rng(0).integers(0, 256, (12, 64, 256, 3))):
        noise[0] = np.arange(256)[:, None]
        Image.fromarray(noise.astype(np.uint8)).save(tmp_path / "a" / f"{index}.png")
    for image, source, notes in replayed("hsv_jitter", options, tmp_path):
        expected = with_hsv_gains(np.array(source), notes)
        assert_within_one_level(image, expected)
        np.testing.assert_array_equal(image.max(axis=2), expected.max(axis=2))
        # At the full value, results are whole numbers, which OpenCV's floats often just miss.
        assert (image == expected)[expected.max(axis=2) < 255].mean() > 0.97


def test_a_grey_picture_takes_only_the_value_gain(small):
    content = {"stages": [{"decode": {"channels": 1}}, "hsv_jitter", {"batch": 1}]}
    plain = {"stages": [{"decode": {"channels": 1}}, {"batch": 1}]}
    with feedline.Loader(content, data=small) as ours, feedline.Loader(plain, data=small) as before:
        lines = explain(content, small, "--count", 24)
        for (image, _), (source, _), line in zip(ours, before, lines, strict=True):
            gain = np.float32(drawn(line, "hsv_jitter")["value"])
            np.testing.assert_array_equal(image, np.minimum(source * gain, 255).astype(np.uint8))


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("hsv_jitter", {"hue": 0, "saturation": 0, "value": 0}),
        ("photometric_distort", {"p": 0}),
        (
            "photometric_distort",
            {"p": 1, "brightness": 1, "contrast": 1, "saturation": 1, "hue": 0, "permute": False},
        ),
    ],
)
def test_a_stage_that_is_switched_off_changes_nothing(small, name, options):
    for image, source, _ in replayed(name, options, small):
        np.testing.assert_array_equal(image, source)


@pytest.mark.parametrize(
    ("stage", "message"),
    [
        ({"photometric_distort": {"contrast": 0.4}}, "contrast is a range of factors"),
        ({"random_size_crop": 384}, r"range must be \[low, high\]"),
        ({"random_size_crop": [600, 384]}, "with the smaller first"),
        ({"zoom_out": [0.5, 2]}, "scale"),
        ({"letterbox": {"size": 64, "fill": [1, 2]}}, "fill has 2 values"),
        ({"center_crop": {"size": 8, "rule": "detr"}}, "rule"),
    ],
    ids=str,
)
def test_wrong_options_are_refused(small, stage, message):
    with pytest.raises(feedline.Error, match=message):
        feedline.Loader(recipe(stage), data=small)
