"""What `decode` makes of a file's values: its options dtype, channels, range and nodata."""

import io
import re
import warnings

import cv2
import numpy as np
import pytest
from PIL import Image

import feedline
from deep_files import npy_of, png_of, pnm_of
from masks import check, save
from support import run

HEIGHT, WIDTH = 9, 14
RNG = np.random.default_rng(0)
WORDS = RNG.integers(0, 1 << 16, (HEIGHT, WIDTH, 4), dtype=np.uint16)
BYTES = (WORDS >> 8).astype(np.uint8)
BANDS = RNG.integers(-1000, 3000, (HEIGHT, WIDTH, 13), dtype=np.int16)


def encoded(values, form, **options):
    file = io.BytesIO()
    Image.fromarray(values).save(file, form, **options)
    return file.getvalue()


def content_of(folder, files, decode, *stages):
    """Only a file's bytes decide its format, so all are called PNG. The arrays are too small
    for their shapes to tell where their channels are."""
    for number, file in enumerate(files):
        save(folder / f"{number:02}.png", file)
    decode = {"axes": "hwc", **decode}
    batch = {"size": 1, "layout": "nhwc"}
    return {"source": {"path": folder}, "stages": [{"decode": decode}, *stages, {"batch": batch}]}


def decoded(folder, files, decode, *stages):
    """Each file's image, or None for a bad sample."""
    content = content_of(folder, files, decode, *stages)
    with feedline.Loader(content, fields=("images", "valid"), threads=1) as loader:
        return [images[0] if valid[0] else None for images, valid in loader]


def assert_all_are(images, expected):
    assert images
    for image in images:
        np.testing.assert_array_equal(image, expected, strict=True)


def windowed(values, low, high, dtype):
    share = np.clip((values.astype(np.float64) - low) / (high - low), 0, 1)
    levels = {"uint8": np.minimum(share * 256, 255), "uint16": np.rint(share * 65535)}
    return levels.get(dtype, share).astype(dtype)


def sixteen_bit_files(values):
    raw, plain = ("P5", "P2") if values.shape[2] == 1 else ("P6", "P3")
    by_opencv = cv2.imencode(".png", values[..., ::-1])[1].tobytes()
    return [png_of(values), by_opencv, pnm_of(raw, 65535, values), pnm_of(plain, 65535, values)]


@pytest.mark.parametrize("dtype", ["uint16", "float32"])
@pytest.mark.parametrize("channels", [1, 3])
def test_sixteen_bits_arrive_as_stored(tmp_path, dtype, channels):
    values = WORDS[..., :channels]
    with_alpha = png_of(WORDS[..., : channels + 1])
    files = [*sixteen_bit_files(values), with_alpha, npy_of(values.astype(">u2"))]
    options = {"dtype": dtype, "channels": channels}
    assert_all_are(decoded(tmp_path, files, options), values.astype(dtype))


def test_files_of_8_bits_keep_their_values_in_a_deeper_type(tmp_path):
    colors = BYTES[..., :3]
    files = [encoded(colors, form, lossless=True) for form in ("png", "bmp", "ppm", "webp")]
    files += [encoded(colors, "jpeg"), encoded(colors, "gif"), encoded(colors[..., 0], "jpeg")]
    images = decoded(tmp_path, files, {"dtype": "float32"})
    for file, image in zip(files, images, strict=True):
        assert_all_are([image], np.float32(Image.open(io.BytesIO(file)).convert("RGB")))


def test_without_options_sixteen_bits_are_scaled_as_ever(tmp_path):
    colors, tens = WORDS[..., :3], WORDS[..., :3] % 1001
    files = [png_of(colors), png_of(WORDS), pnm_of("P6", 65535, colors), pnm_of("P6", 1000, tens)]
    images = decoded(tmp_path, files, {})
    assert_all_are(images[:2], BYTES[..., :3])
    assert_all_are(images[2:3], np.uint8(np.rint(colors / 65535 * 255)))
    assert_all_are(images[3:], np.uint8(np.rint(tens / 1000 * 255)))


def test_sixteen_bits_are_blended_on_a_background(tmp_path):
    grey = WORDS[..., 0]
    files = [png_of(WORDS), png_of(grey, transparent=grey[2, 3])]
    blended, keyed = decoded(tmp_path, files, {"background": 200})
    alpha = BYTES[..., 3:] / 255
    assert_all_are([blended], np.uint8(np.rint(BYTES[..., :3] * alpha + 200 * (1 - alpha))))
    assert_all_are([keyed], np.dstack([np.where(grey == grey[2, 3], 200, BYTES[..., 0])] * 3))


@pytest.mark.parametrize("dtype", ["uint8", "uint16", "float32"])
def test_a_range_maps_its_window_to_the_whole_type(tmp_path, dtype):
    files = [npy_of(BANDS.astype(stored)) for stored in (">i2", "<i4", ">i8", ">f4", "<f8")]
    options = {"dtype": dtype, "channels": 13, "range": [-160, 2240.5]}
    assert_all_are(decoded(tmp_path, files, options), windowed(BANDS, -160, 2240.5, dtype))


@pytest.mark.parametrize("bits", [8, 12, 16])
def test_the_range_of_some_bits_takes_the_highest_eight(tmp_path, bits):
    every = np.arange(1 << bits).reshape(16, -1, 1)
    images = decoded(tmp_path, [png_of(every)], {"channels": 1, "range": [0, (1 << bits) - 1]})
    assert_all_are(images, np.uint8(every >> bits - 8))


@pytest.mark.parametrize("dtype", ["uint16", "float32"])
def test_normalize_takes_a_range_for_0_to_1(tmp_path, dtype):
    values = WORDS[..., :1] >> 4
    options = {"dtype": dtype, "channels": 1, "range": [0, 4095]}
    (image,) = decoded(tmp_path, [png_of(values)], options, "normalize")
    np.testing.assert_allclose(image, values / 4095, rtol=0, atol=1e-5)


@pytest.mark.parametrize(("stored", "mark"), [("i2", -9999), ("f4", -3.4028235e38), ("f8", -1e308)])
def test_nodata_becomes_nan_or_0(tmp_path, stored, mark):
    holes = BANDS[..., :1] > 2000
    files = [npy_of(np.where(holes, np.array(mark, stored), BANDS[..., :1]).astype(stored))]
    options = {"dtype": "float32", "channels": 1, "nodata": mark}
    assert_all_are(
        decoded(tmp_path, files, options), np.float32(np.where(holes, np.nan, BANDS[..., :1]))
    )
    options |= {"range": [-2000, 3000]}
    for dtype, blank in (("float32", np.nan), ("uint8", 0)):
        expected = np.where(holes, blank, windowed(BANDS[..., :1], -2000, 3000, dtype))
        assert_all_are(decoded(tmp_path, files, options | {"dtype": dtype}), expected)


@pytest.mark.parametrize("bands", [[3, 2, 1], [3], [0, 0, 3, 1, 2]])
def test_a_list_takes_bands_counted_from_0(tmp_path, bands):
    files = [png_of(WORDS), npy_of(np.dstack([WORDS, np.zeros((HEIGHT, WIDTH, 1), np.uint16)]))]
    images = decoded(tmp_path, files, {"dtype": "uint16", "channels": bands})
    assert_all_are(images, WORDS[..., bands])


def test_a_grey_photo_counts_as_rgb_for_a_list(tmp_path):
    files = [encoded(BYTES[..., :3], "png"), encoded(BYTES[..., 0], "png")]
    color, grey = decoded(tmp_path, files, {"channels": [2, 1]})
    assert_all_are([color], BYTES[..., [2, 1]])
    assert_all_are([grey], BYTES[..., [0, 0]])


def test_alpha_is_a_channel_when_it_is_asked_for(tmp_path):
    files = [
        encoded(BYTES, "png"),
        encoded(BYTES, "webp", lossless=True, exact=True),
        png_of(WORDS),
    ]
    assert_all_are(decoded(tmp_path / "four", files, {"channels": 4}), BYTES)
    files = [encoded(BYTES[..., :2], "png"), png_of(WORDS[..., :2])]
    assert_all_are(decoded(tmp_path / "two", files, {"channels": 2}), BYTES[..., :2])


def test_deep_colors_are_mixed_to_grey_and_deep_grey_is_repeated(tmp_path):
    (grey,) = decoded(tmp_path, [png_of(WORDS[..., :3])], {"dtype": "uint16", "channels": 1})
    np.testing.assert_allclose(grey[..., 0], WORDS[..., :3] @ [0.299, 0.587, 0.114], atol=1)
    images = decoded(tmp_path, [png_of(WORDS[..., 0])], {"dtype": "uint16"})
    assert_all_are(images, WORDS[..., [0, 0, 0]])


def test_deep_pixels_are_turned_upright(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    file = encoded(np.rot90(WORDS[..., 0]), "png", exif=exif)
    images = decoded(tmp_path, [file], {"dtype": "float32"}, {"center_crop": [5, 8]})
    assert_all_are(images, np.float32(WORDS[2:7, 3:11, [0, 0, 0]]))


UNSIGNED = BANDS.view(np.uint16)


@pytest.mark.parametrize(
    ("options", "file", "words"),
    [
        ({}, npy_of(UNSIGNED), "has 13 channels, but decode.channels is 3; set it to 13"),
        ({"channels": 1}, npy_of(UNSIGNED), "has 13 channels, but decode.channels is 1"),
        ({"channels": 4}, encoded(BYTES[..., :3], "png"), "has 3 channels, but"),
        ({"channels": 4}, encoded(BYTES[..., :3], "webp"), "has 3 channels, but"),
        ({"channels": 13}, encoded(BYTES[..., 0], "jpeg"), "has 1 channel, but"),
        ({"channels": [1, 13]}, npy_of(UNSIGNED), "lists band 13; bands are numbered from 0"),
        ({"channels": 13}, npy_of(BANDS), "int16, which uint8 cannot hold; set decode.dtype"),
        ({"channels": 13, "dtype": "uint16"}, npy_of(BANDS), "int16, which uint16 cannot hold"),
        ({"channels": 13}, npy_of(np.float32(BANDS)), "float32, which uint8 .* or decode.range"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_files_that_cannot_be_given_as_asked_are_refused_at_start(tmp_path, options, file, words):
    done = check(content_of(tmp_path, [file], options))
    assert done.returncode != 0
    assert re.search(f"none of the images .*00.png: .*{words}", done.stderr)


def test_a_file_that_differs_from_the_others_is_a_bad_sample(tmp_path, capfd):
    files = [npy_of(BANDS), npy_of(BANDS[..., :12]), npy_of(BANDS * 1e300)]
    good, *bad = decoded(tmp_path, files, {"channels": 13, "dtype": "float32"})
    assert_all_are([good], np.float32(BANDS))
    assert bad == [None, None]
    log = capfd.readouterr().err
    assert "01.png: it has 12 channels, but decode.channels is 13" in log
    assert re.search("02.png: it has the value .*, which float32 cannot hold", log)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ("channels: 65", "from 1 to 64"),
        ("channels: []", "must list 1 to 64 bands"),
        ("channels: [-1]", "a band must be from 0"),
        ("dtype: int16", "uint16"),
        ("range: 4095", "[low, high]"),
        ("range: [7, 7]", "[low, high]"),
        ("nodata: 0, dtype: uint16", "nodata needs dtype float32"),
        ("background: 0, dtype: uint16", "background is for 8-bit"),
    ],
)
def test_options_that_cannot_work_are_refused(options, words):
    done = run("check", "-", input=f"stages: [decode: {{{options}}}, batch]")
    assert done.returncode != 0
    assert words in done.stderr


def test_the_fingerprint_has_the_options_only_where_they_are_set():
    def fingerprint(options):
        done = run("check", "-", input=f"stages: [decode: {{{options}}}, batch]")
        return re.search(r"\b[0-9a-f]{16}\b", done.stdout)[0]

    assert fingerprint("") == fingerprint("dtype: uint8, channels: 3")
    others = ["", "channels: 1", "channels: [1]", "channels: [3]", "channels: [0, 1, 2]"]
    others += ["dtype: uint16", "range: [0, 255]", "range: [0, 255], nodata: 0"]
    assert len(set(map(fingerprint, others))) == len(others)


def test_short_overrides_keep_their_meaning():
    text = "stages: [decode, random_resize: {range: [8, 9]}, center_crop: 8, batch]"
    short = run("check", "-", "--set", "dtype=float32", "--set", "range=[10, 11]", input=text)
    long = "--set", "batch.dtype=float32", "--set", "random_resize.range=[10, 11]"
    assert short.returncode == 0
    assert short.stdout == run("check", "-", *long, input=text).stdout


# What is said when the loader opens


def warnings_of(folder, files, decode):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        feedline.Loader(content_of(folder, files, decode), threads=1).close()
    return [str(each.message) for each in caught]


TWELVE_BITS = WORDS[..., 0] >> 4


def test_twelve_bits_in_sixteen_get_a_warning_with_the_range_to_set(tmp_path):
    files = [encoded(BYTES[..., :3], "jpeg"), png_of(WORDS[..., 0]), png_of(TWELVE_BITS)]
    (text,) = warnings_of(tmp_path, files, {})
    assert re.search(r"1 of 3 .*02.png, are almost black .* decode.range: \[0, 4095\]", text)
    assert text in check(content_of(tmp_path, files, {})).stderr


def test_a_hot_pixel_does_not_hide_a_dark_image(tmp_path):
    values = TWELVE_BITS.copy()
    values[0, 0] = 65535
    (text,) = warnings_of(tmp_path, [pnm_of("P5", 65535, values)], {})
    assert "almost black" in text


@pytest.mark.parametrize(
    ("file", "options"),
    [
        (png_of(TWELVE_BITS), {"range": [0, 4095]}),
        (png_of(TWELVE_BITS), {"dtype": "uint16"}),
        (pnm_of("P5", 4095, TWELVE_BITS), {}),
        (png_of(0 * TWELVE_BITS), {}),
        (png_of(BYTES[..., 0] >> 5, 8), {}),
    ],
    ids=["range", "dtype", "stated depth", "empty", "dark in 8 bits"],
)
def test_nothing_is_said_where_nothing_is_lost(tmp_path, file, options):
    assert warnings_of(tmp_path, [file], options) == []


def test_a_range_that_is_far_too_wide_gets_a_warning(tmp_path):
    reflectance = np.float32(TWELVE_BITS / 4095)
    (text,) = warnings_of(tmp_path, [npy_of(reflectance)], {"range": [0, 10000]})
    assert "decode.range leaves the images almost black" in text


def test_files_of_two_depths_get_a_warning_if_they_stay_on_two_scales(tmp_path):
    files = [png_of(WORDS[..., 0]), png_of(BYTES[..., 0], 8)]
    assert warnings_of(tmp_path, files, {}) == []
    (text,) = warnings_of(tmp_path, files, {"dtype": "uint16"})
    assert re.search("01.png holds uint8 and .*00.png uint16", text)
