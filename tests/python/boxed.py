"""Writes small YOLO and Pascal VOC datasets, and reads any dataset's objects through a loader."""

import io
import json
import os
import warnings
from pathlib import Path
from types import SimpleNamespace

import numpy as np
from PIL import Image

import feedline
from support import recipe, run

WIDTH, HEIGHT = 100, 50


def _image():
    Image.new("RGB", (WIDTH, HEIGHT)).save(file := io.BytesIO(), "JPEG")
    return file.getvalue()


IMAGE = _image()


def put(files, under="."):
    """A name maps to the file's text or bytes, or to None for an image."""
    for name, content in files.items():
        path = Path(under, name)
        path.parent.mkdir(parents=True, exist_ok=True)
        content = IMAGE if content is None else content
        path.write_bytes(content.encode() if isinstance(content, str) else content)


def voc_object(name, box=(10, 10, 30, 20), more=""):
    tags = ("xmin", "ymin", "xmax", "ymax")
    corners = "".join(f"<{tag}>{value}</{tag}>" for tag, value in zip(tags, box, strict=True))
    return f"<object>{more}<name>{name}</name><bndbox>{corners}</bndbox></object>"


def voc_xml(*objects, more=""):
    """Object N is on line N + 2."""
    size = f"<size><width>{WIDTH}</width><height>{HEIGHT}</height></size>"
    return "\n".join([f"<annotation>{more}{size}", *objects, "</annotation>"])


def box_recipe(**source):
    sampler = {"shuffle": False}
    return recipe(source={"index_cache": "cache", **source}, sampler=sampler, batch={"size": 1})


def read_objects(data, *more, **source):
    """Each field as a list by sample. `objects` has (class name, box) for each of a sample's."""
    fields = ("paths", "image_ids", "boxes", "box_labels", *more)
    content = json.loads(json.dumps(box_recipe(**source), default=str))
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", feedline.DatasetWarning)
        with feedline.Loader(content, data=data, fields=fields, threads=1) as loader:
            rows = [[np.asarray(field[0]).tolist() for field in batch] for batch in loader]
            classes, dataset = list(loader.classes), loader.state_dict()["dataset"]
    got = SimpleNamespace(**dict(zip(fields, map(list, zip(*rows, strict=True)), strict=True)))
    got.names = [os.path.basename(path) for path in got.paths]
    got.objects = [
        [
            (classes[label], [round(value, 3) for value in box])
            for label, box in zip(labels, boxes, strict=True)
        ]
        for labels, boxes in zip(got.box_labels, got.boxes, strict=True)
    ]
    got.classes, got.fingerprint = classes, dataset
    got.warnings = "\n".join(str(warning.message) for warning in caught)
    return got


def check(data, *flags, **source):
    """The exit status of `feedline check`, and all that it prints."""
    content = json.dumps(box_recipe(**source), default=str)
    done = run("check", "-", "--data", data, *flags, input=content)
    return done.returncode, done.stdout + done.stderr


def refusal(data, **source):
    status, text = check(data, **source)
    assert status != 0
    assert "samples in" not in text, text
    return text
