"""Deep pixels and random recipes give the same bytes with `device: cpu`, `cuda` and `trainer`: on
the stand-in for CUDA, and on a GPU if there is one.

RANDOM_GPU_RECIPES=200 runs more of them than CI has time for.
"""

import contextlib
import json
import os

import numpy as np
import pytest
import torch
from PIL import Image

import feedline
from deep_recipes import deep_recipe, write_arrays
from gpu_rig import STAND_IN
from random_datasets import BANDS
from random_recipes import valid_recipes
from stand_in_gpu import on_host, torch_on_stand_in
from support import BUILD, digest, recipe, save_recipe, write_tree

RANDOM_RECIPES = int(os.environ.get("RANDOM_GPU_RECIPES", "32"))
DEVICES = "cpu", "cuda", "trainer"
RECIPES_PER_DAEMON = 64 // len(DEVICES)


@pytest.fixture(params=["stand_in", "real_gpu"])
def compare(request, serve, tmp_path, monkeypatch):
    """Requires the same first batch from each device. Gives, for each recipe, that batch and the
    stages that took time on the daemon's GPU and on the trainer's."""
    is_real = request.param == "real_gpu"
    if is_real and not torch.cuda.is_available():
        pytest.skip("PyTorch sees no GPU")
    monkeypatch.setenv("FEEDLINE_GPU_MEMORY", "32M")
    monkeypatch.setenv("STAND_IN_TRACE", str(trace := tmp_path / "trace"))

    def first_batch(daemon, device, number, fields):
        options = {"framework": "torch", "fields": fields, "prefetch": 1, "timeout": 60}
        options |= {"to_device": "cuda"} if device == "trainer" else {}
        with feedline.Loader(f"{device}{number}", endpoint=daemon.endpoint, **options) as loader:
            batch, stats = next(iter(loader)), loader.stats()
        if device == "trainer":
            assert stats["trainer_gpu"]["ordinary_batches"] == 0
            return on_host(batch), {
                s["name"] for s in stats["trainer_gpu"]["stages"] if s["seconds"]
            }
        [stats] = (each for each in stats["recipes"] if each["name"] == f"{device}{number}")
        assert not stats.get("gpu_fallback_batches"), daemon.log
        return batch, {stage["name"] for stage in stats["stages"] if stage.get("gpu_seconds")}

    def compare_in_one_daemon(contents, data, more_fields):
        arguments, results = [], []
        for number, content in enumerate(contents):
            path = save_recipe(tmp_path / f"{number}.yaml", content)
            for device in DEVICES:
                arguments += [f"{device}{number}={path}", "--set", f"device={device}"]
                arguments += ["--data", data] if data else []
        program = BUILD / "feedline" if is_real else STAND_IN / "feedline-stand-in"
        daemon = serve(*arguments, "--threads", 2, program=program)
        for number, content in enumerate(contents):
            masks = ["masks"] * ("masks" in content.get("source", {}))
            fields = ("images", "valid", *masks, *more_fields)
            batches, stages = zip(
                *(first_batch(daemon, d, number, fields) for d in DEVICES), strict=True
            )
            assert batches[0][1].all()
            assert len(set(map(digest, batches))) == 1, json.dumps(content)
            results.append((batches[-1], *stages[1:]))
        assert daemon.stop() == 0, daemon.log
        assert is_real or "lazyLoad" not in trace.read_text().split()
        return results

    def compare(contents, data=None, more_fields=()):
        starts = range(0, len(contents), RECIPES_PER_DAEMON)
        groups = (contents[start : start + RECIPES_PER_DAEMON] for start in starts)
        return [
            each for group in groups for each in compare_in_one_daemon(group, data, more_fields)
        ]

    with contextlib.nullcontext() if is_real else torch_on_stand_in(BUILD):
        yield compare


def count_on_gpu(results):
    """How many recipes had a GPU do more than take finished rows, in the daemon and the trainer."""
    return [sum(bool(result[where] - {"decode", "mix"}) for result in results) for where in (1, 2)]


def test_random_recipes(compare, tmp_path):
    """Through the Loader and PyTorch. scripts/gpu-bundle has no library that writes TIFF."""
    recipes = valid_recipes(tmp_path, RANDOM_RECIPES, ["tiffs", "bad sample", "own_sizes"])
    results = compare([each.content for each in recipes])
    assert min(count_on_gpu(results)) >= RANDOM_RECIPES // 4
    for feature in "deep", "partners":
        those = [result for r, result in zip(recipes, results, strict=True) if r.has(feature)]
        assert min(count_on_gpu(those)) >= RANDOM_RECIPES // 16, feature


def test_each_deep_kernel_runs_on_both_gpus(compare, tmp_path):
    """The results are larger than their sources, or else a packet would hold finished rows."""
    rng = np.random.default_rng(0)
    data = write_arrays(tmp_path / "images", rng.integers(0, 1 << 16, (4, 9, 11, BANDS), np.uint16))
    larger, batch = {"resize": [32, 40]}, {"batch": {"size": 4}}
    cases = {
        "resize": [larger, batch],
        "pad": [{"pad": {"padding": 9, "fill": 65535}}, batch],
        "transpose": [larger, {"transpose": {"p": 1}}, batch],
        "grid_sample": [larger, {"grid_sample": {"rotate": 30, "mode": "bicubic"}}, batch],
        "mixup": [larger, {"mixup": {"p": 1}}, batch],
        "batch": [larger, {"erase": {"p": 1, "value": 40000}}, batch, {"patchify": {"size": 8}}],
        "mix": [larger, batch, {"mix": {"cutmix": 1}}],
    }
    decode, unlabelled = {"dtype": "uint16", "channels": BANDS}, {"label_from": "none"}
    contents = [
        deep_recipe(decode, *stages, source=unlabelled if stage == "mixup" else {})
        for stage, stages in cases.items()
    ]
    for stage, ((images, _), *on_gpus) in zip(cases, compare(contents, data), strict=True):
        assert images.dtype == torch.uint16
        assert all(stage in stages for stages in on_gpus), stage


def test_jpegs_that_are_not_plain_bytes_are_decoded_on_the_cpu(compare, tmp_path):
    decodes = [
        {"dtype": "uint16"},
        {"dtype": "float32", "channels": 1},
        {"channels": [2, 1, 0]},
        {"range": [20, 200]},
    ]
    stages = {"resize": [100, 100]}, {"batch": {"size": 2}}
    contents = [{"stages": [{"decode": decode}, *stages]} for decode in decodes]
    results = compare(contents, write_tree(tmp_path / "images", 2, sides=(70, 80)))
    assert count_on_gpu(results) == [len(decodes), len(decodes)]


def test_16_bit_masks_and_depth_maps_follow_an_image_on_the_gpu(compare, tmp_path):
    rng = np.random.default_rng(0)
    data = write_tree(tmp_path / "images", 2, sides=(70, 70), classes=1)
    for name in "masks", "depths":
        for path in data.rglob("*.jpg"):
            other = (tmp_path / name / path.relative_to(data)).with_suffix(".png")
            other.parent.mkdir(parents=True, exist_ok=True)
            Image.fromarray(rng.integers(256, 1 << 16, (70, 70), np.uint16)).save(other)
    depth = {
        "type": "image",
        "folder": str(tmp_path / "depths"),
        "suffix": ".png",
        "dtype": "uint16",
        "channels": 1,
    }
    source = {"masks": str(tmp_path / "masks"), "fields": {"depth": depth}}
    content = recipe(
        {"random_resized_crop": 48},
        "flip",
        "normalize",
        batch={"size": 2},
        source=source,
        mask_fill=65535,
    )
    [((_, _, masks, depths), *on_gpus)] = compare([content], data, more_fields=["depth"])
    assert masks.min() > 255
    assert depths.dtype == torch.uint16
    assert all("random_resized_crop" in stages for stages in on_gpus)
