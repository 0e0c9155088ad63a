"""Where the sizes that buckets need come from, and what happens if they are wrong."""

import io
import json
import struct
import tarfile
import zipfile
import zlib

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from PIL import Image

import feedline
from support import recipe, run, save_recipe

TALL, WIDE = (16, 8), (8, 16)
SIZES = [(40, 20), (20, 40), (20, 40), (42, 20), (20, 44), (20, 40)]
HOMES = [TALL if height > width else WIDE for height, width in SIZES]
NAMES = [f"{index}.png" for index in range(len(SIZES))]


def encode(size, kind="PNG", **options):
    pixels = np.random.default_rng(0).integers(0, 256, (*size, 3), dtype=np.uint8)
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, kind, **options)
    return file.getvalue()


def content(exif=True, **source):
    sampler = {"buckets": [TALL, WIDE], "group": 1}
    stages = [{"decode": {"exif": exif}}, "resize_to_bucket", {"batch": 1}]
    return {"source": source, "sampler": sampler, "stages": stages}


def buckets_of(data, **options):
    """By sample; None for a bad one."""
    fields = ("images", "indices", "valid")
    with feedline.Loader(content(**options), data=data, fields=fields) as loader:
        found = {i[0]: tuple(images.shape[2:]) if valid[0] else None for images, i, valid in loader}
    return [found[index] for index in sorted(found)]


def command(name, data, *more, **options):
    text = json.dumps(content(**options))
    return run(name, "-", "--data", data, *more, input=text)


def write_folder(folder, files):
    folder.mkdir(parents=True)
    for name, file in files.items():
        (folder / name).write_bytes(file)
    return folder


def write_shard(path, files):
    with tarfile.open(path, "w") as tar:
        for name, file in sorted(files.items()):
            member = tarfile.TarInfo(name)
            member.size = len(file)
            tar.addfile(member, io.BytesIO(file))
    return path


@pytest.fixture
def files():
    return {name: encode(size) for name, size in zip(NAMES, SIZES, strict=True)}


def with_late_chunk(png, chunk):
    framed = struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk))
    return png[:-12] + framed + png[-12:]


@pytest.mark.parametrize("packing", ["folder", "tar", "zip"])
def test_headers_give_the_upright_size_of_every_format(tmp_path, packing):
    size, turned = (150, 300), Image.Exif()
    turned[0x0112] = 6
    xmp = b'tiff:Orientation="6"'
    files = {
        "0.jpg": encode(size, "JPEG", exif=turned, icc_profile=bytes(300_000)),
        "1.jpg": encode(size, "JPEG", exif=turned, quality=95),
        "2.png": encode(size, exif=turned),
        "3.png": with_late_chunk(encode(size), b"eXIf" + turned.tobytes()[6:]),
        "4.webp": encode(size, "WEBP", exif=turned, quality=95),
        "5.webp": encode(size, "WEBP", quality=95),
        "6.png": encode(size),
        "7.bmp": encode(size, "BMP"),
        "8.ppm": encode(size, "PPM"),
        "a.png": with_late_chunk(encode(size), b"tEXtXML:com.adobe.xmp\0" + xmp),
        "b.webp": encode(size, "WEBP", xmp=xmp, quality=95),
        "c.avif": encode(size, "AVIF", exif=turned.tobytes(), speed=10),
    }
    assert min(map(len, files.values())) > 16 << 10
    members = {f"a/{name}": file for name, file in files.items()}
    if packing == "folder":
        data = write_folder(tmp_path / "data/a", files).parent
    elif packing == "tar":
        data = write_shard(tmp_path / "data.tar", members)
    else:
        with zipfile.ZipFile(data := tmp_path / "data.zip", "w", zipfile.ZIP_DEFLATED) as archive:
            for name, file in members.items():
                archive.writestr(name, file)
    assert buckets_of(data) == [TALL] * 5 + [WIDE] * 4 + [TALL] * 3
    assert buckets_of(data, exif=False) == [WIDE] * 12


def with_columns(kind, folder, files, sizes):
    """A dataset that states these sizes, and the columns that hold them."""
    heights, widths = zip(*sizes, strict=True)
    if kind == "shard":
        for index, (height, width) in enumerate(sizes):
            files[f"{index}.json"] = json.dumps({"width": width, "height": height}).encode()
        return write_shard(folder / "00000.tar", files), ["json.height", "json.width"]
    if kind == "table":
        table = pa.table({"image": list(files.values()), "w": widths, "h": heights})
        pq.write_table(table, folder / "data.parquet")
        return folder / "data.parquet", ["h", "w"]
    rows = [
        f"{n}, {(w and float(w)) or ''},{h or ''}" for n, (h, w) in zip(NAMES, sizes, strict=True)
    ]
    path = write_folder(folder / "data", files) / "list.csv"
    path.write_text("\r\n".join(["\ufefffile,w,h", *rows]))
    return path, ["h", "w"]


@pytest.mark.parametrize("kind", ["shard", "table", "list"])
def test_columns_are_used_and_a_wrong_size_is_a_bad_sample(tmp_path, files, kind):
    stated = [SIZES[0], (40, 20), (None, None), SIZES[3], (10, 22), SIZES[5]]
    data, columns = with_columns(kind, tmp_path, files, stated)
    assert buckets_of(data, size_columns=columns) == [HOMES[0], None, *HOMES[2:]]
    done = command("check", data, "--files", size_columns=columns)
    assert "is 20 high x 40 wide, but was listed as 40 high x 20 wide" in done.stdout
    assert "no sample has a label" in done.stdout


def test_columns_that_are_swapped_or_absent_are_refused(tmp_path, files):
    data, _ = with_columns("table", tmp_path, files, SIZES)
    for columns, words in [
        (["w", "h"], "wrong for 6 of 6 samples tried: they give 20 high x 40 wide"),
        (["width", "height"], "names the height's column and then the width's"),
        (["h"], "names the height's column and then the width's"),
        (["h", "breadth"], "'breadth'"),
    ]:
        assert words in command("check", data, size_columns=columns).stderr


def test_parts_share_the_columns_of_the_whole(tmp_path, files):
    data, columns = with_columns("shard", tmp_path, files, [SIZES[1], *SIZES[1:]])
    found = buckets_of(
        None, parts=[str(data), {"path": str(data), "limit": 6}], size_columns=columns
    )
    assert found == [None, *HOMES[1:]] * 2


def test_annotations_give_their_declared_size(tmp_path, files):
    stated = [(20, 40), *SIZES[1:]]
    images = [
        {"id": index, "file_name": name, "height": height, "width": width}
        for index, (name, (height, width)) in enumerate(zip(NAMES, stated, strict=True))
    ]
    box = {"id": 1, "image_id": 1, "category_id": 1, "bbox": [1, 1, 5, 5]}
    coco = {"images": images, "annotations": [box], "categories": [{"id": 1, "name": "a"}]}
    data = write_folder(tmp_path / "data", files) / "_annotations.coco.json"
    data.write_text(json.dumps(coco))
    assert buckets_of(data) == [None, *HOMES[1:]]


def test_an_unreadable_header_is_a_bad_sample_and_mending_it_refuses_the_state(tmp_path, files):
    data = write_folder(tmp_path / "data/a", files | {"3.png": b"no image"}).parent
    assert buckets_of(data) == [*HOMES[:3], None, *HOMES[4:]]
    assert "size cannot be read: 1, namely" in command("check", data).stderr
    with feedline.Loader(content(), data=data) as loader:
        state = loader.state_dict()
    (data / "a/3.png").write_bytes(files["3.png"])
    loader = feedline.Loader(content(), data=data)
    with loader, pytest.raises(feedline.Error, match="another dataset"):
        loader.load_state_dict(state)


def test_a_saved_listing_keeps_the_sizes_for_any_split_and_as_a_part(tmp_path, files):
    data, saved = write_folder(tmp_path / "data/a", files).parent, tmp_path / "saved"
    printed = command("index", data, "-o", saved, limit=2).stdout.split()[2]
    assert f"dataset {printed}" in command("check", data, limit=2).stdout
    (data / "a/0.png").write_bytes(files["1.png"])
    assert buckets_of(saved) == [None, *HOMES[1:]]
    parts = [str(data), str(saved)]
    assert buckets_of(None, parts=parts) == [WIDE, *HOMES[1:], None, *HOMES[1:]]
    assert "with another decode.exif" in command("check", saved, exif=False).stderr


def test_sizes_are_not_listed_or_fingerprinted_unless_the_sampler_needs_them(tmp_path, files):
    data = write_folder(tmp_path / "data/a", files).parent
    plain = save_recipe(tmp_path / "plain.json", recipe({"resize": [8, 8]}))
    printed = run("index", plain, "--data", data, "-o", tmp_path / "without").stdout.split()[2]
    assert "make it again with `feedline index`" in command("check", tmp_path / "without").stderr
    assert command("index", data, "-o", tmp_path / "with").returncode == 0
    assert f"dataset {printed}" in run("check", plain, "--data", tmp_path / "with").stdout
