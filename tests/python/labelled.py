"""Writes small datasets, and reads their paths and labels back through a loader."""

import io
import os
import tarfile
import warnings
from pathlib import Path
from types import SimpleNamespace

import pytest
from PIL import Image

import feedline
from support import recipe


def _image():
    Image.new("RGB", (4, 4)).save(file := io.BytesIO(), "JPEG")
    return file.getvalue()


IMAGE = _image()


def write(*images, **files):
    """In the working folder. A keyword's last underscore stands for the dot of its extension."""
    put(dict.fromkeys(images, IMAGE) | {".".join(n.rsplit("_", 1)): t for n, t in files.items()})


def put(files):
    for name, content in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_bytes(content.encode() if isinstance(content, str) else content)


def write_tar(path, members):
    """`members` maps names to their text, or to None for an image. A list names images."""
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    with tarfile.open(path, "w") as tar:
        for name in members:
            text = members[name] if isinstance(members, dict) else None
            content = IMAGE if text is None else text.encode()
            (info := tarfile.TarInfo(name)).size = len(content)
            tar.addfile(info, io.BytesIO(content))


def source_recipe(path, **options):
    source = {"path": path, "index_cache": "cache", **options}
    return recipe(source=source, sampler={"shuffle": False, "last_batch": "partial"})


def read_with_warnings(path, **options):
    fields = ("labels", "paths", "valid")
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", feedline.DatasetWarning)
        with feedline.Loader(source_recipe(path, **options), fields=fields, threads=1) as loader:
            batches, classes = list(loader), loader.classes
    assert all(valid.all() for _, _, valid in batches)
    return SimpleNamespace(
        classes=classes,
        labels=[label for labels, _, _ in batches for label in labels.tolist()],
        paths=[os.path.relpath(path) for _, paths, _ in batches for path in paths],
        warnings=[str(warning.message) for warning in caught],
    )


def read(path, **options):
    """One pass in order, which must give no warning."""
    got = read_with_warnings(path, **options)
    assert got.warnings == []
    return got


def warned(path, *words, **options):
    """The same with exactly one warning, which has these words."""
    got = read_with_warnings(path, **options)
    assert len(got.warnings) == 1, got.warnings
    assert [word for word in words if word not in got.warnings[0]] == [], got.warnings
    return got


def refused(path, *words, **options):
    with pytest.raises(feedline.Error) as caught:
        feedline.Loader(source_recipe(path, **options), threads=1)
    assert [word for word in words if word not in str(caught.value)] == [], caught.value
