"""Recipes with their data, for the tests of promises that every kind of batch must keep."""

from pathlib import Path
from typing import NamedTuple

import feedline
from support import digest, recipe, save_recipe, small_recipe

OBJECT_FIELDS = ("images", "boxes", "box_labels", "keypoints", "instance_masks", "sizes", "valid")
OBJECT_RECIPES = {
    "mosaic": recipe(
        {"resize_longer": 40},
        {"mosaic": {"size": 80, "p": 0.8}},
        {"affine_warp": {"size": 40, "rotate": 10}},
        {"mixup": {"p": 0.3}},
        "sanitize_boxes",
        "hsv_jitter",
        "flip",
        sampler={"shuffle": True},
    ),
    "padded": recipe(
        "iou_crop",
        {"random_resize": {"range": [20, 50], "max_size": 70}},
        {"copy_paste": {"p": 0.3}},
        "flip",
        "normalize",
        batch={"size": 8, "pad_multiple": 4},
        sampler={"shuffle": True},
    ),
}


class Workload(NamedTuple):
    """The data has 40 samples, and the recipe makes batches of 8."""

    recipe: dict | str
    data: Path
    fields: tuple = ("images", "labels", "sizes", "valid")

    def loader(self, **options):
        return feedline.Loader(self.recipe, data=self.data, fields=self.fields, **options)

    def as_float32(self):
        """The recipe with rows that are larger than their files, so that a packet holds those."""
        *stages, last = self.recipe["stages"]
        return self.recipe | {"stages": [*stages, {"batch": last["batch"] | {"dtype": "float32"}}]}

    def serve_arguments(self, name, folder):
        is_preset = isinstance(self.recipe, str)
        path = self.recipe if is_preset else save_recipe(folder / "r.yaml", self.recipe)
        return f"{name}={path}", "--data", self.data

    def rows(self, batches):
        """A digest of each valid row without the batch's padding, which must be zeros."""
        digests = []
        for batch in batches:
            for values in zip(*batch, strict=True):
                row = dict(zip(self.fields, values, strict=True))
                height, width = row["sizes"]
                for name in row.keys() & {"images", "instance_masks"}:
                    assert not row[name][:, height:].any()
                    assert not row[name][:, :, width:].any()
                    row[name] = row[name][:, :height, :width]
                if row["valid"]:
                    digests.append(digest(value[None] for value in row.values()))
        return digests

    def epoch(self, **options):
        with self.loader(**options) as loader:
            return self.rows(loader)


def workload_named(name, request):
    if name in OBJECT_RECIPES:
        return Workload(OBJECT_RECIPES[name], request.getfixturevalue("annotated"), OBJECT_FIELDS)
    return Workload(small_recipe() if name == "labels" else name, request.getfixturevalue("tree"))
