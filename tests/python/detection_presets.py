"""A dataset for the tests of the detection presets, and a preset's rows with their draws."""

from types import SimpleNamespace

import numpy as np

import feedline
from painted_objects import write_painted
from support import explain, picture


def write_annotated(folder, count=16):
    """Painted objects' annotations over colourful pictures, in which any wrong pixel shows."""
    data = write_painted(folder, count, sides=(60, 170))
    rng = np.random.default_rng(1)
    for sample, path in zip(data.samples, sorted(folder.glob("*.png")), strict=True):
        image = picture(rng, *sample.images.shape[:2])
        image.save(path)
        sample.images, sample.name = np.array(image), path.name
    return data


def preset_rows(preset, data, *more_fields, overrides=None, batch_size=4):
    """One epoch. A row has its fields, its `line` of `explain` and the `source` sample."""
    overrides = {"batch.size": batch_size} | (overrides or {})
    fields = ("images", "sizes", "boxes", "box_labels", *more_fields)
    with feedline.Loader(
        preset, data=data.path, fields=fields, overrides=overrides, threads=2
    ) as loader:
        rows = [
            SimpleNamespace(**dict(zip(fields, row, strict=True)))
            for batch in loader
            for row in zip(*batch, strict=True)
        ]
    assert len(rows) >= 8
    settings = [word for item in overrides.items() for word in ("--set", "{}={}".format(*item))]
    lines = explain(preset, data.path, "--count", len(rows), *settings)
    for row, line in zip(rows, lines, strict=True):
        row.line = line
        [row.source] = [each for each in data.samples if line["path"].endswith(each.name)]
    return rows


def corners(shares, height, width):
    """Boxes in pixels as x1, y1, x2, y2, from shares as cx, cy, w, h."""
    center, sides = np.hsplit(np.asarray(shares, float) * [width, height, width, height], 2)
    return np.hstack([center - sides / 2, center + sides / 2])


def assert_same_boxes(ours, theirs):
    assert np.shape(ours) == np.shape(theirs)
    np.testing.assert_allclose(ours, theirs, rtol=0, atol=0.01)
