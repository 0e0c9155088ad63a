"""Draws the dataset that a release's recipes read: twelve small pictures in every layout.

Only recording.py runs this. Encoders change, so the tests use the files that the release stored.
"""

import io
import json
import zipfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import tifffile
from PIL import Image, ImageDraw

from boxed import put, voc_object
from docs.guide_data import write_shard
from masks import save

COUNT = 12
CLASSES = ("disc", "kite", "wedge")
KEYPOINTS = [f"{side}_{number}" for number in range(5) for side in ("left", "right")]
SIZES = ((64, 96), (96, 64), (72, 72), (64, 80))  # a seek index needs 64 x 64


def encoded(image, kind="JPEG", **options):
    image.save(file := io.BytesIO(), kind, **options)
    return file.getvalue()


class Sample:
    """A gradient with two triangles on it."""

    def __init__(self, index):
        self.index, self.label = index, CLASSES[index % 3]
        self.name = f"{self.label}/{index:02}"
        self.height, self.width = SIZES[index % 4]
        self.boxes = [(4 + index, 6, 34 + index, 40), (30, 20 + index, 60, 50 + index)]
        self.triangles = [[x1, y2, (x1 + x2) / 2, y1, x2, y2] for x1, y1, x2, y2 in self.boxes]
        y, x = np.indices((self.height, self.width))
        self.ramp = 300 * x + 170 * y + index
        self.image = Image.fromarray(np.uint8(np.dstack([2 * x, 2 * y, x + y + 5 * index])))
        self.mask = Image.new("L", self.image.size)
        for number, triangle in enumerate(self.triangles, 1):
            ImageDraw.Draw(self.image).polygon(triangle, (240, 20 * index, 100 * number))
            ImageDraw.Draw(self.mask).polygon(triangle, number + index % 2)
        self.jpeg = encoded(self.image, quality=50, optimize=True, subsampling=index % 3)
        self.caption = f"{self.label} numéro {index}"


def write_folders(samples):
    for s in samples:
        large = s.image.resize((2 * s.width, 2 * s.height))
        files = {
            f"photos/{s.name}.jpg": s.jpeg,
            f"photos/{s.name}.txt": f"{s.caption}\nanother {s.label}\n",
            f"masks/{s.name}.png": encoded(s.mask, "PNG"),
            f"large/{s.name}.jpg": encoded(large, quality=20, optimize=True),
            f"depth/{s.name}.png": encoded(Image.fromarray(np.uint16(s.ramp)), "PNG"),
        }
        put(files)
    for s, ending in zip(samples, ("png", "gif", "bmp", "tif", "webp", "jpg"), strict=False):
        small = s.image.resize((16, 12))
        save(Path(f"formats/{s.name}.{ending}"), small, lossless=True, progressive=True)
        for folder in ("bands", "arrays"):
            Path(folder, s.label).mkdir(parents=True, exist_ok=True)
        bands = np.uint16(np.dstack([s.ramp[:20, :24] * band for band in range(1, 6)]))
        layout = {"photometric": "minisblack", "planarconfig": "contig", "tile": (16, 16)}
        tifffile.imwrite(f"bands/{s.name}.tif", bands, compression="zlib", predictor=True, **layout)
        np.save(f"arrays/{s.name}.npy", np.float32(bands[:8, :10, :2] / 2048 - 1))


def write_containers(samples):
    for shard in range(3):
        members = {}
        for s in samples[4 * shard : 4 * shard + 4]:
            facts = {"score": s.index / 8} if s.index % 4 else {}
            texts = {"cls": s.label, "txt": s.caption, "json": json.dumps(facts)}
            members[f"{s.index}.jpg"] = s.jpeg
            members |= {f"{s.index}.{ending}": text.encode() for ending, text in texts.items()}
        write_shard(f"shards/{shard}.tar", members)
    with zipfile.ZipFile("photos.zip", "w") as archive:
        for s in samples:
            method = zipfile.ZIP_DEFLATED if s.index % 2 else zipfile.ZIP_STORED
            archive.writestr(zipfile.ZipInfo(f"{s.name}.jpg"), s.jpeg, method)


def write_tables(samples):
    rows = [{"image": s.jpeg, "label": s.label, "text": s.caption, "id": s.index} for s in samples]
    table = pa.Table.from_pylist(rows)
    for number, codec in enumerate(("snappy", "zstd")):
        half = table.slice(number * COUNT // 2, COUNT // 2)
        pq.write_table(half, f"{number}.parquet", compression=codec, write_statistics=False)
    with pa.ipc.new_file("table.arrow", table.schema) as writer:
        writer.write_table(table, max_chunksize=5)
    lines = ["file,tags,site,patient\n"]
    for s in samples:
        site = ("north", "south", "north", "west")[s.index % 4]
        lines.append(
            f"photos/{s.name}.jpg,{s.label} {CLASSES[s.index // 4]},{site},{s.index // 2}\n"
        )
    put({"list.csv": "".join(lines)})


def write_coco(samples):
    images, objects = [], []
    for s in samples:
        image_id, size = 100 + s.index, [s.height, s.width]
        images.append({"id": image_id, "file_name": f"{s.name}.jpg"})
        for (x1, y1, x2, y2), triangle in zip(s.boxes, s.triangles, strict=True):
            runs = {"size": size, "counts": [x1 * s.height, 200, (s.width - x1) * s.height - 200]}
            points = [v for n in range(5) for v in (x1 + 0.125, y2 - n, 2, x2 - 1 / 3, y2 - n, 1)]
            is_crowd = len(objects) % 5 == 4
            objects.append(
                {
                    "id": len(objects),
                    "image_id": image_id,
                    "category_id": 3 + 2 * (len(objects) % 3),
                    "bbox": [x1, y1, x2 - x1, y2 - y1],
                    "iscrowd": int(is_crowd),
                    "segmentation": runs if is_crowd else [triangle],
                    "keypoints": points,
                }
            )
    categories = [
        {"id": 3 + 2 * number, "name": name, "keypoints": KEYPOINTS}
        for number, name in enumerate(CLASSES)
    ]
    content = {"images": images, "annotations": objects, "categories": categories}
    put({"coco.json": json.dumps(content)})


def write_yolo_and_voc(samples):
    put({"yolo/data.yaml": json.dumps({"train": "images", "val": "images", "names": CLASSES})})
    for s in samples:
        lines = [
            f"{s.index % 3} {(x1 + x2) / 2 / s.width} {(y1 + y2) / 2 / s.height} "
            f"{(x2 - x1) / s.width} {(y2 - y1) / s.height}\n"
            for x1, y1, x2, y2 in s.boxes
        ]
        objects = "".join(voc_object(s.label, box) for box in s.boxes)
        files = {
            f"yolo/images/{s.index}.jpg": s.jpeg,
            f"yolo/labels/{s.index}.txt": "".join(lines),
            f"voc/JPEGImages/{s.index}.jpg": s.jpeg,
            f"voc/Annotations/{s.index}.xml": f"<annotation>{objects}</annotation>",
        }
        put(files)


def draw_dataset():
    """In the working folder."""
    samples = [Sample(index) for index in range(COUNT)]
    for write in (write_folders, write_containers, write_tables, write_coco, write_yolo_and_voc):
        write(samples)
