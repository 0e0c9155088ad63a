"""TIFF files of GDAL, and those of tifffile that need imagecodecs, against their own readers."""

import io
import itertools
import warnings

import numpy as np
import pytest
import rasterio
import tifffile
from rasterio.transform import Affine

import feedline
from arrays import HEIGHT, WIDTH, Reader, noise, written
from support import picture

SIZE = 150, 170
CROP, CROPPED = {"center_crop": {"size": [40, 50]}}, np.s_[55:95, 60:110]
PLACE = {"crs": "EPSG:32633", "transform": Affine(10, 0, 500000, 0, -10, 4600000)}
TILES = {"tiled": True, "blockxsize": 64, "blockysize": 48}
RGB = np.asarray(picture(np.random.default_rng(0), *SIZE))


@pytest.fixture
def reader(tmp_path):
    return Reader(tmp_path)


def by_gdal(array, finish=None, driver="GTiff", **options):
    """A file of an array of shape (H, W, C), and what GDAL reads from it."""
    height, width, count = array.shape
    shape = {"height": height, "width": width, "count": count, "dtype": array.dtype}
    with rasterio.MemoryFile() as memory:
        with memory.open(driver=driver, **shape, **PLACE, **options) as file:
            file.write(array.transpose(2, 0, 1))
            if finish:
                finish(file)
        content = memory.read()
    with rasterio.open(io.BytesIO(content)) as file:
        return content, file.read().transpose(1, 2, 0)


def assert_whole_and_cropped(reader, cases, **decode):
    reader.assert_images(cases, **decode)
    crops = {name: (content, array[CROPPED]) for name, (content, array) in cases.items()}
    reader.assert_images(crops, CROP, **decode)


@pytest.mark.parametrize("dtype", ["u1", "i1", "u2", "i2", "u4", "i4", "i8", "f4", "f8"])
def test_every_lossless_compression_of_gdal(reader, dtype):
    array, cases = noise(dtype, *SIZE, 5), {}
    predictors = [1, 2, 3] if dtype[0] == "f" else [1, 2]
    codings = [*itertools.product(["lzw", "deflate", "zstd"], predictors), ("lzma", 1)]
    codings += [("none", 1), ("packbits", 1)] + [("lerc", 1), ("lerc_zstd", 1)] * (dtype != "i8")
    blocks = itertools.cycle([TILES, {}, TILES | {"bigtiff": "yes"}])
    for (compress, predictor), interleave, endianness in itertools.product(
        codings, ["pixel", "band"], ["little", "big"]
    ):
        if "lerc" in compress and dtype[0] == "f" and endianness == "big":
            continue  # LERC takes some swapped floats for NaN, and GDAL loses their values
        options = {"compress": compress, "predictor": predictor, "interleave": interleave}
        options |= {"endianness": endianness, **next(blocks)}
        cases[str(options)] = by_gdal(array, **options)
    assert_whole_and_cropped(reader, cases, channels=5, dtype="float32")


def test_the_lossy_compressions_of_gdal(reader):
    cases = {}
    for blocks, coding in itertools.product(
        [TILES, {"blockysize": 32}],
        [
            {"compress": "jpeg"},
            {"compress": "jpeg", "photometric": "ycbcr"},
            {"compress": "jpeg", "interleave": "band"},
            {"compress": "webp"},
            {"compress": "webp", "webp_lossless": True},
            {"compress": "lerc_deflate", "max_z_error": 2},
        ],
    ):
        content, array = by_gdal(RGB, **blocks, **coding)
        # rasterio's wheel has IJG's libjpeg, which enlarges the chroma in another way.
        is_subsampled = "photometric" in coding
        cases[str(blocks | coding)] = (
            content,
            tifffile.imread(io.BytesIO(content)) if is_subsampled else array,
        )
    assert_whole_and_cropped(reader, cases)


@pytest.mark.parametrize("compress", ["lerc", "lerc_deflate", "lerc_zstd"])
@pytest.mark.parametrize("dtype", ["u1", "f4"])
def test_a_mask_that_lerc_has_rounded_is_called_lossy(reader, compress, dtype):
    labels = (noise("u1", HEIGHT, WIDTH, 1) % 7).astype(dtype)
    content, stored = by_gdal(labels, compress=compress, max_z_error=1)
    assert (stored != labels).any()
    with pytest.warns(feedline.DatasetWarning, match="another lossy file"):
        reader.masks([content])
    with warnings.catch_warnings():
        warnings.filterwarnings("error", ".*lossy file")
        files = [by_gdal(labels, compress=compress, max_z_error=error)[0] for error in (0, 0.5)]
        np.testing.assert_array_equal(reader.masks(files), [labels[..., 0]] * 2)


def test_overviews_masks_and_odd_depths_of_gdal(reader):
    array = noise("u2", *SIZE, 4) >> 6
    holed = array.copy()
    holed[:96] = 7
    cases = {
        "cloud optimized": by_gdal(array, driver="COG", blocksize=64, predictor=2),
        "overviews": by_gdal(array, lambda file: file.build_overviews([2, 4]), **TILES),
        "mask": by_gdal(array, lambda file: file.write_mask(array[..., 0] > 99)),
        "sparse": by_gdal(holed, nodata=7, sparse_ok=True, compress="lzw", **TILES),
        "10 bits": by_gdal(array, nbits=10),
        "14 bits": by_gdal(array, nbits=14, compress="deflate", endianness="big", **TILES),
        "half": by_gdal(array.astype("f4") / 7, nbits=16, compress="lzw", predictor=3),
    }
    assert 0 in tifffile.TiffFile(io.BytesIO(cases["sparse"][0])).pages[0].databytecounts
    assert_whole_and_cropped(reader, cases, channels=4, dtype="float32")


def test_gdals_maps_of_classes_are_masks(reader):
    labels = noise("u1")[..., None] % 4
    colors = {label: (label * 50, 9, 200 - label) for label in range(4)}
    files = [
        by_gdal(labels, lambda file: file.write_colormap(1, colors), photometric="palette")[0],
        by_gdal(labels, nbits=2, compress="lzw")[0],
        by_gdal(labels.astype("i4"), compress="deflate", predictor=2)[0],
    ]
    np.testing.assert_array_equal(reader.masks(files), [labels[..., 0]] * len(files))


def test_tifffile_with_imagecodecs(reader):
    cases = {}
    for dtype, compression, predictor, order in itertools.product(
        ["u1", "i2", "f2", "f4", "f8"], ["lzw", "zlib", "zstd", "packbits"], [False, True], "<>"
    ):
        array = noise(dtype, *SIZE, 3)
        options = {"compression": compression, "predictor": predictor, "byteorder": order}
        content = written(tifffile.imwrite, array, photometric="rgb", tile=(48, 64), **options)
        cases[dtype, str(options)] = content, array
    for compression in ["jpeg", "webp", "lerc"]:
        content = written(tifffile.imwrite, RGB, compression=compression, tile=(48, 64))
        cases[compression] = content, tifffile.imread(io.BytesIO(content))
    assert_whole_and_cropped(reader, cases, dtype="float32")
    for compression, name in [("jpeg2000", "JPEG 2000"), ("jpegxl", "JPEG XL"), ("png", "PNG")]:
        content = written(tifffile.imwrite, RGB, compression=compression)
        reader.assert_refused(content, f"compressed with {name}")
