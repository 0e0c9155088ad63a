"""Measures how sources scale: long lists and their saved listings, shards, extreme pictures.

    PYTHONPATH=build/python python tests/bench/sources.py FOLDER

FOLDER is a class tree of JPEG photographs. Times run until the loader has given its first batch.
"""

import io
import os
import re
import resource
import shutil
import statistics
import struct
import subprocess
import tarfile
import tempfile
import time
from pathlib import Path

import psutil
from PIL import Image

import feedline
import no_index_cache  # noqa: F401
import photo_arguments

PROGRAM = Path(feedline.__file__).parent / "feedline"
SHARD_SIZE = 250


def daemon():
    (process,) = psutil.Process().children()
    return process


def start(data):
    """The seconds to the first batch, and the daemon's peak memory in bytes."""
    began = time.perf_counter()
    with feedline.Loader("imagenet-eval", data=data, batch_size=1, prefetch=1) as loader:
        next(iter(loader))
        seconds = time.perf_counter() - began
        status = Path(f"/proc/{daemon().pid}/status").read_text()
    return seconds, 1024 * int(re.search(r"VmHWM:\s*(\d+)", status)[1])


def private_bytes(process):
    """Its anonymous memory. The pages of a listing are the file's, and all daemons share them."""
    status = Path(f"/proc/{process.pid}/status").read_text()
    return 1024 * int(re.search(r"RssAnon:\s*(\d+)", status)[1])


def measure_listing(listing, size, rounds):
    """Whole shuffled batches, so that the first touches every part of the listing."""

    def first_batch():
        began = time.perf_counter()
        loader = feedline.Loader("imagenet-train", data=listing, batch_size=64, prefetch=1)
        next(iter(loader))
        return loader, time.perf_counter() - began

    times = []
    for _ in range(rounds):
        loader, seconds = first_batch()
        loader.close()
        times.append(seconds)
    with first_batch()[0], first_batch()[0] as second:
        private = private_bytes(psutil.Process(second.stats()["pid"]))
    print(
        f"saved listing of {size:,} ({listing.stat().st_size / 1e6:.0f} MB): "
        f"first batch in {statistics.median(times):.2f} s (target 1 s), "
        f"a second daemon has {private / 1e6:.0f} MB of private memory (target 50 MB)"
    )


def measure_listings(scratch, photo, sizes, rounds):
    """Every row has a name of its own, and links lead them all to the same thousand files."""
    (scratch / "images").mkdir()
    shutil.copy(photo, scratch / "photo.jpg")
    for number in range(1000):
        (scratch / f"images/{number:013}.JPEG").hardlink_to(scratch / "photo.jpg")
    for folder in range(max(sizes) // 1000 + 1):
        (scratch / f"f{folder:08}").symlink_to("images")
    listing = scratch / "saved.listing"
    for size in sizes:
        with (scratch / "list.txt").open("w") as file:
            rows = (divmod(row, 1000) for row in range(size))
            file.writelines(f"f{folder:08}/{number:013}.JPEG {number}\n" for folder, number in rows)
        command = [PROGRAM, "index", "imagenet-train", "--data", scratch / "list.txt"]
        subprocess.run([*command, "-o", listing], check=True, capture_output=True)
        measure_listing(listing, size, rounds)


def measure_lists(scratch, photo, sizes, rounds):
    def name(row):
        return f"n{row % 1000:08}/n{row % 1000:08}_{row:08}.JPEG"

    def measure(size):
        with (scratch / "list.txt").open("w") as file:
            file.writelines(f"{name(row)} {row % 1000}\n" for row in range(size))
        times, peaks = zip(*(start(scratch / "list.txt") for _ in range(rounds)), strict=True)
        return statistics.median(times), max(peaks)

    for row in range(8):  # as far as the loader reads ahead
        (scratch / name(row)).parent.mkdir()
        shutil.copy(photo, scratch / name(row))
    _, baseline = measure(8)
    for size in sizes:
        seconds, peak = measure(size)
        beyond = (peak - baseline) / size - len(name(0))
        print(
            f"list of {size:,}: {seconds:.2f} s, peak {beyond:.0f} bytes a sample beyond its name"
        )


def write_folder_and_shards(scratch, photos, count):
    for first in range(0, count, SHARD_SIZE):
        label = first // SHARD_SIZE
        (scratch / f"tree/{label:03}").mkdir(parents=True)
        with tarfile.open(scratch / f"shard-{label:03}.tar", "w") as tar:
            for number in range(first, min(first + SHARD_SIZE, count)):
                photo = photos[number % len(photos)]
                tar.add(
                    shutil.copy(photo, scratch / f"tree/{label:03}/{number:06}.jpg"),
                    f"{number}.jpg",
                )
                member = tarfile.TarInfo(f"{number}.cls")
                member.size = 3
                tar.addfile(member, io.BytesIO(b"%03d" % label))


def run_epoch(data, seed):
    """Images a second, and the daemon's CPU milliseconds for each."""
    with feedline.Loader("imagenet-train", data=data, seed=seed, batch_size=64) as loader:
        began, cpu = time.perf_counter(), sum(daemon().cpu_times()[:2])
        count = sum(len(labels) for _, labels in loader)
        seconds, cpu = time.perf_counter() - began, sum(daemon().cpu_times()[:2]) - cpu
    return count / seconds, 1000 * cpu / count


def measure_shards(scratch, photos, count, rounds):
    write_folder_and_shards(scratch, photos, count)
    sources = {"folder": scratch / "tree", "shards": scratch / "shard-*.tar"}
    unindexed, indexed = start(sources["shards"])[0], start(sources["shards"])[0]
    print(f"shards of {count:,} photos start in {unindexed:.3f} s, then {indexed:.3f} s")
    results = {name: [] for name in sources}
    for seed in range(rounds):
        for name, data in sources.items():
            results[name].append(run_epoch(data, seed))
    for name, epochs in results.items():
        rate, cpu = map(statistics.median, zip(*epochs, strict=True))
        print(f"imagenet-train from {name}: {rate:.0f} images/s, {cpu:.2f} ms of CPU each")


def measure_extremes(scratch):
    def cap_memory():
        resource.setrlimit(resource.RLIMIT_AS, (1 << 30, 1 << 30))

    thin = io.BytesIO()
    Image.effect_noise((4000, 3), 64).convert("RGB").save(thin, "JPEG")
    huge = bytearray(thin.getvalue())
    struct.pack_into(">HH", huge, huge.index(b"\xff\xc0") + 5, 60000, 60000)
    for name, content in {"4000x3": thin.getvalue(), "60000x60000": huge}.items():
        (scratch / name).mkdir()
        (scratch / name / "picture.jpg").write_bytes(content)
        command = [PROGRAM, "check", "imagenet-eval", "--data", scratch / name]
        began = time.perf_counter()
        done = subprocess.run(command, capture_output=True, preexec_fn=cap_memory)
        verdict = "a bad sample" if b"bad sample" in done.stderr else "decoded"
        print(f"{name} under a 1 GiB cap: {verdict} in {time.perf_counter() - began:.3f} s")


def main():
    parser = photo_arguments.make_parser(__doc__, photos=3000)
    parser.add_argument("--rows", type=int, nargs="+", default=[1_300_000, 13_000_000])
    arguments, photos = photo_arguments.parse(parser)
    with tempfile.TemporaryDirectory() as folder:
        os.environ["XDG_CACHE_HOME"] = folder
        measure_lists(Path(folder), photos[0], arguments.rows, arguments.rounds)
        measure_listings(Path(folder), photos[0], arguments.rows, arguments.rounds)
        measure_shards(Path(folder), photos, arguments.photos, arguments.rounds)
        measure_extremes(Path(folder))


if __name__ == "__main__":
    main()
