"""Times Feedline's operators beside Pillow, OpenCV and PyTorch, each on one thread.

    python tests/bench/operators.py

The contenders take turns within each round, and each keeps its best call, so that the ratios hold
on a busy machine. Each gets the memory layout that it prefers, and allocates its own result. The
exit status is 1 if a target is missed.
"""

import sys
import time
import timeit
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import cv2
import numpy as np
import torch
from PIL import Image
from torch.nn import functional

from feedline import ops

ROUNDS = 10
CALLS = 8
SIDE = 224
BATCH = 8


@dataclass
class Race:
    name: str
    ours: Callable[[], object]
    peer_name: str
    peer: Callable[[], object]
    target: float | None = None  # the least acceptable speed-up


def resize_each(images: np.ndarray, size: tuple[int, int]) -> list[np.ndarray]:
    return [cv2.resize(image, size) for image in images]


def resize_races(rng: np.random.Generator) -> Iterator[Race]:
    size = (SIDE, SIDE)
    for height, width in (375, 500), (500, 333), (1080, 1920):
        pixels = rng.integers(0, 256, (height, width, 3), np.uint8)
        planes = np.ascontiguousarray(pixels.transpose(2, 0, 1)[None])
        for mode in "bilinear", "bicubic", "lanczos":
            yield Race(
                f"resize uint8 {height}x{width} {mode} antialias",
                partial(ops.resize, planes, size=size, mode=mode, antialias=True, pillow=13),
                "Pillow",
                partial(Image.fromarray(pixels).resize, size, Image.Resampling[mode.upper()]),
                target=3,
            )
    pixels = rng.integers(0, 256, (375, 500, 3), np.uint8)
    planes = np.ascontiguousarray(pixels.transpose(2, 0, 1)[None])
    yield Race(
        "resize uint8 375x500 bilinear",
        partial(ops.resize, planes, size=size),
        "OpenCV",
        partial(cv2.resize, pixels, size),
        target=1,
    )
    yield Race(
        f"resize uint8 375x500 bilinear, {BATCH} images",
        partial(ops.resize, planes.repeat(BATCH, 0), size=size),
        "OpenCV",
        partial(resize_each, pixels[None].repeat(BATCH, 0), size),
    )
    yield Race(
        "resize uint8 375x500 area",
        partial(ops.resize, planes, size=size, mode="area"),
        "OpenCV",
        partial(cv2.resize, pixels, size, interpolation=cv2.INTER_AREA),
    )
    floats = planes.astype(np.float32)
    yield Race(
        "resize float32 375x500 bilinear",
        partial(ops.resize, floats, size=size),
        "PyTorch",
        partial(functional.interpolate, torch.from_numpy(floats), size, mode="bilinear"),
    )


def grid_sample_races(rng: np.random.Generator) -> Iterator[Race]:
    x = rng.random((4, 3, SIDE, SIDE), np.float32)
    turn = torch.tensor([[0.98, 0.25, 0], [-0.17, 0.98, 0]]).expand(len(x), 2, 3)
    grid = functional.affine_grid(turn, list(x.shape), align_corners=False)
    for mode in "bilinear", "nearest", "bicubic":
        for padding in "zeros", "reflection":
            attrs = {"mode": mode, "padding_mode": padding, "align_corners": False}
            yield Race(
                f"grid_sample float32 4x3x{SIDE}x{SIDE} {mode} {padding}",
                partial(ops.grid_sample, x, grid.numpy(), **attrs),
                "PyTorch",
                partial(functional.grid_sample, torch.from_numpy(x), grid, **attrs),
                target=1,
            )


def microseconds(call: Callable[[], object]) -> float:
    return min(timeit.repeat(call, timer=time.thread_time, number=1, repeat=CALLS)) * 1e6


def run(race: Race) -> bool:
    """Prints a line, and says whether the target was met."""
    rounds = [(microseconds(race.ours), microseconds(race.peer)) for _ in range(ROUNDS)]
    ours, peer = np.min(rounds, axis=0)
    met = race.target is None or peer / ours >= race.target
    verdict = (
        "" if race.target is None else f"  target {race.target:g}x {'met' if met else 'MISSED'}"
    )
    print(
        f"{race.name:<52}{ours:7.0f} us   {race.peer_name:<8}{peer:7.0f} us"
        f"{peer / ours:7.1f}x{verdict}"
    )
    return bool(met)


def main() -> int:
    torch.set_num_threads(1)
    cv2.setNumThreads(1)
    rng = np.random.default_rng(0)
    results = [run(race) for race in (*resize_races(rng), *grid_sample_races(rng))]
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
