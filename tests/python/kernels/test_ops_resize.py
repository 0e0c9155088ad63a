"""feedline.ops.resize against OpenCV, Pillow and PyTorch, on seeded random shapes."""

import cv2
import numpy as np
import pytest
import torch
from PIL import Image

from feedline import ops
from support import resize_in_two_passes

SMOOTH_MODES = ["bilinear", "bicubic"]
PILLOW_FILTERS = {mode: Image.Resampling[mode.upper()] for mode in [*SMOOTH_MODES, "lanczos"]}
OPENCV_FILTERS = {"bilinear": cv2.INTER_LINEAR, "bicubic": cv2.INTER_CUBIC, "area": cv2.INTER_AREA}


def cases(dtype, count=60, longest=90):
    """Yields images with values from 0 to 255, and a size for them."""
    rng = np.random.default_rng(3)
    for _ in range(count):
        height, width, *size = (int(rng.integers(1, rng.choice([5, longest]))) for _ in range(4))
        shape = (rng.integers(1, 3), rng.integers(1, 5), height, width)
        yield rng.uniform(0, 256, shape).astype(dtype), tuple(size)


def by_plane(resize_plane, x):
    return np.array([[resize_plane(plane) for plane in image] for image in x])


def pillow(x, size, mode):
    return by_plane(lambda p: Image.fromarray(p).resize(size[::-1], PILLOW_FILTERS[mode]), x)


def opencv(x, size, mode):
    return by_plane(lambda p: cv2.resize(p, size[::-1], interpolation=OPENCV_FILTERS[mode]), x)


def pytorch(x, size, **attrs):
    return torch.nn.functional.interpolate(torch.from_numpy(x), size, **attrs).numpy()


def assert_within(got, expected, tolerance):
    assert (got.shape, got.dtype) == (expected.shape, expected.dtype)
    np.testing.assert_allclose(got.astype(np.float64), expected, rtol=0, atol=tolerance)


@pytest.mark.parametrize("mode", PILLOW_FILTERS)
@pytest.mark.parametrize(("dtype", "tolerance"), [(np.uint8, 0), (np.float32, 1e-4)])
def test_antialias_is_pillows(mode, dtype, tolerance):
    for x, size in [*cases(dtype), *cases(dtype, count=6, longest=700)]:
        got = ops.resize(x, size=size, mode=mode, antialias=True, pillow=13)
        assert_within(got, pillow(x, size, mode), tolerance)


@pytest.mark.parametrize("mode", PILLOW_FILTERS)
def test_antialias_goes_horizontally_first_by_default(mode):
    for x, size in [*cases(np.uint8), *cases(np.uint8, count=6, longest=700)]:
        [got] = ops.resize(x[:1, :1], size=size, mode=mode, antialias=True)[0]
        plane = Image.fromarray(x[0, 0])
        expected = resize_in_two_passes(plane, size, PILLOW_FILTERS[mode], vertical_first=False)
        np.testing.assert_array_equal(got, expected)


@pytest.mark.parametrize("mode", SMOOTH_MODES)
@pytest.mark.parametrize(("dtype", "tolerance"), [(np.uint8, 1), (np.float32, 5e-3)])
def test_default_alignment_is_opencvs(mode, dtype, tolerance):
    for x, size in cases(dtype):
        assert_within(ops.resize(x, size=size, mode=mode), opencv(x, size, mode), tolerance)


@pytest.mark.parametrize(("dtype", "tolerance"), [(np.uint8, 1), (np.float32, 1e-3)])
def test_area_is_opencvs_when_shrinking_and_enlarging(dtype, tolerance):
    directions = set()
    for x, size in [*cases(dtype, count=300), *cases(dtype, count=12, longest=700)]:
        directions.add(tuple(np.greater(size, x.shape[2:])))
        for pixels in x, np.where(x < 128, 0, 255).astype(dtype):
            got = ops.resize(pixels, size=size, mode="area")
            assert_within(got, opencv(pixels, size, "area"), tolerance)
    assert len(directions) == 4


def test_area_by_a_whole_factor_is_the_mean_of_each_block():
    x = np.random.default_rng(0).integers(-(2**31), 2**31, (1, 1, 9, 20), dtype=np.int32)
    means = x.reshape(1, 1, 3, 3, 4, 5).mean(axis=(3, 5))
    np.testing.assert_array_equal(ops.resize(x, size=(3, 4), mode="area"), np.rint(means))


@pytest.mark.parametrize("mode", ["lanczos", "area"])
def test_lanczos_and_area_antialias_unasked(mode):
    for x, size in cases(np.uint8, count=5):
        asked = ops.resize(x, size=size, mode=mode, antialias=True)
        np.testing.assert_array_equal(ops.resize(x, size=size, mode=mode), asked)


@pytest.mark.parametrize("mode", SMOOTH_MODES)
@pytest.mark.parametrize("align_corners", [False, True])
def test_smooth_modes_are_pytorchs(mode, align_corners):
    for x, size in cases(np.float32):
        got = ops.resize(x, size=size, mode=mode, align_corners=align_corners)
        assert_within(got, pytorch(x, size, mode=mode, align_corners=align_corners), 5e-3)


@pytest.mark.parametrize("mode", ["nearest", "nearest_exact"])
@pytest.mark.parametrize("dtype", [np.uint8, np.int32, np.float32])
def test_nearest_modes_are_pytorchs(mode, dtype):
    for x, size in cases(dtype):
        expected = pytorch(x.astype(np.float32), size, mode=mode.replace("_", "-")).astype(dtype)
        assert_within(ops.resize(x, size=size, mode=mode), expected, 0)


def test_align_mode_1_scales_from_the_first_pixel():
    for x, (height, width) in cases(np.float32):
        rows, columns = np.mgrid[:height, :width]
        places = np.stack([columns * x.shape[3] / width, rows * x.shape[2] / height], -1)
        grid = np.repeat([(2 * places + 1) / x.shape[:1:-1] - 1], len(x), axis=0)
        expected = torch.nn.functional.grid_sample(
            torch.from_numpy(x).double(), torch.from_numpy(grid), "bilinear", "border", False
        )
        got = ops.resize(x, size=(height, width), align_mode=1)
        assert_within(got, expected.float().numpy(), 5e-3)


@pytest.mark.parametrize("mode", SMOOTH_MODES)
@pytest.mark.parametrize("attrs", [{}, {"align_corners": True}, {"align_mode": 1}])
def test_integers_are_the_floats_rounded(mode, attrs):
    for x, size in cases(np.uint8, count=20):
        floats = ops.resize(x.astype(np.float32), size=size, mode=mode, **attrs)
        wide = ops.resize(x.astype(np.int32), size=size, mode=mode, **attrs)
        assert np.abs(wide - floats).max() <= 0.5001
        narrow = ops.resize(x, size=size, mode=mode, **attrs)
        assert np.abs(narrow - floats.clip(0, 255)).max() <= 0.5001


@pytest.mark.parametrize("mode", PILLOW_FILTERS)
def test_antialiased_int32_is_rounded_once(mode):
    for x, size in cases(np.int32, count=20):
        got = ops.resize(x, size=size, mode=mode, antialias=True)
        assert np.abs(got - pillow(x.astype(np.float32), size, mode)).max() <= 0.5001


@pytest.mark.parametrize("mode", ["nearest", "nearest_exact", *PILLOW_FILTERS, "area"])
def test_int32_keeps_all_its_bits(mode):
    x = np.random.default_rng(0).integers(-(2**31), 2**31, (1, 2, 5, 7), dtype=np.int32)
    np.testing.assert_array_equal(ops.resize(x, size=(5, 7), mode=mode), x)


@pytest.mark.parametrize(
    ("attrs", "size"),
    [
        ({"size": np.array([2, 3]), "out_size": [4, 5], "scale": 2}, (2, 3)),
        ({"out_size": (4, 5), "scale_input": 2}, (4, 5)),
        ({"scale_input": np.float32([0.58]), "scale": 2}, (29, 52)),
        ({"scale": 1.3, "out_h": 1, "out_w": 1}, (65, 116)),
        ({"scale": -1, "out_h": np.int64(6), "out_w": 7}, (6, 7)),
    ],
)
def test_the_first_source_of_a_size_wins(attrs, size):
    assert ops.resize(np.zeros((1, 1, 50, 90), np.uint8), **attrs).shape == (1, 1, *size)


def test_takes_any_memory_layout():
    x = np.random.default_rng(0).random((2, 12, 9, 3), np.float32).transpose(0, 3, 1, 2)
    unaligned = np.frombuffer(b"\0" + x.tobytes(), np.float32, offset=1).reshape(x.shape)
    for view in x, x[:, ::-1, ::2], x.astype(">f4"), unaligned, torch.from_numpy(x):
        dense = np.array(np.asarray(view), np.float32, order="C")
        np.testing.assert_array_equal(ops.resize(view, scale=1.5), ops.resize(dense, scale=1.5))


@pytest.mark.parametrize("dtype", [np.uint8, np.float32])
def test_an_empty_batch_stays_empty(dtype):
    assert ops.resize(np.zeros((0, 3, 4, 4), dtype), size=(2, 5)).shape == (0, 3, 2, 5)


@pytest.mark.parametrize(
    ("attrs", "words"),
    [
        ({}, "no output size"),
        ({"size": []}, "size has 0 values"),
        ({"size": 5}, "size is 5"),
        ({"size": [2.5, 3]}, "2.5"),
        ({"size": [2**64 + 3, 3]}, "18446744073709551619"),
        ({"size": [2**32 + 3, 3]}, "4294967299"),
        ({"scale": "big"}, "'big'"),
        ({"scale": 1e300}, "scale inf"),
        ({"scale": float("nan")}, "nan"),
        ({"out_h": 3}, r"\[3, 0\]"),
        ({"scale": 2, "mode": "hamming"}, "hamming"),
        ({"scale": 2, "mode": "area", "align_corners": True}, "align_corners .* mode area"),
        ({"scale": 2, "mode": "nearest\0"}, "nearest"),
        ({"scale": 2, "mode": None}, "None"),
        ({"scale": 2, "align_corners": "VALID"}, "VALID"),
        ({"scale": 2, "align_mode": 2**32}, "4294967296"),
        ({"scale": 2, "antialias": 2}, "antialias is 2"),
        ({"scale": 2, "pillow": 11}, "pillow is 11; it must be 12 or 13"),
        ({"scale": 2, "pillow": 2**32 + 13}, "4294967309"),
        ({"scale": 2, "pillow": "13"}, "pillow is '13'"),
    ],
)
def test_bad_attributes_are_named(attrs, words):
    with pytest.raises(ValueError, match=words):
        ops.resize(np.zeros((1, 1, 4, 4), np.uint8), **attrs)


@pytest.mark.parametrize("dtype", ["float64", "uint16", "complex64", "object"])
def test_bad_dtypes_are_named(dtype):
    with pytest.raises(TypeError, match=dtype):
        ops.resize(np.zeros((1, 1, 4, 4), dtype), scale=2)


def test_a_call_that_only_equals_an_earlier_one_is_still_checked():
    x, size, scale = np.zeros((1, 1, 4, 4), np.uint8), [2, 2], torch.tensor(2.0)
    assert ops.resize(x, size, align_mode=1).shape == (1, 1, 2, 2)
    with pytest.raises(ValueError, match="must be an integer"):
        ops.resize(x, [2.0, 2], align_mode=1)
    with pytest.raises(ValueError, match="must be an integer"):
        ops.resize(x, size, align_mode=1.0)
    size[0] = 3
    assert ops.resize(x, size, align_mode=1).shape == (1, 1, 3, 2)
    assert ops.resize(x, scale=scale).shape == (1, 1, 8, 8)
    assert ops.resize(x, scale=scale.mul_(2)).shape == (1, 1, 16, 16)
