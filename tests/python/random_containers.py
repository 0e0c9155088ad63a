"""Stores a RandomDataset in each container, and gives the `source` section that reads it."""

import csv
import io
import json
import tarfile
import zipfile

from random_datasets import CLASSES, IMAGE_FIELDS, KEYPOINTS, VALUE_FIELDS
from random_stages import Draws

SUFFIXES = {"photos": "jpg", "arrays": "npy", "tiffs": "tif"}
SIDE_FILES = {"caption": "txt", "blob": "bin"}  # the numbers are in a JSON file


class Containers:
    """A method that is named after a container writes it under `root`."""

    def __init__(self, dataset, root):
        self.dataset, self.samples, self.root = dataset, dataset.samples, root
        self.draws, self.suffix = Draws(f"containers {dataset.seed}"), SUFFIXES[dataset.files]
        self.values = [name for name in dataset.fields if name in VALUE_FIELDS]
        self.images = [name for name in dataset.fields if name in IMAGE_FIELDS]
        self.files = self.loose_files()
        for name, content in self.files.items():
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            (root / name).write_bytes(content)

    def file_name(self, sample):
        return f"{sample.name}.{self.suffix}"

    def record(self, sample):
        """The values as JSON holds them."""
        values = {name: sample.fields[name] for name in self.values}
        return {name: v.decode() if isinstance(v, bytes) else v for name, v in values.items()}

    def side_files(self, sample):
        record = self.record(sample)
        files = {SIDE_FILES[name]: record.pop(name).encode() for name in SIDE_FILES.keys() & record}
        return files | {"json": json.dumps(record).encode()}

    def in_side_files(self):
        return {name: {"from": SIDE_FILES.get(name, f"json.{name}")} for name in self.values}

    def further_images(self, sample):
        masks = {"masks": sample.mask} if sample.mask else {}
        return masks | {name: sample.fields[name] for name in self.images}

    def coco(self):
        images = [
            {"id": 100 + index, "file_name": self.file_name(s)} | s.size | self.record(s)
            for index, s in enumerate(self.samples)
        ]
        objects = [o | {"image_id": 100 + i} for i, s in enumerate(self.samples) for o in s.objects]
        points = {"keypoints": KEYPOINTS} if self.dataset.labels == "instances" else {}
        return {
            "images": images,
            "annotations": [each | {"id": number} for number, each in enumerate(objects)],
            "categories": [{"id": n, "name": name} | points for n, name in enumerate(CLASSES)],
        }

    def loose_files(self):
        files = {"coco.json": json.dumps(self.coco()).encode()} if self.dataset.has_objects else {}
        for sample in self.samples:
            beside = {self.suffix: sample.image} | self.side_files(sample)
            files |= {f"images/{sample.name}.{suffix}": data for suffix, data in beside.items()}
            further = self.further_images(sample)
            files |= {f"{name}/{sample.name}.png": data for name, data in further.items()}
        return files

    def in_folders(self, root):
        """The masks and the paired images."""
        fields = {name: {"folder": root / name, "suffix": ".png"} for name in self.images}
        return {"fields": fields} | ({"masks": root / "masks"} if self.dataset.has_masks else {})

    def folder(self, root=None):
        root = root or self.root
        source = self.in_folders(root)
        if self.dataset.has_objects:
            return source | {"path": root / "coco.json", "root": root / "images"}
        source["fields"] |= self.in_side_files()
        labels = {"label_from": "none"} if self.dataset.labels == "none" else {}
        return source | {"path": root / "images", "format": "tree"} | labels

    def zip(self):
        with zipfile.ZipFile(self.root / "all.zip", "w", compresslevel=1) as archive:
            for name, content in self.files.items():
                method = self.draws.choice([zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED])
                archive.writestr(name, content, method)
        return self.folder(self.root / "all.zip")

    def tar(self):
        for number, samples in enumerate([self.samples[:3], self.samples[3:]]):
            with tarfile.open(self.root / f"shard{number}.tar", "w") as archive:
                for sample in samples:
                    members = {self.suffix: sample.image} | self.side_files(sample)
                    members |= {f"{n}.png": data for n, data in self.further_images(sample).items()}
                    for suffix, content in (members | {"cls": sample.label.encode()}).items():
                        member = tarfile.TarInfo(f"{sample.name}.{suffix}")
                        member.size = len(content)
                        archive.addfile(member, io.BytesIO(content))
        return {
            "path": self.root / "shard{0..1}.tar",
            "columns": [self.suffix, *["cls"] * (self.dataset.labels == "classes")],
            "fields": self.in_side_files() | {n: {"from": f"{n}.png"} for n in self.images},
        } | ({"mask_column": "masks.png"} if self.dataset.has_masks else {})

    def label_cells(self, index, sample):
        if not self.dataset.has_objects:
            return {"label": sample.label} if self.dataset.labels == "classes" else {}
        keys = {"bbox": "bbox", "category": "category_id", "iscrowd": "iscrowd"}
        lists = {name: [each[key] for each in sample.objects] for name, key in keys.items()}
        return {"image_id": 100 + index} | sample.size | lists

    def table_options(self):
        if self.dataset.has_objects:
            return {"box_format": "xywh", "box_coordinates": "pixels", "classes": CLASSES}
        return {"columns": ["image", *["label"] * (self.dataset.labels == "classes")]}

    def list(self):
        rows = [
            {"image": self.file_name(s)} | self.label_cells(index, s) | self.record(s)
            for index, s in enumerate(self.samples)
        ]
        with (self.root / "list.csv").open("w", newline="", encoding="utf-8") as file:
            writer = csv.DictWriter(file, rows[0])
            writer.writeheader()
            writer.writerows(rows)
        paths = {"path": self.root / "list.csv", "root": self.root / "images"}
        return paths | self.in_folders(self.root) | self.table_options()

    def table(self, path):
        """With the bytes of every image in it, and the `source` for it at that path."""
        import pyarrow as pa  # which scripts/gpu-bundle lacks

        rows = [
            {"image": s.image} | self.label_cells(index, s) | s.fields | self.further_images(s)
            for index, s in enumerate(self.samples)
        ]
        masks = {"mask_column": "masks"} if self.dataset.has_masks else {}
        return pa.Table.from_pylist(rows), {"path": path} | masks | self.table_options()

    def parquet(self):
        import pyarrow.parquet as pq

        table, source = self.table(self.root / "table.parquet")
        pq.write_table(
            table,
            source["path"],
            row_group_size=self.draws.randint(2, 7),
            compression=self.draws.choice(["none", "snappy", "zstd"]),
            use_dictionary=self.draws.chance(),
            data_page_version=self.draws.choice(["1.0", "2.0"]),
        )
        return source

    def arrow(self):
        from pyarrow import ipc

        table, source = self.table(self.root / "table.arrow")
        with self.draws.choice([ipc.new_file, ipc.new_stream])(source["path"], table.schema) as out:
            out.write_table(table, max_chunksize=self.draws.randint(2, 7))
        return source


def stored_in(source, content):
    """The recipe, with the keys of `source` that say where its dataset and its fields are."""
    own, places = content["source"], source.get("fields", {})
    fields = {name: options | places.get(name, {}) for name, options in own["fields"].items()}
    return content | {"source": own | source | {"fields": fields}}
