"""Decodes image files through the loader, to compare them with Pillow."""

import io

import numpy as np
from PIL import Image

import feedline


def decoded(folder, **options):
    """Each file's pixels, or None for a bad sample."""
    stages = [{"decode": options}, {"batch": {"size": 1, "layout": "nhwc"}}]
    with feedline.Loader({"stages": stages}, data=folder, fields=("images", "valid")) as loader:
        return [images[0].copy() if valid[0] else None for images, valid in loader]


def decode_each(folder, files, **options):
    """`files` maps a description to a file's bytes. All are named .jpg, whatever they hold."""
    folder.mkdir(exist_ok=True)
    for number, content in enumerate(files.values()):
        (folder / f"{number:04}.jpg").write_bytes(content)
    return dict(zip(files, decoded(folder, **options), strict=True))


def encode(image, kind, **options):
    out = io.BytesIO()
    image.save(out, kind, **options)
    return out.getvalue()


def pillow(content):
    return Image.open(io.BytesIO(content))


def assert_each_equal(pixels, files, expected):
    for name, content in files.items():
        np.testing.assert_array_equal(pixels[name], expected(content), err_msg=name, strict=True)
