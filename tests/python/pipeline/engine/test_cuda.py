"""The whole daemon with `device: cuda`, on the stand-in for CUDA and on a GPU if there is one."""

import functools
import itertools
import os
import re
import shutil
from collections import Counter

import numpy as np
import pytest
from PIL import Image

import feedline
from support import (
    ALL_FIELDS,
    BUILD,
    COLOURFUL,
    DETECTION_PRESETS,
    PROGRAM,
    recipe,
    run,
    save_recipe,
    small_recipe,
    stream,
    wait_until_idle,
    write_people,
    write_tree,
)
from workloads import OBJECT_RECIPES

STAND_IN = BUILD / "tests/cuda/feedline-stand-in"
FIRST_PRESET = "resize-warp-flatten"
UNCROPPED_PRESETS = {"cifar10-eval", "segmentation-eval"}
PRESETS = sorted(
    (line.split()[0] for line in run("presets").stdout.splitlines()),
    key=lambda name: name != FIRST_PRESET,
)
NORMALIZE = {"normalize": {"mean": [0.5, 0.4, 0.3], "std": [0.2, 0.3, 0.4]}}
SMALL = {"resize": {"size": [40, 33]}}


def check(program, device, *arguments):
    return run("check", FIRST_PRESET, "--set", f"device={device}", *arguments, program=program)


@functools.cache
def why_no_gpu():
    return check(PROGRAM, "cuda").stderr.strip()


@pytest.fixture(params=["stand_in", "real_gpu"])
def program(request):
    if request.param == "real_gpu" and why_no_gpu():
        pytest.skip(why_no_gpu())
    return STAND_IN if request.param == "stand_in" else PROGRAM


@pytest.fixture
def pair(serve, tmp_path):
    """Starts one daemon that serves a recipe as `cpu` and, on the GPU, as `gpu`."""

    def start(program, content, data, device="cuda", threads=3):
        if isinstance(content, dict):
            content = save_recipe(tmp_path / "recipe.yaml", content)
        on_gpu = (f"gpu={content}", "--data", data, "--set", f"device={device}")
        arguments = (f"cpu={content}", "--data", data, *on_gpu, "--threads", threads)
        return serve(*arguments, program=program)

    return start


def connect(daemon, name, **options):
    options.setdefault("fields", ALL_FIELDS)
    return feedline.Loader(name, endpoint=daemon.endpoint, timeout=60, **options)


def gpu_stats(daemon):
    with connect(daemon, "gpu") as loader:
        return next(each for each in loader.stats()["recipes"] if each["name"] == "gpu")


def assert_stops_once_idle(daemon):
    """On a busy machine, the stand-in can need longer for the batches that were asked for ahead
    than the five seconds in which a daemon must stop."""
    with connect(daemon, "gpu") as loader:
        wait_until_idle(loader)
    assert daemon.stop() == 0, daemon.log


def assert_same_bytes(daemon, batches, falls_back=False, **options):
    """Ends the daemon, whose exit status holds a sanitizer's verdict, and returns its stats."""
    with connect(daemon, "gpu", **options) as gpu, connect(daemon, "cpu", **options) as cpu:
        assert stream(gpu, batches) == stream(cpu, batches)
    stats = gpu_stats(daemon)
    assert (stats["gpu_fallback_batches"] > 0) == falls_back, daemon.log
    assert stats["gpu_seconds"] > 0
    assert_stops_once_idle(daemon)
    return stats


@pytest.mark.parametrize("ending", [[], [{"mixup": {"p": 0.5}}]], ids=["alone", "with partners"])
def test_rows_with_an_op_that_has_no_kernel_are_made_on_the_cpu(program, pair, tmp_path, ending):
    on_gpu = ["quarter_turn", "transpose", "flip", "hsv_shift", "rgb_shift", "box_blur"]
    on_gpu.append({"random_affine": {"rotate": 30, "padding_mode": "reflect"}})
    on_cpu = [{"gaussian_noise": {"std": 0.1, "p": 0.2}}, {"clahe": {"p": 0.2}}]
    content = recipe(*on_gpu, SMALL, *on_cpu, *ending, NORMALIZE, batch={"size": 4})
    content["stages"] += [{"mix": {"cutmix": 1}}] * (not ending)
    content["source"] = {"label_from": "none"} if ending else {}
    data = write_tree(tmp_path / "images", 24, sides=(30, 60))
    assert_same_bytes(pair(program, content, data), 12, fields=["images"])


@pytest.mark.parametrize("preset", DETECTION_PRESETS)
def test_detection_presets_give_the_bytes_of_the_cpu(program, pair, tmp_path, preset):
    pictures = sorted(write_tree(tmp_path / "images", 16, sides=(40, 120)).glob("*/*"))
    daemon = pair(program, preset, write_people(tmp_path / "people.json", pictures))
    batches = 1 if program == STAND_IN else 8
    fields = ("images", "boxes", "box_labels")
    assert_same_bytes(daemon, batches, batch_size=2, prefetch=1, fields=fields)


@pytest.mark.parametrize("workload", OBJECT_RECIPES, indirect=True)
def test_mosaic_and_copy_paste_with_objects_give_the_bytes_of_the_cpu(program, pair, workload):
    assert_same_bytes(pair(program, workload.recipe, workload.data), 5, fields=workload.fields)


@pytest.mark.parametrize("preset", [name for name in PRESETS if name not in DETECTION_PRESETS])
def test_presets_give_the_bytes_of_the_cpu(program, pair, tree, preset):
    size = 1 if preset in UNCROPPED_PRESETS else 2 if program == STAND_IN else 32
    size = min(size, 2) if preset == "sdxl-train" else size  # its buckets hold few of the pictures
    assert_same_bytes(pair(program, preset, tree), 2, batch_size=size, prefetch=1)


@pytest.mark.parametrize("padding", [{}, {"pad_to": "largest"}], ids=str)
def test_paired_images_give_the_bytes_of_the_cpu(program, pair, tree, tmp_path, padding):
    for path in tree.rglob("*.jpg"):
        large, image = tmp_path / "large" / path.relative_to(tree), Image.open(path)
        large.parent.mkdir(parents=True, exist_ok=True)
        image.resize((2 * image.width, 2 * image.height)).save(large)
    fields = {"target": {"type": "image", "folder": tmp_path / "large"}}
    geometry = {"resize": 20} if padding else {"random_resized_crop": 20}
    stages = geometry, "flip", {"grid_sample": {"rotate": 30}}, "invert", NORMALIZE
    content = recipe(*stages, batch={"size": 4, **padding}, source={"fields": fields})
    assert_same_bytes(pair(program, content, tree), 3, fields=("images", "target"))


@pytest.mark.parametrize(
    ("mix", "batch"),
    [
        ({"mixup": 1}, {"dtype": "float32"}),
        ({"mixup": 1, "partner": "reverse"}, {"dtype": "float16"}),
        ({"mixup": 1, "cutmix": 1}, {"dtype": "bfloat16", "layout": "nhwc"}),
        ({"cutmix": 1}, {"dtype": "uint8"}),
    ],
    ids=str,
)
def test_mixing_runs_on_the_device(program, pair, tree, tmp_path, mix, batch):
    data = shutil.copytree(tree, tmp_path / "data")
    (data / "class0/00004.jpg").write_bytes(b"")
    content = recipe(SMALL, batch={"size": 7, **batch})
    content["stages"].append({"mix": mix})
    stats = assert_same_bytes(pair(program, content, data), 6, framework="torch")
    assert stats["stages"][-1]["gpu_seconds"] > 0


def test_a_batch_of_256_has_room_to_be_mixed_on_the_device(program, pair, tmp_path):
    """Its results alone are more than a stream's usual memory. Small sources keep it cheap."""
    data = write_tree(tmp_path / "data", 256, sides=(8, 8))
    stages = {"center_crop": 240}, NORMALIZE
    content = recipe(*stages, batch={"size": 256})
    content["stages"].append({"mix": {"cutmix": 0.01}})
    daemon = pair(program, content, data)
    with connect(daemon, "gpu", prefetch=1) as loader:
        next(iter(loader))
        assert gpu_stats(daemon)["stages"][-1]["gpu_seconds"] > 0


RECIPES = {
    "views of differing sizes": recipe(
        {"views": [{"count": 2, "stages": [{"random_resized_crop": 17}]}, SMALL]}, "flip", NORMALIZE
    ),
    "one of": recipe(SMALL, {"one_of": ["flip", {"grid_sample": {"rotate": 30}}, []]}),
    "sizes that follow the pictures": recipe(
        {"resize": {"size": 30}}, "flip", batch={"size": 1, "dtype": "float16"}
    ),
    "the detectors' stages": recipe(
        {"photometric_distort": 0.8},
        "zoom_out",
        {"scale_jitter": {"size": 40, "scale": [0.7, 2]}},
        {"random_size_crop": [20, 60]},
        {"fixed_size_crop": {"size": 36, "fill": [9, 90, 200]}},
        {"resize_longer": 45},
        {"letterbox": [40, 50]},
        {"affine_warp": {"size": 40, "scale": [0.5, 1.5], "translate": 0.2}},
        "hsv_jitter",
    ),
    "no op at all": recipe(batch={"size": 1, "layout": "nhwc"}),
    "padding crops and flips": recipe(
        {"resize": {"size": 28, "mode": "bicubic"}},
        {"flip": {"axis": "vertical"}},
        {"center_crop": {"size": 36}},
        "flip",
        {"random_crop": {"size": 30}},
        NORMALIZE,
        batch={"size": 7, "layout": "nhwc"},
    ),
    "warps that only some rows take": recipe(
        SMALL,
        {"grid_sample": {"elastic": 3, "lens": 0.2, "mode": "bicubic", "p": 0.5}},
        {"grid_sample": {"perspective": 0.4, "fill": [9, 90, 200], "p": 0.5}},
        {"center_crop": {"size": 24}},
    ),
    "vertical first, flipped and cropped": recipe(
        {"resize": {"size": [45, 250], "mode": "bicubic"}}, "flip", {"random_crop": [37, 35]}
    ),
    "lanczos and area": recipe(
        {"random_resize": {"range": [20, 120], "square": True, "mode": "area"}},
        {"random_resized_crop": {"size": [30, 41], "mode": ["lanczos", "area"]}},
        "flip",
    ),
    "padded to the largest": recipe(
        {"resize": {"size": 20}}, NORMALIZE, "erase", batch={"size": 7, "pad_multiple": 8}
    ),
    "padded to a size": recipe(
        {"resize": {"size": 9}}, batch={"size": 7, "pad_to": [50, 48], "layout": "nhwc"}
    ),
    "mosaic and mixup": recipe(
        {"resize": {"size": 20}},
        {"mosaic": {"size": 48, "p": 0.7}},
        {"grid_sample": {"rotate": 20}},
        {"mixup": {"p": 0.6}},
        {"center_crop": 24},
        source={"label_from": "none"},
    ),
    "concatenated patches": {
        "stages": [
            *recipe({"smart_resize": {"factor": 6, "max_pixels": 4000}}, NORMALIZE, "erase")[
                "stages"
            ],
            {"patchify": {"size": 3, "merge": 2, "frames": 2}},
        ]
    },
    "padded patches of two views": {
        "stages": [
            "decode",
            {
                "views": [
                    {"resize_to_patches": {"max_patches": 30, "patch_size": 4}},
                    {"center_crop": 8},
                ]
            },
            {"erase": {"value": 9}},
            {"batch": {"size": 7, "layout": "nhwc"}},
            {"patchify": {"size": 4, "frames": 2, "pad_to": 30}},
        ]
    },
    "ten crops": recipe(SMALL, {"ten_crop": [20, 18]}),
    "very tall under pillow 12": recipe({"resize": {"size": [310, 3]}}, SMALL, pillow=12),
    "colours, filters and erasing": COLOURFUL,
    "erasing alone": recipe("erase", batch={"size": 1, "layout": "nhwc"}),
    "grey": {"stages": [{"decode": {"channels": 1}}, SMALL, {"batch": {"size": 8}}]},
}


@pytest.mark.parametrize("name", RECIPES)
def test_recipes_give_the_bytes_of_the_cpu(program, pair, tree, name):
    stats = assert_same_bytes(pair(program, RECIPES[name], tree), 6)
    assert stats["gpu_decoded_share"] == (name != "grey")  # the CPU converts colours to grey


@pytest.mark.parametrize("name", ["padding crops and flips", "colours, filters and erasing"])
@pytest.mark.parametrize("disabled", ["fuse", "narrow", "index", "gpu_decode"])
def test_without_an_optimisation(program, pair, tree, monkeypatch, disabled, name):
    monkeypatch.setenv("FEEDLINE_DISABLE", disabled)
    stats = assert_same_bytes(pair(program, RECIPES[name], tree), 2)
    assert stats["gpu_decoded_share"] == (disabled in ("fuse", "narrow"))


def test_a_fixed_grid(program, pair, tree, tmp_path):
    grid = tmp_path / "grid.npy"
    np.save(grid, np.random.default_rng(0).uniform(-1.1, 1.1, (20, 25, 2)).astype(np.float32))
    assert_same_bytes(pair(program, recipe(SMALL, {"grid_sample": {"grid": grid}}), tree), 2)


@pytest.mark.parametrize("policy", ["blank", "replace"])
def test_bad_samples_and_padding(program, pair, tree, tmp_path, policy):
    data = shutil.copytree(tree, tmp_path / "damaged")
    for path in sorted(data.glob("*/*"))[::5]:
        path.write_bytes(b"not a picture")
    daemon = pair(program, small_recipe(on_bad_sample=policy), data)
    with connect(daemon, "gpu", last_batch="pad", batch_size=50, rank=1, world_size=2) as beyond:
        assert not any(next(iter(beyond))[3])
    assert assert_same_bytes(daemon, 8, last_batch="pad", batch_size=12)["bad_samples"] > 0


@pytest.mark.parametrize("batch_size", [1, 7])
@pytest.mark.parametrize("policy", ["blank", "replace"])
def test_bad_samples_with_sound_headers(program, pair, tree, tmp_path, policy, batch_size):
    data = shutil.copytree(tree, tmp_path / "damaged")
    for path in sorted(data.glob("*/*"))[::4]:
        os.truncate(path, path.stat().st_size // 2)
    content = recipe(SMALL, batch={"size": batch_size, "dtype": "float32"}, on_bad_sample=policy)
    content["stages"].append({"mix": {"mixup": 1}})
    assert assert_same_bytes(pair(program, content, data), 6)["bad_samples"] > 0


@pytest.mark.parametrize("name", ["views of differing sizes", "mosaic and mixup"])
def test_pictures_that_the_cpu_decodes(program, pair, tree, tmp_path, name):
    data = shutil.copytree(tree, tmp_path / "mixed")
    turned = Image.Exif()
    turned[0x112] = 6
    kinds = [("RGB", {"format": "PNG"}), ("CMYK", {}), ("RGB", {"exif": turned}), ("RGB", {})]
    for path, (mode, options) in zip(sorted(data.glob("*/*")), itertools.cycle(kinds)):
        Image.open(path).convert(mode).save(path, **options)
    assert 0 < assert_same_bytes(pair(program, RECIPES[name], data), 3)["gpu_decoded_share"] < 0.6


def assert_same_epochs(daemon, batches):
    """The first epoch makes the seek indexes, and the second uses them."""
    with connect(daemon, "gpu") as gpu, connect(daemon, "cpu") as cpu:
        assert stream(gpu, 2 * batches) == stream(cpu, 2 * batches)
    stats = gpu_stats(daemon)
    assert stats["index_hits"] > 0
    assert_stops_once_idle(daemon)
    return stats


def test_photos_are_decoded_on_the_device(program, pair, photos):
    content = recipe({"random_resized_crop": 32}, batch={"size": 8}, source={"limit": 24})
    assert assert_same_epochs(pair(program, content, photos), 3)["gpu_decoded_share"] > 0.8


def test_odd_files_give_the_bytes_of_the_cpu(program, pair, photos, tmp_path):
    (tmp_path / "odd/a").mkdir(parents=True)
    paths = [path for path in photos.parent.glob("odd/*.jpg") if "megapixels" not in path.name]
    for path in paths:
        shutil.copy(path, tmp_path / "odd/a")
    content = recipe({"random_resized_crop": 32}, batch={"size": len(paths)}, on_bad_sample="blank")
    stats = assert_same_epochs(pair(program, content, tmp_path / "odd"), 1)
    assert 0.2 < stats["gpu_decoded_share"] < 0.6


def test_a_jpeg_that_overflows_sends_its_batch_to_the_cpu(program, pair, tmp_path):
    """Its quantisation steps are far larger than those that it was encoded with."""
    data = write_tree(tmp_path / "data", 8, sides=(70, 90))
    path = data / "class0/00000.jpg"
    jpeg = bytearray(path.read_bytes())
    steps = jpeg.index(b"\xff\xdb") + 5
    jpeg[steps : steps + 64] = bytes([255] * 64)
    path.write_bytes(jpeg)
    daemon = pair(program, recipe(SMALL, batch={"size": 2}), data)
    stats = assert_same_bytes(daemon, 4, falls_back=True, prefetch=1)
    assert 1 <= stats["gpu_fallback_batches"] <= 2  # the next epoch may have begun


def test_stand_in_decodes_a_picture_once_for_all_its_views(pair, tmp_path, monkeypatch):
    """A stream has room for two whole pictures, so decoding each view would take four uploads."""
    monkeypatch.setenv("STAND_IN_TRACE", str(tmp_path / "trace"))
    monkeypatch.setenv("FEEDLINE_GPU_MEMORY", "12M")
    content = recipe({"views": [{"count": 8, "stages": [SMALL]}]}, batch={"size": 1})
    daemon = pair(STAND_IN, content, write_tree(tmp_path / "data", 4, sides=(300, 300)))
    assert assert_same_bytes(daemon, 4, prefetch=1)["gpu_decoded_share"] == 1
    # Four launches decode, and two resize.
    assert 6 * 4 <= (tmp_path / "trace").read_text().count("cudaLaunchKernel") <= 6 * 7


@pytest.mark.parametrize("batch_size", [2, 40])
def test_batches_and_pictures_that_overflow_the_memory(
    program, pair, tree, monkeypatch, batch_size
):
    """A stream holds a few of these pictures, and the largest not at all."""
    monkeypatch.setenv("FEEDLINE_GPU_MEMORY", "3M")
    daemon = pair(program, recipe(SMALL, sampler={"shuffle": True}), tree, threads=12)
    stats = assert_same_bytes(daemon, 80 // batch_size, batch_size=batch_size, prefetch=16)
    assert stats["stages"][1]["seconds"] > 0


def test_clients_that_leave_early_disturb_nobody(program, pair, tree):
    daemon = pair(program, small_recipe(), tree)
    for seed in range(1, 7):
        with connect(daemon, "gpu", seed=seed, prefetch=8) as leaver:
            next(iter(leaver))
    assert_same_bytes(daemon, 5)


def test_a_daemon_stops_cleanly_in_the_middle_of_its_work(program, pair, tree):
    daemon = pair(program, small_recipe(), tree)
    with connect(daemon, "gpu", prefetch=16) as loader:
        batches = iter(loader)
        next(batches)
        assert daemon.stop() == 0, daemon.log


def test_gpu_time_reaches_the_stats_by_stage(program, pair, tree):
    content = recipe(SMALL, "flip", {"grid_sample": {"rotate": 9}}, NORMALIZE)
    stages = assert_same_bytes(pair(program, content, tree), 2)["stages"]
    on_gpu = [stage["name"] for stage in stages if stage["gpu_seconds"] > 0]
    assert on_gpu == ["decode", "resize", "grid_sample", "batch"]
    assert [stage["name"] for stage in stages if stage["seconds"] > 0] == ["decode"]


def test_the_monitor_shows_what_the_gpu_decodes(program, pair, tree):
    daemon = pair(program, recipe({"center_crop": 16}), tree)
    with connect(daemon, "gpu", prefetch=1) as loader:
        stream(loader, 2)
        assert loader.stats()["gpu_decoded_share"] == 1
        screen = run("stats", daemon.endpoint).stdout
    assert "100% decoded on a GPU" in screen
    assert "decode (GPU)" in screen


def test_check_prints_where_each_stage_runs(program, tree):
    done = check(program, "auto", "--data", tree, "--set", "batch.size=1")
    assert done.returncode == 0, done.stderr
    assert done.stderr.count("device auto is cuda:0") == 1
    assert re.findall(r"uint8 +(\S+)", done.stdout) == 6 * ["cuda:0"]


def test_the_product_without_a_gpu_says_why(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    why = "(this build has no CUDA|there is no NVIDIA driver|no GPU is visible|the NVIDIA driver)"
    refused, chosen = check(PROGRAM, "cuda"), check(PROGRAM, "auto")
    assert refused.returncode == 2
    assert re.search(f"device is cuda, but {why}", refused.stderr)
    assert chosen.returncode == 0
    assert re.search(f"device auto is cpu, as {why}", chosen.stderr)


def test_stand_in_serves_two_gpus_at_once(serve, tree, tmp_path):
    path = save_recipe(tmp_path / "recipe.yaml", small_recipe(source={"path": tree}))
    devices = {"a": "cuda:1", "b": "cpu", "c": "cuda:0"}
    words = [(f"{name}={path}", "--set", f"device={device}") for name, device in devices.items()]
    daemon = serve(*itertools.chain(*words), program=STAND_IN)
    with connect(daemon, "a") as a, connect(daemon, "b") as b, connect(daemon, "c") as c:
        for batches in zip(a, b, c, strict=True):
            assert len({batch[0].tobytes() for batch in batches}) == 1
    assert daemon.stop() == 0, daemon.log


@pytest.mark.parametrize("dtype", ["uint8", "float16", "float32"])
def test_cutmix_finds_its_kernel_loaded(pair, tree, tmp_path, monkeypatch, dtype):
    """Loading one later would wait for all the device's work, with no timeout."""
    monkeypatch.setenv("STAND_IN_TRACE", str(tmp_path / "trace"))
    content = recipe(SMALL, batch={"size": 4, "dtype": dtype})
    content["stages"].append({"mix": {"cutmix": 1}})
    assert_same_bytes(pair(STAND_IN, content, tree), 2)
    assert "lazyLoad" not in (tmp_path / "trace").read_text().split()


def test_stand_in_sees_no_allocation_or_blocking_call_per_batch(pair, tmp_path, monkeypatch):
    monkeypatch.setenv("STAND_IN_TRACE", str(tmp_path / "trace"))
    daemon = pair(STAND_IN, small_recipe(), write_tree(tmp_path / "tiny", 40, sides=(20, 40)))
    with connect(daemon, "gpu", prefetch=2) as loader:
        stream(loader, 40)
    assert daemon.stop() == 0, daemon.log
    calls = Counter((tmp_path / "trace").read_text().split())
    assert calls["cudaMalloc"] == calls["cudaFree"] == calls["cudaMallocHost"] == 4
    assert 0 < calls["cudaHostRegister"] == calls["cudaHostUnregister"] < 20
    assert calls["cudaStreamSynchronize"] == calls["lazyLoad"] == 0
    # The weights and then everything else; an upload and a download.
    assert 2 * 40 <= calls["cudaLaunchKernel"] <= 2 * 50
    assert 2 * 40 <= calls["cudaMemcpyAsync"] <= 2 * 50
