"""`device: trainer` and `device: cuda` from C, on the stand-in and on a GPU if there is one.

REAL_SAMPLES=N adds every preset on N of the real photos and of the odd files.
"""

import json
import os
import re
import shutil
import signal
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import gpu_rig
from gpu_rig import ON_HOST, SMALL, STAND_IN
from support import (
    BUILD,
    DETECTION_PRESETS,
    IS_SANITIZED,
    SHARED,
    fixed_port,
    recipe,
    run,
    save_recipe,
    wait_until,
    write_people,
    write_tree,
)
from workloads import OBJECT_RECIPES

rig, daemon = gpu_rig.rig, gpu_rig.daemon  # fixtures
REAL_SAMPLES = int(os.environ.get("REAL_SAMPLES", 0))
PRESETS = [line.split()[0] for line in run("presets").stdout.splitlines()]
ONE_BY_ONE = {"cifar10-eval", "segmentation-eval", "sdxl-train"}  # their rows differ in size


ALSO_ON_A_GPU = pytest.mark.parametrize("rig", ["stand_in", "real_gpu"], indirect=True)


def restart(daemon):
    assert daemon.stop(signal.SIGKILL) == -signal.SIGKILL, daemon.log
    daemon.start()


def compare(rig, daemon, devices, count, kills=()):
    """Returns the stats of the last device's trainer, and where its batches were."""
    got = []
    for device in devices:
        trainer, places = rig.trainer(daemon, name=device), []
        for step in range(count):
            if step in kills:
                restart(daemon)
            places += trainer.take(1)
        got.append(trainer.digests())
        stats = trainer.stats()
        assert trainer.end() == []
    assert got == len(devices) * [rig.expected(daemon, count)]
    assert daemon.stop() == 0, daemon.log
    return stats, places


def compare_preset(rig, preset, data, samples, devices, kills=()):
    """Two epochs, of which the first makes the seek indexes and the second finds them."""
    rig.batch_size, rig.prefetch = 1 if preset in ONE_BY_ONE else 2, 1
    if preset in DETECTION_PRESETS:
        rig.fields = ("images", "boxes", "box_labels", "sizes")
    count = 2 * -(-samples // rig.batch_size)
    daemon = rig.daemon(preset, data, devices=("cpu", *devices))
    stats, places = compare(rig, daemon, devices, count + len(kills), [count + k for k in kills])
    assert places == len(places) * [0]
    return stats


def dataset_of(files, folder, preset):
    (folder / "a").mkdir(parents=True)
    copies = [Path(shutil.copy(file, folder / "a")) for file in files]
    return write_people(folder / "people.json", copies) if preset in DETECTION_PRESETS else folder


@ALSO_ON_A_GPU
@pytest.mark.parametrize("preset", PRESETS)
def test_every_preset_gives_the_bytes_of_the_cpu(rig, thumbnails, tmp_path, preset):
    """test_cuda.py does the same for `device: cuda`."""
    samples = 2 if preset in ("deit", "imagenet-v2") else 1  # those mix their rows
    files = sorted(thumbnails.glob("*/*"))[:samples]
    data = dataset_of(files, tmp_path / "data", preset)
    stats = compare_preset(rig, preset, data, samples, ["trainer"])
    assert stats["gpu_decoded_share"] > 0


def real_files(source):
    if not (SHARED / source).is_dir():
        pytest.skip(f"../shared/{source} is absent")
    if source == "photos":
        return sorted((SHARED / source).glob("*/*"))
    rows = [line.split("\t") for line in (SHARED / "odd/manifest.tsv").read_text().splitlines()]
    return [SHARED / source / row[0] for row in rows[1:]]


def turn_of(preset, choices):
    """Each preset takes other samples, so that together they cover many."""
    first = PRESETS.index(preset) * REAL_SAMPLES
    return [choices[(first + i) % len(choices)] for i in range(min(REAL_SAMPLES, len(choices)))]


def coco_subset(preset, path):
    kind = "person_keypoints" if preset == "keypoints-train" else "instances"
    if not (file := SHARED / f"coco/annotations/{kind}_val2017.json").exists():
        pytest.skip("../shared/coco is absent")
    content = json.loads(file.read_text())
    ids = turn_of(preset, sorted({each["image_id"] for each in content["annotations"]}))
    content["images"] = [each for each in content["images"] if each["id"] in ids]
    content["annotations"] = [each for each in content["annotations"] if each["image_id"] in ids]
    for image in content["images"]:
        shutil.copy(SHARED / "coco/val2017" / image["file_name"], path.parent)
    path.write_text(json.dumps(content))
    return path, len(ids)


@pytest.mark.skipif(not REAL_SAMPLES, reason="it is slow; set REAL_SAMPLES=2 or more")
@pytest.mark.timeout(1800)
@ALSO_ON_A_GPU
@pytest.mark.parametrize("source", ["photos", "odd"])
@pytest.mark.parametrize("preset", PRESETS)
def test_every_preset_on_real_files_and_across_a_kill(rig, tmp_path, preset, source):
    if source == "photos" and preset in DETECTION_PRESETS:
        data, samples = coco_subset(preset, tmp_path / "objects.json")
    else:
        # Presets refuse these: they are damaged, smaller than a crop, or turned under their boxes.
        refused = r"bad_|1x1|4000x3" + r"|exif_\d" * (preset in DETECTION_PRESETS)
        files = turn_of(preset, [f for f in real_files(source) if not re.search(refused, f.name)])
        data, samples = dataset_of(files, tmp_path / "data", preset), len(files)
    compare_preset(rig, preset, data, samples, ["cuda", "trainer"], kills=[-1, 1])


@pytest.mark.timeout(1800)  # a sanitizer makes the stand-in's kernels slow
@ALSO_ON_A_GPU
@pytest.mark.parametrize("source", ["photos", "odd"])
def test_real_files_of_every_kind(rig, tmp_path, source):
    files = real_files(source)[:: 10 if source == "photos" and not REAL_SAMPLES else 1]
    content = recipe({"random_resized_crop": {"size": 96}}, "normalize", on_bad_sample="blank")
    devices = ["cuda", "trainer"]
    daemon = rig.daemon(
        content, dataset_of(files, tmp_path / "data", ""), devices=["cpu", *devices]
    )
    rig.batch_size = 10
    stats, places = compare(rig, daemon, devices, 2 * -(-len(files) // rig.batch_size))
    assert set(places) == {0}
    assert stats["gpu_decoded_share"] > 0


@ALSO_ON_A_GPU
@pytest.mark.parametrize("transport", ["shared memory", "tcp"])
def test_kills_of_the_daemon_change_no_byte(rig, thumbnails, transport):
    # A budget this small leaves no room for leases, so every packet crosses the TCP socket.
    over_tcp = transport == "tcp"
    bind = f"tcp://127.0.0.1:{fixed_port()}" if over_tcp else None
    devices = ["cuda", "trainer"]
    daemon = rig.daemon(
        SMALL, thumbnails, *["--memory", "100K"] * over_tcp, devices=["cpu", *devices], bind=bind
    )
    stats, places = compare(rig, daemon, devices, 24, kills=[1, 8, 15])
    assert set(places) == {0}
    assert stats["gpu_decoded_share"] > 0.9
    assert stats["batches_copied" if over_tcp else "batches_leased"] > 0


@ALSO_ON_A_GPU
@pytest.mark.parametrize("workload", OBJECT_RECIPES, indirect=True)
def test_mosaics_padded_batches_and_their_objects(rig, workload):
    rig.fields = workload.fields
    stats, places = compare(rig, rig.daemon(workload.as_float32(), workload.data), ["trainer"], 12)
    assert set(places) == {0}
    assert stats["gpu_decoded_share"] > 0


@pytest.mark.parametrize("how", ["next", "read"])
def test_no_buffer_is_reused_before_the_trainers_stream_has_read_it(rig, daemon, how):
    """The stream runs only when something waits for it, and the trainer does so only at the end."""
    trainer = rig.trainer(daemon, STAND_IN_TIMING="late")
    assert trainer.take(12, how) == 12 * [0]
    assert trainer.digests() == rig.expected(daemon, 12)
    assert trainer.end() == []


@ALSO_ON_A_GPU
def test_a_trainer_that_holds_both_buffers_gets_ordinary_batches(rig, daemon):
    trainer = rig.trainer(daemon)
    assert trainer.take(4, "hold") == [0, 0, ON_HOST, ON_HOST]
    digests = trainer.digests()
    assert trainer.take(2) == [0, 0]
    assert digests + trainer.digests() == rig.expected(daemon, 6)
    assert trainer.stats()["trainer_gpu"]["ordinary_batches"] == 2
    assert trainer.end() == []


@ALSO_ON_A_GPU
def test_a_batch_outlasts_its_loader_which_closes_in_mid_epoch(rig, daemon):
    trainer = rig.trainer(daemon)
    assert trainer.take(2) + trainer.take(1, "hold") == [0, 0, 0]
    trainer.say("close")
    assert trainer.digests() == rig.expected(daemon, 3)
    assert trainer.end() == []


def test_closing_frees_what_the_loader_took_and_it_spares_a_capture(rig, daemon, tmp_path):
    trace = tmp_path / "trace"
    trainer = rig.trainer(daemon, STAND_IN_TRACE=str(trace))
    trainer.take(6)
    trainer.digests()
    assert trainer.end() == []
    calls = trace.read_text().split()
    assert calls.count("cudaMalloc") == calls.count("cudaFree") > 6
    assert calls.count("cudaMallocHost") == calls.count("cudaFreeHost") > 0

    capturing = rig.trainer(daemon, STAND_IN_CAPTURING="1")
    assert capturing.take(2, "hold") == [0, 0]
    assert capturing.end() == []


@pytest.mark.parametrize("has_room", [True, False])
def test_a_buffer_grows_without_freeing_while_the_gpu_has_room(rig, tmp_path, has_room):
    """Freeing would wait for everything that the trainer has queued."""
    (tmp_path / "data/a").mkdir(parents=True)
    for number, side in enumerate([16, 32, 48, 64, 96, 128]):
        Image.new("RGB", (side, side), (side, number, 0)).save(tmp_path / f"data/a/{number}.jpg")
    rig.batch_size, rig.prefetch, trace = 1, 1, tmp_path / "trace"
    daemon = rig.daemon(recipe(), tmp_path / "data")
    fault = {} if has_room else {"STAND_IN_FAULT": "cudaMalloc:5:2"}  # the fourth batch's
    trainer = rig.trainer(daemon, STAND_IN_TRACE=str(trace), **fault)
    assert trainer.take(5, "skip") + trainer.take(1) == 6 * [0]
    assert not has_room or "cudaFree" not in trace.read_text().split()
    assert trainer.digests() == rig.expected(daemon, 6)[5:]
    assert trainer.end() == []
    calls = trace.read_text().split()
    assert calls.count("cudaMalloc") == calls.count("cudaFree") + (not has_room)


def test_the_daemon_learns_the_time_of_each_stage_on_the_trainers_gpu(rig, daemon):
    trainer = rig.trainer(daemon)
    trainer.take(3)

    def agree():
        stats = trainer.stats()
        [served] = [each for each in stats["recipes"] if each["name"] == "trainer"]
        own = [stage["seconds"] for stage in stats["trainer_gpu"]["stages"]]
        assert min(own[:2]) > 0
        return [stage["gpu_seconds"] for stage in served["stages"]] == pytest.approx(own)

    wait_until(agree)
    assert trainer.end() == []


def test_another_gpu_and_then_none(rig, daemon):
    trainer, places = rig.trainer(daemon, gpu=1), []
    for gpu in (1, 0, ON_HOST):
        trainer.say(f"use {gpu}")
        places += trainer.take(2)
    assert places == [1, 1, 0, 0, ON_HOST, ON_HOST]
    assert trainer.digests() == rig.expected(daemon, 6)
    assert trainer.end() == []


@pytest.mark.skipif(
    IS_SANITIZED,
    reason="a child can inherit the sanitizer's own allocator locked by another thread",
)
def test_a_forked_child_takes_ordinary_batches_and_disturbs_nothing(rig, daemon):
    rig.prefetch = 1
    trainer, expected = rig.trainer(daemon), rig.expected(daemon, 4)
    assert trainer.take(1, "hold") == [0]
    assert trainer.say("fork").split() == [str(ON_HOST), expected[1]]
    assert trainer.take(3) == [0, 0, 0]
    assert trainer.digests() == expected
    [notice] = trainer.end()
    assert "forked" in notice


@ALSO_ON_A_GPU
def test_a_jpeg_that_overflows_comes_again_in_the_ordinary_form(rig, tmp_path):
    data = write_tree(tmp_path / "data", 3, sides=(100, 120), classes=1)
    noise = np.random.default_rng(0).integers(0, 256, (64, 64), dtype=np.uint8)
    Image.fromarray(noise).save(path := data / "class0/00001.jpg", quality=100)
    damaged = bytearray(path.read_bytes())
    table = damaged.index(b"\xff\xdb") + 5
    damaged[table : table + 64] = 64 * b"\xff"  # larger steps than the encoder used
    path.write_bytes(damaged)
    rig.batch_size = 1
    daemon = rig.daemon(recipe({"resize": {"size": [64, 64]}}, "normalize"), data)
    _, places = compare(rig, daemon, ["trainer"], 6)
    assert places[3:] == [0, ON_HOST, 0]


def test_check_says_which_stages_run_in_the_trainer_and_needs_no_gpu(tmp_path):
    content = save_recipe(
        tmp_path / "r.yaml", recipe("clahe", {"center_crop": 8}, device="trainer")
    )
    lines = run("check", content).stdout.splitlines()[1:5]
    assert [line.split("uint8")[1].split()[0] for line in lines] == [
        "trainer",
        "cpu",
        *2 * ["trainer"],
    ]


def test_the_example(tmp_path):
    data = write_tree(tmp_path / "data", 32, sides=(40, 60))
    content = save_recipe(tmp_path / "recipe.yaml", SMALL)
    library = STAND_IN / "libfeedline_cuda_stand_in.so"
    for chosen, made in ((library, 2), (tmp_path / "absent.so", 0)):
        environment = os.environ | {"PATH": str(BUILD), "FEEDLINE_CUDA_LIBRARY": str(chosen)}
        done = run(content, data, program=STAND_IN / "stand_in_gpu_batches", env=environment)
        assert done.stdout == f"{made} of 2 batches were made on the GPU\n", done.stderr
        assert (done.returncode, "warning" in done.stderr) == (0, not made)
