"""feedline.ops.grid_sample against PyTorch, on seeded random shapes."""

import itertools

import numpy as np
import pytest
import torch

from feedline import ops

MODES = ["bilinear", "nearest", "bicubic"]
PADDINGS = ["zeros", "border", "reflection"]
every_sampling = pytest.mark.parametrize(
    "attrs",
    [
        {"mode": mode, "padding_mode": padding, "align_corners": corners}
        for mode, padding, corners in itertools.product(MODES, PADDINGS, [False, True])
    ],
    ids=lambda attrs: "-".join(map(str, attrs.values())),
)


def pytorch(x, grid, **attrs):
    return torch.nn.functional.grid_sample(torch.tensor(x), torch.tensor(grid), **attrs).numpy()


@every_sampling
@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float32, 2e-4), (np.float64, 1e-12)])
def test_is_pytorchs(attrs, dtype, tolerance):
    rng = np.random.default_rng(5)
    for _ in range(25):
        images, channels = rng.integers(1, 4, 2)
        sides = [rng.integers(1, rng.choice([4, 30])) for _ in range(4)]
        x = rng.normal(size=(images, channels, *sides[:2])).astype(dtype)
        reach = rng.choice([1, 1.3, 6])
        grid = rng.uniform(-reach, reach, (images, *sides[2:], 2)).astype(dtype)
        got, expected = ops.grid_sample(x, grid, **attrs), pytorch(x, grid, **attrs)
        np.testing.assert_allclose(got, expected, rtol=0, atol=tolerance, strict=True)


@every_sampling
def test_ties_and_edges_are_pytorchs(attrs):
    side = 5 if attrs["align_corners"] else 4  # makes every position a multiple of a quarter
    x = np.random.default_rng(0).normal(size=(1, 2, side, side)).astype(np.float32)
    steps = np.arange(-4, 4.1, 0.125, dtype=np.float32)
    grid = np.stack(np.meshgrid(steps, steps), -1)[None]
    np.testing.assert_allclose(
        ops.grid_sample(x, grid, **attrs), pytorch(x, grid, **attrs), rtol=0, atol=1e-5
    )


@every_sampling
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_wild_points_are_safe_and_leave_their_neighbours_alone(attrs, dtype):
    x = np.random.default_rng(0).uniform(1, 2, (1, 2, 5, 6)).astype(dtype)
    tame = np.random.default_rng(1).uniform(-1, 1, (1, 1, 32, 2)).astype(dtype)
    grid = tame.copy()
    grid[0, 0, :3] = [[np.nan, 0], [0, np.inf], [-np.inf, np.nan]]
    grid[0, 0, 3:6] = [[1e30, 0], [0, -1e30], [2.0**31, -(2.0**31)]]
    got = ops.grid_sample(x, grid, **attrs)[0, :, 0]
    assert (got[:, :3] == 0).all()
    huge = got[:, 3:6]
    assert (huge == 0).all() if attrs["padding_mode"] == "zeros" else (abs(huge - 1.5) < 1).all()
    np.testing.assert_array_equal(got[:, 6:], ops.grid_sample(x, tame, **attrs)[0, :, 0, 6:])


def test_aligns_corners_by_default_and_takes_any_memory_layout():
    rng = np.random.default_rng(0)
    x, grid = rng.normal(size=(6, 5, 3, 2)).T, rng.uniform(-1, 1, (2, 8, 4, 2))[:, ::2, :, ::-1]
    expected = pytorch(x.copy(), grid.copy(), align_corners=True)
    np.testing.assert_allclose(ops.grid_sample(x, grid), expected, rtol=0, atol=1e-12)


def test_an_empty_grid_gives_an_empty_result():
    assert ops.grid_sample(np.zeros((2, 3, 4, 4)), np.zeros((2, 0, 5, 2))).shape == (2, 3, 0, 5)


@pytest.mark.parametrize("name", ["mode", "padding_mode", "align_corners"])
def test_bad_attributes_are_named(name):
    with pytest.raises(ValueError, match=f"{name} is .VALID."):
        ops.grid_sample(np.zeros((1, 1, 2, 2)), np.zeros((1, 2, 2, 2)), **{name: "VALID"})


def test_bad_operands_are_named():
    x, grid = np.zeros((1, 1, 2, 2)), np.zeros((1, 2, 2, 2))
    with pytest.raises(ValueError, match=r"\[1, 2, 2, 1\]"):
        ops.grid_sample(x, grid[..., :1])
    with pytest.raises(TypeError, match="grid is float32"):
        ops.grid_sample(x, grid.astype(np.float32))
    with pytest.raises(TypeError, match="x is uint8"):
        ops.grid_sample(x.astype(np.uint8), grid)
