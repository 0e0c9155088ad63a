"""A typical Albumentations pipeline of eight steps, as a sample_transform and in a DataLoader.

The photos are copied to 5,000 files. Each loader decodes them whole, runs the same Compose on each
with as many workers, and stacks float32 batches of 64 x 3 x 224 x 224. `threads` shows what a pool
of threads would give in place of the sample_transform's processes. --python-ms adds that much plain
Python to each sample, which keeps the GIL. It needs the integration tests' environment.
"""

import argparse
import itertools
import json
import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from statistics import median

os.environ["NO_ALBUMENTATIONS_UPDATE"] = "1"

import albumentations as A
import cv2
import numpy as np
import psutil
import torch
from albumentations.pytorch import ToTensorV2

from loaders import BUILD, copy_photos
from measure import WARMUP_BATCHES_PER_WORKER, consume, time_rounds
from peers import Job, list_images

BATCH = 64


def make_augmentation(python_ms):
    compose = A.Compose(
        [
            A.RandomResizedCrop((224, 224)),
            A.Transpose(),
            A.HorizontalFlip(),
            A.ShiftScaleRotate(),
            A.HueSaturationValue(),
            A.RandomBrightnessContrast(),
            A.CoarseDropout(),
            A.Normalize(),
            ToTensorV2(),
        ]
    )

    def augment(image):
        until = time.thread_time() + python_ms / 1000
        while time.thread_time() < until:
            sum(range(1000))
        return compose(image=image)["image"]

    return augment


class Photos(torch.utils.data.Dataset):
    def __init__(self, job, augment):
        self.job, self.augment = job, augment

    def __len__(self):
        return len(self.job.files)

    def __getitem__(self, index):
        image = cv2.imread(self.job.files[index], cv2.IMREAD_COLOR_RGB)
        return self.augment(image), self.job.labels[index]


def open_dataloader(job, augment):
    options = {"shuffle": True, "drop_last": True, "persistent_workers": True}
    photos = Photos(job, augment)
    return torch.utils.data.DataLoader(photos, BATCH, num_workers=job.workers, **options)


def open_feedline(job, batch=(), **options):
    import feedline

    stages = ["decode", {"batch": {"size": BATCH, "layout": "nhwc", **dict(batch)}}]
    recipe = {"sampler": {"shuffle": True, "last_batch": "drop"}, "stages": stages}
    return feedline.Loader(recipe, data=job.folder, threads=job.workers, **options)


def open_sample_transform(job, augment):
    def function(sample, rng):
        return {**sample, "images": augment(sample["images"])}

    options = {"sample_transform": function, "sample_workers": job.workers}
    return open_feedline(job, framework="torch", **options)


def open_threads(job, augment):
    pool = ThreadPoolExecutor(job.workers)

    def function(batch, rng):
        rows = (image[:height, :width] for image, (height, width) in zip(*batch, strict=True))
        return torch.stack(list(pool.map(augment, rows))), None

    return open_feedline(job, {"pad_to": "largest"}, fields=("images", "sizes"), transform=function)


LOADERS = {
    "dataloader": open_dataloader,
    "sample_transform": open_sample_transform,
    "threads": open_threads,
}


def measure(options):
    """Within one epoch, since a sample_transform's workers end with it, and their times too."""
    cv2.setNumThreads(0)
    torch.set_num_threads(1)
    job = Job("train", options.photos, *list_images(options.photos), options.workers, BATCH)
    loader = LOADERS[options.only](job, make_augmentation(options.python_ms))
    batches = (np.asarray(images) for images, _ in loader)
    warmup = min(WARMUP_BATCHES_PER_WORKER * job.workers, len(loader) // 3)
    take = partial(consume, batches, job)
    for _ in range(warmup):
        take()
    tree = [psutil.Process(), *psutil.Process().children(recursive=True)]
    limit = (len(loader) - warmup - 2 * job.workers) * BATCH
    print(json.dumps(time_rounds(take, job.workers, tree, options.seconds, limit)))


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("photos", type=Path, help="a folder with JPEG files in class folders")
    parser.add_argument("--loaders", nargs="+", choices=LOADERS, default=list(LOADERS))
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--seconds", type=float, default=5, help="timed in each run")
    parser.add_argument("--workers", type=int, default=min(len(os.sched_getaffinity(0)), 16))
    parser.add_argument("--python-ms", type=float, default=0)
    parser.add_argument("--only", choices=LOADERS, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.only:
        measure(options)
        return
    runs = {name: [] for name in options.loaders}
    environment = {**os.environ, "PYTHONPATH": str(BUILD / "python")}
    with tempfile.TemporaryDirectory() as folder:
        copy_photos(options.photos, Path(folder))
        command = [sys.executable, "-W", "ignore", __file__, folder]
        command += [f"--seconds={options.seconds}", f"--workers={options.workers}"]
        command += [f"--python-ms={options.python_ms}"]
        for _, name in itertools.product(range(options.rounds), runs):
            output = subprocess.check_output([*command, "--only", name], env=environment)
            runs[name].append(json.loads(output))
    print("| Loader | Images/s | CPU per image | Busy |\n|---|---|---|---|")
    for name, figures in runs.items():
        rate, cost, busy = (median(each[key] for each in figures) for key in figures[0])
        print(f"| {name} | {rate:.0f} | {cost:.2f} ms | {busy:.0%} |")


if __name__ == "__main__":
    main()
