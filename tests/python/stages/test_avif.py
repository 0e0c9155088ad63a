"""AVIF against Pillow and OpenCV. test_formats.py has its transparency and orientation."""

import io
import itertools
import struct
import tarfile

import cv2
import numpy as np
import pytest
from PIL import Image

import feedline
from decoding import assert_each_equal, decode_each, encode, pillow
from support import picture

IDENTITY, BT709, UNSPECIFIED, FCC, BT601, SMPTE240, YCGCO, BT2020, DERIVED = (
    0,
    1,
    2,
    4,
    6,
    7,
    8,
    9,
    12,
)
RECIPE = {"stages": ["decode", {"batch": {"size": 1}}]}


def noise(height, width, channels=3):
    values = np.random.default_rng(0).integers(0, 256, (height, width, channels), np.uint8)
    return Image.fromarray(values)


def avif(image, **options):
    return encode(image, "AVIF", speed=10, max_threads=1, **options)


def with_matrix(content, matrix):
    at = content.index(b"colrnclx") + 12
    return content[:at] + struct.pack(">H", matrix) + content[at + 2 :]


def deep_avif(values, depth, quality):
    options = [cv2.IMWRITE_AVIF_DEPTH, depth, cv2.IMWRITE_AVIF_QUALITY, quality]
    blue_first = values[..., [2, 1, 0, 3][: values.shape[2]]] if values.shape[2] > 1 else values
    return cv2.imencode(".avif", blue_first, options)[1].tobytes()


def deep_values(depth, channels):
    smooth = np.asarray(picture(np.random.default_rng(0), 21, 35).convert("RGBA"), np.uint16)
    low_bits = np.random.default_rng(0).integers(0, 1 << depth - 8, smooth.shape, np.uint16)
    return (smooth << depth - 8 | low_bits)[..., :channels]


def in_pillow(content):
    return np.asarray(pillow(content).convert("RGB"))


def assert_each_close(pixels, files, expected, tolerance):
    for name, content in files.items():
        np.testing.assert_allclose(pixels[name], expected(content), atol=tolerance, err_msg=name)


def test_the_usual_color_spaces_equal_pillow(tmp_path):
    files = {}
    for size, sampling, levels in itertools.product(
        [(1, 1), (2, 3), (9, 261), (10, 258)], ["4:2:0", "4:2:2", "4:4:4"], ["full", "limited"]
    ):
        content = avif(noise(*size), subsampling=sampling, range=levels)
        for matrix in [BT601, BT709, BT2020, UNSPECIFIED, DERIVED]:
            files[f"{size} {sampling} {levels} {matrix}"] = with_matrix(content, matrix)
    assert_each_equal(decode_each(tmp_path, files), files, in_pillow)


def test_rare_color_spaces_and_deep_files_equal_pillow(tmp_path):
    files = {"identity": with_matrix(avif(noise(9, 14), subsampling="4:4:4"), IDENTITY)}
    for matrix in [FCC, SMPTE240, YCGCO]:
        files[f"matrix {matrix}"] = with_matrix(avif(noise(11, 15)), matrix)
    files["limited grey"] = avif(noise(9, 14).convert("L"), range="limited")
    for depth, channels, quality in itertools.product([10, 12], [1, 3], [90, 100]):
        values = deep_values(depth, channels)
        files[f"{depth} {channels} {quality}"] = deep_avif(values, depth, quality)
    assert_each_equal(decode_each(tmp_path, files), files, in_pillow)


def test_files_with_alpha_equal_pillow(tmp_path):
    files = {}
    for sampling, levels, premultiplied in itertools.product(
        ["4:2:0", "4:4:4", "4:0:0"], ["full", "limited"], [False, True]
    ):
        options = {"subsampling": sampling, "range": levels, "alpha_premultiplied": premultiplied}
        files[str(options)] = avif(noise(31, 45, 4), **options)
    for depth, quality in itertools.product([10, 12], [90, 100]):
        values = np.random.default_rng(0).integers(0, 1 << depth, (21, 35, 4), np.uint16)
        files[f"{depth} {quality}"] = deep_avif(values, depth, quality)
    assert_each_equal(decode_each(tmp_path, files), files, in_pillow)
    pixels = decode_each(tmp_path, files, channels=4)
    assert_each_equal(pixels, files, lambda content: np.asarray(pillow(content).convert("RGBA")))


@pytest.mark.parametrize("depth", [10, 12])
@pytest.mark.parametrize("channels", [1, 3, 4])
def test_deep_values_are_kept(tmp_path, depth, channels):
    def in_opencv(content):
        values = np.atleast_3d(cv2.imdecode(np.frombuffer(content, np.uint8), cv2.IMREAD_UNCHANGED))
        return values[..., [2, 1, 0, 3][:channels]] if channels > 1 else values

    values = deep_values(depth, channels)
    files = {"lossless": deep_avif(values, depth, 100), "lossy": deep_avif(values, depth, 90)}
    pixels = decode_each(tmp_path, files, dtype="uint16", channels=channels)
    np.testing.assert_array_equal(pixels["lossless"], values, strict=True)
    assert_each_close(pixels, files, in_opencv, 1)


def box(kind, *parts):
    return struct.pack(">I4s", 8 + sum(map(len, parts)), kind) + b"".join(parts)


def box_in(content, kind):
    start = content.index(kind) - 4
    return content[start : start + struct.unpack_from(">I", content, start)[0]]


def grid_of(cells, columns, height, width):
    """Joins AVIF files of one size, as cameras do. Item 1 is the grid, and the cells follow."""
    layout = struct.pack(">4B2H", 0, 0, len(cells) // columns - 1, columns - 1, width, height)
    items = [layout, *(box_in(cell, b"mdat")[8:] for cell in cells)]
    numbers = range(1, len(items) + 1)
    kinds = [b"grid"] + [b"av01"] * len(cells)
    entries = [box(b"infe", struct.pack(">B3x2H4sx", 2, n, 0, kinds[n - 1])) for n in numbers]
    properties = [box_in(cells[0], kind) for kind in [b"ispe", b"av1C", b"colr", b"pixi"]]
    properties.append(box(b"ispe", struct.pack(">4x2I", width, height)))
    uses = [struct.pack(">H4B", 1, 3, 3, 4, 5)]
    uses += [struct.pack(">H5B", n, 4, 1, 0x82, 3, 4) for n in numbers[1:]]
    parts = struct.pack(f">{len(items) + 1}H", 1, len(cells), *numbers[1:])

    def headers(start):
        offsets = itertools.accumulate(map(len, items), initial=start)
        places = [struct.pack(">3H2I", n, 0, 1, next(offsets), len(items[n - 1])) for n in numbers]
        return box_in(cells[0], b"ftyp") + box(
            b"meta",
            bytes(4),
            box_in(cells[0], b"hdlr"),
            box(b"pitm", struct.pack(">4xH", 1)),
            box(b"iloc", struct.pack(">4xBxH", 0x44, len(items)), *places),
            box(b"iinf", struct.pack(">4xH", len(items)), *entries),
            box(b"iref", bytes(4), box(b"dimg", parts)),
            box(
                b"iprp",
                box(b"ipco", *properties),
                box(b"ipma", struct.pack(">4xI", len(items)), *uses),
            ),
        )

    return headers(len(headers(0)) + 8) + box(b"mdat", *items)


def test_a_grid_equals_pillow(tmp_path):
    whole = noise(128, 192)
    cells = [whole.crop((x, y, x + 64, y + 64)) for y in (0, 64) for x in (0, 64, 128)]
    files = {}
    for sampling, levels in [("4:2:0", "limited"), ("4:4:4", "full"), ("4:0:0", "full")]:
        coded = [avif(cell, subsampling=sampling, range=levels) for cell in cells]
        files[sampling] = grid_of(coded, 3, 128, 192)
        files[sampling, "cut"] = grid_of(coded, 3, 70, 150)
    assert_each_equal(decode_each(tmp_path, files), files, in_pillow)


def test_a_lossless_mask_keeps_its_labels(tmp_path):
    labels = deep_values(12, 1)
    for folder in "im":
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "a.avif").write_bytes(deep_avif(labels.repeat(3, 2), 12, 100))
    source = {"path": str(tmp_path / "i"), "masks": str(tmp_path / "m"), "mask_suffix": ".avif"}
    with feedline.Loader(
        RECIPE | {"source": source, "mask_fill": 65535}, fields=("masks",)
    ) as loader:
        np.testing.assert_array_equal(next(iter(loader))[0][0], labels[..., 0])


def test_an_unknown_color_space_is_a_bad_sample(tmp_path):
    plain = avif(noise(4, 4))
    pixels = decode_each(tmp_path, {"plain": plain, "ICtCp": with_matrix(plain, 14)})
    assert [name for name, got in pixels.items() if got is None] == ["ICtCp"]


def test_a_state_without_the_avif_files_is_refused_with_the_reason(tmp_path):
    noise(4, 4).save(tmp_path / "a.jpg")
    with feedline.Loader(RECIPE, data=tmp_path) as loader:
        state = loader.state_dict()
    noise(4, 4).save(tmp_path / "b.AVIF")
    with feedline.Loader(RECIPE, data=tmp_path) as loader:
        assert len(loader) == 2
        with pytest.raises(feedline.Error, match=r"0\.1\.0 left out AVIF files.* strict=False"):
            loader.load_state_dict(state)


def test_a_key_with_another_image_keeps_that_one(tmp_path):
    with tarfile.open(tmp_path / "a.tar", "w") as tar:
        for name in ["1.avif", "1.jpg", "2.avif", "2.seg.png"]:
            tar.addfile(tarfile.TarInfo(name), io.BytesIO())
    recipe = RECIPE | {"source": {"format": "webdataset"}}
    with feedline.Loader(recipe, data=tmp_path / "a.tar") as loader:
        assert [path.rsplit(":")[-1] for path in loader.paths] == ["1.jpg", "2.avif"]
