"""What the tests of masks share: small datasets, and ways to see what Feedline makes of them."""

import json

import numpy as np
from PIL import Image

import feedline
from support import recipe, run

# Runs of every length up to a whole row, and a class that only one corner has.
LABELS = np.zeros((16, 24), np.uint8)
LABELS[4:12, 5:19] = 1
LABELS[6, ::2] = 1
LABELS[13:, 21:] = 2
OBJECT = (LABELS == 1).astype(np.uint8)
COLORS = np.array([[0, 0, 0], [128, 0, 0], [0, 128, 0]], np.uint8)


def save(path, content, **options):
    """Bytes, an array or a Pillow image."""
    path.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(content, bytes):
        path.write_bytes(content)
    else:
        image = Image.fromarray(content) if isinstance(content, np.ndarray) else content
        image.save(path, **options)


def save_image(path):
    save(path, Image.new("RGB", LABELS.shape[::-1], (90, 120, 200)))


def with_palette(indices, colors):
    image = Image.fromarray(indices)
    image.putpalette(np.asarray(colors, np.uint8).tobytes())
    return image


def dataset(folder, *masks, suffix=".png", **options):
    """Writes an image for each mask, and gives the recipe's source."""
    for number, mask in enumerate(masks):
        save_image(folder / f"images/{number:02}.jpg")
        save(folder / f"masks/{number:02}{suffix}", mask, **options)
    return {"path": folder / "images", "masks": folder / "masks", "mask_suffix": suffix}


def one_by_one(source, *stages, **top):
    return recipe(*stages, batch={"size": 1}, source=source, **top)


def delivered(content, field="masks"):
    with feedline.Loader(content, fields=[field], threads=1) as loader:
        return [rows[0] for (rows,) in loader]


def assert_masks(content, *expected):
    np.testing.assert_array_equal(delivered(content), expected)


def check(content, *flags):
    return run("check", "-", *flags, input=json.dumps(content, default=str))


def advice(content):
    """What starting says about the masks. Lines that count files left out are no advice."""
    lines = check(content).stderr.splitlines()
    return "\n".join(line for line in lines if "mask_labels" in line or "mask_threshold" in line)
