"""Every image format and policy, through the loader, against Pillow and OpenCV."""

import csv
import hashlib
import resource
import struct
import zlib

import cv2
import numpy as np
import pytest
from PIL import Image, ImageOps

from decoding import assert_each_equal, decode_each, encode, pillow
from support import SHARED, picture, run

ORIENTATION = 0x0112


@pytest.fixture(scope="module")
def rgb():
    return picture(np.random.default_rng(0), 37, 53)


@pytest.fixture(scope="module")
def transparent(rgb):
    rgba = rgb.copy()
    rgba.putalpha(Image.linear_gradient("L").resize(rgb.size))
    palette = rgb.quantize(16)
    return {
        "PNG RGBA": encode(rgba, "PNG"),
        "PNG grey and alpha": encode(rgba.convert("LA"), "PNG"),
        "PNG palette with alphas": encode(palette, "PNG", transparency=bytes(range(0, 256, 16))),
        "PNG colour key": encode(rgb, "PNG", transparency=rgb.getpixel((3, 3))),
        "WebP lossy alpha": encode(rgba, "WEBP"),
        "WebP lossless alpha": encode(rgba, "WEBP", lossless=True, exact=True),
        "AVIF alpha": encode(rgba, "AVIF"),
        "GIF transparent": encode(palette, "GIF", transparency=5, comment=b"first"),
    }


@pytest.fixture(scope="module")
def opaque(rgb):
    files = {}
    for kind, modes in {
        "JPEG": ["L", "RGB", "CMYK"],
        "PNG": ["1", "L", "P", "RGB"],
        "BMP": ["1", "L", "P", "RGB", "RGBA"],
        "GIF": ["L", "P"],
        "PPM": ["1", "L", "RGB"],
        "WEBP": ["RGB"],
        "AVIF": ["L", "RGB"],
    }.items():
        files.update({f"{kind} {mode}": encode(rgb.convert(mode), kind) for mode in modes})
    for options in [
        {"subsampling": 0},
        {"subsampling": 1},
        {"progressive": True},
        {"keep_rgb": True},
        {"restart_marker_blocks": 2},
        {"icc_profile": bytes(70000)},
    ]:
        files[f"JPEG {options!s:.30}"] = encode(rgb, "JPEG", **options)
    for kind in ["PNG", "GIF", "WEBP", "AVIF", "MPO"]:
        frames = {"save_all": True, "append_images": [ImageOps.invert(rgb)]}
        files[f"{kind} of two frames"] = encode(rgb, kind, **frames)
    for bits in [2, 4]:
        files[f"PNG of {bits} bits"] = encode(rgb.quantize(1 << bits), "PNG", bits=bits)
    bmp = files["BMP RGB"]
    files["BMP from the top"] = bmp[:22] + struct.pack("<i", -rgb.height) + bmp[26:]
    return files


@pytest.mark.filterwarnings("ignore:Palette images with Transparency")
@pytest.mark.parametrize("channels", [3, 1])
def test_every_kind_equals_pillow(tmp_path, opaque, transparent, channels):
    def expected(content):
        image = pillow(content).convert("RGB")
        return np.atleast_3d(image.convert("L") if channels == 1 else image)

    files = opaque | transparent
    assert_each_equal(decode_each(tmp_path, files, channels=channels), files, expected)


def test_alpha_is_blended_on_the_background(tmp_path, transparent):
    def expected(content):
        rgba = pillow(content).convert("RGBA")
        canvas = Image.new("RGB", rgba.size, (255, 128, 7))
        canvas.paste(rgba, mask=rgba)
        return np.asarray(canvas)

    pixels = decode_each(tmp_path, transparent, background=[255, 128, 7])
    assert_each_equal(pixels, transparent, expected)


def test_sixteen_bits_scale_to_eight(tmp_path):
    deep = np.random.default_rng(0).integers(0, 1 << 16, (9, 11, 3), dtype=np.uint16)
    files = {
        "PNG": cv2.imencode(".png", deep[..., ::-1])[1].tobytes(),
        "PNG grey": cv2.imencode(".png", deep[..., 0])[1].tobytes(),
        "PPM": cv2.imencode(".ppm", deep[..., ::-1])[1].tobytes(),
    }
    pixels = decode_each(tmp_path, files)
    np.testing.assert_array_equal(pixels["PNG"], deep >> 8)
    np.testing.assert_array_equal(pixels["PNG grey"], deep[..., [0, 0, 0]] >> 8)
    np.testing.assert_array_equal(pixels["PPM"], pillow(files["PPM"]))


@pytest.mark.parametrize("exif", [True, False])
def test_orientation_is_applied_unless_switched_off(tmp_path, rgb, exif):
    files = {}
    for value in range(10):
        tags = Image.Exif()
        tags[ORIENTATION] = value
        for kind in ["JPEG", "PNG", "WEBP"]:
            files[f"{kind} {value}"] = encode(rgb, kind, exif=tags)

    def expected(content):
        return np.asarray(ImageOps.exif_transpose(pillow(content)) if exif else pillow(content))

    assert_each_equal(decode_each(tmp_path, files, exif=exif), files, expected)


XMP = '<x:xmpmeta><rdf:Description tiff:Orientation="6"/></x:xmpmeta>'


def exif_block(orientation):
    tags = Image.Exif()
    tags[0x0131] = "a program"
    if orientation:
        tags[ORIENTATION] = orientation
    return tags.tobytes()


def png_chunk(kind, data):
    return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))


def png_texts(keyword, text):
    start, packed = keyword.encode() + b"\0", zlib.compress(text.encode())
    return {
        "tEXt": png_chunk(b"tEXt", start + text.encode()),
        "zTXt": png_chunk(b"zTXt", start + b"\0" + packed),
        "iTXt": png_chunk(b"iTXt", start + b"\0\0en\0name\0" + text.encode()),
        "compressed iTXt": png_chunk(b"iTXt", start + b"\1\0\0\0" + packed),
    }


def files_with_orientations(image):
    """Every place where Pillow looks, and those that overrule each other."""
    files = {}
    element = "tiff:Orientation is <tiff:Orientation>7</tiff:Orientation>"
    for kind in ["JPEG", "WEBP", "AVIF"]:
        files[f"{kind} XMP element"] = encode(image, kind, xmp=element.encode())
        files[f"{kind} XMP"] = encode(image, kind, xmp=XMP.encode())
        for value in [None, 1, 3, 9]:
            options = {"xmp": XMP.encode(), "exif": exif_block(value)}
            files[f"{kind} XMP and EXIF {value}"] = encode(image, kind, **options)
    for value in range(1, 9):
        files[f"AVIF transform {value}"] = encode(image, "AVIF", exif=exif_block(value))
    files["JPEG two prefixes"] = encode(image, "JPEG", exif=b"Exif\0\0" + exif_block(6))

    block = exif_block(8)
    profile = f"\nexif\n{len(block):8}\n{block[:20].hex()}\n{block[20:].hex().upper()}\n"
    xmp, raw = png_texts("XML:com.adobe.xmp", XMP), png_texts("Raw profile type exif", profile)
    chunks = {f"XMP in {kind}": chunk for kind, chunk in xmp.items()}
    chunks |= {f"profile in {kind}": chunk for kind, chunk in raw.items()}
    chunks["text exif"] = png_chunk(b"tEXt", b"exif\0" + block)
    chunks["profile and XMP"] = raw["zTXt"] + xmp["iTXt"]
    for value in [None, 1, 5]:
        others = raw["tEXt"] + xmp["iTXt"]
        chunks[f"eXIf {value} and others"] = png_chunk(b"eXIf", exif_block(value)[6:]) + others
    png = encode(image, "PNG")
    for name, chunk in chunks.items():
        for place, at in [("before", 33), ("after", len(png) - 12)]:
            files[f"PNG {name} {place} the pixels"] = png[:at] + chunk + png[at:]
    return files


def test_orientation_is_found_wherever_pillow_finds_it(tmp_path, rgb):
    def upright(content):
        return np.asarray(ImageOps.exif_transpose(pillow(content)).convert("RGB"))

    files = files_with_orientations(rgb)
    assert sum(upright(content).shape[0] == rgb.width for content in files.values()) > 30
    assert_each_equal(decode_each(tmp_path, files), files, upright)


def test_damaged_metadata_means_upright(tmp_path, rgb):
    blocks = [b"", b"II*\0\xff\xff\xff\x7f", b"MM\0*\0\0\0\x08\xff\xff\x01\x12", b"nonsense"]
    files = {repr(block): encode(rgb, "JPEG", exif=b"Exif\0\0" + block) for block in blocks}
    upright = np.asarray(pillow(encode(rgb, "JPEG")))
    assert_each_equal(decode_each(tmp_path, files), files, lambda _: upright)


def test_half_a_file_of_any_kind_is_a_bad_sample(tmp_path, opaque):
    halves = {name: data[: len(data) // 2] for name, data in opaque.items() if "frames" not in name}
    files = halves | {"whole": opaque["JPEG L"]}  # a pass without any picture would fail
    assert [name for name, got in decode_each(tmp_path, files).items() if got is not None] == [
        "whole"
    ]


def test_extreme_shapes_fit_in_a_gigabyte(tmp_path, rgb):
    small = encode(rgb, "JPEG")
    size_at = small.index(b"\xff\xc0") + 5
    huge = small[:size_at] + struct.pack(">HH", 60000, 60000) + small[size_at + 4 :]
    (tmp_path / "huge.jpg").write_bytes(huge)
    rgb.resize((4000, 3)).save(tmp_path / "thin.jpg")

    def cap_memory():
        resource.setrlimit(resource.RLIMIT_DATA, (1 << 30, 1 << 30))

    done = run("check", "imagenet-eval", "--data", tmp_path, preexec_fn=cap_memory)
    assert done.returncode == 0, done.stderr
    assert "huge.jpg: the header says 60000 high x 60000 wide" in done.stderr
    assert "thin.jpg" not in done.stderr


def shared_table(path):
    if not (SHARED / path).exists():
        pytest.skip(f"../shared/{path} is absent")
    with (SHARED / path).open() as table:
        return list(csv.DictReader(table, delimiter="\t"))


def decode_shared(tmp_path, folder, names, **options):
    files = {name: (SHARED / folder / name).read_bytes() for name in names}
    return decode_each(tmp_path, files, **options)


def assert_close(pixels, answer, row):
    expected = np.asarray(Image.open(answer).convert("RGB"))
    assert pixels is not None, row
    assert pixels.shape == expected.shape, row
    assert np.abs(pixels.astype(int) - expected).max() <= int(row["tolerance"]), row


def test_the_odd_files_give_their_stated_results(tmp_path):
    rows = shared_table("odd/manifest.tsv")
    pixels = decode_shared(tmp_path, "odd", [row["file"] for row in rows])
    for row in rows:
        if row["file"] == "bad_tiff_named_jpeg.jpg":  # sound, and bad only where TIFF is not read
            assert_close(pixels[row["file"]], SHARED / "odd" / row["file"], row | {"tolerance": 0})
        elif row["expectation"] == "bad-sample":
            assert pixels[row["file"]] is None, row
        else:
            answer = (SHARED / "odd/expected" / row["file"]).with_suffix(".png")
            assert_close(pixels[row["file"]], answer, row)


def test_the_odd_files_follow_the_other_policies(tmp_path):
    rows = [row for row in shared_table("odd/manifest.tsv") if row["policy"] in ("exif", "alpha")]
    names = [row["file"] for row in rows]
    pixels = decode_shared(tmp_path, "odd", names, exif=False, background=255)
    for row in rows:
        answer = (SHARED / "odd/alternative" / row["file"]).with_suffix(".png")
        assert_close(pixels[row["file"]], answer, row)


def test_pngsuite(tmp_path):
    rows = shared_table("public/pngsuite/expected.tsv")
    pixels = decode_shared(tmp_path, "public/pngsuite", [row["file"] for row in rows])
    digests = {name: hashlib.sha256(image.tobytes()).hexdigest() for name, image in pixels.items()}
    assert digests == {row["file"]: row["sha256_rgb8"] for row in rows}


def test_the_public_jpegs_equal_pillow(tmp_path):
    files = {path.name: path.read_bytes() for path in SHARED.glob("public/*/*.jpg")}
    if not files:
        pytest.skip("../shared/public is absent")
    pixels = decode_each(tmp_path, files)
    assert pixels["monkey12.jpg"] is None
    del files["monkey12.jpg"]
    assert_each_equal(pixels, files, lambda data: np.asarray(ImageOps.exif_transpose(pillow(data))))
