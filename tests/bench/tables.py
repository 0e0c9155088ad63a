"""Measures Parquet, Arrow and zip against a folder, and against `datasets` with a DataLoader.

    PYTHONPATH=build/python:tests/python python tests/bench/tables.py FOLDER

FOLDER is a class tree of JPEG photographs. Every source is fully shuffled by `imagenet-train`.
"""

import os
import statistics
import tempfile
import time
from pathlib import Path

import torch
from torchvision.transforms import v2

import feedline
import no_index_cache  # noqa: F401
import photo_arguments
from stored_datasets import Store

WAYS = [
    *("parquet_by_datasets", "parquet_by_pyarrow", "parquet_by_duckdb", "parquet_by_polars"),
    *("dataset_from_disk", "zip_stored", "zip_deflated"),
]


def write_tree(folder, photos, count):
    """The copies differ after their last byte, or Parquet's dictionary would store each once."""
    for number in range(count):
        path = folder / f"{number % 10}" / f"{number:06}.jpg"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(photos[number % len(photos)].read_bytes() + b"%d" % number)
    return folder


def rate(batches):
    began = time.perf_counter()
    return sum(len(labels) for _, labels in batches) / (time.perf_counter() - began)


def run_feedline(data):
    """The seconds to open it, and images a second in its first and later epochs."""
    began = time.perf_counter()
    with feedline.Loader("imagenet-train", data=data, batch_size=64) as loader:
        opening = time.perf_counter() - began
        return opening, rate(loader), statistics.mean(rate(loader) for _ in range(2))


def run_datasets(dataset):
    transform = v2.Compose(
        [
            v2.RandomResizedCrop(224),
            v2.RandomHorizontalFlip(),
            v2.PILToTensor(),
            v2.ToDtype(torch.float32, scale=True),
            v2.Normalize([0.485, 0.456, 0.406], [0.229, 0.224, 0.225]),
        ]
    )

    def prepare(rows):
        return rows | {"image": [transform(image.convert("RGB")) for image in rows["image"]]}

    workers = len(os.sched_getaffinity(0))
    loader = torch.utils.data.DataLoader(
        dataset.with_transform(prepare), batch_size=64, shuffle=True, num_workers=workers
    )
    return rate((batch["image"], batch["label"]) for batch in loader)


def main():
    parser = photo_arguments.make_parser(__doc__, photos=3200)
    parser.add_argument("--ways", nargs="+", default=WAYS, choices=WAYS)
    arguments, photos = photo_arguments.parse(parser)
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["XDG_CACHE_HOME"] = scratch
        store = Store(write_tree(Path(scratch, "tree"), photos, arguments.photos), Path(scratch))
        sources = {"folder": store.tree} | {way: getattr(store, way)() for way in arguments.ways}
        dataset = sources.get("dataset_from_disk") or store.dataset_from_disk()
        os.sync()
        results, peer = {name: [] for name in sources}, []
        for _ in range(arguments.rounds):
            for name, data in sources.items():
                results[name].append(run_feedline(data))
            peer.append(run_datasets(dataset))
    theirs = statistics.median(peer)
    print(f"datasets with a DataLoader: {theirs:.0f} images/s")
    medians = {
        name: [*map(statistics.median, zip(*rounds, strict=True))]
        for name, rounds in results.items()
    }
    _, folder_first, folder_later = medians["folder"]
    for name, (_, first, later) in medians.items():
        print(
            f"{name}: opens in {results[name][0][0]:.2f} s; first epoch {first:.0f} images/s, "
            f"{first / folder_first:.2f} of the folder's; later {later:.0f}, "
            f"{later / folder_later:.2f} of the folder's and {later / theirs:.1f} times datasets'"
        )


if __name__ == "__main__":
    main()
