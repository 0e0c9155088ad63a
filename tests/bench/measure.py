"""Measure one loader on one workload, in this process, and print one JSON line.

FOLDER holds one subfolder of JPEG files per class. peers.py describes loaders and workloads.

Figures:
    images_per_s      wall-clock rate after the warm-up
    cpu_ms_per_image  user + system time of the process tree over the same window
    busy              that time as a share of one core for each worker
    peak_pss_mb       largest PSS of the tree, in 10^6 bytes, sampled after the timed
                      window because reading it is costly; shared memory that is in
                      transit and mapped by no process is not counted
    largest_child_mb  peak RSS, shared memory included, of the largest child process
    first_batch_s     from process start, imports included, to the first batch
    first_epoch       for Feedline, which indexes the files in its first epoch: the first
                      three figures within that epoch; the others come from later ones
"""

from __future__ import annotations

import argparse
import json
import math
import os
import sys
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
import psutil

from peers import PEERS, SIDES, WORKLOADS, Batch, Job, UnsupportedWorkload, list_images, open_peer

WARMUP_BATCHES_PER_WORKER = 6
MEMORY_SAMPLES = 8
PAGE_BYTES = 4096


def process_age_s() -> float:
    """Return the seconds since this process started, to one clock tick."""
    fields_after_name = Path("/proc/self/stat").read_text().rpartition(")")[2].split()
    started = int(fields_after_name[19]) / os.sysconf("SC_CLK_TCK")
    return time.clock_gettime(time.CLOCK_BOOTTIME) - started


def cpu_s(processes: list[psutil.Process]) -> float:
    return sum(t.user + t.system for t in (process.cpu_times() for process in processes))


def pss_mb(processes: list[psutil.Process]) -> float:
    return sum(process.memory_full_info().pss for process in processes) / 1e6


def peak_rss_mb(process: psutil.Process) -> float:
    status = Path(f"/proc/{process.pid}/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) * 1024 / 1e6


def process_tree() -> list[psutil.Process]:
    tree = [psutil.Process(), *psutil.Process().children(recursive=True)]
    return [process for process in tree if process.status() != psutil.STATUS_ZOMBIE]


def read_pages(array: np.ndarray) -> None:
    """Read each page of a contiguous array, so that mapping it is paid for."""
    if not math.isfinite(array.reshape(-1)[:: PAGE_BYTES // array.itemsize].sum()):
        raise RuntimeError("the batch holds values that are not finite")


def consume(batches: Iterator[Batch], job: Job) -> int:
    """Take one batch, check its form, and read it. Return the number of its images."""
    batch = next(batches)
    views = batch if isinstance(batch, list) else [batch]
    for view, side in zip(views, SIDES[job.workload], strict=True):
        expected = (job.batch, 3, side, side)
        if view.shape != expected or view.dtype != np.float32 or not view.flags.c_contiguous:
            raise RuntimeError(f"want contiguous float32 {expected}, got {view.dtype} {view.shape}")
        read_pages(view)
    return job.batch


def time_rounds(
    take: Callable[[], int], workers: int, tree: list[psutil.Process], seconds: float, limit: float
) -> dict[str, float]:
    """Time `take`, which counts the images of the next batch, for `seconds` or `limit` images."""
    images = 0
    cpu_start, wall_start = cpu_s(tree), time.perf_counter()
    while time.perf_counter() - wall_start < seconds and images < limit:
        for _ in range(workers):  # whole rounds: workers deliver their batches in bursts
            images += take()
    wall, cpu = time.perf_counter() - wall_start, cpu_s(tree) - cpu_start
    return {
        "images_per_s": round(images / wall, 1),
        "cpu_ms_per_image": round(1000 * cpu / images, 3),
        "busy": round(cpu / wall / workers, 3),
    }


def measure(batches: Iterator[Batch], job: Job, seconds: float, epochs_apart: bool) -> dict:
    """Warm up, time the stream for `seconds`, then sample its memory."""
    warmup = WARMUP_BATCHES_PER_WORKER * job.workers
    take = partial(consume, batches, job)
    take()
    first_batch_s = process_age_s()
    for _ in range(warmup - 1):
        take()
    tree = process_tree()

    figures: dict = {}
    if epochs_apart:
        # It stops a warm-up short of the end, so that prefetch has not reached the second epoch.
        limit = len(job.files) - 2 * warmup * job.batch
        if limit > 0:
            figures["first_epoch"] = time_rounds(take, job.workers, tree, math.inf, limit)
        for _ in range(2 * warmup):
            take()
    figures |= time_rounds(take, job.workers, tree, seconds, math.inf)

    peak_pss_mb = 0.0
    for _ in range(MEMORY_SAMPLES):
        take()
        peak_pss_mb = max(peak_pss_mb, pss_mb(tree))

    return {
        **figures,
        "peak_pss_mb": round(peak_pss_mb),
        "largest_child_mb": round(max(map(peak_rss_mb, tree[1:]), default=0)),
        "first_batch_s": round(first_batch_s, 2),
    }


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("peer", choices=PEERS)
    parser.add_argument("workload", choices=WORKLOADS)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--workers", type=int, default=2, help="processes or threads (2)")
    parser.add_argument("--batch", type=int, default=64, help="images per batch (64)")
    parser.add_argument("--seconds", type=float, default=10.0, help="timed window (10)")
    args = parser.parse_args()
    if min(args.workers, args.batch, args.seconds) <= 0:
        parser.error("--workers, --batch and --seconds must be positive")
    files, labels = list_images(args.folder) if args.folder.is_dir() else ([], [])
    if not files:
        parser.error(f"no JPEG files in the subfolders of {args.folder}")

    job = Job(args.workload, args.folder, files, labels, args.workers, args.batch)
    try:
        version, batches = open_peer(args.peer, job)
    except (UnsupportedWorkload, ModuleNotFoundError) as error:
        sys.exit(f"cannot run {args.peer} {args.workload}: {error}")
    figures = measure(batches, job, args.seconds, epochs_apart=args.peer in ("feedline", "cached"))
    print(json.dumps({"peer": args.peer, "version": version, "workload": args.workload, **figures}))


if __name__ == "__main__":
    main()
