"""The three operators against PaddlePaddle.

Each `test_paddle_...` pins a difference that docs/reference/operators.md explains, so that the
page cannot outlive the behaviour that it describes.
"""

import numpy as np
import paddle
import pytest
from PIL import Image

from feedline import ops
from support import resize_in_two_passes

functional = paddle.nn.functional
ALIGNMENTS = [
    {"align_corners": corners, "align_mode": mode} for corners in (False, True) for mode in (0, 1)
]


def images(dtype, shortest_output=1, count=60):
    rng = np.random.default_rng(11)
    for _ in range(count):
        sides = [int(rng.integers(1, rng.choice([5, 60]))) for _ in range(4)]
        size = [max(side, shortest_output) for side in sides[2:]]
        yield rng.uniform(0, 256, (2, 3, *sides[:2])).astype(dtype), size


def interpolate(x, size=None, **attrs):
    return functional.interpolate(paddle.to_tensor(x), size, **attrs).numpy()


def grid_sample(x, grid, **attrs):
    return functional.grid_sample(paddle.to_tensor(x), paddle.to_tensor(grid), **attrs).numpy()


def assert_within(got, expected, tolerance):
    np.testing.assert_allclose(got, expected, rtol=0, atol=tolerance, strict=True)


@pytest.mark.parametrize("align_corners", [False, True])
@pytest.mark.parametrize("dtype", ["uint8", "int32", "float32"])
def test_resize_nearest(align_corners, dtype):
    for x, size in images(dtype):
        # Paddle's kernel takes align_corners here, but its Python function does not.
        expected = paddle._C_ops.nearest_interp(
            paddle.to_tensor(x),
            None,
            None,
            None,
            "NCHW",
            -1,
            *size,
            [],
            "nearest",
            align_corners,
            0,
        )
        got = ops.resize(x, size=size, mode="nearest", align_corners=align_corners)
        assert_within(got, expected.numpy(), 0)


@pytest.mark.parametrize("mode", ["bilinear", "bicubic"])
@pytest.mark.parametrize("attrs", [*ALIGNMENTS, {"antialias": True}], ids=str)
def test_resize_smooth(mode, attrs):
    for x, size in images("float32", shortest_output=2):
        got = ops.resize(x, size=size, mode=mode, **attrs)
        assert_within(got, interpolate(x, size, mode=mode, **attrs), 2e-3)


@pytest.mark.parametrize("mode", ["bilinear", "nearest"])
@pytest.mark.parametrize("padding_mode", ["zeros", "border", "reflection"])
@pytest.mark.parametrize("align_corners", [False, True])
@pytest.mark.parametrize(("dtype", "tolerance"), [("float32", 2e-6), ("float64", 1e-14)])
def test_grid_sample(mode, padding_mode, align_corners, dtype, tolerance):
    attrs = {"mode": mode, "padding_mode": padding_mode, "align_corners": align_corners}
    rng = np.random.default_rng(13)
    cases = [
        (x / 256, rng.uniform(-1, 1, (2, *size, 2)) * rng.choice([1, 1.3, 6]))
        for x, size in images(dtype, count=15)
    ]
    side, steps = 5 if align_corners else 4, np.arange(-4, 4.1, 0.125)
    ties = np.stack(np.meshgrid(steps, steps), -1)[None]
    for x, grid in [*cases, (rng.random((1, 1, side, side)), ties)]:
        operands = x.astype(dtype), grid.astype(dtype)
        assert_within(
            ops.grid_sample(*operands, **attrs), grid_sample(*operands, **attrs), tolerance
        )


@pytest.mark.parametrize("dtype", ["float32", "float64", "int8", "uint8", "int32", "int64"])
@pytest.mark.parametrize(
    ("shape", "axes"),
    [
        *(((3, 2, 5, 4), axes) for axes in [(0, -1), (1, 2), (0, 1), (0, 2), (-2, -1), (2, 2)]),
        ((3, 2, 3, 2, 4, 4), (3, 5)),
        ((2, 0, 3), (1, 2)),
        ((), (0, -1)),
    ],
)
def test_flatten(dtype, shape, axes):
    x = np.array(np.random.default_rng(0).uniform(0, 100, shape), dtype)
    assert_within(ops.flatten(x, *axes), paddle.flatten(paddle.to_tensor(x), *axes).numpy(), 0)


def test_flatten_gradient():
    x, out_grad = np.zeros((3, 2, 5, 4)), np.random.default_rng(0).random((3, 10, 4))
    tensor = paddle.to_tensor(x, stop_gradient=False)
    paddle.flatten(tensor, 1, 2).backward(paddle.to_tensor(out_grad))
    assert_within(ops.flatten_grad(out_grad, ops.flatten_xshape(x)), tensor.grad.numpy(), 0)


@pytest.mark.parametrize("axes", [(2, 1), (10, 1), (2, 10), (-5, 1)])
def test_flatten_refuses_the_same_axes(axes):
    x = np.zeros((2, 3, 4, 4), np.float32)
    with pytest.raises(ValueError, match="axis"):
        paddle.flatten(paddle.to_tensor(x), *axes)
    with pytest.raises(ValueError, match="axis"):
        ops.flatten(x, *axes)


def ramp(length):
    return np.tile(np.arange(length, dtype=np.float32), (1, 1, length, 1))


@pytest.mark.parametrize("mode", ["bilinear", "bicubic"])
def test_paddle_reads_the_first_pixel_for_an_output_of_one(mode):
    assert interpolate(ramp(9), [1, 1], mode=mode).item() < 0.5
    assert ops.resize(ramp(9), size=[1, 1], mode=mode).item() == 4


def test_paddle_truncates_bilinear_uint8():
    for x, size in images("uint8", shortest_output=20, count=10):
        exact = interpolate(x.astype(np.float32), size, mode="bilinear")
        assert (interpolate(x, size, mode="bilinear") - exact).max() < 1e-3
        assert np.abs(ops.resize(x, size=size) - exact).max() < 0.501


def test_paddle_misses_pillow_when_antialiasing_uint8():
    """Paddle always filters horizontally first, so Pillow is made to do the same."""
    worst = 0
    for x, size in images("uint8", count=200):
        plane = x[:1, :1]
        pillow = resize_in_two_passes(
            Image.fromarray(plane[0, 0]), size, Image.Resampling.BICUBIC, vertical_first=False
        )
        expected = np.array(pillow)[None, None]
        attrs = {"mode": "bicubic", "antialias": True}
        assert_within(ops.resize(plane, size=size, **attrs), expected, 0)
        worst = max(worst, np.abs(interpolate(plane, size, **attrs) - expected.astype(int)).max())
    assert 1 <= worst <= 2


@pytest.mark.parametrize(
    ("length", "scale", "ours", "paddles"), [(50, 0.58, 29, 28), (90, 1.3, 116, 117)]
)
def test_paddle_multiplies_a_scale_in_float64(length, scale, ours, paddles):
    assert ops.resize(ramp(length), scale=scale).shape[3] == ours
    assert interpolate(ramp(length), scale_factor=scale).shape[3] == paddles


def test_paddle_takes_the_ratio_from_the_scale():
    attrs = {"mode": "bilinear", "align_mode": 1}
    assert interpolate(ramp(5), scale_factor=1.5, **attrs)[0, 0, 0, 1] == pytest.approx(1 / 1.5)
    assert ops.resize(ramp(5), scale=1.5, **attrs)[0, 0, 0, 1] == pytest.approx(5 / 7)


def test_paddle_passes_on_a_grid_that_is_not_finite():
    grid = np.float32([[[[np.nan, 0], [np.inf, 0]]]])
    assert np.isnan(grid_sample(ramp(4), grid)).all()
    assert (ops.grid_sample(ramp(4), grid) == 0).all()


def test_paddle_flattens_float16():
    x = np.zeros((2, 3), np.float16)
    assert list(paddle.flatten(paddle.to_tensor(x)).shape) == [6]
    with pytest.raises(TypeError, match="float16"):
        ops.flatten(x)
