"""Stores a class tree in the ways that teams do, each with the library that they would use."""

import csv
import json
import os
import shutil
import zipfile

os.environ["HF_HUB_OFFLINE"] = os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"

import datasets
import duckdb
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
from torchvision.datasets import ImageFolder

datasets.disable_progress_bars()


class Store:
    """Each method of WAYS writes into `folder`, and returns what `data=` then takes."""

    def __init__(self, tree, folder):
        self.tree, self.folder = tree, folder
        self.images = ImageFolder(tree)
        self.paths = [path for path, _ in self.images.samples]
        self.names = [os.path.relpath(path, tree) for path in self.paths]
        self.labels = self.images.targets

    def contents(self):
        return [(self.tree / name).read_bytes() for name in self.names]

    def arrow_table(self):
        return pa.table({"image": self.contents(), "label": self.labels})

    def dataset(self):
        """With the images' bytes in it, as one from the Hub has them."""
        pairs = zip(self.contents(), self.names, strict=True)
        images = [{"bytes": content, "path": os.path.basename(name)} for content, name in pairs]
        features = {
            "image": datasets.Image(),
            "label": datasets.ClassLabel(names=self.images.classes),
        }
        columns = {"image": images, "label": self.labels}
        return datasets.Dataset.from_dict(columns, datasets.Features(features))

    def rows(self):
        pairs = zip(self.names, self.labels, strict=True)
        return [{"file_name": name, "label": label} for name, label in pairs]

    # In memory

    def pairs(self):
        return self.images.samples

    def image_folder(self):
        return self.images

    def pandas_paths(self):
        classes = [self.images.classes[label] for label in self.labels]
        return pd.DataFrame({"path": self.paths, "class": classes})

    def polars_paths(self):
        return pl.DataFrame({"path": self.paths, "label": self.labels})

    def polars_bytes(self):
        return pl.from_arrow(self.arrow_table())

    def dataset_from_disk(self):
        return datasets.load_from_disk(str(self.saved_dataset()))

    def dataset_from_parquet(self):
        file, cache = self.parquet_by_datasets(), self.folder / "cache"
        return datasets.Dataset.from_parquet(str(file), cache_dir=str(cache))

    def dataset_of_paths(self):
        dataset = datasets.Dataset.from_dict({"image": self.paths, "label": self.labels})
        return dataset.cast_column("image", datasets.Image())

    # Files

    def saved_dataset(self):
        self.dataset().save_to_disk(self.folder / "saved", num_shards=3)
        return self.folder / "saved"

    def arrow_file(self):
        table = self.arrow_table()
        with pa.ipc.new_file(self.folder / "table.arrow", table.schema) as writer:
            writer.write_table(table, max_chunksize=16)
        return self.folder / "table.arrow"

    def parquet_by_datasets(self):
        self.dataset().to_parquet(self.folder / "datasets.parquet")
        return self.folder / "datasets.parquet"

    def parquet_by_pyarrow(self, **options):
        pq.write_table(self.arrow_table(), self.folder / "pyarrow.parquet", **options)
        return self.folder / "pyarrow.parquet"

    def parquet_version_2(self):
        return self.parquet_by_pyarrow(data_page_version="2.0", row_group_size=16)

    def parquet_by_polars(self):
        self.polars_bytes().write_parquet(self.folder / "polars.parquet")
        return self.folder / "polars.parquet"

    def parquet_by_duckdb(self):
        duckdb.from_arrow(self.arrow_table()).write_parquet(str(self.folder / "duckdb.parquet"))
        return self.folder / "duckdb.parquet"

    def parquet_of_paths(self):
        self.pandas_paths().to_parquet(self.folder / "paths.parquet")
        return self.folder / "paths.parquet"

    def parquet_folder(self):
        dataset = self.dataset()
        for number in range(3):
            name = f"hub/data/train-{number:05}-of-00003.parquet"
            (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
            dataset.shard(3, number).to_parquet(self.folder / name)
        return self.folder / "hub"

    def parquet_glob(self):
        return self.parquet_folder() / "data" / "train-*.parquet"

    def json_lines(self):
        self.pandas_paths().to_json(self.folder / "rows.jsonl", orient="records", lines=True)
        return self.folder / "rows.jsonl"

    def _image_folder(self):
        shutil.copytree(self.tree, self.folder / "imagefolder" / "images")
        rows = [row | {"file_name": f"images/{row['file_name']}"} for row in self.rows()]
        return self.folder / "imagefolder", rows

    def metadata_jsonl(self):
        folder, rows = self._image_folder()
        (folder / "metadata.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
        return folder

    def metadata_csv(self):
        folder, rows = self._image_folder()
        with (folder / "metadata.csv").open("w", newline="") as file:
            writer = csv.DictWriter(file, rows[0])
            writer.writeheader()
            writer.writerows(rows)
        return folder

    def zip_stored(self, method=zipfile.ZIP_STORED):
        with zipfile.ZipFile(self.folder / f"{method}.zip", "w", method) as archive:
            for name in self.names:
                archive.write(self.tree / name, name)
        return self.folder / f"{method}.zip"

    def zip_deflated(self):
        return self.zip_stored(zipfile.ZIP_DEFLATED)


WAYS = [
    *("pairs", "image_folder", "pandas_paths", "polars_paths", "polars_bytes", "arrow_table"),
    *("dataset", "dataset_from_disk", "dataset_from_parquet", "dataset_of_paths"),
    *("saved_dataset", "arrow_file", "parquet_by_datasets", "parquet_by_pyarrow"),
    *("parquet_version_2", "parquet_by_polars", "parquet_by_duckdb", "parquet_of_paths"),
    *("parquet_folder", "parquet_glob", "json_lines", "metadata_jsonl", "metadata_csv"),
    *("zip_stored", "zip_deflated"),
]
