"""Measure one loader on one detection or image-text workload, and print one JSON line.

FOLDER is the dataset that tasks.py writes. The figures are those of measure.py. Feedline's first
epoch is timed whole, from the first request on. A peer runs in a torch DataLoader's workers, with
the preset's batch size, and makes the batches that its usual model takes.

    detr     `detr-train`; torchvision v2 with the same stages, padded and with a pixel mask
    resize   DETR's last resize alone, at a batch size of 1; torchvision v2
    rtdetr   `rtdetr-train`; torchvision v2, without the size that is drawn for each batch
    lsj      `lsj-train` with instance masks; torchvision v2
    yolo     `yolo-train`; Ultralytics' defaults at 640, with its buffer of decoded partners
    clip     `clip-train` with captions, from a shard; WebDataset, and `datasets` from Parquet
    sdxl     `sdxl-train` with captions; Pillow, in the nearest of the same buckets
"""

from __future__ import annotations

import argparse
import itertools
import json
import math
import os
import random
import sys
from collections.abc import Callable, Iterator
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from measure import WARMUP_BATCHES_PER_WORKER, process_tree, pss_mb, read_pages, time_rounds
from peers import MEAN, STD

DETR_SIZES = list(range(480, 801, 32))
DETR_RESIZE = {
    "sampler": {"shuffle": True},
    "stages": [
        "decode",
        "flip",
        {"random_resize": {"sizes": DETR_SIZES, "max_size": 1333, "rule": "detr"}},
        {"normalize": {"mean": MEAN, "std": STD}},
        {"batch": {"size": 1}},
    ],
}
BOXES = ("images", "boxes", "box_labels")
INSTANCES = "annotations/instances_train2017.json"
OVERRIDES = {
    "0.tar": {"source.fields.caption": "txt"},
    "captions.csv": {"source.fields.caption": {"from": "caption", "type": "text"}},
}


class Workload(NamedTuple):
    recipe: Any
    data: str
    fields: tuple[str, ...]
    batch: int  # the recipe's own, which the peers take too
    peers: tuple[str, ...]


WORKLOADS = {
    "detr": Workload("detr-train", INSTANCES, (*BOXES, "pixel_mask"), 2, ("torchvision",)),
    "resize": Workload(DETR_RESIZE, INSTANCES, BOXES, 1, ("torchvision",)),
    "rtdetr": Workload("rtdetr-train", INSTANCES, BOXES, 4, ("torchvision",)),
    "lsj": Workload("lsj-train", INSTANCES, (*BOXES, "instance_masks"), 2, ("torchvision",)),
    "yolo": Workload("yolo-train", INSTANCES, BOXES, 16, ("ultralytics",)),
    "clip": Workload("clip-train", "0.tar", ("images", "caption"), 64, ("webdataset", "datasets")),
    "sdxl": Workload("sdxl-train", "captions.csv", ("images", "caption"), 4, ("pillow",)),
}

# A dataset, and the function that joins its samples to a batch whose images come first.
Peer = tuple[Any, Callable[[list[Any]], Any]]


def stack(samples: list[Any]) -> Any:
    from torch.utils.data import default_collate

    images, targets = zip(*samples, strict=True)
    return default_collate(images), targets


def pad(samples: list[Any]) -> Any:
    import torch

    images, targets = zip(*samples, strict=True)
    size = [max(image.shape[axis] for image in images) for axis in (1, 2)]
    batch = torch.zeros(len(images), 3, *size)
    mask = torch.zeros(len(images), *size, dtype=torch.bool)
    for row, image in enumerate(images):
        batch[row, :, : image.shape[1], : image.shape[2]] = image
        mask[row, : image.shape[1], : image.shape[2]] = True
    return batch, mask, targets


def torchvision_steps(workload: str) -> list[Any]:
    import torch
    from torchvision.transforms import v2

    def crop(image: Any, target: Any) -> Any:
        size = [random.randint(min(384, side), min(side, 600)) for side in image.size[::-1]]
        return v2.RandomCrop(size)(image, target)

    flip, clean = v2.RandomHorizontalFlip(), v2.SanitizeBoundingBoxes()
    floats = [v2.ToImage(), v2.ToDtype(torch.float32, scale=True)]
    resize = [v2.RandomShortestSize(DETR_SIZES, 1333), *floats, v2.Normalize(MEAN, STD), clean]
    if workload == "resize":
        return [flip, *resize]
    if workload == "detr":
        return [flip, v2.RandomApply([v2.RandomShortestSize([400, 500, 600]), crop]), *resize]
    if workload == "lsj":
        square = v2.RandomCrop(1024, pad_if_needed=True)
        return [v2.ScaleJitter((1024, 1024)), square, flip, *floats, clean]
    zoom = [v2.RandomZoomOut(), v2.RandomApply([v2.RandomIoUCrop()], 0.8), clean]
    return [v2.RandomPhotometricDistort(), *zoom, flip, v2.Resize((640, 640)), clean, *floats]


def open_torchvision(workload: str, folder: Path) -> Peer:
    from torchvision import datasets
    from torchvision.transforms import v2

    transform = v2.Compose(torchvision_steps(workload))
    coco = datasets.CocoDetection(folder / "images", str(folder / INSTANCES), transforms=transform)
    coco.ids = [image for image in coco.ids if coco.coco.getAnnIds(image)]
    keys = ["boxes", "labels"] + ["masks"] * (workload == "lsj")
    dataset = datasets.wrap_dataset_for_transforms_v2(coco, target_keys=keys)
    return dataset, pad if workload == "detr" else stack


def open_ultralytics(workload: str, folder: Path) -> Peer:
    os.environ.update(YOLO_OFFLINE="1", YOLO_AUTOINSTALL="0", YOLO_VERBOSE="0")
    os.environ.update(NO_ALBUMENTATIONS_UPDATE="1", YOLO_CONFIG_DIR=str(folder))
    import cv2
    from ultralytics.cfg import get_cfg
    from ultralytics.data.dataset import YOLODataset

    cv2.setNumThreads(0)
    dataset = YOLODataset(
        img_path=str(folder / "images"),
        imgsz=640,
        batch_size=WORKLOADS[workload].batch,
        augment=True,
        hyp=get_cfg(),
        data={"names": {0: "object"}, "channels": 3},
    )
    # It adds blurs and CLAHE if Albumentations happens to be installed.
    steps = dataset.transforms.transforms
    steps[:] = [step for step in steps if type(step).__name__ != "Albumentations"]

    def collate(samples: list[Any]) -> Any:
        batch = dataset.collate_fn(samples)
        return batch["img"], batch["bboxes"], batch["cls"]

    return dataset, collate


def clip_transform() -> Any:
    from torchvision import transforms as t

    crop = t.RandomResizedCrop(224, (0.9, 1.0), interpolation=t.InterpolationMode.BICUBIC)
    return t.Compose([crop, t.ToTensor(), t.Normalize(MEAN, STD)])


def open_webdataset(workload: str, folder: Path) -> Peer:
    import webdataset

    shard = webdataset.WebDataset(str(folder / "0.tar"), resampled=True, shardshuffle=False)
    return shard.decode("pilrgb").to_tuple("jpg", "txt").map_tuple(clip_transform(), None), stack


def open_datasets(workload: str, folder: Path) -> Peer:
    os.environ.update(HF_DATASETS_OFFLINE="1", HF_HUB_DISABLE_TELEMETRY="1")
    import datasets

    table = datasets.Dataset.from_parquet(str(folder / "0.parquet"), cache_dir=str(folder / "hub"))
    transform = clip_transform()
    dataset = table.cast_column("image", datasets.Image("RGB")).with_transform(
        lambda rows: {**rows, "image": [transform(image) for image in rows["image"]]}
    )
    return dataset, lambda rows: stack([(row["image"], row["caption"]) for row in rows])


def open_pillow(workload: str, folder: Path) -> Peer:
    """Each item is a whole batch from one bucket."""
    from PIL import Image
    from torchvision import transforms as t
    from torchvision.datasets.folder import pil_loader

    sides = range(512, 2049, 64)
    sizes = [(side, min(1024 * 1024 // side // 64 * 64, 2048)) for side in sides]
    sizes += [size[::-1] for size in sizes]
    buckets: dict[tuple[int, int], list[Path]] = {}
    for image in json.loads((folder / INSTANCES).read_text())["images"]:
        ratio = image["width"] / image["height"]
        bucket = min(sizes, key=lambda size: abs(size[0] / size[1] - ratio))
        buckets.setdefault(bucket, []).append(folder / "images" / image["file_name"])

    def load(path: Path, width: int, height: int) -> Any:
        image = pil_loader(str(path))
        scale = max(width / image.width, height / image.height)
        image = image.resize([round(side * scale) for side in image.size], Image.Resampling.LANCZOS)
        steps = [t.RandomCrop((height, width)), t.ToTensor(), t.Normalize(0.5, 0.5)]
        return t.Compose(steps)(image), path.name

    def collate(drawn: list[tuple[int, int]]) -> Any:
        paths = random.choices(buckets[drawn[0]], k=len(drawn))
        return stack([load(path, *drawn[0]) for path in paths])

    return [bucket for bucket, paths in buckets.items() for _ in paths], collate


PEERS: dict[str, Callable[[str, Path], Peer]] = {
    "torchvision": open_torchvision,
    "ultralytics": open_ultralytics,
    "webdataset": open_webdataset,
    "datasets": open_datasets,
    "pillow": open_pillow,
}


def read_arrays(value: Any) -> None:
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, (list, tuple)):
        for item in value:
            read_arrays(item)
    elif hasattr(value, "shape"):
        read_pages(np.asarray(value))


def taker(batches: Iterator[Any], size: int) -> Callable[[], int]:
    def take() -> int:
        batch = next(batches)
        if batch[0].ndim != 4 or batch[0].shape[1] != 3 or len(batch[0]) > size:
            raise RuntimeError(f"want at most {size} images of three planes, got {batch[0].shape}")
        read_arrays(batch)
        return len(batch[0])

    return take


def measure_peer(name: str, workload: str, folder: Path, workers: int, seconds: float) -> dict:
    from torch.utils.data import DataLoader, IterableDataset, RandomSampler

    dataset, collate = PEERS[name](workload, folder)
    is_stream = isinstance(dataset, IterableDataset)
    loader = DataLoader(
        dataset,
        batch_size=WORKLOADS[workload].batch,
        sampler=None if is_stream else RandomSampler(dataset, num_samples=sys.maxsize),
        num_workers=workers,
        collate_fn=collate,
        multiprocessing_context="fork",
    )
    take = taker(iter(loader), WORKLOADS[workload].batch)
    for _ in range(WARMUP_BATCHES_PER_WORKER * workers):
        take()
    tree = process_tree()
    figures = time_rounds(take, workers, tree, seconds, math.inf)
    version = import_module("PIL" if name == "pillow" else name).__version__
    return {"version": f"{name} {version}", **figures, "pss_mb": pss_mb(tree)}


def measure_feedline(workload: Workload, folder: Path, workers: int, seconds: float) -> dict:
    import feedline

    with feedline.Loader(
        workload.recipe,
        data=folder / workload.data,
        fields=workload.fields,
        threads=workers,
        overrides=OVERRIDES.get(workload.data),
    ) as loader:
        if loader.batch_size != workload.batch:
            raise RuntimeError(f"the peers' batch size must be the recipe's, {loader.batch_size}")
        # Each pass is a new epoch, so no address is asked for twice.
        take = taker((batch for _ in itertools.count() for batch in loader), workload.batch)
        tree = process_tree()
        first = time_rounds(take, workers, tree, math.inf, len(loader) * workload.batch)
        figures = time_rounds(take, workers, tree, seconds, math.inf)
        version = f"feedline {feedline.__version__}"
        return {"version": version, **figures, "pss_mb": pss_mb(tree), "first_epoch": first}


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("loader", choices=["feedline", *PEERS])
    parser.add_argument("workload", choices=WORKLOADS)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--workers", type=int, default=2, help="processes or threads (2)")
    parser.add_argument("--seconds", type=float, default=10.0, help="timed window (10)")
    args = parser.parse_args()
    if args.loader == "feedline":
        figures = measure_feedline(
            WORKLOADS[args.workload], args.folder, args.workers, args.seconds
        )
    elif args.loader in WORKLOADS[args.workload].peers:
        figures = measure_peer(args.loader, args.workload, args.folder, args.workers, args.seconds)
    else:
        parser.error(f"{args.loader} is no peer on {args.workload}")
    print(json.dumps(figures))


if __name__ == "__main__":
    main()
