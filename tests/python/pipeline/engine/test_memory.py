"""--memory with large pictures, by the daemon's own accounting."""

import os

import numpy as np
import pytest
from PIL import Image

import feedline
from support import BUILD, digest, picture, recipe, save_recipe, wait_until
from watching import stats_once, training

HEIGHT, WIDTH = 1500, 2000
PIXELS = HEIGHT * WIDTH
MB = 1 << 20
SHRINK = {"resize": {"size": [24, 32]}}
TURNED = Image.Exif()
TURNED[0x0112] = 6


@pytest.fixture(scope="module")
def large():
    return picture(np.random.default_rng(0), HEIGHT // 10, WIDTH // 10).resize((WIDTH, HEIGHT))


def copies(folder, image, suffix=".jpg", count=16, **options):
    (folder / "a").mkdir(parents=True)
    image.save(folder / "a" / f"0{suffix}", **options)
    for index in range(1, count):
        os.link(folder / "a" / f"0{suffix}", folder / "a" / f"{index}{suffix}")
    return folder


def one_epoch(content, data, fields=("images",), **options):
    with feedline.Loader(content, data=data, fields=fields, timeout=100, **options) as loader:
        return [digest(batch) for batch in loader], loader.stats()


@pytest.mark.parametrize(
    ("suffix", "options", "bytes_per_pixel"),
    [
        (".jpg", {}, 3),
        (".jpg", {"progressive": True, "subsampling": 0}, 3 + 6),
        (".jpg", {"exif": TURNED}, 3 + 3),
        (".png", {"compress_level": 1}, 3),
        (".webp", {"method": 0}, 3),
        (".webp", {"lossless": True, "method": 0, "quality": 0}, 3 + 5),
        (".bmp", {}, 3),
        (".gif", {}, 3),
        (".avif", {"speed": 10}, 3 + 6),
        (".ppm", {}, 3),
    ],
)
def test_each_format_is_counted_and_bounded(tmp_path, large, suffix, options, bytes_per_pixel):
    data = copies(tmp_path, large, suffix, count=8, **options)
    sample = bytes_per_pixel * PIXELS + (data / "a" / f"0{suffix}").stat().st_size
    content = recipe(SHRINK, batch={"size": 8})
    expected, roomy = one_epoch(content, data, threads=1, memory="4G")
    assert roomy["buffer_peak_bytes"] >= sample
    assert roomy["recipes"][0]["memory_wait_seconds"] == 0

    got, tight = one_epoch(content, data, threads=8, memory="48M")
    assert got == expected
    assert tight["buffer_peak_bytes"] <= 48 * MB + sample


def test_masks_and_intermediate_pictures_are_counted(tmp_path, large):
    data = copies(tmp_path / "data", large, count=8)
    masks = copies(tmp_path / "masks", large.convert("L"), ".png", count=8, compress_level=1)
    content = recipe("invert", "equalize", SHRINK, source={"masks": str(masks)})
    sample = (3 + 1 + 2 * 3) * PIXELS
    expected, roomy = one_epoch(content, data, ("images", "masks"), threads=1, memory="4G")
    got, tight = one_epoch(content, data, ("images", "masks"), threads=8, memory="64M")
    assert got == expected
    assert sample <= roomy["buffer_peak_bytes"]
    assert tight["buffer_peak_bytes"] <= 64 * MB + sample


def test_bad_large_files_are_replaced_as_ever(tmp_path, large):
    data = copies(tmp_path, large, ".ppm", count=12)
    for index in range(3):
        (data / "a" / f"cut{index}.ppm").write_bytes((data / "a/0.ppm").read_bytes()[:-PIXELS])
    content = recipe({"random_resized_crop": 16}, batch={"size": 5})
    fields = ("images", "indices")
    got, tight = one_epoch(content, data, fields, threads=4, memory="1M")
    assert got == one_epoch(content, data, fields, threads=1, memory="4G")[0]
    assert tight["recipes"][0]["bad_samples"] >= 3


def test_large_buffers_go_back_when_idle(tmp_path, large):
    with feedline.Loader(recipe(SHRINK), data=copies(tmp_path, large), threads=2) as loader:
        list(loader)
        assert loader.stats()["buffer_peak_bytes"] > 3 * PIXELS
        wait_until(lambda: loader.stats()["buffer_bytes"] < 3 * PIXELS, 30)


def test_the_buffers_share_is_what_slots_and_indexes_leave(tree):
    with feedline.Loader("imagenet-train", data=tree, batch_size=8, memory="256M") as loader:
        list(loader)
        wait_until(lambda: loader.stats()["queues"]["requests"] == 0)
        stats = loader.stats()
    assert stats["slot_budget_bytes"] == 128 * MB
    assert stats["slot_bytes"] + stats["index_bytes"] + stats["buffer_budget_bytes"] == 256 * MB
    assert min(stats["slot_bytes"], stats["index_bytes"], stats["buffer_bytes"]) > 0
    assert stats["recipes"][0]["memory_wait_seconds"] == 0


def test_reads_that_hang_with_all_the_room_hold_up_no_other_recipe(serve, tmp_path, large, hang):
    doomed, sound = (copies(tmp_path / name, large, ".ppm") for name in ["doomed", "sound"])
    path = save_recipe(tmp_path / "r.yaml", recipe(SHRINK))
    both = (f"doomed={path}", "--data", doomed, f"sound={path}", "--data", sound)
    with hang(doomed):
        daemon = serve(*both, "--memory", "1M")
    with feedline.Loader("doomed", endpoint=daemon.endpoint, timeout=1) as stuck:
        with pytest.raises(feedline.Error, match="no batch within"):
            next(iter(stuck))
        with feedline.Loader("sound", endpoint=daemon.endpoint, timeout=60) as loader:
            assert len(list(loader)) == 2


def test_pictures_on_their_way_to_a_gpu_wait_for_room_too(serve, tmp_path, large, monkeypatch):
    """A stream's staging holds one picture, so workers wait for streams as well as for memory."""
    monkeypatch.setenv("FEEDLINE_GPU_MEMORY", "128M")
    staging = 48 * MB
    data = copies(tmp_path / "data", large, count=4, progressive=True)
    copies(tmp_path / "more", large, count=4, quality=100, subsampling=0)
    (tmp_path / "more/a").rename(data / "b")
    content = recipe({"resize": {"size": [8, 8], "mode": "nearest"}}, sampler={"shuffle": True})
    path = save_recipe(tmp_path / "r.yaml", content)
    on_gpu = (path, "--data", data, "--set", "device=cuda", "--threads", 8, "--memory", "1M")
    daemon = serve(*on_gpu, program=BUILD / "tests/cuda/feedline-stand-in")
    with feedline.Loader("r", endpoint=daemon.endpoint, fields=("images",), timeout=100) as loader:
        assert [digest(batch) for batch in loader] == one_epoch(content, data)[0]
        stats = loader.stats()
    assert stats["recipes"][0]["gpu_seconds"] > 0
    assert stats["buffer_bytes"] > staging


def test_the_verdict_names_memory_and_the_daemon_can_stop_meanwhile(serve, tmp_path, large):
    data = copies(tmp_path / "data", large, progressive=True)
    path = save_recipe(tmp_path / "r.yaml", recipe(SHRINK))
    daemon = serve(path, "--data", data, "--threads", 8, "--memory", "32M")
    with training("r", endpoint=daemon.endpoint):
        report = stats_once(daemon, lambda s: s["verdict"]["bottleneck"] == "memory")
        stats_once(daemon, lambda s: s["samples_waiting_for_memory"] > 0)
        assert daemon.stop() == 0
        daemon.start()  # so that the trainer's thread can end
    assert "raise --memory" in report["verdict"]["sentence"]
    assert report["recipes"][0]["memory_wait_seconds"] > 0
    assert report["busy"]["workers"] < 0.8
