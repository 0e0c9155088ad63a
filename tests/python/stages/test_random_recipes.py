"""Whatever a recipe combines, it is refused when it loads, or else it gives the same bytes with
every optimization on and off, on every device and from every container.

RANDOM_RECIPE_ROUNDS=40 runs more of them than CI has time for.
"""

import itertools
import json
import os
import re
import statistics
from collections import Counter
from typing import NamedTuple

import pytest

from epochs import stats_of, two_epochs
from gpu_rig import STAND_IN
from random_containers import Containers, stored_in
from random_datasets import RandomDataset
from random_recipes import CONFLICTS, ORDERS, RECIPES_PER_DATASET, recipes_for, write_grid
from random_stages import Draws
from support import ROOT, run, save_recipe
from wire_client import Refused, WireClient

DEFAULT_ROUNDS, DATASETS_PER_ROUND = 2, 8
ROUNDS = int(os.environ.get("RANDOM_RECIPE_ROUNDS", DEFAULT_ROUNDS))
PROGRAM = STAND_IN / "feedline-stand-in"
DEVICES = "cpu", "cuda", "trainer"
SWITCHES = "simd", "avx512", "avx2", "neon", "narrow", "fuse", "index", "index_memory", "gpu_decode"


class Setup(NamedTuple):
    """How a daemon serves a dataset's recipes. None of it may change a batch."""

    container: str
    disabled: list
    threads: int
    overrides: dict  # by the recipe's name
    unwanted: tuple = ()  # fields that the client does not ask for


def setups_for(dataset, recipes):
    """The reference has no optimization, the next has all, and the last lacks some. That one finds
    the seek indexes that the one before has saved."""
    draws = Draws(f"setups {dataset.seed}")

    def overrides(recipe):
        caches = draws.chance(0.4) and not recipe.has("downscale")
        return {"device": draws.choice(["cpu", *DEVICES]), "cache.pixels": "4M" if caches else 0}

    def optimized(container, disabled, unwanted):
        settings = {recipe.name: overrides(recipe) for recipe in recipes}
        return Setup(container, disabled, draws.randint(1, 4), settings, unwanted)

    some = {SWITCHES[dataset.seed % len(SWITCHES)], *draws.sample(SWITCHES, draws.randint(0, 2))}
    fields = ["masks", "instance_masks", "boxes", "pixel_mask", "labels", *dataset.fields]
    return [
        Setup("folder", list(SWITCHES), 1, {recipe.name: {} for recipe in recipes}),
        optimized(dataset.containers[0], [], ()),
        optimized(dataset.containers[1], sorted(some), draws.sample(fields, 3)),
    ]


def cases_of(round_):
    for seed in range(round_ * DATASETS_PER_ROUND, (round_ + 1) * DATASETS_PER_ROUND):
        recipes = recipes_for(dataset := RandomDataset(seed))
        valid = [recipe for recipe in recipes if not recipe.conflicts]
        invalid = [recipe for recipe in recipes if recipe.conflicts]
        yield dataset, valid, invalid, setups_for(dataset, valid)


class Comparison:
    """Keeps the recipes' files in a folder of the dataset's, so that a failure can be repeated."""

    def __init__(self, dataset, folder, serve, monkeypatch):
        self.folder, self.serve, self.monkeypatch = folder, serve, monkeypatch
        self.containers, self.sources = Containers(dataset, folder), {}
        self.fields, self.expected, self.faults, self.counts = {}, {}, [], Counter()
        write_grid(folder)

    def save(self, recipe, container):
        if container not in self.sources:
            self.sources[container] = getattr(self.containers, container)()
        content = stored_in(self.sources[container], recipe.content)
        # With a cache of its own, each recipe builds its seek indexes in its first epoch.
        size = "1M" if recipe.has("photos") else 0
        content["source"] |= {"index_cache": f"{recipe.name}.index", "index_cache_size": size}
        return save_recipe(self.folder / f"{recipe.name}.{container}.yaml", content)

    def check_refusal(self, recipe):
        path = self.save(recipe, "folder")
        try:
            message = "it is served\n" + self.serve(path, program=PROGRAM).log
        except AssertionError as refusal:
            message = str(refusal)
            if any(CONFLICTS[conflict] in message for conflict in recipe.conflicts):
                return
        self.faults.append(f"{path} has {recipe.conflicts}: {message}")

    def start_daemon(self, recipes, setup):
        paths = [self.save(recipe, setup.container) for recipe in recipes]
        data = []
        if setup.container in ("parquet", "arrow"):  # or each recipe would start a Python
            data = ["--data", self.folder / f"{setup.container}.listing"]
            with_sizes = max(recipes, key=lambda each: each.has("buckets", "aspect_groups"))
            done = run("index", self.save(with_sizes, setup.container), "-o", data[1])
            assert done.returncode == 0, done.stderr
        arguments = ["--threads", setup.threads]
        for recipe, path in zip(recipes, paths, strict=True):
            settings = [f"--set={key}={v}" for key, v in setup.overrides[recipe.name].items()]
            arguments += [f"{recipe.name}={path}", *data, *settings]
        self.monkeypatch.setenv("FEEDLINE_DISABLE", ",".join(setup.disabled))
        return self.serve(*arguments, program=PROGRAM)

    def differences(self, client, recipe, setup):
        """The first setup that a recipe meets is its reference."""
        offered = recipe.fields_among(client.hello(recipe=recipe.name)["schema"])
        fields = self.fields.setdefault(recipe.name, offered)  # a table offers all its columns
        fields = [name for name in fields if name not in setup.unwanted]
        arrays = two_epochs(client, recipe.name, self.folder, fields=fields, **recipe.request)
        expected = self.expected.setdefault(recipe.name, arrays)
        keys = [key for key in expected | arrays if key[-1].partition(".")[0] in fields]
        assert len(keys) >= 2 * len(fields)
        return [key for key in keys if arrays.get(key) != expected.get(key)]

    def check_batches(self, recipes, setup):
        daemon = self.start_daemon(recipes, setup)
        for recipe in recipes:
            with WireClient(daemon.endpoint) as client:
                try:
                    fault = self.differences(client, recipe, setup)
                except Refused as error:
                    fault = error
            if fault:
                own = setup._replace(overrides=setup.overrides[recipe.name])
                self.faults.append(f"{self.save(recipe, setup.container)} with {own}: {fault}")
        with WireClient(daemon.endpoint) as client:
            for stats in stats_of(client)["recipes"]:
                self.counts.update({key: v for key, v in stats.items() if isinstance(v, int)})
        assert daemon.stop() == 0, daemon.log


@pytest.mark.parametrize("round_", range(ROUNDS))
def test_a_recipe_is_refused_or_gives_the_same_bytes(round_, serve, tmp_path, monkeypatch):
    monkeypatch.setenv("FEEDLINE_GPU_MEMORY", "16M")
    # pyarrow imports pandas if it can, which would double the time that listing a table takes.
    (tmp_path / "pandas.py").write_text("raise ImportError")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    faults, counts = [], Counter()
    for dataset, valid, invalid, setups in cases_of(round_):
        comparison = Comparison(dataset, tmp_path / str(dataset.seed), serve, monkeypatch)
        for recipe in invalid:
            comparison.check_refusal(recipe)
        for setup in setups:
            comparison.check_batches(valid, setup)
        faults += comparison.faults
        counts += comparison.counts
    assert not faults, "\n".join(faults)
    shortcuts = "index_hits", "index_cache_hits", "pixel_cache_hits", "gpu_decoded_images"
    assert [name for name in shortcuts if not counts[name]] == []
    assert counts["gpu_fallback_batches"] == 0


def default_cases():
    return [case for round_ in range(DEFAULT_ROUNDS) for case in cases_of(round_)]


def test_the_default_rounds_have_every_stage_field_type_and_switch():
    cases = default_cases()
    text = json.dumps([recipe.content for _, valid, _, _ in cases for recipe in valid])
    stages, _, sections = (ROOT / "docs/reference/stages.md").read_text().partition("\n## recipe\n")
    stages = re.findall(r"^## (\w+)", stages, re.MULTILINE)
    types = re.search(r"^\| `type` \| (.*?) \|", sections, re.MULTILINE)[1].split(", ")
    assert len(stages) > 20
    assert [key for key in [*stages, *ORDERS, "grid"] if f'"{key}":' not in text] == []
    assert [name for name in types if f'"type": "{name}"' not in text] == []

    commands = (ROOT / "docs/reference/commands.md").read_text()
    table = re.search(r"^\| Name \| Turns off \|\n(\|.*\n)+", commands, re.MULTILINE)[0]
    switches = {name for *_, setups in cases for name in setups[-1].disabled}
    assert switches == set(re.findall(r"`(\w+)`", table))


def test_the_default_rounds_combine_each_feature_with_each_other():
    met = set()
    for _, valid, _, setups in default_cases():
        for recipe, setup in itertools.product(valid, setups[1:]):
            overrides = setup.overrides[recipe.name]
            how = {
                setup.container,
                overrides["device"],
                *["cache"] * bool(overrides["cache.pixels"]),
            }
            met |= set(itertools.product(recipe.features | how, repeat=2))
    features = "fields", "objects", "padding", "mosaic", "buckets", "deep", "cache"
    containers = "list", "tar", "zip", "parquet", "arrow"
    others = "instances", "masks", "larger pair", "bad sample", "views", "mix", "patchify"
    wanted = {
        *itertools.combinations(features, 2),
        *itertools.product(features + DEVICES, containers),
        *itertools.product(features + others, DEVICES),
        *itertools.product(others, ["deep", "cache"]),
    }
    assert wanted - met == {("objects", "tar")}  # no layout has both


def test_few_recipes_are_refused():
    refused = [len(invalid) / RECIPES_PER_DATASET for _, _, invalid, _ in default_cases()]
    assert 0.05 < statistics.mean(refused) < 0.2
