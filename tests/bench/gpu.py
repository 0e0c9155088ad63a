"""Times the CUDA kernels beside a copy and PyTorch, and the pipeline beside `device: cpu`.

    python tests/bench/gpu.py [--data FOLDER] [--build FOLDER]

The pictures are 375 x 500 and become 224 x 224. Ours are bytes, except for the two operators;
PyTorch's are always float32. Without --data the pipeline reads drawn JPEG files. The exit status is
1 if a target is missed. --rehearse runs it all on the stand-in for CUDA, and prints no figure.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torch.nn import functional

PHOTO, SQUARE = (375, 500), (224, 224)
WHOLE = "resize, warp and pack"
WHOLE_TARGET_MS = 1.0
GPU_BUSY_TARGET = 0.9  # at most, with the pipeline no slower than on the CPU
PRESETS = ("imagenet-train", "imagenet-warp", "resize-warp-flatten")


def output(*command: object) -> str:
    return subprocess.run(
        list(map(str, command)), stdout=subprocess.PIPE, text=True, check=True
    ).stdout


def cell(figure: float, form: str) -> str:
    return f"{figure:>10{form}}"


def blank_cell(figure: float, form: str) -> str:
    return f"{'-':>10}"


def torch_peers(pictures: int, device: str) -> dict[str, Callable[[], torch.Tensor]]:
    photos = torch.rand(pictures, 3, *PHOTO, device=device)
    squares = torch.rand(pictures, 3, *SQUARE, device=device)
    turn = torch.tensor([[0.966, 0.259, 0], [-0.259, 0.966, 0]], device=device)
    grid = functional.affine_grid(turn.expand(pictures, 2, 3), squares.shape, align_corners=False)
    warp = partial(functional.grid_sample, grid=grid, align_corners=False)
    peers = {}
    for mode in "nearest", "bilinear", "bicubic":
        peers[f"resize {mode}"] = partial(functional.interpolate, photos, SQUARE, mode=mode)
        peers[f"resize {mode} antialias"] = partial(peers[f"resize {mode}"], antialias=True)
        peers[f"warp {mode}"] = partial(warp, squares, mode=mode)
    peers[WHOLE] = lambda: warp(peers["resize bilinear antialias"]()).sub_(0.5).div_(0.2)
    return peers


def torch_ms(work: Callable[[], torch.Tensor], rounds: int) -> float:
    """Timed as gpu_times.c does it."""
    times = []
    for _ in range(rounds):
        if not work().is_cuda:
            return 0
        start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
        start.record()
        work()
        end.record()
        end.synchronize()
        times.append(start.elapsed_time(end))
    return min(times)


def report_kernels(
    program: Path, pictures: int, rounds: int, device: str, show: Callable[..., str]
) -> bool:
    rows = [json.loads(line) for line in output(program, pictures, rounds).splitlines()]
    peers = torch_peers(pictures, device)
    print(f"{f'ms for {pictures} pictures':28}{'Feedline':>10}{'copy':>10}{'PyTorch':>10}")
    for row in rows:
        peer = peers.get(row["name"].removeprefix("operator "))
        times = [row["ms"], row["copy_ms"], *([torch_ms(peer, rounds)] if peer else [])]
        print(f"{row['name']:28}" + "".join(show(ms, ".3f") for ms in times))
    return next(row["ms"] for row in rows if row["name"] == WHOLE) <= WHOLE_TARGET_MS


def draw_photos(folder: Path, count: int) -> Path:
    rng = np.random.default_rng(0)
    (folder / "class").mkdir()
    for index in range(count):
        coarse = Image.fromarray(rng.integers(0, 256, (90, 120, 3), np.uint8))
        coarse.resize(PHOTO[::-1], Image.BICUBIC).save(folder / f"class/{index}.jpg", quality=92)
    return folder


def measure(
    command: Path, preset: str, data: Path, device: str, batch: int, seconds: int
) -> tuple[float, dict]:
    """Images/s through a real client, and the daemon's stats."""
    import feedline

    with tempfile.TemporaryDirectory(prefix="fl-") as folder:
        endpoint = f"ipc://{folder}/socket"
        serve = [command, "serve", preset, "--data", data, "--set", f"device={device}"]
        with subprocess.Popen(
            [*serve, "--bind", endpoint], stderr=subprocess.PIPE, text=True
        ) as daemon:
            try:
                wait_until_serving(daemon)
                with feedline.Loader(preset, endpoint=endpoint, batch_size=batch) as loader:
                    images_per_second(loader, seconds / 2)
                    return images_per_second(loader, seconds), loader.stats()["recipes"][0]
            finally:
                daemon.terminate()


def wait_until_serving(daemon: subprocess.Popen) -> None:
    log = ""
    while "serving on" not in log:
        if not (line := daemon.stderr.readline()):
            sys.exit(log)
        log += line


def images_per_second(loader, seconds: float) -> float:
    began, count = time.monotonic(), 0
    while (elapsed := time.monotonic() - began) < seconds or not count:
        count += sum(len(images) for images, _ in loader)
    return count / elapsed


def report_pipeline(
    command: Path, data: Path, batch: int, seconds: int, show: Callable[..., str]
) -> bool:
    print(f"\n{'images/s':28}{'cuda':>10}{'cpu':>10}{'GPU busy':>10}")
    met = True
    for preset in PRESETS:
        on_cpu, _ = measure(command, preset, data, "cpu", batch, seconds)
        on_gpu, stats = measure(command, preset, data, "cuda", batch, seconds)
        busy = stats["gpu_seconds"] / stats["images_computed"] * on_gpu
        print(f"{preset:28}{show(on_gpu, '.0f')}{show(on_cpu, '.0f')}{show(busy, '.0%')}")
        met &= on_gpu >= on_cpu and busy < GPU_BUSY_TARGET
    return met


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, default=Path(__file__).parents[2] / "build")
    parser.add_argument("--data", type=Path)
    parser.add_argument("--rehearse", action="store_true")
    options = parser.parse_args()
    sys.path.insert(0, str(options.build / "python"))
    programs = options.build / "tests/cuda"

    with tempfile.TemporaryDirectory() as folder:
        data = options.data or draw_photos(Path(folder), 2 if options.rehearse else 2048)
        if options.rehearse:
            report_kernels(programs / "stand_in_times", 1, 1, "cpu", blank_cell)
            report_pipeline(programs / "feedline-stand-in", data, 1, 0, blank_cell)
            return 0
        if not torch.cuda.is_available():
            sys.exit("PyTorch sees no GPU, so there is nothing to measure.")
        print(f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}\n")
        fast = report_kernels(programs / "gpu_times", 256, 20, "cuda", cell)
        fed = report_pipeline(options.build / "feedline", data, 64, 4, cell)
    print(f"\n{WHOLE} within {WHOLE_TARGET_MS:g} ms: {'met' if fast else 'MISSED'}")
    print(f"decoding is the only bottleneck: {'met' if fed else 'MISSED'}")
    return 0 if fast and fed else 1


if __name__ == "__main__":
    sys.exit(main())
