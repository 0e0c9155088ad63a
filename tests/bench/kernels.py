"""Times PNG, progressive and large JPEG, the colour stages and the warps beside their peers.

    python tests/bench/kernels.py PHOTOS

The files are made from the photos in PHOTOS. Each side has one thread, and its work ends with bytes
in a batch. Feedline's CPU time is that of its daemon, which also reads the files. For a stage,
every side starts from decoded pictures of 640 x 640. The sides take turns within each round, and
the figures are the medians. It needs the packages of tests/integration/requirements.txt. The exit
status is 1 if a peer is faster.
"""

import argparse
import io
import itertools
import os
import random
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from statistics import median

os.environ["NO_ALBUMENTATIONS_UPDATE"] = "1"

import albumentations as alb
import cv2
import numpy as np
import psutil
import torch
from PIL import Image, ImageFilter
from torchvision.io import decode_image
from torchvision.transforms import v2

import feedline
import no_index_cache  # noqa: F401
from peers import list_images

SIDE, SMALL, PNG_CROP = 640, 224, 768
CROP_SHARE = 0.45  # about the mean of a random resized crop's area, and fixed to steady the figures


@dataclass
class Race:
    name: str
    dataset: str
    stages: list
    peers: dict[str, Callable]  # each takes one of load_samples
    options: dict = field(default_factory=dict)


def collage(photos, width, height):
    """Photos side by side at their own scale, which keeps the detail that decoding pays for."""
    canvas, step = Image.new("RGB", (width, height)), 320
    for corner in itertools.product(range(0, width, step), range(0, height, step)):
        canvas.paste(next(photos), corner)
    return canvas


def make_datasets(files, root):
    """Cityscapes' photos are smooth, and their PNG files take about 2.3 MB."""
    photos = itertools.cycle(Image.open(file).convert("RGB") for file in files[:48])
    for name in "png", "masks", "progressive", "large", "square":
        (root / name / "a").mkdir(parents=True)
    for index in range(2):
        street = collage(photos, 1024, 512).resize((2048, 1024), Image.Resampling.BICUBIC)
        street.save(root / f"png/a/{index}.png", compress_level=3)
        regions = street.convert("L").reduce(64).resize(street.size, Image.Resampling.BICUBIC)
        regions.point(lambda level: level // 32).save(root / f"masks/a/{index}.png")
    collage(photos, 6000, 4000).save(root / "large/a/0.jpg", quality=90)
    for index, photo in zip(range(48), photos, strict=False):
        photo.save(root / f"progressive/a/{index}.jpg", quality=90, progressive=True)
    for index, photo in zip(range(8), photos, strict=False):
        photo.resize((SIDE, SIDE)).save(root / f"square/a/{index}.jpg", quality=90)


def random_box(height, width, box_height, box_width):
    top, left = random.randint(0, height - box_height), random.randint(0, width - box_width)
    return top, left, top + box_height, left + box_width


def opencv_decode(data, flags=cv2.IMREAD_COLOR_RGB):
    return cv2.imdecode(np.frombuffer(data, np.uint8), flags)


def torch_decode(data):
    return decode_image(torch.frombuffer(data, dtype=torch.uint8))


def png_race(root):
    def crop_both(decode):
        def run(image, mask):
            top, left, bottom, right = random_box(1024, 2048, PNG_CROP, PNG_CROP)
            decode(mask)[top:bottom, left:right].astype(np.int64)
            return decode(image)[top:bottom, left:right]

        return run

    peers = {
        "OpenCV": crop_both(lambda data: opencv_decode(data, cv2.IMREAD_UNCHANGED)),
        "Pillow": crop_both(lambda data: np.asarray(Image.open(io.BytesIO(data)))),
        "torchvision": crop_both(lambda data: torch_decode(data).permute(1, 2, 0).numpy()),
    }
    options = {"overrides": {"source.masks": str(root / "masks")}, "fields": ("images", "masks")}
    stages = [{"random_crop": {"size": PNG_CROP}}]
    return Race("PNG of 2048 x 1024 with its mask, cropped", "png", stages, peers, options)


def jpeg_race(name, dataset):
    """OpenCV does not antialias, so it does less than the others."""

    def box(height, width):
        side = min(round((CROP_SHARE * height * width) ** 0.5), height, width)
        return random_box(height, width, side, side)

    def opencv(data):
        image = opencv_decode(data)
        top, left, bottom, right = box(*image.shape[:2])
        return cv2.resize(image[top:bottom, left:right], (SMALL, SMALL))

    def pillow(data):
        image = Image.open(io.BytesIO(data))
        top, left, bottom, right = box(image.height, image.width)
        return image.resize((SMALL, SMALL), Image.Resampling.BILINEAR, (left, top, right, bottom))

    def torchvision(data):
        image = torch_decode(data)
        top, left, bottom, right = box(*image.shape[1:])
        return v2.functional.resize(image[:, top:bottom, left:right], [SMALL, SMALL])

    stages = [{"random_resized_crop": {"size": SMALL, "scale": CROP_SHARE, "ratio": 1}}]
    peers = {"OpenCV": opencv, "Pillow": pillow, "torchvision": torchvision}
    return Race(f"{name}, cropped and resized", dataset, stages, peers)


def albumentations(transform):
    return lambda image: transform(image=image)["image"]


def opencv_hsv(image):
    """As Ultralytics does it."""
    levels = np.arange(256)
    tables = [(levels + 2) % 180, (levels * 1.3).clip(0, 255), (levels * 0.8).clip(0, 255)]
    table = np.stack(tables, -1).astype(np.uint8)[None]
    return cv2.cvtColor(cv2.LUT(cv2.cvtColor(image, cv2.COLOR_RGB2HSV), table), cv2.COLOR_HSV2RGB)


def color_races():
    jitter = {"brightness": 0.4, "contrast": 0.4, "saturation": 0.4, "hue": 0.1}
    yield (
        {"color_jitter": jitter},
        {
            "Albumentations": albumentations(alb.ColorJitter(**jitter, p=1)),
            "torchvision": v2.ColorJitter(**jitter),
        },
    )
    yield (
        {"hsv_jitter": {}},
        {
            "OpenCV": opencv_hsv,
            "Albumentations": albumentations(alb.HueSaturationValue(p=1)),
        },
    )
    yield (
        {"brightness_contrast": {}},
        {
            "OpenCV": lambda image: cv2.convertScaleAbs(image, alpha=1.1, beta=9),
            "Albumentations": albumentations(alb.RandomBrightnessContrast(p=1)),
        },
    )
    yield (
        {"equalize": {}},
        {
            "Albumentations": albumentations(alb.Equalize(p=1)),
            "torchvision": v2.RandomEqualize(p=1),
        },
    )
    yield (
        {"gaussian_blur": {"kernel_size": 9, "sigma": 1.5}},
        {
            "OpenCV": lambda image: cv2.GaussianBlur(image, (9, 9), 1.5),
            "Pillow": lambda image: image.filter(ImageFilter.GaussianBlur(1.5)),
        },
    )


def warp_races():
    size = (SIDE, SIDE)

    def turn(degrees, scale):
        return cv2.getRotationMatrix2D((SIDE / 2, SIDE / 2), degrees, scale)

    tilted = np.vstack([turn(10, 1), [1e-4, 1e-4, 0.94]])
    yield (
        "rotation",
        {"grid_sample": {"rotate": [10, 10]}},
        {
            "OpenCV": lambda image: cv2.warpAffine(image, turn(10, 1), size),
            "Pillow": lambda image: image.rotate(10, Image.Resampling.BILINEAR),
        },
    )
    yield (
        "scale and shift",
        {"affine_warp": {"size": SIDE, "scale": 1.2, "translate": 0.05}},
        {
            "OpenCV": lambda image: cv2.warpAffine(image, turn(0, 1.2), size),
        },
    )
    yield (
        "perspective",
        {"grid_sample": {"rotate": [10, 10], "perspective": 0.05}},
        {
            "OpenCV": lambda image: cv2.warpPerspective(image, tilted, size),
        },
    )
    for side in SMALL, 416, 800:
        whole = {"size": side, "scale": 1, "ratio": 1, "antialias": False}
        yield (
            f"bilinear to {side} without antialiasing",
            {"random_resized_crop": whole},
            {
                "OpenCV": lambda image, side=side: cv2.resize(image, (side, side)),
            },
        )


def list_races(root):
    cached = {"overrides": {"cache.pixels": "64M"}}
    colors = ((next(iter(stage)), stage, peers) for stage, peers in color_races())
    return [
        png_race(root),
        jpeg_race("Progressive JPEG", "progressive"),
        jpeg_race("JPEG of 24 megapixels", "large"),
        *(
            Race(f"640: {name}", "square", [stage], peers, cached)
            for name, stage, peers in (*colors, *warp_races())
        ),
    ]


def load_samples(race, root, peer):
    """Each peer gets the form that it prefers."""
    files = sorted((root / race.dataset / "a").iterdir())
    if race.dataset == "png":
        pairs = [(file, root / "masks/a" / file.name) for file in files]
        return [[bytearray(file.read_bytes()) for file in pair] for pair in pairs]
    if race.dataset != "square":
        return [[bytearray(file.read_bytes())] for file in files]
    form = {"Pillow": Image.Image.copy, "torchvision": v2.functional.pil_to_tensor}
    return [[form.get(peer, np.array)(Image.open(file))] for file in files]


def time_peer(run, samples, seconds):
    first = np.asarray(run(*samples[0]))
    batch = np.ones((len(samples), *first.shape), np.uint8)
    count, start = 0, time.thread_time()
    while time.thread_time() - start < seconds:
        for row, sample in zip(batch, samples, strict=True):
            row[...] = np.asarray(run(*sample))
        count += len(samples)
    return (time.thread_time() - start) / count


def time_feedline(loader, seconds):
    """The daemon works ahead, so both ends of the measurement wait until it has stopped."""
    daemon = psutil.Process(loader.stats()["pid"])

    def spent():
        return sum(daemon.cpu_times()[:2])

    def at_rest():
        while (stats := loader.stats())["queues"]["batches"] > 0:
            time.sleep(0.01)
        return np.array([spent(), stats["recipes"][0]["images_computed"]])

    start = at_rest()
    while spent() - start[0] < seconds:
        for _ in loader:
            pass
    cpu, images = at_rest() - start
    return cpu / images


def run(race, root, options):
    """Prints a row of the table, and says whether Feedline was the fastest."""
    samples = {peer: load_samples(race, root, peer) for peer in race.peers}
    batch = {"size": min(map(len, samples.values())), "layout": "nhwc"}
    stages = ["decode", *race.stages, {"batch": batch}]
    recipe = {"source": {"classes": ["a"]}, "stages": stages}
    rounds = {name: [] for name in ("Feedline", *race.peers)}
    with feedline.Loader(recipe, data=root / race.dataset, threads=1, **race.options) as loader:
        time_feedline(loader, options.seconds / 2)  # makes the indexes, and fills the cache
        for _ in range(options.rounds):
            rounds["Feedline"].append(time_feedline(loader, options.seconds))
            for peer, call in race.peers.items():
                rounds[peer].append(time_peer(call, samples[peer], options.seconds))
    costs = {name: 1000 * median(times) for name, times in rounds.items()}
    ours, fastest = costs.pop("Feedline"), min(costs, key=costs.get)
    row = [race.name, f"{ours:.2f} ms", fastest, f"{costs[fastest]:.2f} ms"]
    print(f"| {' | '.join(row)} | {costs[fastest] / ours:.2f} |", flush=True)
    return ours < costs[fastest]


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("photos", type=Path, help="a folder with JPEG files in class folders")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seconds", type=float, default=0.3, help="of CPU time for each turn")
    parser.add_argument("--only", nargs="+", default=[""], help="words in the names of the rows")
    options = parser.parse_args()
    files = list_images(options.photos)[0]
    if not files:
        parser.error(f"no JPEG files in the subfolders of {options.photos}")
    torch.set_num_threads(1)
    cv2.setNumThreads(1)
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder)
        os.environ["XDG_CACHE_HOME"] = str(root / "cache")  # for the seek indexes
        make_datasets(files, root)
        races = [race for race in list_races(root) if any(w in race.name for w in options.only)]
        print("| Work | Feedline | Fastest peer | Its time | Feedline's speed |")
        print("|---|---|---|---|---|")
        results = [run(race, root, options) for race in races]
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
