"""Writes what a fuzz target starts from into the working folder: seeds/, words.dict, and any file
that its inputs name.

    seeds.py TARGET
"""

import io
import itertools
import json
import os
import re
import struct
import subprocess
import sys
import tarfile
import tempfile
import zipfile
from pathlib import Path
from unittest import mock

import cv2
import msgpack
import numpy as np
import tifffile
from PIL import Image, PngImagePlugin

from bmp_and_gif import bmp_file, gif_file
from random_datasets import RandomDataset
from random_recipes import recipes_for
from wire_client import PACKET, PACKET_VERSION, WireClient

ROOT = Path(__file__).resolve().parents[2]
RNG = np.random.default_rng(0)
LARGEST = 2**63 - 1


def saved(save, *arguments, **options):
    file = io.BytesIO()
    save(file, *arguments, **options)
    return file.getvalue()


def grid():
    for dtype, shape in itertools.product(["<f4", "<f8"], [(1, 1, 2), (3, 2, 2), (1, 2, 5, 2)]):
        for version in [(1, 0), (2, 0)]:
            array = RNG.uniform(-1, 1, shape).astype(dtype)
            yield saved(np.lib.format.write_array, array, version)


def recipe():
    np.save("grid.npy", RNG.uniform(-1.2, 1.2, (5, 7, 2)))
    Path("lines.txt").write_text("1\n2.5\n")
    for path in sorted(ROOT.glob("configs/*.yaml")):
        yield path.read_bytes()
        yield path.read_bytes() + b"\0batch.size=2\0dtype=float16\0sampler={repeats: 2}"
    for seed in range(21):
        for each in recipes_for(RandomDataset(seed)):
            yield json.dumps(each.content).replace('"', "").encode()
    for buckets in (b"[[8, 16], [16, 8]]", b"{area: [16, 16], step: 4, min_side: 8, max_side: 32}"):
        yield b"sampler: {buckets: %s}\nstages: [decode, resize_to_bucket, batch]" % buckets
    yield b"source: {classes: lines.txt}\nsampler: {weights: [1, 2]}\nstages: [decode, batch]"
    yield b"source: {fields: {a: {type: int64, missing: [1, 2]}}}\nstages: [decode, batch]"
    yield (
        b"source: {where: {a: [1, null]}, fields: {b: {type: text, missing: x}}, parts: [p,"
        b" {path: q, weight: 1, fields: {b: null}, split: {part: train, group: b}}]}\n"
        b"stages: [decode, batch]\0source.parts.0.weight=2"
    )
    yield b"stages: [decode, &f {flip: {p: 1/3}}, *f, resize: {id: r, size: 9}, batch]\0r.size.2=4"
    yield b"stages: [decode, one_of: {p: 0.5, branches: [invert, []]}, batch]\0one_of.p=1"


def field_values():
    yield b'a.b\0{"a": {"b": [1, 2.5, true]}, "n": NaN, "s": "\\u00e9\\""}'
    yield b's\0\xef\xbb\xbf{"s": "\\ud83d\\ude00", "s.t": null}\r\n'
    yield b's\0{"s": ["a\\n", null, "\\ud83d", ""]}'
    yield b"\0one\r\n \ntwo\r"
    yield from (
        b"\0" + value for value in [b"9223372036854775807", b"(1e-3, -inf)", b"1 2", b"\xc3\xa9"]
    )


def mask_table():
    yield from [b"{0: 255, 1-150: 0-149, 300-400: 7, default: 9}", b"[[0, 0, 0], '#80ff00']"]
    yield b'{"128,0,0": 1, "(0, 128, 0)": 2, colors: [1 2 3]}'
    for file in [b"64 128 64\tAnimal\n0 0 0\t\tVoid\n", b'name,r,g,b\n"a, b",1, 2, 3\n\n#0000ff\n']:
        yield b"colors.txt\0" + file
        yield b'{colors: colors.txt, "0,0,0": 255}\0' + file


def label_list():
    lists = [
        (0x00, 0, "a/1.jpg 0\ntwo words/b 2.png 6\n"),
        (
            0x00,
            0,
            'A title\n\nfile,breed\n"dogs/a, b.jpg",pug\nc.jpg,caf\u00e9\nd.jpg,cafe\u0301\n',
        ),
        (0x00, 4, "id;age;weight\n000123;2,5;11\n000124;1e3;-7\n"),
        (0x00, 0, ",image,label\n0,a.jpg,3.0\n1,b.jpg,1\n"),
        (0x00, 0, "a.jpg\nb\\c.jpg\n"),
        (0x00, 8, "a.jpg\ta.png\t1\nb.jpg\tb.png\t2\n"),
        (0x28, 1, "# notes\nlabel,image\ncat,a.jpg\ndog,b.jpg\n"),
        (0x8F, 0, "0.5|a.jpg|1\n2|b.jpg|0\n"),
        (0xF0, 0, "a.jpg,1\nb.jpg,0\n"),
        (0x00, 16, 'file,text,label\na.jpg,"see ""cat.jpg"",\nhere",1\nb.jpg,,0\n'),
        (0x00, 64, "file,label,fold\na.jpg,1,0.0\nb.jpg,0,5e-01\nc.jpg,1,False\n"),
        (0x00, 64, "fold\n0,1,a.jpg\n"),
        (0x00, 96, "file,class\na.jpg,cafe\u0301\nb.jpg,dog\n"),
        (0x00, 192, "file,label,patient\na.jpg,1,p1\nb.jpg,0,p2\nc.jpg,0,p1\n"),
        (0x00, 48, "a.jpg\t1\tone, two\nb.jpg\t0\n"),
    ]
    for first, second, text in lists:
        yield bytes([first, second, 0]) + text.encode()
    cells = [
        (0x01, 'file,tags\na.jpg,cat|dog\nb.jpg,\nc.jpg,"[""cat"", ""owl""]"\n'),
        (0x02, "a.jpg 0 3\nb.jpg 1\nc.jpg\n"),
        (0x04, "file,dent,rust\na.jpg,1.0,\nb.jpg,NA,-1\n"),
        (0x08, "a.jpg,\nb.jpg,cat\n"),
        (0x10, "a.jpg,cat 1 2\nb.jpg,dog 3 4\n"),
        (0x20, "/cat/a.jpg\nx/dog/b.jpg\n"),
    ]
    for third, text in cells:
        yield bytes([0, 0, third]) + text.encode()


def class_file():
    files = [
        "cat\ntench, Tinca tinca\n",
        "id,name\n1,stop\n0,turn left\n",
        'name;size\n"a;b";1\n',
        "/a/alley 0\n/b/big barn 1\n",
        "n01 tench, Tinca tinca\nn02 crane\nn03 crane\n",
        "007\tcat\n8\tdog\n",
    ]
    for columns, text in enumerate(files):
        yield bytes([columns]) + text.encode()


def image_glob():
    yield from [b"photos/**/*.jpg", b"{cat,{dog,owl}}/*/?.{jpg,png}", b"/a/[b-d]at/./**/**"]


def annotation():
    """The first byte picks the format."""
    head, box = bytes([4, 3, 0, 1, 7, 0, 0, 0]), bytes([0, 2, 4, 6, 8])
    yield b"\0" + head + b"\2\4" + box
    yield b"\1" + head + b"\2\0" + box + bytes([1, 2, 1, 2, 4, 6, 8])
    yield b"\1" + head + b"\2\1\3" + struct.pack("<4d", 0.1, 0, 1 / 3, 2) + bytes([0, 2, 5, 7])
    yield b"\6" + head + b"\2id\2" + box + bytes([2, 0, 2, 4])


def coco():
    """The first byte picks the options."""
    Path("a.jpg").touch()
    shapes = [
        {"bbox": [0, 0.5, 2.25, 1e1], "segmentation": [[0, 0, 1.5, 2, -3, 1]], "area": np.nan},
        {"segmentation": {"size": [3, 4], "counts": [5, 2, 5]}, "iscrowd": 1, "ignore": True},
        {"segmentation": {"size": [3, 4], "counts": "5210"}, "keypoints": [1, 2, 2, 0, 0, 0]},
    ]
    for number, flags in itertools.product([1, "x"], [0, 3, 12, 48, 68, 128]):
        image = {"id": number, "file_name": "a.jpg", "width": 4, "height": 3, "meta": {"key": [1]}}
        content = {
            "images": [image, {"id": 2**63, "coco_url": "val/b.jpg", "meta": {"key": ["t"]}}],
            "annotations": [
                *(shape | {"id": 5, "image_id": number, "category_id": 1} for shape in shapes),
                {"image_id": number, "caption": "\u00e9\\"},
            ],
            "categories": [
                {"id": 0, "name": "b", "supercategory": "none"},
                {"id": 1, "name": "a", "supercategory": "b", "keypoints": ["LEye", "REye"]},
            ],
        }
        yield bytes([flags]) + json.dumps(content).encode()


def listing():
    for path in sorted((ROOT / "tests/c/pipeline/dataset/stored").glob("*.listing")):
        for flags in (0, 1, 3, 5):
            yield bytes([flags]) + path.read_bytes()


def shard(flags, members, form=tarfile.USTAR_FORMAT):
    """`members` gives the bytes of each file, the target of a hard link, or None for a folder."""
    file, records = io.BytesIO(), b""
    with tarfile.open(fileobj=file, mode="w", format=form) as tar:
        for name, value in members.items():
            info = tarfile.TarInfo(name)
            if isinstance(value, bytes):
                info.size = len(value)
                kind, text = 0, value if name.endswith(".cls") else b""
            elif value:
                info.type, info.linkname, kind, text = tarfile.LNKTYPE, value, 2, value.encode()
            else:
                info.type, kind, text = tarfile.DIRTYPE, 1, b""
            records += struct.pack("=3q", kind, tar.offset + tarfile.BLOCKSIZE, info.size)
            records += name.encode() + b"\0" + text + b"\0"
            tar.addfile(info, io.BytesIO(value) if kind == 0 else None)
        end = tar.offset + tarfile.BLOCKSIZE
    return bytes([flags]) + file.getvalue()[:end] + b"<index>" + records


def shards():
    folders = {"top": None, "top/cat/a.jpg": b"a", "top/dog/b.png": "top/cat/a.jpg", "._c": b""}
    keys = {"1.jpg": b"a", "1.cls": b"3", "2.cls": b"0", "2.jpg": b"b"}
    for flags in (0, 1, 2, 4):
        yield shard(flags, folders)
        yield shard(flags, keys)
        yield shard(flags, {"cat_1.jpg": b"a", "cat_\u00e9.jpg": b"b"}, tarfile.PAX_FORMAT)
    yield shard(64, {**keys, "1.json": b"{}"})
    yield shard(130, {**keys, "1.json": b'{"score": 1}', "2.json": b'{"a": [], "score": "2"}'})
    yield shard(64, {**folders, "top/cat/a.json": b"{}"})
    yield shard(8, {"d/1.jpg": b"a", "d/1.cls": b"cat", "d/1.seg.png": b"m"}, tarfile.GNU_FORMAT)


def parquet():
    import pyarrow as pa
    import pyarrow.parquet as pq

    few = [b"one", None, b"", b"two" * 30, b"one", *[None] * 9, RNG.bytes(70)]
    long = [b"ab" * 20000, b"cde" * 20000, b"f"]  # more than one of snappy's blocks
    codecs = ["NONE", "SNAPPY", "ZSTD"]
    for codec, version, has_dictionary in itertools.product(codecs, ["1.0", "2.0"], [False, True]):
        for values in [few, long] if codec != "NONE" else [few]:
            options = {"data_page_version": version, "use_dictionary": has_dictionary}
            options |= {"compression": codec, "write_batch_size": 8, "data_page_size": 1}
            file = saved(
                lambda out, v=values, o=options: pq.write_table(pa.table({"a": v}), out, **o)
            )
            size = pq.read_metadata(io.BytesIO(file)).row_group(0).column(0).total_compressed_size
            yield bytes([codecs.index(codec), 1, len(values)]) + file[4 : 4 + size]


def zipped(members, method, system=3):
    """`members` gives the bytes of each file, or the target of a link."""
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        for name, value in members.items():
            info = zipfile.ZipInfo(name)
            info.create_system = system
            info.external_attr = (0o120000 if isinstance(value, str) else 0) << 16
            archive.writestr(info, value, method)
    return file.getvalue()


def zip_file():
    tree = {"top/cat/a.jpg": b"a" * 40, "top/cat/a.txt": b"t", "top/dog/": b""}
    links = {"top/dog/b.png": "../cat/a.jpg", "top/bird": "cat", "masks/cat/a.png": b"m"}
    rows = {"top/l.csv": b"cat/a.jpg,cat\n/b.jpg,dog\nd.zip/c.jpg,dog\n"}
    for flags, members in [(0, tree), (36, tree), (9, tree | links), (2, tree | rows), (16, rows)]:
        for method in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            yield bytes([flags]) + zipped(members, method)
    with mock.patch.object(zipfile, "ZIP64_LIMIT", 0):
        yield b"\0" + zipped(tree, zipfile.ZIP_STORED)
    windows = zipped({"caf?\\a.jpg": b"a", "dog\\b.jpg": b"b"}, zipfile.ZIP_STORED, system=0)
    yield b"\0MZ" + windows.replace(b"caf?", b"caf\x82")


def picture_files():
    noise = Image.fromarray(RNG.integers(0, 256, (9, 13, 4), dtype=np.uint8))
    few_colours = noise.convert("RGB").quantize(4)
    modes = {"BMP": "1 L P RGB RGBA", "GIF": "L P", "PPM": "1 L I RGB", "WEBP": "RGB RGBA"}
    modes |= {"PNG": "1 L LA P I;16 RGB RGBA", "JPEG": "L RGB CMYK", "AVIF": "L RGB RGBA"}
    for form, names in modes.items():
        for mode in names.split():
            source = noise.convert("L") if mode == "I;16" else noise
            yield saved((few_colours if mode == "P" else source.convert(mode)).save, form)
    yield saved(few_colours.resize((20, 20)).save, "GIF", transparency=1, comment="c")
    yield saved(noise.convert("RGB").resize((40, 36)).save, "JPEG", progressive=True, quality=20)
    yield saved(noise.save, "WEBP", save_all=True, append_images=[noise.rotate(90)], lossless=True)
    for orientation, form in zip(range(2, 9), itertools.cycle(["JPEG", "PNG", "WEBP", "AVIF"])):
        exif = Image.Exif()
        exif[0x0112] = orientation
        yield saved(noise.convert("RGB").save, form, exif=exif)
    yield from [b"P1 3 2 010 110", b"P2 # c\n2 2 1000 0 5 999 1000\n", b"P3 1 2 7 1 2 3 4 5 6\n"]
    yield b"BM" + struct.pack("<I4x2I4H", 0, 32, 12, 2, 2, 1, 1) + bytes(range(14))
    fields = struct.pack("<I4x2I2i2HI20x3I", 0, 66, 40, 2, -2, 1, 16, 3, 0xF800, 0x7E0, 0x1F)
    yield b"BM" + fields + bytes(range(8))
    for bits, compression in [(8, 1), (4, 2)]:
        runs = b"\3\x12\0\0\0\4\1\2\3\1\0\2\1\1\2\x31\0\1"
        yield bmp_file((6, 3), bits, runs, compression=compression, palette=RNG.bytes(16))
    yield gif_file(RNG.integers(0, 4, (9, 13)), bits=2, place=(2, 3), interlaced=True)
    yield saved(noise.save, "AVIF", subsampling="4:2:2", range="limited", alpha_premultiplied=True)
    yield saved(noise.save, "AVIF", subsampling="4:4:4", save_all=True, append_images=[noise])
    deep = RNG.integers(0, 1 << 10, (9, 13, 4), dtype=np.uint16)
    yield cv2.imencode(".avif", deep, [cv2.IMWRITE_AVIF_DEPTH, 10])[1].tobytes()
    xmp = '<tiff:Orientation>6</tiff:Orientation> tiff:Orientation="3"'
    for form in ["JPEG", "WEBP", "AVIF"]:
        yield saved(noise.convert("RGB").save, form, xmp=xmp.encode())
    for is_compressed in [False, True]:
        texts = PngImagePlugin.PngInfo()
        texts.add_itxt("XML:com.adobe.xmp", xmp, zip=is_compressed)
        texts.add_text(
            "Raw profile type exif", f"\nexif\n32\n{exif.tobytes().hex()}", is_compressed
        )
        yield saved(noise.save, "PNG", pnginfo=texts)


def array_files():
    noise = RNG.integers(0, 256, (19, 21, 3), dtype=np.uint8)
    image, planes = Image.fromarray(noise[:9, :13]), noise.transpose(2, 0, 1)
    codings = {"1": "group3 group4 raw", "P": "packbits", "YCbCr": "jpeg", "CMYK": "tiff_lzw"}
    for mode, names in (codings | {"RGBA": "zstd", "LA": "lzma"}).items():
        for name in names.split():
            yield saved(image.convert(mode).save, "TIFF", compression=name, tiffinfo={274: 6})
    yield saved(image.convert("F").save, "TIFF", compression="tiff_lzw", tiffinfo={317: 3})
    tiled = {"tile": (16, 16), "compression": "zlib", "predictor": True, "byteorder": ">"}
    yield saved(tifffile.imwrite, planes.astype("u2"), photometric="rgb", bigtiff=True, **tiled)
    yield saved(tifffile.imwrite, noise.astype("u2"), rowsperstrip=4)
    yield saved(tifffile.imwrite, noise[:5], photometric="minisblack")
    yield saved(tifffile.imwrite, planes, imagej=True, metadata={"axes": "CYX"})
    sparse = {"shape": (16, 32), "dtype": "u1", "extratags": [(42113, "s", 0, "7")]}
    yield saved(tifffile.imwrite, iter([noise[:16, :16, 0], None]), tile=(16, 16), **sparse)
    for array in [
        noise,
        planes.astype(">u2", order="F"),
        noise[..., 0] > 9,
        planes[:1].astype("i4"),
    ]:
        yield saved(np.save, array)


def images():
    files = itertools.chain(picture_files(), array_files())
    for file, flags in itertools.product(files, [0, 1, 4, 8, 24, 40]):
        yield bytes([flags]) + file


def png_rows():
    for form, flags in itertools.product(range(9), [0, 1, 4, 12, 18]):
        yield bytes([flags, form, 20, 30, 100]) + RNG.bytes(40) + bytes(13)


def record_file():
    slots = b"".join(struct.pack("<Q", 1 << 40 | place) for place in range(0, 1 << 17, 1 << 11))
    for limit, head in itertools.product([1 << 20, 1 << 40], [0, 1 << 20, (14 << 40) - 16]):
        yield struct.pack("<8s3q", b"FLRECORD", 1, limit, head).ljust(4096, b"\0") + slots


def seek_index():
    subprocess.run(["../../tests/fuzz/seed_jpegs"], check=True)
    for path in sorted(Path().glob("seed-*.jpg")):
        yield path.read_bytes()
        path.unlink()


def message(kind, **keys):
    return msgpack.packb({"v": 1, "type": kind, **keys})


def conversation(*frames):
    return b"\xc1\xc1".join(frames)


def requests():
    first = {"id": 1, "seed": 0, "epoch": 0, "start": 0, "count": 2}
    get, stats = message("get", **first), message("stats")
    yield conversation(get, stats, message("hello", recipe="s"), message("pong"))
    yield conversation(message("hello"), get, get, message("cancel", id=1), message("bye"), get)
    fields = ["paths", "matrices", "source_sizes", "labels"]
    yield conversation(message("hello"), message("get", **first, fields=fields), get)
    for number in (1, 300, 70000, 2**40, LARGEST):
        hello = message("hello", recipe="r", name="n", slot_socket=1, slot_secret=2)
        far = dict.fromkeys(["id", "seed", "epoch", "start", "rank", "world_size"], number)
        far = message("get", **far, count=3, slot=True, waited_ns=number)
        many = message("get", **first | {"count": number})
        yield conversation(hello, message("list", start=number - 1, count=number))
        yield conversation(hello, message("get_labels", start=number - 1, count=number))
        yield conversation(hello, far, message("ping", waited_ns=number), stats, many, hello, get)


def replies():
    tensors = [
        {"name": "images", "dtype": "float16", "offset": 0, "shape": [2, 1, 2]},
        {"name": "valid", "dtype": "bool", "offset": 10, "shape": [2]},
    ]
    chunks = [message("chunk", id=1, offset=0), b"12345", message("chunk", id=1, offset=5)]
    for length, last_batch in [(40, "drop"), (2**40, "partial"), (LARGEST, "pad")]:
        offer = {"length": length, "samples": length, "seed": 0, "batch_size": 2}
        offer |= {"dataset_fingerprint": 2**63, "recipe_fingerprint": 1, "classes": [b"a", b"b"]}
        welcome = message("welcome", **offer, last_batch=last_batch)
        batch = message("batch", id=1, slot=False, tensors=tensors)
        yield conversation(welcome, batch, *chunks, b"6789012", message("pong"), welcome)
    yield conversation(message("batch", id=1, slot=True, tensors=tensors), message("stranger"))
    yield conversation(message("labels", start=0, labels=bytes(16)))
    yield conversation(message("paths", start=0, paths=[b"a/1.jpg", b"\xff"]))
    yield conversation(message("report", json="{}"), message("later", more=[1.5, None, {}]))
    yield conversation(*(message("error", id=i, status="io", message="m") for i in (1, 0)))


def state():
    for number, ended in [(0, False), (999, False), (2**62, True)]:
        cursor = dict.fromkeys(["seed", "epoch", "position"], number)
        prints = {"dataset": "0123456789abcdef", "recipe": "f" * 16}
        yield json.dumps({"version": 1, **prints, **cursor, "ended": ended}).encode()
        yield f"s{number}-e{number}-p{number // 2}-n64{'-00000000' * ended}".encode()


def tables():
    for flags, label in itertools.product([0, 0x14, 0x28], ["a", 1, 0.5, [0, 1], ["a"], None]):
        row = {"file_name": "a.jpg", "label": label, "meta": {"label": label, "key": "\u00e9"}}
        yield bytes([flags]) + f"{json.dumps(row)}\r\n".encode() * 2
    yield b'\x01file_name,label,text\na.jpg,1,"a ""b"""\nb.jpg,0,\n'
    column = {"classes": ["a"], "is_image": True, "is_large": False, "omission": ""}
    footer = {
        "error": "",
        "columns": [column | {"name": "image", "type": "bytes"}],
        "files": [{"path": "words.dict", "format": "Arrow", "bulk": [[0, 1]]}],
        "batches": [{"rows": 1, "file": -1, "cells": [{"sizes": 8, "texts": 40, "extents": 16}]}],
    }
    about = Path("words.dict").stat()
    footer["files"][0] |= {"size": about.st_size, "modified": about.st_mtime_ns}
    text = json.dumps(footer).encode()
    arrays = struct.pack("<4q", 5, 0, 0, 1) + b"a.jpg"
    yield b"\x02\x89FLCOLS1" + arrays + text + struct.pack("<q", len(text))


def table_boxes():
    for flags, label in itertools.product([0, 0x09, 0x16, 0x60], ["a", 1]):
        box = [0.5, 0.5, 0.25, 0.25] if flags & 4 else [1, 2, 30.5, 40]
        lists = {"bbox": [box], "category": [label], "iscrowd": [0]}
        for objects in lists, [{"bbox": box, "label": label}]:
            row = {"image": "a.jpg", "objects": objects, "labels": [label], "image_id": label}
            rows = [row | {"width": 50, "height": 60}, {"image": "b.jpg", "objects": None}]
            yield bytes([flags]) + "\n".join(map(json.dumps, rows)).encode()


def voc():
    box = "<bndbox><xmin>1</xmin><ymin>2.5</ymin><xmax>30</xmax><ymax>4e1</ymax></bndbox>"
    xml = (
        "<annotation><filename>a\\b.jpg</filename><size><width>50</width><height>60</height></size>"
        f"<object><name>\u00e9</name><difficult>1</difficult>{box}<part><name>b</name>{box}</part>"
        "</object></annotation>"
    )
    yield xml.encode("latin-1")
    yield ("<!DOCTYPE a>" + xml).encode()
    for encoding in "utf-8", "utf-16", "cp1252", "gb18030":
        yield f'<?xml version="1.0" encoding="{encoding}"?>{xml}'.encode(encoding)


def yolo():
    """The first byte picks the parser."""
    yield b"\0classes = 2\r\ntrain = data/a.txt\n# b\nnames = data\\obj.names\fa\nb\n"
    yield b"\1path: s3://a/b/./c\ntrain: [../a, ./b.txt]\nval: c\ntest:\nnc: 2\nnames: [a, b]"
    yield b"\1path: ..\ntrain: ../a\nnames: {5: a, 1: b}\nkpt_shape: [2, 3]\nflip_idx: [1, 0]"
    yield b"\2" + b"0 .5 .5 .2 .2\r\n5 1e-1 0 1 1\n" * 2
    yield b"\2\xef\xbb\xbf1 0 0 1 0 1 1\n"
    yield b"\x061 .5 .5 1 1 .1 .2 2 0 0 0"
    yield b"\x0e1 .5 .5 1 1 .1 .2 -1 -1"


def remote():
    """The first byte picks the parser."""
    yield b'\0HTTP/1.1 206 OK\r\nContent-Range: bytes 0-99/1000\r\nETag: W/"a"'
    yield b"\0HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\nLast-Modified: today"
    yield (
        b"\1<ListBucketResult><IsTruncated>true</IsTruncated><Contents><Key>a+%2B</Key><Size>1</Size>"
        b"<ETag>&quot;a&quot;</ETag></Contents><CommonPrefixes><Prefix>b/</Prefix></CommonPrefixes>"
        b"<NextContinuationToken>c</NextContinuationToken><EncodingType>url</EncodingType>"
        b"</ListBucketResult>"
    )
    yield b"\1<Error><Code>A</Code><Message>b</Message><Region>c</Region></Error>"
    yield b"\2[profile 'p']\nregion=a # b\ns3=\n region: c\ncredential_process=d\n[p]\nrole_arn=e"
    keys = {"Version": 1, "AccessKeyId": "a", "SecretAccessKey": "b", "SessionToken": "c"}
    yield b"\3" + json.dumps({**keys, "Expiration": "2031-01-31T12:00:00.5+01:00"}).encode()
    yield b"\4https://me:pw@example.invalid:1/a%20b/%zz c?id=1&sig=2"
    yield b"\4s3://bucket/a/../b//c +d"


def packet_recipes():
    """They have every op that has a kernel, and small results, so that packets run quickly."""
    small, grid = {"random_resized_crop": {"size": [20, 28]}}, str(Path("grid.npy").resolve())
    modes = ["nearest", "nearest_exact", "bilinear", "bicubic"]
    warps = [
        {"mode": "nearest", "padding_mode": "border"},
        {"mode": "bilinear", "padding_mode": "reflection"},
        {"mode": "bicubic"},
    ]
    pixels = [
        [small, "flip"],
        [{"random_resized_crop": {"size": 24, "mode": ["bicubic", "lanczos", "area"]}}],
        [{"random_resized_crop": {"size": 24, "mode": modes, "antialias": False}}],
        [{"random_crop": {"size": 24, "padding": 9}}, {"flip": {"axis": "vertical", "p": 1}}],
        ["quarter_turn", "transpose", small, "hsv_shift", "rgb_shift", "channel_shuffle"],
        [small, {"color_jitter": {"contrast": 0.5, "saturation": 0.5, "hue": 0.2}}],
        [small, "equalize", "autocontrast", "invert", {"sharpness": [0, 2]}, {"gaussian_blur": 5}],
        *([small, {"grid_sample": warp | {"rotate": 20}}, {"center_crop": 18}] for warp in warps),
        [small, {"grid_sample": {"elastic": 2, "lens": 0.2, "perspective": 0.3}}],
        [{"grid_sample": {"grid": grid}}],
        [{"views": [{"count": 2, "stages": [small]}, {"center_crop": 12}]}],
    ]
    batch = ["normalize", {"batch": {"size": 2}}]
    for stages in pixels:
        yield {"stages": ["decode", *stages, *batch]}
    erased = ["normalize", {"erase": {"noise": True, "p": 1}}]
    for ending in [
        [*erased, {"batch": {"dtype": "float16", "layout": "nhwc", "pad_to": [24, 32]}}],
        [{"erase": {"p": 1}}, "batch", {"mix": {"cutmix": 1, "partner": "reverse"}}],
        [*batch, {"mix": {"mixup": 1}}],
        [*erased, "batch", {"patchify": {"size": 2, "merge": 2, "frames": 2}}],
        [{"clahe": {"p": 0.5}}, *batch],
    ]:
        yield {"stages": ["decode", small, *ending]}
    yield {"stages": [{"decode": {"channels": 1}}, {"random_resized_crop": 40}, *batch]}
    # These enlarge, as a row would otherwise travel finished.
    cut, larger = {"center_crop": 6}, {"resize": {"size": [24, 20], "mode": "bicubic"}}
    turned = [{"quarter_turn": {"p": 1}}, {"pad": 2}, {"grid_sample": {"rotate": 20, "fill": 9}}]
    for decode, *stages in [
        [{"dtype": "uint16"}, *turned, {"erase": {"p": 1}}, "batch", {"mix": {"cutmix": 1}}],
        [{"dtype": "float32", "channels": [2, 1, 0, 0, 1]}, *turned, *batch],
        [{"channels": [0, 1]}, *erased, "batch", {"patchify": {"size": 2}}],
    ]:
        yield {"stages": [{"decode": decode}, cut, larger, *stages]}
    for joining in {"mosaic": {"size": 48}}, "mixup", "copy_paste":
        source = {"path": "images/objects.json"}
        yield {"source": source, "stages": ["decode", {"resize": [48, 48]}, joining, *batch]}
    yield {
        "source": source,
        "stages": [{"decode": {"dtype": "uint16"}}, cut, larger, "mixup", *batch],
    }


def write_packet_images(folder):
    """JPEG files that are just large enough to travel coded, and smaller PNG files."""
    (folder / "a").mkdir(parents=True, exist_ok=True)
    names = [f"a/{number}.{'png' if number % 3 == 2 else 'jpg'}" for number in range(6)]
    for number, name in enumerate(names):
        coarse = Image.fromarray(RNG.integers(0, 256, (4, 4, 3), dtype=np.uint8))
        image = coarse.resize((21, 18) if "png" in name else (70, 64), Image.BICUBIC)
        image = image.convert("L") if number == 3 else image
        image.save(folder / name, quality=20, subsampling=(2, 0, 0, 0, 1, 0)[number])
    shape = {"category_id": 1, "bbox": [2, 2, 12, 12], "segmentation": [[2, 2, 14, 2, 8, 14]]}
    objects = {
        "images": [{"id": number, "file_name": name} for number, name in enumerate(names)],
        "annotations": [shape | {"id": number, "image_id": number} for number in range(6)],
        "categories": [{"id": 1, "name": "a"}],
    }
    (folder / "objects.json").write_text(json.dumps(objects))


def packet():
    """What a daemon really sends."""
    np.save("grid.npy", RNG.uniform(-1.2, 1.2, (24, 24, 2)))
    write_packet_images(Path("images"))
    recipes = [Path(f"{number}.yaml") for number, _ in enumerate(packet_recipes())]
    for path, content in zip(recipes, packet_recipes(), strict=True):
        path.write_text(json.dumps({"device": "trainer", "source": {"path": "images"}} | content))
    with tempfile.TemporaryDirectory() as folder:
        endpoint = f"ipc://{folder}/socket"
        command = ["../../feedline", "serve", *recipes, "--bind", endpoint]
        daemon = subprocess.Popen(command, env=os.environ | {"XDG_CACHE_HOME": folder})
        try:
            with WireClient(endpoint) as client:
                for path, start in itertools.product(recipes, (0, 2, 4, 5)):
                    client.hello(recipe=path.stem, packet_version=PACKET_VERSION, work_area=1 << 20)
                    yield client.get(start, 2, packet=True, fields=["images"])[PACKET].tobytes()
        finally:
            daemon.terminate()
            daemon.wait()


def words(target):
    """The names of the target's format, from the page that describes it."""
    page = {"recipe": "stages", "requests": "protocol", "replies": "protocol"}.get(target)
    text = (ROOT / "docs/reference" / f"{page}.md").read_text() if page else ""
    return sorted({"\\x00", *re.findall(r"(?<=`)\w+(?=`)|(?<=## )\w+", text, re.ASCII)})


def main(target):
    Path("words.dict").write_text("".join(f'"{word}"\n' for word in words(target)))
    Path("seeds").mkdir(exist_ok=True)
    for number, seed in enumerate(globals()[target]()):
        Path("seeds", str(number)).write_bytes(seed)


if __name__ == "__main__":
    main(*sys.argv[1:])
