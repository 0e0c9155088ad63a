"""From a mask's pixels to labels: formats, tables, thresholds, and what is said of them."""

import re

import numpy as np
import pytest
from PIL import Image

import feedline
from deep_files import png_of, pnm_of
from masks import (
    COLORS,
    LABELS,
    OBJECT,
    advice,
    assert_masks,
    check,
    dataset,
    delivered,
    one_by_one,
    save,
    with_palette,
)
from support import run, save_recipe

HEIGHT, WIDTH = LABELS.shape
KEEP_VALUES = {"0-255": "0-255"}


def in_every_format(folder, files):
    """One dataset of (format, content, options), since only a file's bytes decide its format."""
    source = dataset(folder, *[b""] * len(files))
    for number, (form, content, options) in enumerate(files):
        save(folder / f"masks/{number:02}.png", content, format=form, **options)
    return source


def with_alpha(pixels):
    return np.dstack([pixels, OBJECT * 200])


def palette_files(indices, colors):
    image = with_palette(indices, colors)
    return [
        ("png", image, {}),
        ("png", image, {"bits": 8, "transparency": 1}),
        ("gif", image, {"optimize": False}),
        ("gif", image, {"optimize": False, "transparency": 1}),
        ("bmp", image, {}),
    ]


def color_files(pixels):
    return [
        *((form, pixels, {}) for form in ("png", "bmp", "ppm")),
        ("png", with_alpha(pixels), {}),
        ("webp", pixels, {"lossless": True}),
        ("webp", with_alpha(pixels), {"lossless": True, "exact": True}),
        (None, pnm_of("P3", 255, pixels), {}),
    ]


def one_bit_files():
    return [(form, OBJECT.astype(bool), {}) for form in ("png", "bmp", "ppm")]


@pytest.mark.parametrize("table", [None, {0: 9, 1: 0, 2: 255}])
def test_every_format_gives_what_it_stores(tmp_path, table):
    files = palette_files(LABELS, [[9, 9, 200], [0, 0, 0], [255, 255, 255]])
    files += color_files(np.dstack([LABELS] * 3))
    files += [(form, LABELS, {}) for form in ("png", "bmp", "ppm")]
    files += [("png", with_alpha(LABELS), {})]
    files += [(None, png_of(LABELS, bits), {}) for bits in (2, 4, 16)]
    files += [(None, png_of(with_alpha(LABELS), 16), {})]
    files += [(None, pnm_of(m, top, LABELS), {}) for m in ("P2", "P5") for top in (2, 1000)]
    source = in_every_format(tmp_path, files + one_bit_files())
    labels = np.array(list(table.values()) if table else range(3))
    top = {"mask_labels": table} if table else {}
    expected = [labels[LABELS]] * len(files) + [labels[OBJECT]] * len(one_bit_files())
    assert_masks(one_by_one(source, **top), *expected)
    cropped = one_by_one(source, {"center_crop": [12, 20]}, **top)
    assert_masks(cropped, *(mask[2:14, 2:22] for mask in expected))


def test_every_format_gives_its_colors_to_a_table_of_colors(tmp_path):
    deep = COLORS[LABELS].astype(np.uint16) * 257
    files = color_files(COLORS[LABELS]) + palette_files(2 - LABELS, COLORS[::-1])
    files += [(None, png_of(deep, 16), {}), (None, pnm_of("P6", 65535, deep), {})]
    greys = [("png", OBJECT * 255, {}), *one_bit_files()]
    table = [*COLORS.tolist(), [255, 255, 255]]
    content = one_by_one(in_every_format(tmp_path, files + greys), mask_labels=table)
    assert_masks(content, *[LABELS] * len(files), *[OBJECT * 3] * len(greys))


def test_every_format_gives_its_brightness_to_a_threshold(tmp_path):
    colors = np.array([[127, 127, 127], [0, 0, 128], [0, 0, 0]], np.uint8)
    files = color_files(colors[LABELS]) + palette_files(2 - LABELS, colors[::-1]) + one_bit_files()
    files += [("jpeg", OBJECT * 255, {}), ("webp", OBJECT * 255, {}), ("gif", OBJECT * 255, {})]
    files += [(None, pnm_of("P5", 1, OBJECT), {}), ("png", OBJECT.astype(np.uint16) * 256, {})]
    content = one_by_one(in_every_format(tmp_path, files), mask_threshold=128)
    assert_masks(content, *[OBJECT] * len(files))


def test_a_table_follows_a_masks_orientation(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    source = dataset(tmp_path, np.rot90(COLORS[LABELS]), exif=exif)
    content = one_by_one(source, {"center_crop": [12, 20]}, mask_labels=COLORS)
    assert_masks(content, LABELS[2:14, 2:22])


# The mistakes that people make first, and the option that each message names


def test_black_and_white_masks(tmp_path):
    source = dataset(tmp_path, OBJECT * 255)
    assert "mask_labels: {0: 0, 255: 1}" in advice(one_by_one(source, {"pad": 2}))
    mended = one_by_one(source, {"pad": 2}, mask_labels={0: 0, 255: 1})
    assert_masks(mended, np.pad(OBJECT, 2, constant_values=255))
    assert advice(mended) == advice(one_by_one(source, mask_labels=KEEP_VALUES)) == ""


def test_a_black_and_white_gif_gives_its_indices(tmp_path):
    source = dataset(tmp_path, with_palette(OBJECT, [[0] * 3, [255] * 3]), suffix="_mask.gif")
    assert_masks(one_by_one(source), OBJECT)
    assert advice(one_by_one(source)) == ""


@pytest.mark.parametrize("suffix", [".jpg", ".webp"])
def test_lossy_masks(tmp_path, suffix):
    source = dataset(tmp_path, OBJECT * 255, suffix=suffix)
    assert re.search("lossy .* mask_threshold: 128", advice(one_by_one(source)))
    assert "lossy" in advice(one_by_one(source, mask_labels={255: 1, "default": 0}))
    mended = one_by_one(source, mask_threshold=128)
    assert_masks(mended, OBJECT)
    assert advice(mended) == ""


def test_colored_masks(tmp_path):
    source = dataset(tmp_path, COLORS[LABELS], suffix="_L.png")
    with pytest.raises(feedline.Error, match=r"0_L\.png: it has colors.*give mask_labels a table"):
        delivered(one_by_one(source))
    table = {"0,0,0": 0, (128, 0, 0): 1, "#008000": 2}
    assert_masks(one_by_one(source, mask_labels=table), LABELS)


def test_grey_labels_that_a_gif_renumbered(tmp_path):
    source = dataset(tmp_path, LABELS * 7, suffix=".gif")
    assert "the grey 7,7,7 arrives as its index, 1" in advice(one_by_one(source))
    table = {(level,) * 3: level for level in (0, 7, 14)}
    assert_masks(one_by_one(source, mask_labels=table), LABELS * 7)


def test_palettes_that_differ(tmp_path):
    masks = with_palette(LABELS, COLORS), with_palette(2 - LABELS, COLORS[::-1])
    source = dataset(tmp_path, *masks)
    assert "palettes differ" in advice(one_by_one(source))
    assert advice(one_by_one(source, mask_labels=KEEP_VALUES)) == ""
    assert advice(one_by_one(source, mask_labels=COLORS.tolist())) == ""


def test_soft_edges(tmp_path):
    ramp = (np.arange(LABELS.size) % 256).astype(np.uint8).reshape(LABELS.shape)
    source = dataset(tmp_path, ramp)
    assert "soft edges" in advice(one_by_one(source))
    assert_masks(one_by_one(source, mask_threshold=100), ramp >= 100)


@pytest.mark.parametrize(
    "top", [{"mask_threshold": 128}, {"mask_labels": {255: 1, "default": 0}}], ids=str
)
def test_a_rule_that_erases_every_object(tmp_path, top):
    said = advice(one_by_one(dataset(tmp_path, OBJECT), **top))
    assert f"from 0 to 1, but {next(iter(top))} gives them all the label 0" in said


# Values without a label


@pytest.mark.parametrize(
    ("good", "bad", "table", "words"),
    [
        (OBJECT, LABELS, {"0-1": "0-1"}, "the value 2, which mask_labels lacks"),
        (COLORS[OBJECT], COLORS[LABELS], COLORS[:2], "the color 0,128,0, which mask_labels lacks"),
        (OBJECT, COLORS[LABELS // 2], {1: 1, "default": 0}, "it has colors, such as 128,0,0"),
        (OBJECT, COLORS[LABELS // 2], None, "it has colors, such as 128,0,0"),
        (OBJECT, LABELS.astype(np.uint16) * 128, {0: 0, 1: 1, 128: 1}, "the value 256, which"),
        (
            COLORS[OBJECT],
            png_of(COLORS[LABELS // 2], 16),
            {"128,0,0": 1, "default": 0},
            "16-bit values, such as 128",
        ),
    ],
    ids=["value", "color", "color under default", "color without table", "large", "deep"],
)
def test_a_value_without_a_label_makes_a_bad_sample_even_outside_the_crop(
    tmp_path, capfd, good, bad, table, words
):
    source = dataset(tmp_path, good, bad, good)
    content = one_by_one(source, {"center_crop": 4}, mask_labels=table)
    content = {key: value for key, value in content.items() if value is not None}
    assert_masks(content, OBJECT[6:10, 10:14], np.full((4, 4), 255), OBJECT[6:10, 10:14])
    assert re.search(f"bad sample: .*1.png: .*{words}", capfd.readouterr().err)


def test_a_table_that_misses_most_masks_is_refused_at_start(tmp_path):
    content = one_by_one(dataset(tmp_path, LABELS, LABELS, OBJECT), mask_labels={0: 0, 1: 1})
    with pytest.raises(feedline.Error, match=r"2 of 3 masks .* value 2, which mask_labels lacks"):
        feedline.Loader(content)


# The forms of a table


def test_ranges_defaults_and_large_ids(tmp_path):
    ids = np.resize(np.array([0, 1, 2, 3, 255, 256, 26001, 26002, 65535], np.uint16), LABELS.shape)
    table = {np.int64(0): 255, "1-3": "10-12", "26000-26999": 13, 65535: 1, "default": 7}
    expected = np.resize([255, 10, 11, 12, 7, 7, 13, 13, 1], LABELS.shape)
    assert_masks(one_by_one(dataset(tmp_path, ids), mask_labels=table), expected)


def labels_in(report):
    """The table that ends the output of `check --files`, as rows of words."""
    return [line.split() for line in report.partition(" pixels\n")[2].splitlines()]


@pytest.mark.parametrize(
    "text",
    [
        "0 0 0\t\tVoid\n128 0 0\tColumn_Pole\n0 128 0\tRoad",
        "\ufeff0 0 0 Void \r\n\r\n128 0 0 Traffic light\r\n0 128 0 R2D2\r\n\r\n",
        "name,r,g,b\nVoid,0, 0, 0\nPole,128, 0, 0\nRoad,0, 128, 0\n",
        '"Class";"Red";"Green";"Blue"\r"a; b";0;0;0\r"c";"128";"0";"0"\r"d";0;128;0\r;;;\r',
        "# label:color_rgb:parts:actions\nbackground:0,0,0::\ncat:128,0,0::\ndog:0,128,0::\n",
        "name,hex\nVoid,#000000\nPole,#800000\nRoad,#008000\n",
    ],
    ids=["camvid", "windows", "csv", "spreadsheet", "cvat", "hex"],
)
def test_files_of_colors(tmp_path, text):
    (tmp_path / "colors.txt").write_bytes(text.encode())
    content = one_by_one(dataset(tmp_path, COLORS[LABELS]), mask_labels="colors.txt")
    done = run("check", save_recipe(tmp_path / "r.yaml", content), "--files")
    found = {color: label for color, label, *_ in labels_in(done.stdout)}
    assert found == {"0,0,0": "0", "128,0,0": "1", "0,128,0": "2"}, done.stderr


@pytest.mark.parametrize(
    ("contents", "words"),
    [
        (b"0 0 0 Void\n1 128 0 0 Pole\n", "line 2: '1 128 0 0 Pole' is not one color"),
        (b"Void\n128 0 0 Pole\n", "line 1: 'Void' is not one color"),
        (b"name,b,g,r\nPole,0,0,128\n", "nor a header such as name,r,g,b"),
        (b"0 0 0\n256 0 0\n", "line 2"),
        (b"0 0 0\n0.5 0.5 0\n", "line 2"),
        (b"1 2 3 a\n1 2 3 b\n", "1,2,3 has two labels, 0 and 1"),
        (b"0 0 0\n# 128 0 0 Pole\n0 128 0\n", "commented out"),
        (b"", "has no color"),
        ("0 0 0".encode("utf-16"), "not UTF-8"),
        (b"x" * 1025, "over 1024 bytes"),
        (b"".join(b"#%06x\n" % i for i in range(65537)), "limit of 65536 entries"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_unclear_files_of_colors_are_refused(tmp_path, contents, words):
    (tmp_path / "colors.txt").write_bytes(contents)
    done = check(one_by_one({}, mask_labels=tmp_path / "colors.txt"))
    assert done.returncode != 0
    assert words in done.stderr


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("[0, 255]", "a map from value to label"),
        ("{128,0,0: 1}", "a color needs quotes"),
        ("{0: 65536}", "from 0 to 65535, not 65536"),
        ("{0: -100}", "from 0 to 65535, not -100"),
        ("{road: 0}", "'road' is not a value"),
        ("{1-3: 0-1}", "not as many as"),
        ("{0-5: 0, 5: 1}", "5 has two labels"),
        ("{0: 0, '1,2,3': 1}", "both stored values and colors"),
        ("{default: 0}", "lists no value"),
        ("{0-65535: 0, 7: 0}", "limit of 65536 entries"),
        ("absent.txt", "No such file"),
        ("{0: 0}\nmask_threshold: 1", "either mask_threshold or mask_labels"),
    ],
)
def test_unclear_tables_are_refused(text, words):
    done = run("check", "-", input=f"mask_labels: {text}\nstages: [decode, batch]")
    assert done.returncode != 0
    assert words in done.stderr


def test_the_fingerprint_covers_the_table_but_not_its_spelling(tmp_path):
    def fingerprint(line):
        done = run("check", "-", input=f"{line}\nstages: [decode, batch]", cwd=tmp_path)
        return re.search(r"\b[0-9a-f]{16}\b", done.stdout)[0]

    (tmp_path / "colors.txt").write_text("0 0 0 a\n1 2 3 b\n")
    tables = [
        ["{0: 0, 1: 1}", "{0-1: 0-1}", "{1: 1, 0: 0}"],
        ["{0: 1, 1: 0}"],
        ["{0: 0, 1: 1, default: 0}"],
        ["colors.txt", "[[0, 0, 0], '#010203']"],
    ]
    groups = [{fingerprint(f"mask_labels: {text}") for text in group} for group in tables]
    groups += [{fingerprint(line)} for line in ("", "mask_threshold: 1", "mask_threshold: 2")]
    assert [len(group) for group in groups] == [1] * len(groups)
    assert len(set.union(*groups)) == len(groups)


# Looking at masks


def test_check_lists_the_values_that_it_saw(tmp_path):
    source = dataset(tmp_path, LABELS * 100, LABELS * 100, OBJECT * 100)
    done = check(one_by_one(source, mask_labels={0: 255, 100: 1}), "--files")
    shares = np.bincount(np.ravel([LABELS, LABELS, OBJECT])) / (3 * LABELS.size)
    rows = [["0", "255", "3"], ["100", "1", "3"], ["200", "none", "2"]]
    assert labels_in(done.stdout) == [[*r, f"{s:.3%}"] for r, s in zip(rows, shares, strict=True)]
    assert done.returncode == 1


def test_check_lists_only_the_smallest_of_very_many_values(tmp_path):
    ids = np.arange(2 * LABELS.size, dtype=np.uint16)[::-1].reshape(2, HEIGHT, WIDTH)
    *rows, last = labels_in(check(one_by_one(dataset(tmp_path, *ids)), "--files").stdout)
    assert [int(row[0]) for row in rows] == list(range(512))
    assert last[:2] == ["and", "more,"]


@pytest.mark.parametrize("keeps_size", [False, True])
def test_preview_draws_each_mask_beside_its_image(tmp_path, keeps_size):
    source = dataset(tmp_path, LABELS * 100)
    table = {0: 0, 100: 1, 200: 2}
    content = one_by_one(source, {"pad": [0, 4]}, mask_labels=table, keep_mask_size=keeps_size)
    path, sheet = save_recipe(tmp_path / "r.yaml", content), tmp_path / "sheet.png"
    done = run("preview", path, "-o", sheet, "--size", 32)
    assert done.returncode == 0, done.stderr
    palette = np.zeros((256, 3), np.uint8)
    palette[:3], palette[255] = COLORS, (224, 224, 192)
    pixels = np.asarray(Image.open(sheet))

    def left_edge_of(part):
        windows = np.lib.stride_tricks.sliding_window_view(pixels, part.shape)
        ((_, left, _),) = np.argwhere((windows == part).all(axis=(3, 4, 5)))
        return left

    image = delivered(content, "images")[0].transpose(1, 2, 0)
    assert left_edge_of(palette[delivered(content)[0]]) > left_edge_of(image)
