"""The grid_sample stage, replayed from what `feedline explain` says it drew."""

import numpy as np
import pytest
import torch
import torchvision.transforms.functional as vision
from PIL import Image

import feedline
from feedline import ops
from support import drawn, explain, recipe, run, save_recipe, write_tree

SIZES = [(40, 61), (57, 33), (64, 64), (9, 7)]
AFFINE = {"rotate": 40, "translate": [0.2, 0.1], "scale": [0.7, 1.4], "shear": [-15, 15, -10, 10]}
WARPS = {
    "affine": AFFINE,
    "perspective": {"perspective": 0.4},
    "lens": {"lens": 0.4},
    "elastic": {"elastic": 6, "elastic_cells": 3},
    "grid": {"grid": "grid.npy"},
    "all": {**AFFINE, "perspective": 0.3, "lens": 0.2, "elastic": 4, "grid": "grid.npy"},
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Pictures of noise, where the smallest error in a position shows, and a fixed grid."""
    root, rng = tmp_path_factory.mktemp("warp"), np.random.default_rng(2)
    (root / "data/noise").mkdir(parents=True)
    for index, size in enumerate(SIZES):
        pixels = rng.integers(0, 256, (*size, 3), np.uint8)
        Image.fromarray(pixels).save(root / f"data/noise/{index}.png")
    np.save(root / "grid.npy", rng.uniform(-1.1, 1.1, (21, 34, 2)))
    return root


def write_recipe(folder, *stages, batch_size=1):
    content = recipe(*stages, batch={"size": batch_size}, source={"path": "data"})
    return save_recipe(folder / "recipe.yaml", content)


def first_epoch(folder, source):
    """Pairs each line of `explain` with the batch of one that the loader delivered."""
    lines = explain(source, folder / "data", "--count", len(SIZES))
    with feedline.Loader(source, data=folder / "data", batch_size=1, threads=1) as loader:
        return [(line, images) for line, (images, _) in zip(lines, loader, strict=True)]


def read(folder, line):
    return np.array(Image.open(folder / "data" / line["path"])).transpose(2, 0, 1)[None]


def replay(folder, options):
    """Yields each picture, what the stage drew for it, and what the loader delivered."""
    for line, images in first_epoch(folder, write_recipe(folder, {"grid_sample": options})):
        yield read(folder, line), drawn(line, "grid_sample"), images


def spline_weights(length, cells):
    """[length, cells + 3]: the uniform cubic B-spline of each knot, at each pixel."""
    distance = abs(np.arange(length)[:, None] * cells / length - np.arange(-1, cells + 2))
    return ((2 - distance).clip(0) ** 3 - 4 * (1 - distance).clip(0) ** 3) / 6


def picture_corners(height, width):
    return [[0, 0], [width - 1, 0], [width - 1, height - 1], [0, height - 1]]


def positions(shape, drew, fixed=None, align_corners=False):
    """[H, W, 2]: where each output pixel looks, in float64 and by torchvision's own matrices."""
    extent = np.array(shape[:1:-1])
    centre = (extent - 1) / 2
    if fixed is None:
        p = np.stack(np.meshgrid(*map(np.arange, extent)), -1).astype(float)
    else:
        p = centre + fixed * (extent - align_corners) / 2
    if "elastic" in drew:
        knots = np.array(drew["elastic"])
        down, across = (spline_weights(side, len(knots) - 3) for side in p.shape[:2])
        p += np.einsum("yi,xj,ijc->yxc", down, across, knots)
    radius = np.linalg.norm(p - centre, axis=-1, keepdims=True) / np.linalg.norm(extent / 2)
    p = centre + (p - centre) * (1 + drew.get("lens", 0) * radius**2)
    if "corners" in drew:
        matrix = [*vision._get_perspective_coeffs(picture_corners(*shape[2:]), drew["corners"]), 1]
        moved = np.insert(p + 0.5, 2, 1, axis=-1) @ np.reshape(matrix, (3, 3)).T
        p = moved[..., :2] / moved[..., 2:] - 0.5
    affine = [drew[key] for key in ("angle", "translate", "scale", "shear")]
    matrix = np.reshape(vision._get_inverse_affine_matrix(centre, *affine), (2, 3))
    return np.insert(p, 2, 1, axis=-1) @ matrix.T


def as_grid(p, shape, align_corners=False):
    extent = np.array(shape[:1:-1])
    return ((2 * p + 1 - extent) / (extent - align_corners))[None]


def check_against_pytorch(folder, options):
    sampling = {"mode": "bilinear", "padding_mode": "zeros", "align_corners": False}
    sampling = {key: options.get(key, default) for key, default in sampling.items()}
    fixed = np.load(folder / "grid.npy") if "grid" in options else None
    fill = np.reshape(options.get("fill", 0), (-1, 1, 1))
    for x, drew, got in replay(folder, options):
        p = positions(x.shape, drew, fixed, sampling["align_corners"])
        grid = torch.tensor(as_grid(p, x.shape, sampling["align_corners"]))
        warped = torch.nn.functional.grid_sample(torch.tensor(x - fill).double(), grid, **sampling)
        expected = (warped.numpy() + fill).clip(0, 255)
        assert got.shape == expected.shape
        error = abs(got - expected)
        if sampling["mode"] == "nearest":  # on a tie, float32 and float64 may part
            error = error[..., (abs(p % 1 - 0.5) > 1e-4).all(-1)]
        assert error.max() < 0.6


@pytest.mark.parametrize("name", WARPS)
def test_each_warp_is_pytorchs_on_the_same_grid(folder, name):
    check_against_pytorch(folder, WARPS[name])


@pytest.mark.parametrize("mode", ["bilinear", "nearest", "bicubic"])
@pytest.mark.parametrize("padding_mode", ["zeros", "border", "reflection"])
@pytest.mark.parametrize("align_corners", [False, True])
def test_each_sampling_is_pytorchs(folder, mode, padding_mode, align_corners):
    sampling = {"mode": mode, "padding_mode": padding_mode, "align_corners": align_corners}
    check_against_pytorch(folder, {**WARPS["all"], **sampling})


@pytest.mark.parametrize("fill", [200, [124, 116, 104]], ids=str)
def test_fill_surrounds_the_picture(folder, fill):
    check_against_pytorch(folder, {**AFFINE, "fill": fill})


def test_affine_then_perspective_are_torchvisions(folder):
    bilinear = vision.InterpolationMode.BILINEAR
    for x, drew, got in replay(folder, AFFINE):
        affine = [drew[key] for key in ("angle", "translate", "scale", "shear")]
        expected = vision.affine(torch.tensor(x).float(), *affine, bilinear)
        assert abs(got - expected.numpy()).max() < 0.6
    for x, drew, got in replay(folder, WARPS["perspective"]):
        corners = picture_corners(*x.shape[2:]), drew["corners"]
        assert abs(got - vision.perspective(torch.tensor(x).float(), *corners).numpy()).max() < 0.6


def test_draws_fill_their_ranges(folder, tmp_path):
    many = write_tree(tmp_path, 300, sides=(8, 8))
    options = {**AFFINE, "shear": [0, 20, -9, -3], "perspective": 0.5, "lens": [0, 0.3]}
    options |= {"elastic": 2, "p": 0.75}
    source = write_recipe(folder, {"resize": {"size": [40, 100]}}, {"grid_sample": options})
    draws = [drawn(line, "grid_sample") for line in explain(source, many, "--count", 300)]
    applied = [drew for drew in draws if drew["applied"]]
    assert 0.65 < len(applied) / len(draws) < 0.85
    for key, low, high in [
        ("angle", -40, 40),
        ("translate", [-20, -4], [20, 4]),
        ("scale", 0.7, 1.4),
        ("shear", [0, -9], [20, -3]),
        ("corners", [[0, 0], [74, 0], [74, 29], [0, 29]], [[25, 10], [99, 10], [99, 39], [25, 39]]),
        ("lens", 0, 0.3),
        ("elastic", -2, 2),
    ]:
        shares = (np.array([drew[key] for drew in applied]) - low) / np.subtract(high, low)
        assert 0 <= shares.min() <= shares.min(0).max() < 0.1, key
        assert 0.9 < shares.max(0).min() <= shares.max() <= 1, key
        assert abs(shares.mean(0) - 0.5).max() < 0.1, key


def test_a_picture_that_is_not_warped_is_untouched(folder):
    for options in {}, {"rotate": 30, "p": 0}:
        for x, _, got in replay(folder, options):
            np.testing.assert_array_equal(got, x)


def test_a_fixed_grid_gives_every_picture_its_size(folder):
    source = write_recipe(folder, {"grid_sample": WARPS["grid"]}, batch_size=len(SIZES))
    with feedline.Loader(source, threads=1) as loader:
        assert next(iter(loader))[0].shape == (len(SIZES), 3, 21, 34)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"shear": [1, 2, 3]}, "shear has 3 values"),
        ({"shear": [0, 0, 9, 3]}, "from 9 down to 3"),
        ({"fill": [1, 2]}, "fill has 2 values"),
        ({"fill": 9, "padding_mode": "border"}, "not border"),
        ({"grid": "data/noise/0.png"}, "not a .npy file"),
    ],
)
def test_bad_options_are_named(folder, options, words):
    result = run("check", write_recipe(folder, {"grid_sample": options}))
    assert result.returncode == 2
    assert words in result.stderr


@pytest.mark.parametrize(
    "method",
    [
        {"mode": "bicubic", "antialias": True},
        {"mode": "bilinear", "antialias": False},
        {"mode": "bilinear", "antialias": False, "align_mode": 1},
        {"mode": "bicubic", "antialias": False, "align_corners": True},
        {"mode": "nearest", "align_corners": True},
        {"mode": "nearest_exact"},
    ],
    ids=str,
)
def test_a_recipe_equals_its_steps_with_ops_to_the_byte(folder, method):
    sampling = {"mode": "bicubic", "padding_mode": "reflection", "align_corners": True}
    resize = {"resize": {"size": [45, 38], **method}}
    source = write_recipe(folder, resize, {"grid_sample": WARPS["grid"] | sampling})
    grid = np.load(folder / "grid.npy").astype(np.float32)[None]
    for line, images in first_epoch(folder, source):
        resized = ops.resize(read(folder, line), size=[45, 38], pillow=13, **method)
        warped = ops.grid_sample(resized.astype(np.float32), grid, **sampling)
        np.testing.assert_array_equal(images, np.floor(warped + 0.5).clip(0, 255))


def test_resize_warp_flatten_equals_its_steps_with_ops(folder):
    for line, row in first_epoch(folder, "resize-warp-flatten"):
        size, box = drawn(line, "random_resize"), drawn(line, "random_crop")
        sides = [size["height"], size["width"]]
        x = ops.resize(read(folder, line), size=sides, antialias=True, pillow=13)
        x = x[..., box["top"] : box["top"] + 224, box["left"] : box["left"] + 224]
        grid = as_grid(positions(x.shape, drawn(line, "grid_sample")), x.shape)
        x = ops.grid_sample(x.astype(float), grid, padding_mode="reflection", align_corners=False)
        expected = ops.flatten(x, start_axis=1)
        assert row.shape == expected.shape
        assert abs(row - expected).max() < 0.6
