"""Masks whose labels need 16 bits, and depth maps as declared images."""

import io

import numpy as np
import pytest
from PIL import Image

import feedline
from deep_files import npy_of, png_of, pnm_of
from masks import LABELS, advice, assert_masks, check, dataset, delivered, one_by_one, save
from support import epoch, recipe, run, save_recipe

IDS = np.array([7, 300, 65000], np.uint16)[LABELS]
RNG = np.random.default_rng(0)
DEPTH = RNG.integers(1, 1 << 16, LABELS.shape, dtype=np.uint16)

# Every op that masks and pairs follow.
GEOMETRY = [
    {"random_resized_crop": {"size": [30, 40], "scale": [0.3, 1]}},
    "flip",
    "quarter_turn",
    {"pad": {"padding": 3, "padding_mode": "reflect"}},
    {"random_affine": {"rotate": 40, "scale": [0.6, 1.2]}},
    {"erase_holes": {"masks": True}},
    {"random_crop": {"size": 32, "padding": 9}},
]


def tiff_of(values):
    file = io.BytesIO()
    Image.fromarray(values).save(file, "tiff", compression="tiff_lzw")
    return file.getvalue()


# Masks


def test_every_format_gives_labels_above_255(tmp_path):
    files = [png_of(IDS), png_of(np.dstack([IDS] * 3)), pnm_of("P5", 65535, IDS)]
    files += [tiff_of(IDS), tiff_of(np.int32(IDS))]
    files += [npy_of(IDS.astype(stored)) for stored in (">u2", "u4", "i4", "i8", "f4", "f8")]
    source = dataset(tmp_path, *files, LABELS)
    content = one_by_one(source, {"center_crop": [12, 20]}, mask_fill=65535)
    assert_masks(content, *[IDS[2:14, 2:22]] * len(files), LABELS[2:14, 2:22])


def test_wide_labels_take_the_geometry_of_narrow_ones(tmp_path):
    narrow = [RNG.integers(0, 200, LABELS.shape, dtype=np.uint8) for _ in range(6)]
    source = dataset(tmp_path, *narrow)
    for number, mask in enumerate(narrow):
        save(tmp_path / f"wide/{number:02}.png", mask * np.uint16(300))
    source["fields"] = {
        "stored": {"type": "mask", "folder": tmp_path / "wide", "fill": 60000},
        "mapped": {"type": "mask", "folder": tmp_path / "masks", "fill": 1255},
    }
    source["fields"]["mapped"]["mask_labels"] = {"0-254": "1000-1254"}
    batch = {"size": 3, "pad_to": [35, 37]}
    content = recipe(*GEOMETRY, batch=batch, source=source)
    masks, stored, mapped = epoch(content, None, ("masks", "stored", "mapped"), threads=1)
    assert (masks == 255).any()
    np.testing.assert_array_equal(stored, np.where(masks == 255, 60000, masks * 300), strict=True)
    np.testing.assert_array_equal(mapped, masks + 1000, strict=True)


@pytest.mark.parametrize("keeps_size", [False, True])
def test_masks_of_both_widths_share_a_batch_and_a_fill(tmp_path, keeps_size):
    source = dataset(tmp_path, LABELS, IDS, LABELS)
    content = recipe({"pad": 2}, source=source, mask_fill=9, keep_mask_size=keeps_size)
    expected = [np.pad(m, 0 if keeps_size else 2, constant_values=9) for m in (LABELS, IDS, LABELS)]
    np.testing.assert_array_equal(epoch(content, None, ("masks",), threads=1), expected)


@pytest.mark.parametrize(
    ("odd", "words"),
    [(-1, "below 0"), (65536, "above 65535"), (0.5, "not whole"), (np.nan, "not whole")],
)
def test_a_number_that_is_no_label_makes_a_bad_sample_even_outside_the_crop(
    tmp_path, capfd, odd, words
):
    source = dataset(tmp_path, LABELS, npy_of(np.where(LABELS == 2, odd, np.int64(LABELS))), LABELS)
    content = one_by_one(source, {"center_crop": 4}, mask_fill=1000)
    assert_masks(content, LABELS[6:10, 10:14], np.full((4, 4), 1000), LABELS[6:10, 10:14])
    assert words in capfd.readouterr().err


def test_a_default_or_a_threshold_takes_negative_values(tmp_path):
    source = dataset(tmp_path, npy_of(np.array([-1, 5, 1 << 40])[LABELS]))
    table = {"0-254": "0-254", "default": 255}
    assert_masks(one_by_one(source, mask_labels=table), np.array([255, 5, 255])[LABELS])
    assert_masks(one_by_one(source, mask_threshold=5), LABELS > 0)


def test_a_mask_of_many_channels_is_a_bad_sample(tmp_path):
    source = dataset(tmp_path, npy_of(np.eye(2, dtype=np.uint8)[LABELS % 2]))
    done = check(one_by_one(source), "--files")
    assert "it has 2 channels, but a mask has one" in done.stdout + done.stderr


def test_a_fill_among_the_labels_gets_a_warning(tmp_path):
    source = dataset(tmp_path, IDS)
    assert "255, may also be a class" in check(one_by_one(source)).stderr
    assert "mask_fill" not in check(one_by_one(source, mask_fill=65535)).stderr
    source = dataset(tmp_path, (LABELS == 1) * np.uint16(65535))
    assert "{0: 0, 65535: 1}" in advice(one_by_one(source))


def test_preview_takes_wide_labels(tmp_path):
    content = one_by_one(dataset(tmp_path, DEPTH), mask_fill=0)
    done = run("preview", save_recipe(tmp_path / "r.yaml", content), "-o", tmp_path / "sheet.png")
    assert done.returncode == 0, done.stderr


# Depth maps


def with_depth(folder, file, *stages, **options):
    """A recipe whose one image has that file as its field `depth`."""
    source = dataset(folder, file)
    field = {"type": "image", "folder": source.pop("masks"), "channels": 1, **options}
    return one_by_one({"path": source["path"], "fields": {"depth": field}}, *stages)


NORMALIZE = {"normalize": {"mean": [0.4, 0.5, 0.6], "std": 0.2}}
METERS = np.float32(DEPTH / 1000)


@pytest.mark.parametrize(
    ("file", "options", "expected"),
    [
        (png_of(DEPTH), {"dtype": "uint16"}, DEPTH),
        (png_of(DEPTH), {"dtype": "float32"}, np.float32(DEPTH)),
        (tiff_of(METERS), {"dtype": "float32"}, METERS),
        (npy_of(np.float32(DEPTH)), {"dtype": "float32", "std": 1000}, METERS),
        (png_of(DEPTH), {"dtype": "uint16", "std": 1}, np.float32(DEPTH / 65535)),
        (png_of(DEPTH), {"dtype": "float32", "std": 1000}, METERS),
        (png_of(DEPTH), {"dtype": "float32", "range": [0, 1000]}, METERS.clip(0, 1)),
        (png_of(DEPTH), {"dtype": "uint8", "range": [0, 255]}, np.uint8(DEPTH.clip(0, 255))),
        (
            png_of(DEPTH * (LABELS > 0)),
            {"dtype": "float32", "nodata": 0, "std": 1000},
            np.where(LABELS > 0, METERS, np.nan),
        ),
    ],
    ids=lambda value: str(value) if isinstance(value, dict) else "",
)
def test_a_depth_map_has_its_own_type_and_scale(tmp_path, file, options, expected):
    (depth,) = delivered(with_depth(tmp_path, file, NORMALIZE, **options), "depth")
    np.testing.assert_allclose(depth[0], expected, rtol=1e-6, strict=True)


@pytest.mark.parametrize(("dtype", "fill"), [("uint16", 0), ("float32", np.nan)])
def test_nearest_depth_follows_the_mask_and_is_never_blended(tmp_path, dtype, fill):
    options = {"dtype": dtype, "nearest": True, "fill": str(fill)}
    content = with_depth(tmp_path, png_of(DEPTH), *GEOMETRY, **options)
    content["source"]["masks"] = tmp_path / "masks"
    content |= {"mask_fill": 0, "sampler": {"epoch_size": 8}}
    masks, depths = epoch(content, None, ("masks", "depth"), threads=1)
    assert (masks == 0).any()
    np.testing.assert_array_equal(depths[:, 0], np.where(masks == 0, fill, masks))


def test_a_pair_like_a_deep_image_is_decoded_as_that_is(tmp_path):
    save(tmp_path / "images/a.png", png_of(DEPTH >> 4))
    fields = {"target": {"type": "image", "folder": tmp_path / "images"}}
    content = one_by_one(
        {"path": tmp_path / "images", "fields": fields}, {"resize": 11}, "normalize"
    )
    content["stages"][0] = {"decode": {"dtype": "uint16", "channels": 1, "range": [0, 4095]}}
    images, targets = epoch(content, None, ("images", "target"), threads=1)
    assert images.max() > 0.7
    np.testing.assert_array_equal(targets, images, strict=True)


def test_a_larger_array_is_measured_by_the_fields_own_channels(tmp_path):
    bands = RNG.random((5, 32, 48), np.float32)
    content = with_depth(tmp_path, npy_of(bands), channels=5, dtype="float32")
    np.testing.assert_array_equal(delivered(content, "depth"), [bands])


def test_a_missing_depth_map_has_a_deep_stand_in(tmp_path):
    content = with_depth(tmp_path, png_of(DEPTH), dtype="uint16", missing=5000)
    save(tmp_path / "images/01.jpg", LABELS)
    expected = [[DEPTH], [np.full_like(DEPTH, 5000)]]
    np.testing.assert_array_equal(delivered(content, "depth"), expected)


@pytest.mark.filterwarnings("ignore:the images differ in depth")
@pytest.mark.parametrize("first", [LABELS, DEPTH, METERS], ids=lambda values: values.dtype.name)
def test_no_file_takes_its_scale_from_the_first_files(tmp_path, first):
    maps = [first] * 5 + [LABELS, DEPTH, METERS]
    dataset(tmp_path, *map(npy_of, maps))
    content = with_depth(tmp_path, npy_of(first), dtype="float32", std=1000)
    np.testing.assert_allclose(delivered(content, "depth"), [[m / 1000] for m in maps], rtol=1e-6)


def test_float32_that_would_escape_normalize_unnoticed_is_refused(tmp_path):
    done = check(with_depth(tmp_path, LABELS, "normalize", dtype="float32"))
    assert done.returncode != 0
    assert "leave dtype out to normalize it as an image" in done.stderr


@pytest.mark.parametrize("decode", [{"dtype": "uint16"}, {"dtype": "float32", "range": [0, 4095]}])
def test_a_photo_that_is_scaled_like_a_deep_image_gets_a_warning(tmp_path, decode):
    content = with_depth(tmp_path, LABELS * 100, "normalize")
    save(tmp_path / "images/00.jpg", png_of(DEPTH))
    content["stages"][0] = {"decode": decode}
    assert "give it range: [0, 255]" in check(content).stderr
    content["source"]["fields"]["depth"]["range"] = [0, 255]
    assert "give it range" not in check(content).stderr
    np.testing.assert_allclose(delivered(content, "depth"), [[LABELS * 100 / 255]], rtol=1e-6)


def test_a_std_in_the_files_units_gets_a_warning_where_they_are_lost(tmp_path):
    words = "before they are divided by std, 1000"
    assert words in check(with_depth(tmp_path, DEPTH, dtype="uint16", std=1000)).stderr
    assert words not in check(with_depth(tmp_path, DEPTH, dtype="float32", std=1000)).stderr


def test_a_depth_map_that_is_scaled_to_black_gets_a_warning(tmp_path):
    with pytest.warns(feedline.DatasetWarning, match="source.fields.depth.dtype: uint16"):
        feedline.Loader(with_depth(tmp_path, png_of(DEPTH >> 4)), threads=1).close()


@pytest.mark.parametrize(
    ("file", "options", "words"),
    [
        (npy_of(METERS), {}, "float32, which uint8 cannot hold; set the field's dtype to float32"),
        (png_of(DEPTH), {"dtype": "uint16", "fill": -1}, "fill"),
        (png_of(DEPTH), {"missing": 256}, "missing"),
        (png_of(DEPTH), {"dtype": "float32", "std": 1}, "add range: [0, 65535]"),
        (LABELS, {"dtype": "float32", "mean": 0.5, "std": 0.5}, "add range: [0, 255]"),
        (png_of(DEPTH), {"dtype": "uint16", "mean": 2000}, "scaled to 0..1 first"),
        (png_of(DEPTH), {"dtype": "uint16", "nodata": 0}, "nodata needs dtype float32"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_a_depth_map_cannot_be_is_refused(tmp_path, file, options, words):
    done = check(with_depth(tmp_path, file, **options))
    assert done.returncode != 0
    assert "source.fields.depth: " in done.stderr
    assert words in done.stderr.partition("source.fields.depth: ")[2]
