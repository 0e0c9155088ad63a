"""What the tests of TIFF and .npy share: arrays, and what Feedline makes of a file of one."""

import io
import itertools

import numpy as np
import pytest
from PIL import Image

import feedline

HEIGHT, WIDTH = 37, 53
NUMBER_TYPES = ("u1", "i1", "u2", "i2", "u4", "i4", "u8", "i8", "f2", "f4", "f8")


def noise(dtype, *shape):
    """Over the whole range of an integer type, so that every byte of a value counts."""
    rng = np.random.default_rng(len(shape))
    shape = shape or (HEIGHT, WIDTH)
    if np.dtype(dtype).kind == "f":
        return rng.normal(0, 100, shape).astype(dtype)
    return np.frombuffer(rng.bytes(np.prod(shape) * np.dtype(dtype).itemsize), dtype).reshape(shape)


def written(write, *arguments, **options):
    """The bytes that a function such as numpy.save writes."""
    out = io.BytesIO()
    write(out, *arguments, **options)
    return out.getvalue()


class Reader:
    """Reads files as datasets of their own, under a folder. `files` maps descriptions to bytes."""

    def __init__(self, folder):
        self.folders = (folder / str(number) for number in itertools.count())

    def save(self, folder, files):
        folder.mkdir(parents=True)
        for number, content in enumerate(files):
            (folder / f"{number:04}.tif").write_bytes(content)
        return str(folder)

    def load(self, source, field, *stages, **top):
        batch = {"batch": {"size": 1, "layout": "nhwc"}}
        recipe = {"source": source, "on_bad_sample": "fail", "stages": [*stages, batch], **top}
        with feedline.Loader(recipe, fields=[field], threads=1) as loader:
            return [rows[0].copy() for (rows,) in loader]

    def images(self, files, *stages, **decode):
        source = {"path": self.save(next(self.folders), files)}
        return self.load(source, "images", {"decode": decode}, *stages)

    def masks(self, files, **options):
        folder = next(self.folders)
        blank = written(Image.new("L", (WIDTH, HEIGHT)).save, "PNG")
        source = {"path": self.save(folder / "images", [blank] * len(files))}
        source |= {"masks": self.save(folder / "masks", files), "mask_suffix": ".tif"}
        return self.load(source, "masks", "decode", **options)

    def assert_images(self, cases, *stages, **decode):
        """`cases` maps a description to a file's bytes and the pixels that it should give."""
        files = [content for content, _ in cases.values()]
        for name, image in zip(cases, self.images(files, *stages, **decode), strict=True):
            expected = np.atleast_3d(cases[name][1]).astype(decode.get("dtype", "uint8"))
            np.testing.assert_array_equal(image, expected, err_msg=str(name), strict=True)

    def assert_refused(self, content, reason, *stages, **decode):
        with pytest.raises(feedline.Error, match=reason):
            self.images([content], *stages, **decode)
