"""TIFF files, against the libraries that wrote them. tests/integration has GDAL's."""

import io
import itertools
import struct
import warnings

import cv2
import numpy as np
import pytest
import tifffile
from PIL import Image, ImageOps

import feedline
from arrays import HEIGHT, NUMBER_TYPES, WIDTH, Reader, noise, written
from support import picture

CUBE = noise("u2", HEIGHT, WIDTH, 13)
PLANES = CUBE.transpose(2, 0, 1)
BANDS = {"photometric": "minisblack", "planarconfig": "contig"}
RGB = picture(np.random.default_rng(0), HEIGHT, WIDTH)


@pytest.fixture
def reader(tmp_path):
    return Reader(tmp_path)


def tiff(array, **options):
    return written(tifffile.imwrite, array, **options)


def pages(*arrays_and_options):
    out = io.BytesIO()
    with tifffile.TiffWriter(out) as writer:
        for array, options in arrays_and_options:
            writer.write(array, metadata=None, **options)
    return out.getvalue()


def with_tags(content, **values):
    out = io.BytesIO(content)
    with tifffile.TiffFile(out, mode="r+b") as file:
        for name, value in values.items():
            file.pages[0].tags[name].overwrite(value)
    return out.getvalue()


def as_pillow_reads(content, mode="RGB"):
    return content, ImageOps.exif_transpose(Image.open(io.BytesIO(content))).convert(mode)


@pytest.fixture(scope="module")
def layouts():
    files = {}
    for blocks, planes, order, is_big, coding in itertools.product(
        [{"rowsperstrip": 5}, {"rowsperstrip": HEIGHT}, {"tile": (16, 32)}],
        ["contig", "separate", None],
        "<>",
        [False, True],
        [{}, {"compression": "zlib"}, {"compression": "zlib", "predictor": True}],
    ):
        options = {
            **blocks,
            **coding,
            "planarconfig": planes,
            "byteorder": order,
            "bigtiff": is_big,
        }
        array = CUBE if planes == "contig" else PLANES
        files[str(options)] = tiff(array, photometric="minisblack", metadata=None, **options)
    files["LZMA"] = tiff(CUBE, compression="lzma", predictor=True, byteorder=">", **BANDS)
    files["a page for each row"] = tiff(CUBE)
    files["a compressed page for each row"] = tiff(CUBE, compression="zlib", predictor=True)
    files["a tiled page for each row"] = tiff(CUBE, tile=(16, 16), metadata={"axes": "YXC"})
    for axes, array in {"ZYXC": CUBE[None], "HWC": CUBE, "CYXS": PLANES[..., None]}.items():
        files[f"a page for each step of {axes}"] = tiff(array, metadata={"axes": axes})
    files["a page for each channel"] = tiff(PLANES)
    files["ImageJ"] = tiff(PLANES, imagej=True, metadata={"axes": "CYX"})
    files["OME"] = tiff(PLANES, ome=True, metadata={"axes": "CYX"})
    return files


def test_every_layout_gives_the_array(reader, layouts):
    cases = {name: (content, CUBE) for name, content in layouts.items()}
    reader.assert_images(cases, channels=13, dtype="uint16")


def test_bands_are_not_picked_from_undescribed_pages_that_may_be_rows(reader):
    options = {"channels": [12, 0, 5], "dtype": "uint16"}
    rows = tiff(CUBE, metadata=None)
    reader.assert_refused(rows, "may be the rows of an image with 13 channels", **options)
    reader.assert_images(
        {"rows": (rows, CUBE[[12, 0, 5]].transpose(1, 2, 0))}, axes="chw", **options
    )
    reader.assert_images(
        {"planes": (tiff(PLANES, metadata=None), CUBE[..., [12, 0, 5]])}, **options
    )


def test_every_layout_gives_a_crop_of_some_bands(reader, layouts):
    crop = CUBE[10:27, 16:37, [12, 0, 5]]
    cases = {name: (content, crop) for name, content in layouts.items() if "a page" not in name}
    del cases["a compressed page for each row"]
    stage = {"center_crop": {"size": [17, 21]}}
    reader.assert_images(cases, stage, channels=[12, 0, 5], dtype="uint16")
    for name, axes in [("a page for each row", "hwc"), ("a page for each channel", "chw")]:
        options = {"channels": [12, 0, 5], "dtype": "uint16"}
        reader.assert_refused(layouts[name], "set decode.axes", **options)
        reader.assert_images({name: (layouts[name], crop)}, stage, axes=axes, **options)


def test_every_type_of_number_keeps_its_values(reader):
    cases = {}
    for dtype, order, compression in itertools.product(NUMBER_TYPES, "<>", [None, "zlib", "lzma"]):
        array = noise(dtype, HEIGHT, WIDTH, 5)
        predictor = bool(compression) and dtype[0] != "f" and dtype[1] != "8"
        content = tiff(
            array, byteorder=order, compression=compression, predictor=predictor, **BANDS
        )
        cases[dtype, order, compression] = content, array
    reader.assert_images(cases, channels=5, dtype="float32")
    reader.assert_refused(tiff(noise("i2")), "int16.*set decode.dtype to float32", channels=1)


def test_bands_are_chosen_among_hundreds(reader):
    cube = noise("u2", 8, 9, 224)
    cases = {
        "contiguous": tiff(cube, **BANDS),
        "pages": tiff(cube.transpose(2, 0, 1), metadata=None),
    }
    cases = {name: (content, cube[..., [223, 70]]) for name, content in cases.items()}
    reader.assert_images(cases, channels=[223, 70], dtype="uint16")


def test_pillows_files_give_pillows_pixels(reader):
    rgba = RGB.copy()
    rgba.putalpha(Image.fromarray(noise("u1")))
    files = {}
    for mode, compression in itertools.product(
        ["1", "L", "LA", "P", "PA", "RGB", "RGBA", "RGBX", "CMYK"],
        ["raw", "packbits", "tiff_lzw", "tiff_adobe_deflate", "lzma", "zstd"],
    ):
        image = RGB.quantize().convert(mode) if "P" in mode else rgba.convert(mode)
        files[mode, compression] = written(image.save, "TIFF", compression=compression)
    for compression, tags in itertools.product(
        ["tiff_ccitt", "group3", "group4"], [{}, {262: 0}, {266: 2}]
    ):
        options = {"compression": compression, "tiffinfo": tags}
        files[str(options)] = written(RGB.convert("1").save, "TIFF", **options)
    for mode in ["L", "RGB", "YCbCr", "CMYK"]:
        options = {"compression": "jpeg", "strip_size": 2000}
        files[mode, "jpeg"] = written(RGB.convert(mode).save, "TIFF", **options)
    files["predictor"] = written(RGB.save, "TIFF", compression="tiff_lzw", tiffinfo={317: 2})
    files["white is zero"] = tiff(noise("u1"), photometric="miniswhite")
    files["premultiplied"] = tiff(np.asarray(rgba), extrasamples=["assocalpha"])
    for bits in (2, 4):
        content = tiff(noise("u1", HEIGHT, 6), metadata=None)
        files[bits] = with_tags(content, BitsPerSample=bits, ImageWidth=48 // bits - 1)
    for value in range(1, 9):
        files["orientation", value] = written(RGB.save, "TIFF", tiffinfo={274: value})
    reader.assert_images({name: as_pillow_reads(content) for name, content in files.items()})
    reader.assert_images({n: as_pillow_reads(file, "L") for n, file in files.items()}, channels=1)
    reader.assert_images({"stored": (files["orientation", 6], RGB)}, exif=False)
    cases = {mode: as_pillow_reads(files[mode, "raw"], mode) for mode in ["RGBA", "CMYK"]}
    reader.assert_images(cases | {"premultiplied": (files["premultiplied"], rgba)}, channels=4)


def test_premultiplied_alpha_of_16_bits_is_divided_out_of_8_bit_colors(reader):
    alpha = noise("u2", HEIGHT, WIDTH, 1)
    stored = np.dstack([(CUBE[..., :3] * (alpha / 65535)).astype("u2"), alpha])
    options = {"photometric": "rgb", "extrasamples": ["assocalpha"]}
    files = {order: tiff(stored, byteorder=order, **options) for order in "<>"}
    reader.assert_images({order: as_pillow_reads(file) for order, file in files.items()})
    rgba = as_pillow_reads(files["<"], "RGBA")[1]
    on_white = Image.alpha_composite(Image.new("RGBA", rgba.size, "white"), rgba).convert("RGB")
    reader.assert_images({"RGB": (files["<"], on_white)}, background=255)
    grey = tiff(stored[..., 2:], extrasamples=["assocalpha"], **BANDS)
    reader.assert_images({"grey": (grey, on_white.getchannel("B"))}, background=255, channels=1)
    reader.assert_images({"as stored": (files["<"], stored)}, channels=4, dtype="uint16")


def test_pillows_deep_files_keep_their_values(reader):
    cases = {}
    for dtype, compression in itertools.product(["u2", ">u2", "i4", "f4"], ["raw", "tiff_lzw"]):
        image = Image.fromarray(noise(dtype))
        cases[dtype, compression] = (
            written(image.save, "TIFF", compression=compression),
            noise(dtype),
        )
    for compression in ["tiff_lzw", "tiff_adobe_deflate"]:
        save = Image.fromarray(noise("f4")).save
        content = written(save, "TIFF", compression=compression, tiffinfo={317: 3})
        cases["predictor", compression] = content, noise("f4")
    twelve = with_tags(tiff(noise("u1", 9, 30), metadata=None), BitsPerSample=12, ImageWidth=20)
    cases["12 bits"] = as_pillow_reads(twelve, "I")
    reader.assert_images(cases, channels=1, dtype="float32")


@pytest.mark.parametrize("channels", [1, 3, 4])
def test_opencvs_files_give_its_values(reader, channels):
    cases = {}
    for dtype in ["u1", "u2", "i2", "i4", "f4", "f8"]:
        array = noise(dtype, HEIGHT, WIDTH, channels)
        content = cv2.imencode(".tif", array)[1].tobytes()
        cases[dtype] = content, array[..., [2, 1, 0, 3][:channels] if channels > 1 else [0]]
    reader.assert_images(cases, channels=channels, dtype="float32")


def test_a_mask_gives_the_labels_that_were_saved(reader):
    labels = noise("u1") % 7
    palette = Image.fromarray(labels)
    palette.putpalette(noise("u1", 7, 3).tobytes())
    files = [tiff(labels.astype(dtype), byteorder=">") for dtype in NUMBER_TYPES]
    files.append(written(palette.save, "TIFF", compression="tiff_lzw"))
    np.testing.assert_array_equal(reader.masks(files), [labels] * len(files))
    large = reader.masks([tiff(noise("u2").astype("i4"))], mask_fill=65535)
    np.testing.assert_array_equal(large, [noise("u2")])

    # tifffile marks bool as "white is zero", and Pillow does not.
    files = [tiff(labels > 3), written(Image.fromarray(labels > 3).save, "TIFF")]
    np.testing.assert_array_equal(reader.masks(files), [labels > 3] * 2)
    np.testing.assert_array_equal(reader.masks(files, mask_threshold=128), [labels > 3] * 2)


def test_overviews_are_passed_over_and_no_other_page(reader):
    grey = noise("u1")
    full, half, marked = (grey, {}), (grey[::2, ::2], {}), (grey[3:], {"subfiletype": 1})
    cases = {
        "marked": pages(full, marked),
        "unmarked": pages(full, half),
        "preview first": pages(marked, full),
        "transparency": pages(full, (grey > 9, {"subfiletype": 4, "photometric": "mask"})),
    }
    reader.assert_images({name: (file, grey) for name, file in cases.items()}, channels=1)
    stack = pages(full, half, (~grey, {}), half)
    reader.assert_images({"stack": (stack, np.dstack([grey, ~grey]))}, channels=2)
    reader.assert_refused(stack, "it has 2 channels, but decode.channels is 3")
    reader.assert_refused(pages(full, full, full), "it has 3 channels", channels=1)
    reader.assert_refused(pages(full, (grey[1:], {})), "page 2 is neither an overview nor like")
    reader.assert_refused(pages(full, (noise("u2"), {})), "page 2 is neither an overview nor like")
    for options in [{}, {"imagej": True}]:
        reader.assert_refused(tiff(PLANES, truncate=True, **options), "13 pages, but only 1")


def test_a_cameras_raw_file_is_not_taken_for_its_preview(reader):
    mosaic, preview = (noise("u2"), {"photometric": "cfa"}), np.asarray(RGB)[::4, ::4]
    as_nef = pages((preview, {"subfiletype": 1, "subifds": 1}), mosaic)
    as_arw = pages((preview, {"subfiletype": 1}), (preview[::2], {"subfiletype": 1}))
    for content in [as_nef, as_arw]:
        reader.assert_refused(content, "only previews, as in a camera's raw file")
    reader.assert_refused(pages((preview, {"subfiletype": 1}), mosaic), "a camera's raw values")
    reader.assert_refused(PLAIN[:8] + b"CR\2" + PLAIN[11:], r"a camera's raw image \(CR2\)")
    reader.assert_images({"an overview by itself": (pages((preview, {"subfiletype": 1})), preview)})


def test_lossy_tiles_make_a_lossy_mask(reader):
    mask = Image.fromarray((noise("u1") > 128).astype("u1") * 255).convert("RGB")

    def with_webp(**options):
        strip = written(mask.save, "WEBP", **options)
        content = tiff(np.asarray(mask), metadata=None)
        tags = {"Compression": 50001, "StripOffsets": len(content), "StripByteCounts": len(strip)}
        return with_tags(content + strip, **tags)

    for content in [written(mask.save, "TIFF", compression="jpeg"), with_webp()]:
        with pytest.warns(feedline.DatasetWarning, match="another lossy file"):
            reader.masks([content], mask_labels={"255,255,255": 1, "default": 0})
    with warnings.catch_warnings():
        warnings.filterwarnings("error", ".*lossy file")
        labels = reader.masks([with_webp(lossless=True)], mask_labels={255: 1, "default": 0})
    np.testing.assert_array_equal(labels, [noise("u1") > 128])


def test_a_sparse_file_has_its_no_data_value(reader):
    cases = {}
    for dtype, order, value in [("u2", "<", None), ("i2", ">", -9999), ("f4", "<", np.nan)]:
        tile = noise(dtype, 16, 16)
        tags = [(42113, "s", 0, str(value))] if value else []
        options = {"shape": (16, 32), "dtype": dtype, "tile": (16, 16), "byteorder": order}
        content = tiff(iter([tile, None]), extratags=tags, **options)
        cases[dtype] = content, np.hstack([tile, np.full_like(tile, value or 0)])
    reader.assert_images(cases, channels=1, dtype="float32")


def test_only_the_tiles_and_planes_that_are_needed_are_decoded(reader):
    options = {"tile": (16, 16), "compression": "zlib", "planarconfig": "separate"}
    content = bytearray(tiff(PLANES, photometric="minisblack", **options))
    for number, offset in enumerate(tifffile.TiffFile(io.BytesIO(content)).pages[0].dataoffsets):
        content[offset + 9] ^= number != 2 * 12 + 5
    stage = {"center_crop": {"size": [5, 5]}}
    reader.assert_images(
        {"": (content, CUBE[16:21, 24:29, 2])}, stage, channels=[2], dtype="uint16"
    )
    reader.assert_refused(
        content, "TIFF: tile 41: its Deflate data is damaged", stage, channels=[3]
    )


PLAIN, DEFLATED = (tiff(noise("u1"), compression=c, metadata=None) for c in (None, "zlib"))
HUGE = {"ImageWidth": 16000, "ImageLength": 16000, "RowsPerStrip": 16000}
TILED = tiff(noise("u1", 16, 16), tile=(16, 16), compression="zlib", metadata=None)
LINK = 10 + 12 * struct.unpack_from("<H", PLAIN, 8)[0]  # from the first page to the next
REFUSED = {
    "truncated: it ends after 900 bytes": PLAIN[:900],
    "truncated: it ends after 60 bytes": PLAIN[:60],
    "page 2 cannot be read": PLAIN[:LINK] + struct.pack("<I", 1 << 20) + PLAIN[LINK + 4 :],
    "too few to hold 256000000 with Deflate": with_tags(DEFLATED, **HUGE),
    "save it in smaller tiles": with_tags(TILED, TileWidth=60000, TileLength=60000),
    "compressed with JPEG 2000": with_tags(PLAIN, Compression=33005),
    "complex numbers of 64 bits": tiff(np.zeros((4, 4), "c8")),
    "colors are L.a.b.": written(Image.new("LAB", (4, 4)).save, "TIFF"),
    "it is a volume": tiff(PLANES, volumetric=True, tile=(16, 16, 16)),
    "13 channels, but decode.channels is 3": tiff(CUBE, **BANDS),
}


@pytest.mark.parametrize("reason", REFUSED)
def test_what_is_not_read_is_named_and_nothing_is_printed(reader, capfd, reason):
    reader.assert_refused(REFUSED[reason], reason)
    assert all("feedline" in line for line in capfd.readouterr().err.splitlines())
