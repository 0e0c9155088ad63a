"""Stages on uint16, float32 and many channels, against PyTorch, Pillow, OpenCV and NumPy."""

import cv2
import numpy as np
import pytest
import torch
import torch.nn.functional as F
import torchvision.transforms.functional as vision
from PIL import Image

import feedline
from deep_recipes import deep_recipe, write_arrays
from support import drawn, epoch, explain

# Of the span of an image's values, as docs/reference/images.md states it. Integers add 0.5.
TOLERANCE = 1e-4
FORMATS = [("uint16", 13), ("float32", 1), ("uint8", 4)]
SIZES = [(512, 37), (23, 500), (40, 61)]


class Scenes:
    """Noise over all of a dtype's range, where the smallest error in a position shows."""

    def __init__(self, folder, dtype, channels, sizes=SIZES):
        self.dtype, self.channels = np.dtype(dtype), channels
        self.low, self.high = (-900, 100) if dtype == "float32" else (0, np.iinfo(dtype).max)
        rng = np.random.default_rng(channels)
        noise = [rng.uniform(self.low, self.high, (*size, channels)) for size in sizes]
        self.folder = folder
        self.write([array.astype(dtype) for array in noise])

    def write(self, arrays):
        write_arrays(self.folder, arrays)
        self.images = [array.transpose(2, 0, 1) for array in arrays]

    def recipe(self, *stages, after=(), **batch):
        decode = {"dtype": self.dtype.name, "channels": self.channels}
        return deep_recipe(decode, *stages, {"batch": {"size": 1} | batch}, *after)

    def load(self, *stages, framework="numpy", **batch):
        """Each batch's images."""
        options = {"data": self.folder, "fields": ["images"], "framework": framework, "threads": 1}
        with feedline.Loader(self.recipe(*stages, **batch), **options) as loader:
            return [images for (images,) in loader]

    def replay(self, stage):
        """Each image, what the stage drew for it, and what the loader delivered."""
        lines = explain(self.recipe(stage), self.folder, "--count", len(self.images))
        draws = [drawn(line, next(iter(stage))) for line in lines]
        return zip(self.images, draws, [batch[0] for batch in self.load(stage)], strict=True)

    def check(self, stage, reference):
        """`reference` gets an image as a float64 tensor (1, C, H, W), and what was drawn."""
        is_whole = self.dtype.kind == "u"
        for image, drew, got in self.replay(stage):
            expected = np.asarray(reference(torch.tensor(image[None].astype(float)), drew))[0]
            expected = expected.clip(self.low, self.high) if is_whole else expected
            assert (got.dtype, got.shape) == (self.dtype, expected.shape)
            allowed = TOLERANCE * (self.high - self.low) + 0.5 * is_whole
            assert abs(got - expected).max() <= allowed


@pytest.fixture(scope="module", params=FORMATS, ids=str)
def scenes(request, tmp_path_factory):
    return Scenes(tmp_path_factory.mktemp("deep"), *request.param)


@pytest.fixture
def floats(tmp_path):
    return Scenes(tmp_path, "float32", 2, [(12, 40)] * 2)


@pytest.mark.parametrize(
    "options",
    [
        {"mode": "nearest"},
        {"mode": "nearest_exact"},
        {"mode": "bilinear", "antialias": True},
        {"mode": "bicubic", "antialias": True},
        {"mode": "bilinear", "antialias": False},
        {"mode": "bicubic", "antialias": False},
        {"mode": "bicubic", "align_corners": True},
    ],
    ids=str,
)
def test_resizes_are_pytorchs(scenes, options):
    theirs = options | {"mode": options["mode"].replace("_", "-")}
    stage = {"resize": {"size": [71, 131]} | options}
    scenes.check(stage, lambda x, _: F.interpolate(x.float(), (71, 131), **theirs))


@pytest.mark.parametrize("size", [(17, 29), (71, 131)], ids=str)
def test_lanczos_is_pillows_and_area_is_opencvs(scenes, size):
    def by_plane(resize):
        return lambda x, _: [[resize(plane) for plane in x[0].float().numpy()]]

    lanczos = by_plane(lambda p: np.asarray(Image.fromarray(p).resize(size[::-1], Image.LANCZOS)))
    area = by_plane(lambda p: cv2.resize(p, size[::-1], interpolation=cv2.INTER_AREA))
    scenes.check({"resize": {"size": size, "mode": "lanczos"}}, lanczos)
    scenes.check({"resize": {"size": size, "mode": "area"}}, area)


@pytest.mark.parametrize(
    ("mode", "padding_mode", "align_corners"),
    [
        ("nearest", "reflection", False),
        ("bilinear", "zeros", False),
        ("bilinear", "border", True),
        ("bicubic", "zeros", True),
        ("bicubic", "reflection", False),
    ],
)
def test_warps_are_pytorchs(scenes, tmp_path, mode, padding_mode, align_corners):
    grid = np.random.default_rng(1).uniform(-1.2, 1.2, (1, 21, 34, 2)).astype(np.float32)
    np.save(tmp_path / "grid.npy", grid[0])
    sampling = {"mode": mode, "padding_mode": padding_mode, "align_corners": align_corners}
    stage = {"grid_sample": {"grid": str(tmp_path / "grid.npy")} | sampling}
    scenes.check(stage, lambda x, _: F.grid_sample(x, torch.tensor(grid).double(), **sampling))


def test_an_affine_warp_with_a_fill_is_torchvisions(scenes):
    fill = torch.arange(scenes.channels).reshape(-1, 1, 1) * 7 + 10

    def reference(x, drew):
        affine = [drew[key] for key in ("angle", "translate", "scale", "shear")]
        return vision.affine(x - fill, *affine, vision.InterpolationMode.BILINEAR) + fill

    options = {"rotate": 40, "scale": [0.7, 1.4], "shear": 15, "fill": fill.flatten().tolist()}
    scenes.check({"grid_sample": options}, reference)


def test_moving_pixels_changes_no_value(scenes):
    stages = [
        {"pad": {"padding": 2, "padding_mode": "reflect"}},
        {"flip": {"p": 1}},
        {"transpose": {"p": 1}},
        {"pad": {"padding": 3, "fill": 99}},
    ]
    sides = [(0, 0), (1, 1), (1, 1)]
    for image, (got,) in zip(scenes.images, scenes.load(*stages), strict=True):
        moved = np.pad(image, np.multiply(sides, 2), "reflect")[..., ::-1].transpose(0, 2, 1)
        expected = np.pad(moved, np.multiply(sides, 3), constant_values=99)
        np.testing.assert_array_equal(got, expected, strict=True)


@pytest.mark.parametrize("framework", ["numpy", "torch"])
def test_pixels_arrive_as_they_are_in_a_padded_batch(scenes, framework):
    (got,) = scenes.load(framework=framework, size=3, layout="nhwc", pad_to="largest")
    assert str(got.dtype).removeprefix("torch.") == scenes.dtype.name
    expected = np.zeros((3, 512, 500, scenes.channels), scenes.dtype)
    for row, image in zip(expected, scenes.images, strict=True):
        row[: image.shape[1], : image.shape[2]] = image.transpose(1, 2, 0)
    assert np.array_equal(np.asarray(got), expected)


@pytest.mark.parametrize("dtype", ["float32", "float16", "bfloat16"])
def test_normalize_divides_by_the_top_of_the_dtype(scenes, dtype):
    top = 1 if scenes.dtype == np.float32 else scenes.high
    mean = np.linspace(0.1, 0.9, scenes.channels) * (500 if top == 1 else 1)
    stage = {"normalize": {"mean": mean.tolist(), "std": (mean / 3).tolist()}}
    batches = scenes.load(stage, framework="torch", dtype=dtype)
    for image, (got,) in zip(scenes.images, batches, strict=True):
        scaled = torch.tensor(image.astype(np.float32) / np.float32(top))
        assert torch.equal(got, vision.normalize(scaled, mean, mean / 3).to(getattr(torch, dtype)))


def test_erasing_takes_a_value_for_each_channel(scenes):
    value = np.linspace(0, scenes.high, scenes.channels + 1)[1:].round().reshape(-1, 1, 1)
    stages = {
        "erase": {"p": 1, "scale": [0.01, 0.02], "value": value.flatten().tolist()},
        "erase_holes": {"count": 2, "fill": value.flatten().tolist()},
    }
    for name, options in stages.items():
        for image, drew, got in scenes.replay({name: options}):
            expected = image.copy()
            for box in drew.get("holes", [drew]):
                rows = slice(box["top"], box["top"] + box["height"])
                expected[:, rows, box["left"] : box["left"] + box["width"]] = value
            np.testing.assert_array_equal(got, expected)


def test_erasing_draws_other_noise_for_each_channel(tmp_path):
    scenes = Scenes(tmp_path, "uint16", 7, [(30, 30)] * 2)
    scenes.write([np.zeros((30, 30, 7), np.uint16)] * 2)
    noise = scenes.load("normalize", {"erase": {"p": 1, "scale": 0.3, "noise": True}})[0]
    noise = noise[noise != 0]
    assert abs(noise.std() - 1) < 0.1
    assert len(np.unique(noise)) > 0.98 * len(noise)


def test_holes_give_a_mask_of_16_bits_its_fill(tmp_path):
    write_arrays(tmp_path / "images", [np.ones((20, 20, 2), np.uint16)] * 2)
    write_arrays(tmp_path / "masks", [np.full((20, 20), 300, np.uint16)] * 2)
    content = deep_recipe(
        {"dtype": "uint16", "channels": 2},
        {"erase_holes": {"masks": True}},
        "batch",
        source={"masks": str(tmp_path / "masks"), "mask_suffix": ".npy"},
        mask_fill=1000,
    )
    images, masks = epoch(content, tmp_path / "images", ("images", "masks"))
    assert not images.all()
    np.testing.assert_array_equal(masks, np.where(images[:, 0], 300, 1000))


def test_patches_and_mixup_take_deep_pixels(tmp_path):
    scenes = Scenes(tmp_path, "uint16", 5, [(8, 12)] * 2)
    x = torch.tensor(np.float32(scenes.images))
    (patches,) = scenes.load(size=2, after=[{"patchify": {"size": 4}}])
    expected = F.unfold(x, 4, stride=4).transpose(1, 2).reshape(12, -1).numpy().astype(np.uint16)
    np.testing.assert_array_equal(patches, expected, strict=True)

    options = {"size": 2, "dtype": "float32", "after": [{"mix": {"mixup": 5}}]}
    weight = drawn(explain(scenes.recipe(**options), tmp_path)[0], "mix")["weight"]
    np.testing.assert_allclose(*scenes.load(**options), x * weight + x.flip(0) * (1 - weight), 1e-5)


@pytest.mark.parametrize("mode", ["bilinear", "bicubic", "lanczos", "area", "nearest_exact"])
@pytest.mark.parametrize("size", [[7, 21], [12, 90]], ids=str)
def test_nan_spreads_to_exactly_the_values_that_it_has_a_share_in(floats, mode, size):
    gap, spike = np.zeros((2, 12, 40, 2), np.float32)
    gap[6, 20, 1], spike[6, 20, 1] = np.nan, 1
    floats.write([gap, spike])
    with_gap, shares = floats.load({"resize": {"size": size, "mode": mode}})
    assert shares.any()
    np.testing.assert_array_equal(with_gap, np.where(shares != 0, np.nan, 0))
    assert size[0] != 12 or shares.any(axis=(0, 1, 3)).sum() == 1  # the rows are left alone


@pytest.mark.parametrize("mode", ["bilinear", "bicubic"])
def test_a_warp_by_whole_pixels_spreads_no_nan(floats, mode):
    image = floats.images[0].transpose(1, 2, 0).copy()
    image[3, 4], image[5, 9] = np.nan, -np.inf
    floats.write([image] * 2)
    still = {"affine_warp": {"size": [12, 40], "scale": 1, "translate": 0}}
    still["affine_warp"] |= {"mode": mode, "fill": "nan"}
    np.testing.assert_array_equal(floats.load(still)[0][0], floats.images[0])


@pytest.mark.parametrize("dtype", ["float32", "float16", "bfloat16"])
def test_nan_and_infinity_reach_the_batch(floats, dtype):
    floats.write([np.float32([[[-np.nan, np.inf], [-np.inf, 4]] * 5])] * 2)
    stages = {"pad": {"padding": [0, 0, 1, 0], "fill": ".nan"}}, {"normalize": {"std": 2}}
    got = floats.load(*stages, framework="torch", dtype=dtype, layout="nhwc")[0].float().flatten()
    np.testing.assert_array_equal(got, [np.nan, np.inf, -np.inf, 2] * 5 + [np.nan] * 2)


def test_a_default_fill_of_8_bits_is_zero_in_other_pixels(floats):
    default, given = (
        floats.load({"letterbox": {"size": 40} | fill})[0] for fill in ({}, {"fill": 114})
    )
    assert (default[0, :, 0] == 0).all()
    assert (given[0, :, 0] == 114).all()


BANDS = {"dtype": "uint16", "channels": 13}


@pytest.mark.parametrize(
    ("decode", "stages", "message"),
    [
        (BANDS, ["color_jitter"], "color_jitter takes only .* uint16 with 13;.*keep, and choose"),
        (
            {"dtype": "float32", "channels": 1},
            ["hsv_jitter"],
            "hsv_jitter .* decode.range of the values to keep$",
        ),
        ({"channels": 4}, [{"one_of": ["flip", "invert"]}], "invert .* or choose 1 or 3 bands"),
        (BANDS, [{"erase_holes": {"random_fill": "holes"}}], "random_fill is for uint8"),
        (BANDS, [{"pad": {"fill": 65536}}], "fill 65536 must be a whole number from 0 to 65535"),
        (BANDS, [{"pad": {"fill": "nan"}}], "fill nan must be a whole number"),
        (BANDS, [{"pad": {"fill": [1, 2, 3]}}], "fill has 3 values, but images have 13"),
        ({}, [{"pad": {"fill": 256}}], "fill 256 must be a whole number from 0 to 255"),
        ({"dtype": "float32"}, [{"pad": {"fill": 1e39}}], "float32 cannot hold"),
        (BANDS, [{"normalize": {"mean": 1353}}], "divide mean and std by 65535"),
        ({"dtype": "float32", "range": [0, 9]}, [{"normalize": {"mean": 4}}], "scaled to 0..1"),
        (BANDS, [{"batch": {"dtype": "uint8"}}], "dtype is uint8, but the pixels are uint16"),
        ({}, [{"batch": {"dtype": "uint16"}}], "dtype is uint16, but the pixels are uint8"),
        (BANDS, [{"batch": {"dtype": "float16"}}], "float16 cannot hold the values of uint16"),
        (BANDS, ["normalize", {"batch": {"dtype": "uint16"}}], "uint16 cannot hold normalized"),
        (BANDS, ["batch", {"mix": {"mixup": 1}}], "mixup needs a float dtype"),
    ],
)
def test_what_cannot_take_the_pixels_is_refused_at_load(tmp_path, decode, stages, message):
    ending = [] if any("batch" in stage for stage in stages) else ["batch"]
    with pytest.raises(feedline.Error, match=message):
        feedline.Loader(deep_recipe(decode, *stages, *ending), data=tmp_path)
