"""Whatever the recipe, narrowing, fusing, vector code, seek indexes and the cache change no byte.

RANDOM_RECIPE_ROUNDS=100 runs more of them than CI has time for.
"""

import itertools
import json
import os
import re

import numpy as np
import pytest
from PIL import Image

from deep_recipes import random_deep_object_recipe, random_deep_recipe, write_deep_data
from epochs import two_epochs
from painted_objects import write_painted
from random_recipes import random_object_recipe, random_recipe
from support import ROOT, save_recipe, write_tree
from wire_client import WireClient
from workloads import OBJECT_FIELDS

ROUNDS = int(os.environ.get("RANDOM_RECIPE_ROUNDS", "3"))
RECIPES_PER_DAEMON = 64


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    folder = tmp_path_factory.mktemp("random")
    rng = np.random.default_rng(0)
    np.save(folder / "grid.npy", rng.uniform(-1.2, 1.2, (9, 14, 2)))
    write_tree(folder / "images", 6, sides=(17, 150), classes=2)
    for index, size in enumerate([(1, 1), (3, 90)]):
        noise = rng.integers(0, 256, (*size, 3), dtype=np.uint8)
        Image.fromarray(noise).save(folder / "images" / "class0" / f"sliver{index}.png")
    for path in (folder / "images").glob("*/*"):
        mask = folder / "masks" / path.parent.name / f"{path.stem}.png"
        mask.parent.mkdir(parents=True, exist_ok=True)
        with Image.open(path) as image:
            Image.fromarray(rng.integers(0, 20, image.size[::-1], dtype=np.uint8)).save(mask)
    write_deep_data(folder / "deep")
    return folder


def recipes_of(round_, data):
    seeds = range(round_ * RECIPES_PER_DAEMON, (round_ + 1) * RECIPES_PER_DAEMON)
    return {f"r{seed}": random_recipe(seed, data / "grid.npy", data / "masks") for seed in seeds}


def object_recipes_of(round_, make=random_object_recipe):
    seeds = range(round_ * RECIPES_PER_DAEMON, (round_ + 1) * RECIPES_PER_DAEMON)
    return {f"r{seed}": make(seed) for seed in seeds}


def deep_recipes_of(round_, data):
    seeds = range(round_ * RECIPES_PER_DAEMON, (round_ + 1) * RECIPES_PER_DAEMON)
    paths = data / "grid.npy", data / "deep/masks"
    return {f"r{seed}": random_deep_recipe(seed, *paths) for seed in seeds}


@pytest.mark.parametrize(
    ("kind", "round_"),
    [
        *itertools.product(["labels", "objects"], range(ROUNDS)),
        *itertools.product(["deep", "deep_objects"], range((ROUNDS + 2) // 3)),
    ],
)
def test_the_fast_way_gives_the_plain_ways_bytes(kind, round_, data, serve, tmp_path, monkeypatch):
    recipes, source, request = recipes_of(round_, data), data / "images", {}
    if kind == "deep":
        recipes, source = deep_recipes_of(round_, data), data / "deep/images"
    if kind.endswith("objects"):
        make = random_object_recipe if kind == "objects" else random_deep_object_recipe
        source = write_painted(tmp_path, 8, sides=(17, 150), suffix="jpg").path
        recipes = object_recipes_of(round_, make)
        request = {"fields": [*OBJECT_FIELDS, "pixel_mask"]}
    if kind.startswith("deep"):  # the plain way is slow with many channels
        recipes = dict(itertools.islice(recipes.items(), RECIPES_PER_DAEMON // 2))
    plain_arguments, fast_arguments = [], []
    for name, content in recipes.items():
        arguments = [save_recipe(tmp_path / f"{name}.yaml", content), "--data", source]
        caches = content["seed"] % 2 and not content["stages"][0]["decode"].get("downscale")
        plain_arguments += arguments
        fast_arguments += arguments + ["--set", "cache.pixels=1M"] * caches
    fast = serve(*fast_arguments)
    monkeypatch.setenv("FEEDLINE_DISABLE", "simd,narrow,fuse,index")
    plain = serve(*plain_arguments, "--threads", 1)
    with WireClient(fast.endpoint) as to_fast, WireClient(plain.endpoint) as to_plain:
        for name, content in recipes.items():
            expected = two_epochs(to_plain, name, **request)
            assert two_epochs(to_fast, name, **request) == expected, json.dumps(content)


def test_the_first_round_has_every_stage(data):
    reference = (ROOT / "docs/reference/stages.md").read_text().partition("\n## recipe\n")[0]
    stages = re.findall(r"^## (\w+)", reference, re.MULTILINE)
    text = json.dumps([recipes_of(0, data), object_recipes_of(0)])
    assert len(stages) > 20
    assert [stage for stage in [*stages, "masks", "grid"] if f'"{stage}":' not in text] == []
