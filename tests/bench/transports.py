"""What an image of imagenet-train costs in shared memory, over TCP, and over TCP with CURVE.

    PYTHONPATH=build/python python tests/bench/transports.py FOLDER

FOLDER holds a subfolder of JPEG files for each class. TCP is loopback's. Every image is the first
use of its file, as in a first epoch, and as in most epochs of one daemon among many.
"""

import argparse
import itertools
import json
import re
import subprocess
import tempfile
import time
from pathlib import Path
from statistics import mean, median

import psutil

import feedline
import no_index_cache  # noqa: F401
from peers import list_images

PROGRAM = Path(feedline.__file__).parent / "feedline"
UNNORMALIZED = {
    "sampler": {"shuffle": True, "last_batch": "drop"},
    "stages": ["decode", {"random_resized_crop": 224}, "flip", {"batch": {"size": 64}}],
}
DTYPES = ("uint8", "float32")
TRANSPORTS = ("shared memory", "TCP", "CURVE")
FIGURES = ("daemon", "of which ZeroMQ's threads", "trainer")
EPOCH = 100_000  # a file counts as new each time that it is listed
PAGE = 4096
WARM_UP = 8  # batches; a trainer that keeps this many is sent copies from then on


def cpu_seconds(daemon):
    """One for each of FIGURES."""
    process = psutil.Process(daemon.pid)
    sending = sum(
        thread.user_time + thread.system_time
        for thread in process.threads()
        if Path(f"/proc/{daemon.pid}/task/{thread.id}/comm").read_text().startswith("ZMQbg/IO")
    )
    return sum(process.cpu_times()[:2]), sending, time.process_time()


def time_stream(daemon, loader, copied, seconds):
    """Each of FIGURES, in milliseconds an image."""
    batches = iter(loader)
    kept = list(itertools.islice(batches, WARM_UP))
    if not copied:
        kept.clear()
    for _ in range(WARM_UP):
        next(batches)
    unwanted = "batches_leased" if copied else "batches_copied"
    unwanted_before = loader.stats()[unwanted]
    count, before, end = 0, cpu_seconds(daemon), time.perf_counter() + seconds
    for images, _ in itertools.takewhile(lambda _: time.perf_counter() < end, batches):
        images.reshape(-1).view("uint8")[::PAGE].sum()  # so that mapping it is paid for
        count += len(images)
    after = cpu_seconds(daemon)
    assert loader.stats()[unwanted] == unwanted_before, "some batches came the other way"
    return [1000 * (late - early) / count for early, late in zip(before, after, strict=True)]


def measure(folder, dtype, transport, seconds):
    keys = folder / "keys" if transport == "CURVE" else None
    recipe = "imagenet-train" if dtype == "float32" else folder / "unnormalized.yaml"
    command = [PROGRAM, "serve", f"r={recipe}", "--data", folder / "list.txt"]
    command += ["--bind", "tcp://127.0.0.1:*", *(["--keys", keys] if keys else [])]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as daemon:
        try:
            announced = (re.search(r"serving on (\S+)", line) for line in daemon.stderr)
            endpoint = next(filter(None, announced))[1]
            with feedline.Loader("r", endpoint=endpoint, keys=keys) as loader:
                return time_stream(daemon, loader, transport != "shared memory", seconds)
        finally:
            daemon.terminate()


def prepare(folder, files):
    listed = itertools.islice(itertools.cycle(files), EPOCH)
    (folder / "list.txt").write_text("".join(f"{p} {n % 2}\n" for n, p in enumerate(listed)))
    (folder / "unnormalized.yaml").write_text(json.dumps(UNNORMALIZED))
    subprocess.run([PROGRAM, "keygen", folder / "keys"], check=True, stdout=subprocess.DEVNULL)


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("folder", type=Path)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seconds", type=float, default=3, help="of each timed window")
    options = parser.parse_args()
    files = list_images(options.folder.resolve())[0] if options.folder.is_dir() else []
    if not files:
        parser.error(f"no JPEG files in the subfolders of {options.folder}")

    runs = {case: [] for case in itertools.product(DTYPES, TRANSPORTS)}
    with tempfile.TemporaryDirectory() as folder:
        prepare(Path(folder), files)
        for _, case in itertools.product(range(options.rounds), runs):
            runs[case].append(measure(Path(folder), *case, options.seconds))

    kilobytes = mean(Path(path).stat().st_size for path in files) / 1000
    print(f"{len(files)} files of {kilobytes:.0f} KB. CPU ms an image: median (least to most)")
    for (dtype, transport), rounds in runs.items():
        cells = (
            f"{name} {median(each):.3f} ({min(each):.3f} to {max(each):.3f})"
            for name, each in zip(FIGURES, zip(*rounds, strict=True), strict=True)
        )
        print(f"{dtype}, {transport}: {', '.join(cells)}")


if __name__ == "__main__":
    main()
