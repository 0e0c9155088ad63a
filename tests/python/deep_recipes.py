"""Datasets of arrays, and recipes that read them."""

import numpy as np


def write_arrays(folder, arrays):
    """A dataset of (H, W, C) arrays, in that order, for a recipe from `deep_recipe`."""
    for index, array in enumerate(arrays):
        path = folder / f"class{2 * index // len(arrays)}" / f"{index:03}.npy"
        path.parent.mkdir(parents=True, exist_ok=True)
        np.save(path, array)
    return folder


def deep_recipe(decode, *stages, **top):
    source = {"format": "tree"} | top.pop("source", {})
    return top | {"source": source, "stages": [{"decode": {"axes": "hwc"} | decode}, *stages]}
