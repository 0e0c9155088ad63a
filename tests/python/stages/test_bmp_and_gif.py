"""The kinds of BMP and GIF that Pillow does not write, against Pillow's reading of them."""

import itertools
import struct

import numpy as np
import pytest
from PIL import Image

import feedline
from bmp_and_gif import bmp_file, gif_file
from decoding import assert_each_equal, decode_each, pillow

WIDTH, HEIGHT = SIZE = 13, 11
RLE8, RLE4, BIT_FIELDS = 1, 2, 3
MASKS = {
    16: [(0xF800, 0x7E0, 0x1F), (0x7C00, 0x3E0, 0x1F)],
    24: [(0xFF0000, 0xFF00, 0xFF)],
    32: [(0xFF0000, 0xFF00, 0xFF), (0xFF000000, 0xFF0000, 0xFF00), (0xFF000000, 0xFF00, 0xFF)],
}
MASKS_WITH_ALPHA = [
    (0xFF000000, 0xFF0000, 0xFF00, 0xFF),
    (0xFF, 0xFF00, 0xFF0000, 0xFF000000),
    (0xFF0000, 0xFF00, 0xFF, 0xFF000000),
    (0xFF000000, 0xFF00, 0xFF, 0xFF0000),
    (0, 0, 0, 0),
]


def rows(rng, bits):
    return rng.bytes((WIDTH * bits + 31) // 32 * 4 * HEIGHT)


def runs(rng, bits):
    """Repeats and literal pixels of every length, moves, short rows and a run past the edge."""
    data = b"\3\x12\0\2\4\2\2\x34\0\0" + b"\x10\x21\0\0" + b"\1\7\0\0"
    for count in range(3, 3 + HEIGHT - 5):
        literal = rng.bytes((count * bits + 7) // 8)
        data += bytes([0, count]) + literal + bytes(len(literal) % 2)
        data += bytes([WIDTH - count]) + rng.bytes(1) + b"\0\0"
    return data + b"\0\1"


@pytest.fixture(scope="module")
def indexed():
    rng, files = np.random.default_rng(0), {}
    for header, bits in itertools.product([12, 40, 52, 56, 64, 108, 124], [1, 4, 8]):
        colors = rng.bytes((3 if header == 12 else 4) << bits)
        options = {"header": header, "palette": colors}
        files[f"BMP {header} {bits}"] = bmp_file(SIZE, bits, rows(rng, bits), **options)
    colors = rng.bytes(4 * 200)
    for offset in [0, 54]:
        options = {"palette": colors, "offset": offset}
        files[f"BMP at offset {offset}"] = bmp_file(SIZE, 8, rows(rng, 8), **options)
    options = {"palette": colors, "offset": 54 + len(colors) + 60}
    files["BMP with a gap"] = bmp_file(SIZE, 8, rng.bytes(60) + rows(rng, 8), **options)
    files["BMP without the last padding"] = bmp_file(SIZE, 8, rows(rng, 8)[:-3], palette=colors)
    for (bits, kind), height in itertools.product([(8, RLE8), (4, RLE4)], [HEIGHT, -HEIGHT]):
        options = {"compression": kind, "palette": rng.bytes(4 << bits)}
        file = bmp_file((WIDTH, height), bits, runs(rng, bits), **options)
        files |= {f"RLE{bits} {height}": file, f"RLE{bits} {height} without an end": file[:-4]}

    for bits in range(2, 9):
        indices = rng.integers(0, 1 << bits, (HEIGHT, WIDTH))
        files[f"GIF of {bits} bits"] = gif_file(indices, bits, palette=rng.bytes(3 << bits))
    colors, transparent = rng.bytes(768), b"!\xf9\4\1\0\0" + bytes([indices[0, 0], 0])
    for name, options in {
        "interlaced": {"interlaced": True},
        "with its own palette": {"own_palette": rng.bytes(768)},
        "with a short palette": {"palette": colors[:48]},
        "without a palette": {"palette": b""},
        "within its screen": {"place": (2, 3), "screen": (20, 17)},
        "within a clear screen": {"place": (2, 3), "screen": (20, 17), "before": transparent},
        "past its screen": {"place": (2, 3), "screen": (5, 5)},
        "with extensions": {"before": b"!\xfe\2hi\1!\0!\xff\x0bNETSCAPE2.0\3\1\0\0\0"},
        "with stray bytes": {"before": b"\0\0" + transparent + b"\0"},
    }.items():
        files[f"GIF {name}"] = gif_file(indices, **({"palette": colors} | options))
    files["GIF without an end"] = files["GIF of 8 bits"][:-2]
    files["GIF of two interlaced rows"] = gif_file(indices[:2], palette=colors, interlaced=True)
    files["GIF with a full table"] = gif_file(rng.integers(0, 16, (4, 5000)), palette=colors)
    return files


@pytest.fixture(scope="module")
def direct():
    rng, files = np.random.default_rng(0), {}
    for header, bits in itertools.product([12, 40, 52, 56, 108, 124], MASKS):
        size = (WIDTH, -HEIGHT if header == 108 else HEIGHT)
        files[f"{header} {bits}"] = bmp_file(size, bits, rows(rng, bits), header=header)
        with_alpha = MASKS_WITH_ALPHA if bits == 32 and header >= 56 else []
        for masks in MASKS[bits] * (header > 12) + with_alpha:
            options = {"header": header, "compression": BIT_FIELDS, "masks": masks}
            files[f"{header} {bits} {masks}"] = bmp_file(size, bits, rows(rng, bits), **options)
    return files


def test_colors_equal_pillows(tmp_path, indexed, direct):
    files = indexed | direct
    pixels = decode_each(tmp_path, files)
    assert_each_equal(pixels, files, lambda content: np.asarray(pillow(content).convert("RGB")))


def test_transparency_equals_pillows(tmp_path, indexed, direct):
    def blended(content):
        rgba = pillow(content).convert("RGBA")
        canvas = Image.new("RGB", rgba.size, (255, 128, 7))
        canvas.paste(rgba, mask=rgba)
        return np.asarray(canvas)

    files = indexed | direct
    assert_each_equal(decode_each(tmp_path, files, background=[255, 128, 7]), files, blended)


@pytest.mark.filterwarnings("ignore:the masks. palettes differ")
def test_masks_have_pillows_indices(tmp_path, indexed):
    for folder, (number, content) in itertools.product("im", enumerate(indexed.values())):
        (tmp_path / folder).mkdir(exist_ok=True)
        (tmp_path / folder / f"{number:03}.png").write_bytes(content)
    source = {"path": str(tmp_path / "i"), "masks": str(tmp_path / "m")}
    recipe = {"source": source, "stages": ["decode", {"batch": {"size": 1}}]}
    with feedline.Loader(recipe, fields=("masks",)) as loader:
        masks = {
            name: mask[0].astype(np.uint8) for name, (mask,) in zip(indexed, loader, strict=True)
        }
    assert_each_equal(masks, indexed, lambda content: np.asarray(pillow(content)))


def test_bmps_that_pillow_refuses(tmp_path):
    red_and_blue = b"\0\0\xff\0\xff\0\0\0"
    fields = {"compression": BIT_FIELDS, "masks": (0x3FF00000, 0xFFC00, 0x3FF)}
    files = {
        "10 bits": bmp_file((2, 1), 32, struct.pack("<2I", 0x3FF00000, 0x3FF), **fields),
        "2 bits": bmp_file((2, 1), 2, b"\x10", palette=red_and_blue),
        "short OS/2 header": bmp_file((2, 1), 1, b"\x40", header=16, palette=red_and_blue),
    }
    for name, pixels in decode_each(tmp_path, files).items():
        assert pixels.tolist() == [[[255, 0, 0], [0, 0, 255]]], name


def test_a_file_that_lacks_its_last_pixels_is_a_bad_sample(tmp_path, indexed, direct):
    files = {name: content[:-5] for name, content in (indexed | direct).items()}
    options = {"compression": RLE8, "palette": bytes(4)}
    files["ends early"] = bmp_file((16000, 16000), 8, b"\5\0\0\1", **options)
    pixels = decode_each(tmp_path, files | {"whole": direct["40 24"]})
    assert [name for name, got in pixels.items() if got is not None] == ["whole"]
