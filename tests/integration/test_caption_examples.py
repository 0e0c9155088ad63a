"""The examples that train on images with captions, on two ranks, killed and resumed."""

import contextlib
import json
import re
import tarfile

import numpy as np
import psutil
import pytest
import torch
from PIL import Image, ImageDraw
from test_examples import EXAMPLES, finish, free_port, start

import conftest
import feedline
import train_clip
import train_diffusion
from support import drawn, explain

runtime_dir = conftest.runtime_dir  # the fixture of tests/python
pytestmark = pytest.mark.timeout(900)

COLORS = ["red", "green", "blue", "yellow", "white", "purple"]
SIZES = [(48, 48), (90, 44), (44, 90)]
COUNT, EPOCHS, SAVE_EVERY = 96, 5, 5


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """The sizes' counts leave remainders in the buckets, and a last step for only one rank."""
    folder, rng = tmp_path_factory.mktemp("captioned"), np.random.default_rng(0)
    for number in range(COUNT):
        width, height = SIZES[(number >= 41) + (number >= 70)]
        color, ground = rng.choice(COLORS, 2, replace=False)
        image = Image.new("RGB", (width, height), ground)
        ImageDraw.Draw(image).circle((width / 2, height / 2), rng.integers(12, 18), color)
        image.save(folder / f"{number:09}.jpg")
        (folder / f"{number:09}.txt").write_text(f"A {color} disk on a {ground}ish ground.\n")
    return folder


@pytest.fixture(scope="module")
def shards(folder, tmp_path_factory):
    root, paths = tmp_path_factory.mktemp("shards"), sorted(folder.iterdir())
    for number, part in enumerate([paths[:100], paths[100:]]):
        with tarfile.open(root / f"{number:05}.tar", "w") as tar:
            for path in part:
                tar.add(path, path.name)
    return root / "*.tar"


def launch(example, data, cwd):
    launcher = ["-m", "torch.distributed.run", "--nproc-per-node=2", "--master-addr=127.0.0.1"]
    script = [EXAMPLES / f"{example.__name__}.py", data, f"--epochs={EPOCHS}"]
    return start(*launcher, f"--master-port={free_port()}", *script, cwd=cwd)


def kill_at(job, step):
    """SIGKILL for the launcher, the ranks and their daemons. Gives all that they printed."""
    lines, processes = [], []
    with job:
        while not lines or not lines[-1].startswith(f"step {step} "):
            lines.append(job.stdout.readline())
            assert lines[-1], "".join(lines)
            if lines[-1].startswith("step 0 "):  # finding them later would let the job run on
                launcher = psutil.Process(job.pid)
                processes = [launcher, *launcher.children(recursive=True)]
        for process in processes:
            with contextlib.suppress(psutil.NoSuchProcess):
                process.kill()
        return "".join(lines) + job.stdout.read()


def steps_of(output):
    found = re.findall(r"step (\d+) at (\S+): loss (\S+)\n", output)
    return sorted((int(step), address, float(loss)) for step, address, loss in found)


@pytest.mark.parametrize(
    ("example", "preset", "source", "steps_in_epoch"),
    [(train_clip, "clip-train", "shards", 6), (train_diffusion, "sdxl-train", "folder", 13)],
    ids=["clip", "diffusion"],
)
def test_a_killed_run_goes_on_with_each_sample_once(
    example, preset, source, steps_in_epoch, request, tmp_path
):
    data = request.getfixturevalue(source)
    before = steps_of(kill_at(launch(example, data, tmp_path), 3 * SAVE_EVERY + 1))
    after = steps_of(finish(launch(example, data, tmp_path)))
    resumed_at = after[0][0]
    assert resumed_at >= 3 * SAVE_EVERY
    assert resumed_at % steps_in_epoch != 0
    # The steps that were lost are taken again, with the same weights, captions and noise.
    assert {step for step in before if step[0] >= resumed_at} <= set(after)
    trained = [step for step in before if step[0] < resumed_at] + after
    assert [step for step, _, _ in trained] == sorted(2 * list(range(EPOCHS * steps_in_epoch)))

    losses, fields = [], ("indices", "valid")
    with feedline.Loader(preset, data=data, overrides=example.OVERRIDES, fields=fields) as loader:
        for epoch in range(EPOCHS):
            steps = trained[2 * steps_in_epoch * epoch :][: 2 * steps_in_epoch]
            batches = [loader.batch(address) for _, address, _ in steps]
            assert sorted(i for indices, valid in batches for i in indices[valid]) == [
                *range(COUNT)
            ]
            losses.append(np.mean([loss for _, _, loss in steps]))
    assert losses[-1] < losses[0] / 2


def test_the_diffusion_model_is_told_the_sizes_and_crops(folder):
    overrides = train_diffusion.OVERRIDES
    fields = "paths", "source_sizes", "matrices", "sizes"
    time_ids = {}
    with feedline.Loader(
        "sdxl-train", data=folder, overrides=overrides, fields=fields, framework="torch"
    ) as loader:
        for paths, *geometry in loader:
            time_ids |= zip(paths, train_diffusion.sdxl_time_ids(*geometry), strict=True)
    settings = [f"--set={key}={json.dumps(value)}" for key, value in overrides.items()]
    lines = explain("sdxl-train", folder, "--count", 40, *settings)
    for line in filter(lambda line: line["valid"], lines):
        with Image.open(line["path"]) as image:
            crop = [
                drawn(line, "resize_to_bucket")[key] for key in ("top", "left", "height", "width")
            ]
            assert time_ids[line["path"]].tolist() == [image.height, image.width, *crop]
    assert torch.stack([*time_ids.values()])[:, 2:4].amax(0).min() > 0
