"""Measures how long a large COCO file takes to open, and how much memory.

    PYTHONPATH=build/python python tests/bench/annotations.py [--scales 1 10]

At scale 1 the made-up file has the counts and about the size of COCO's instances_train2017.json,
and as there, the objects of an image lie all over the file. Scale 10 needs 4.5 GB of scratch space.
Times run until the loader has given its first batch.
"""

import argparse
import json
import random
import re
import tempfile
import time
from pathlib import Path

import psutil
from PIL import Image

import feedline
import no_index_cache  # noqa: F401

IMAGES, OBJECTS = 118_287, 860_001
TARGET_SECONDS, TARGET_MEGABYTES = 5, 500
WIDTH, HEIGHT = 640, 480


def make_polygon(rng):
    x, y, numbers = rng.uniform(0, WIDTH), rng.uniform(0, HEIGHT), []
    for _ in range(3 + int(rng.expovariate(1 / 22))):
        x, y = abs(x + rng.gauss(0, 9)) % WIDTH, abs(y + rng.gauss(0, 9)) % HEIGHT
        numbers += [round(x, 2), round(y, 2)]
    return numbers


def make_runs(rng):
    ends = [*sorted(rng.sample(range(1, WIDTH * HEIGHT), 600)), WIDTH * HEIGHT]
    counts = [end - start for start, end in zip([0, *ends], ends, strict=False)]
    return {"counts": counts, "size": [HEIGHT, WIDTH]}


def make_shape(rng):
    """The text of an object up to its ids. About one in a hundred is a crowd."""
    is_crowd, polygon = rng.random() < 0.012, make_polygon(rng)
    xs, ys = polygon[::2], polygon[1::2]
    box = [min(xs), min(ys), round(max(xs) - min(xs), 2), round(max(ys) - min(ys), 2)]
    shape = {
        "segmentation": make_runs(rng) if is_crowd else [polygon],
        "area": box[2] * box[3] * 0.6,
        "iscrowd": int(is_crowd),
        "bbox": box,
    }
    return json.dumps(shape, separators=(",", ": "))[:-1]


def write_coco(path, images, objects):
    rng = random.Random(0)
    shapes = [make_shape(rng) for _ in range(5000)]
    ids = rng.sample(range(5 * images), images)
    with path.open("w") as file:
        file.write('{"info": {},"images": [')
        file.writelines(
            f'{"," * (row > 0)}{{"license": 3,"file_name": "{number:012}.jpg","coco_url": '
            f'"http://images.example/train2017/{number:012}.jpg","height": {HEIGHT},'
            f'"width": {WIDTH},"date_captured": "2013-11-14 11:18:45","flickr_url": '
            f'"http://photos.example/9999/{number:010}_0123456789_z.jpg","id": {number}}}'
            for row, number in enumerate(ids)
        )
        file.write('],"annotations": [')
        file.writelines(
            f'{"," * (row > 0)}{shapes[row % len(shapes)]},"image_id": {image},'
            f'"category_id": {row % 80 + 1},"id": {row + 1}}}'
            for row, image in enumerate(rng.choices(ids, k=objects))
        )
        categories = [{"id": number, "name": f"class {number}"} for number in range(1, 81)]
        file.write(f'],"categories": {json.dumps(categories)}}}')
    return [f"{number:012}.jpg" for number in ids]


def measure(scratch, scale):
    path = scratch / "instances.json"
    images, objects = round(IMAGES * scale), round(OBJECTS * scale)
    for name in write_coco(path, images, objects)[:8]:  # as far as the loader reads ahead
        Image.new("RGB", (WIDTH, HEIGHT)).save(scratch / name)
    began = time.perf_counter()
    with feedline.Loader("imagenet-eval", data=path, batch_size=1, prefetch=1) as loader:
        next(iter(loader))
        seconds = time.perf_counter() - began
        daemon = psutil.Process(loader.stats()["pid"])
        cpu = sum(daemon.cpu_times()[:2])
        status = Path(f"/proc/{daemon.pid}/status").read_text()
    peak = 1024 * int(re.search(r"VmHWM:\s*(\d+)", status)[1])
    print(
        f"{images:,} images and {objects:,} objects in {path.stat().st_size / 1e6:.0f} MB: "
        f"first batch in {seconds:.2f} s (target {TARGET_SECONDS * scale:g} s), "
        f"{cpu:.2f} s of CPU, peak {peak / 1e6:.0f} MB (target {TARGET_MEGABYTES * scale:g} MB)"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--scales", type=float, nargs="+", default=[1, 10])
    for scale in parser.parse_args().scales:
        with tempfile.TemporaryDirectory() as folder:
            measure(Path(folder), scale)


if __name__ == "__main__":
    main()
