"""The daemon's resident memory and CPU time on 24-megapixel photos, against its --memory.

    PYTHONPATH=build/python python tests/bench/memory.py [--memory 512] [--threads 16]

It exits with 1 if the peak passes the budget by more than one picture and the program itself.
"""

import argparse
import os
import re
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from PIL import Image

import feedline
import no_index_cache  # noqa: F401

HEIGHT, WIDTH = 4000, 6000
PROGRAM_MIB = 32
# The suffix, Pillow's options, and the bytes for each pixel that reading and decoding one takes.
KINDS = {
    "baseline": (".jpg", {"quality": 88}, 4),
    "progressive": (".jpg", {"quality": 88, "progressive": True}, 7),
    "bmp": (".bmp", {}, 6),
}
RECIPE = {"stages": ["decode", {"random_resized_crop": 224}, {"batch": {"size": 32}}]}


def write_photos(folder: Path, kind: str, count: int) -> None:
    suffix, options, _ = KINDS[kind]
    noise = np.random.default_rng(0).integers(100, 114, (HEIGHT, WIDTH), dtype=np.uint8)
    first = folder / "a" / f"0{suffix}"
    first.parent.mkdir()
    Image.fromarray(noise).convert("RGB").save(first, None, **options)
    for index in range(1, count):
        os.link(first, first.with_stem(str(index)))


def status_mib(pid: int, key: str) -> int:
    found = re.search(rf"{key}:\s+(\d+) kB", Path(f"/proc/{pid}/status").read_text())
    assert found
    return int(found[1]) >> 10


def measure(kind: str, memory_mib: int, threads: int, count: int) -> bool:
    """Prints one line, and says whether the peak was within bounds."""
    with tempfile.TemporaryDirectory() as folder:
        write_photos(Path(folder), kind, count)
        memory = memory_mib << 20
        with feedline.Loader(RECIPE, data=folder, threads=threads, memory=memory) as loader:
            for _ in loader:
                pass
            while loader.stats()["queues"]["batches"] > 0:
                time.sleep(0.2)
            time.sleep(4)
            stats = loader.stats()
            peak, idle = (status_mib(stats["pid"], key) for key in ["VmHWM", "VmRSS"])
    cost = 1000 * stats["cpu_seconds"] / stats["recipes"][0]["images_computed"]
    print(f"{kind:12} peak {peak:5} MiB   idle {idle:5} MiB   {cost:6.1f} ms of CPU an image")
    return peak <= memory_mib + PROGRAM_MIB + (KINDS[kind][2] * HEIGHT * WIDTH >> 20)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--memory", type=int, default=512, help="in MiB")
    parser.add_argument("--threads", type=int, default=16)
    parser.add_argument("--photos", type=int, default=64)
    parser.add_argument("--kind", choices=KINDS, action="append")
    options = parser.parse_args()
    kinds = options.kind or KINDS
    within = [measure(kind, options.memory, options.threads, options.photos) for kind in kinds]
    return 0 if all(within) else 1


if __name__ == "__main__":
    sys.exit(main())
