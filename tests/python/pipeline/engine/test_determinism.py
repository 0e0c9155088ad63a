"""A position's bytes depend on its address and on nothing else."""

import numpy as np
import pytest

import feedline
from support import COLOURFUL, drawn, epoch, explain, recipe, small_recipe
from workloads import OBJECT_RECIPES

AWKWARD = recipe(
    "flip",
    {"random_crop": {"size": [150, 170], "padding": 90, "pad_if_needed": True, "fill": 7}},
    {"random_resize": {"range": [60, 200], "mode": ["nearest", "bilinear", "bicubic"]}},
    "flip",
    "flip",
    {"flip": {"axis": "vertical"}},
    {"grid_sample": {"rotate": 30}},
    {"center_crop": {"size": [50, 90]}},
    sampler={"shuffle": True},
)
RECIPES = ["imagenet-train", "imagenet-eval", "imagenet-warp", "resize-warp-flatten"]
RECIPES += ["paddleclas-train", pytest.param(AWKWARD, id="awkward")]
RECIPES += [pytest.param(COLOURFUL, id="colourful")]


@pytest.mark.parametrize("content", RECIPES)
def test_threads_batch_size_and_tuning_change_no_byte(tree, content, monkeypatch):
    expected = epoch(content, tree, threads=1, batch_size=40)
    assert expected.std() > 0
    for threads, batch_size in [(2, 1), (8, 7), (2, 64)]:
        assert np.array_equal(
            epoch(content, tree, threads=threads, batch_size=batch_size), expected
        )
    for disabled in ["simd", "narrow", "fuse", "simd,narrow,fuse"]:
        monkeypatch.setenv("FEEDLINE_DISABLE", disabled)
        assert np.array_equal(epoch(content, tree), expected), disabled


@pytest.mark.parametrize("workload", OBJECT_RECIPES, indirect=True)
def test_nor_do_they_change_a_rows_objects_or_its_partners(workload, monkeypatch):
    expected = workload.epoch(threads=1, batch_size=40)
    assert len(set(expected)) == 40
    for threads, batch_size in [(2, 1), (8, 7), (2, 64)]:
        assert workload.epoch(threads=threads, batch_size=batch_size) == expected
    for disabled in ["simd", "narrow", "fuse", "simd,narrow,fuse"]:
        monkeypatch.setenv("FEEDLINE_DISABLE", disabled)
        assert workload.epoch() == expected, disabled


def test_the_plain_path_agrees_on_photographs(photos, monkeypatch):
    expected = epoch("imagenet-warp", photos)
    monkeypatch.setenv("FEEDLINE_DISABLE", "simd,narrow,fuse")
    assert np.array_equal(epoch("imagenet-warp", photos), expected)


def test_each_epoch_and_seed_holds_each_sample_once_in_its_own_order(tree):
    orders = []
    for seed in (0, 1):
        with feedline.Loader(small_recipe(), data=tree, seed=seed, fields=["indices"]) as loader:
            orders += [tuple(np.concatenate([batch[0] for batch in loader])) for _ in range(3)]
    assert all(sorted(order) == list(range(40)) for order in orders)
    assert len(set(orders)) == 6


def test_draws_differ_between_epochs_even_in_the_same_order(tree):
    content = small_recipe(sampler={"shuffle": False})
    first, second = (explain(content, tree, "--epoch", e, "--count", 40) for e in (0, 1))
    for a, b in zip(first, second, strict=True):
        assert a["path"] == b["path"]
        assert drawn(a, "random_resized_crop") != drawn(b, "random_resized_crop")


def test_adding_a_stage_leaves_the_other_draws_alone(tree):
    crop = {"random_resized_crop": {"size": 32}}
    plain = explain(recipe(crop, "flip"), tree, "--count", 40)
    longer = explain(
        recipe({"grid_sample": {"rotate": 5}}, crop, "flip", "flip"), tree, "--count", 40
    )
    for stage in ("random_resized_crop", "flip"):
        assert [drawn(line, stage) for line in plain] == [drawn(line, stage) for line in longer]
    assert any(line["stages"][3] != line["stages"][4] for line in longer)


def test_the_recipes_seed_is_the_default(tree):
    assert np.array_equal(epoch(small_recipe(seed=7), tree), epoch(small_recipe(), tree, seed=7))
