"""The soak's recipes and datasets, and the S3 server on loopback that has the remote ones."""

import contextlib
import io
import os
import sys
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

sys.path.insert(0, str(Path(__file__).parents[1] / "python"))
import servers
from remote_fixtures import write_triangles

LARGE_SIZE, LARGE_COUNT = (6000, 4000), 48
CACHE_SIZE = 128 << 20  # less than the large photos, so that they are downloaded again and again


class Recipe(NamedTuple):
    preset: str
    data: str  # a URL, or a path in the soak's folder
    weight: int  # how often a trainer picks it
    fields: tuple = ()  # beside images, indices and sizes
    overrides: tuple = ()
    batch_sizes: tuple = (1, 2, 3, 4)


RECIPES = {
    "crops": Recipe("imagenet-train", "data/photos", 8),
    "warps": Recipe("imagenet-warp", "data/photos", 3),
    "cached": Recipe("imagenet-eval", "data/photos", 4, overrides=("cache.pixels=16M",)),
    "padded": Recipe(
        "detr-train",
        "s3://data/instances.json",
        6,
        ("boxes", "box_labels", "instance_masks"),
        ("scales.sizes=[128, 192, 256, 320]", "scales.max_size=512"),
    ),
    "buckets": Recipe(
        "sdxl-train",
        "data/photos",
        5,
        ("paths",),
        (
            "sampler.buckets={area: [256, 256], step: 32, min_side: 128, max_side: 512}",
            "sampler.last_batch=partial",
        ),
        (1, 2, 4),
    ),
    "mosaics": Recipe(
        "yolo-train",
        "s3://data/instances.json",
        3,
        ("boxes", "box_labels"),
        ("resize_longer.size=256", "mosaic.size=512", "affine_warp.size=256"),
    ),
    "large": Recipe("imagenet-train", "s3://data/large", 2, batch_sizes=(1, 2)),
    "large-local": Recipe("imagenet-train", "data/large", 1, batch_sizes=(1, 2)),
}


def write_large_photos(folder, photo):
    """Of 24 megapixels and about 6 MB. An eighth are progressive, and as many are to be rotated."""
    noise = np.random.default_rng(0).integers(0, 12, (*LARGE_SIZE[::-1], 1), dtype=np.uint8)
    enlarged = Image.open(photo).convert("RGB").resize(LARGE_SIZE, Image.NEAREST)
    image = Image.fromarray(np.asarray(enlarged) // 2 + noise)
    rotated, files = Image.Exif(), []
    rotated[0x0112] = 6
    for options in {}, {"progressive": True}, {"exif": rotated}:
        image.save(file := io.BytesIO(), "JPEG", quality=90, **options)
        files.append(file.getvalue())
    for index in range(LARGE_COUNT):
        path = folder / f"{index % 5}/{index}.jpg"
        path.parent.mkdir(parents=True, exist_ok=True)
        # Bytes after its end make it another file, with a seek index of its own.
        path.write_bytes(files[max(index % 8 - 5, 0)] + b"%d" % index)


@contextlib.contextmanager
def prepared(photos, folder):
    """Writes the data, and sets the environment so that all caches lie in the folder. Gives the
    S3 server's port, and the arguments of `feedline serve` for all recipes."""
    if not servers.MINIO:
        sys.exit("MinIO is not installed; scripts/test installs it if micromamba is on PATH")
    copies = []
    for path in sorted(photos.glob("*/*")):
        copies.append(folder / "data/photos" / path.relative_to(photos))
        copies[-1].parent.mkdir(parents=True, exist_ok=True)
        copies[-1].write_bytes(path.read_bytes())
    write_triangles(folder / "data/instances.json", copies)
    write_large_photos(folder / "data/large", copies[0])

    arguments = []
    for name, recipe in RECIPES.items():
        data = recipe.data if "://" in recipe.data else folder / recipe.data
        overrides = (*recipe.overrides, f"storage.cache_size={CACHE_SIZE}")
        arguments += [f"{name}={recipe.preset}", "--data", data, *(f"--set={o}" for o in overrides)]
    servers.set_environment(servers.isolated_environment(folder))
    with contextlib.closing(servers.Minio(folder)) as minio:
        minio.upload(folder / "data", "data")
        os.environ |= servers.s3_environment(minio.url)
        yield minio.port, arguments
