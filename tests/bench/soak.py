"""Whether a daemon stays within --memory, and leaks nothing, while trainers come and go.

The recipes (see soak_data.py) have padded batches, buckets, boxes, masks, mosaics and photos of 24
megapixels, from local files and from S3 through a disk cache that is too small.

Trainers are threads, eight to a process. Each draws its recipe, seed, rank, batch size and
prefetch. Some hoard batches, and so get copies. Each soon closes its loader and opens another.
Processes are killed, or frozen and then killed, and others take their place. One process stays
throughout, and is watched too. Every row is compared with what others got at the same address.

The daemon's memory is its peak resident size with its slots, less what --memory does not count:
mapped files, the pixel cache, and what it had before the first trainer came. Buffers come and go,
which would hide a leak. So after each fifth of the run the trainers rest, and the memory that the
daemon cannot account for is measured. While the daemon is short of memory, a trainer holds a
varying number of copied batches. So the process that stays is measured while it trains alone,
before the others come and after they have gone.
"""

import argparse
import collections
import contextlib
import ctypes
import faulthandler
import itertools
import json
import math
import multiprocessing
import os
import random
import re
import signal
import sys
import tempfile
import threading
import time
import traceback
import urllib.request
import zlib
from pathlib import Path
from statistics import median

import numpy as np
import psutil

import feedline
from soak_data import CACHE_SIZE, RECIPES, prepared

PROGRAM = Path(feedline.__file__).with_name("feedline")
SEEDS, EPOCHS, POSITIONS = 2, 3, 1024  # of the addresses that are compared
WORLD_SIZE, TRAINERS_PER_PROCESS = 8, 8
LOADER_SECONDS, PROCESS_SECONDS = (5, 80), (10, 120)
FROZEN_SECONDS = 8
RESTING_SECONDS = 4  # the daemon frees a buffer that is unused for three
SETTLING_SECONDS = 15  # and a slot that is unused for ten
ALONE_SECONDS = 20  # enough for a trainer to use up its copies, and to free their memory
PERIODS = 5
TOLERATED_GROWTH = 1.05
MIB = 1 << 20
FLAT_COLUMNS = ("other MiB", "other descriptors", "threads", "trainer's descriptors")
FORK = multiprocessing.get_context("fork")


# The trainers


class Shared:
    """What all trainers know, in memory that their processes share."""

    def __init__(self, endpoint, pause):
        self.endpoint, self.pause = endpoint, pause
        self.is_resting = FORK.RawValue("b")
        self.rested = FORK.RawValue("d")  # seconds
        self.compared = FORK.RawValue("q")  # without a lock, so it may count too few
        self.checksums = FORK.RawArray("I", len(RECIPES) * SEEDS * EPOCHS * POSITIONS)

    def now(self):
        """Lives are measured without the rests, or most would end together after one."""
        return time.monotonic() - self.rested.value

    def compare(self, recipe, seed, epoch, row):
        """A sample comes once in an epoch, so its index stands for its position."""
        index, (height, width) = row.pop("indices"), row.pop("sizes")
        if epoch >= EPOCHS or not 0 <= index < POSITIONS:
            return
        checksum = 0
        for name, value in row.items():
            if name in ("images", "instance_masks"):
                value = value[:, :height, :width]  # the padding depends on the batch
            checksum = zlib.crc32(np.asarray(value).tobytes(), checksum)
        place = ((list(RECIPES).index(recipe) * SEEDS + seed) * EPOCHS + epoch) * POSITIONS + index
        assert self.checksums[place] in (0, checksum | 1), (recipe, seed, epoch, index)
        self.compared.value += self.checksums[place] != 0
        self.checksums[place] = checksum | 1


def train(rng, shared, stays):
    """One that stays is quicker, so that its memory has settled early in the run."""
    (recipe,) = rng.choices(list(RECIPES), [each.weight for each in RECIPES.values()])
    seed, fields = rng.randrange(SEEDS), ("images", "indices", "sizes", *RECIPES[recipe].fields)
    options = {"batch_size": rng.choice(RECIPES[recipe].batch_sizes), "prefetch": rng.randint(1, 4)}
    options |= {"rank": rng.randrange(WORLD_SIZE), "world_size": WORLD_SIZE, "seed": seed}
    options |= {"fields": {name: name for name in fields}, "timeout": 300}
    hoard = collections.deque(maxlen=rng.choice([1, 1, 1, 8]))
    end = math.inf if stays else shared.now() + rng.uniform(*LOADER_SECONDS)
    pause = shared.pause / 4 if stays else shared.pause
    with feedline.Loader(recipe, endpoint=shared.endpoint, **options) as loader:
        for epoch in itertools.count(rng.randrange(EPOCHS)):
            loader.set_epoch(epoch)
            for batch in loader:
                for values in zip(*batch.values(), strict=True):
                    shared.compare(recipe, seed, epoch, dict(zip(batch, values, strict=True)))
                hoard.append(batch)
                time.sleep(rng.uniform(0, 2 * pause))
                while shared.is_resting.value:
                    time.sleep(0.5)
                if shared.now() > end:
                    return


def keep_training(rng, shared, stays):
    try:
        while True:
            train(rng, shared, stays)
    except Exception:
        traceback.print_exc()
        os._exit(1)


def run_trainers(number, count, shared, stays):
    faulthandler.enable()
    for thread in range(count):
        rng = random.Random(f"{number} {thread}")
        threading.Thread(target=keep_training, args=(rng, shared, stays)).start()
    threading.Event().wait()


class TrainerProcess:
    def __init__(self, number, count, shared, stays=False):
        rng = random.Random(f"fate {number}")
        self.count, self.fate = count, rng.choice(["killed", "frozen"])
        self.shared = shared
        self.end = shared.now() + (math.inf if stays else rng.uniform(*PROCESS_SECONDS))
        arguments = (number, count, shared, stays)
        self.process = FORK.Process(target=run_trainers, args=arguments, daemon=True)
        self.process.start()

    def has_ended(self):
        """Deals the process its fate, when that is due."""
        assert self.process.is_alive(), f"a trainer ended with status {self.process.exitcode}"
        overdue = self.shared.now() - self.end
        if overdue < 0:
            return False
        if self.fate == "frozen" and overdue < FROZEN_SECONDS:
            os.kill(self.process.pid, signal.SIGSTOP)
            return False
        self.kill()
        return True

    def kill(self):
        self.process.kill()
        self.process.join()


# The daemon


def memory_of(pid):
    """The sizes in the process's status, in bytes."""
    status = Path(f"/proc/{pid}/status").read_text()
    return {key: int(size) << 10 for key, size in re.findall(r"(\w+):\s*(\d+) kB", status)}


def open_files(pid):
    names = []
    for link in Path(f"/proc/{pid}/fd").iterdir():
        with contextlib.suppress(FileNotFoundError):
            names.append(os.readlink(link))
    return names


class Daemon:
    def __init__(self, process, log, storage_port):
        self.process, self.storage_port = process, storage_port
        while not (text := log.read_text()).endswith("threads\n"):
            assert process.poll() is None, text
            time.sleep(0.1)
        self.page = re.search(r"monitoring at (\S+)", text)[1].rstrip("/")
        self.endpoint = re.search(r"serving on (\S+)", text)[1]
        self.program_bytes = memory_of(process.pid)["RssAnon"]
        self.take_peak()

    def get(self, path):
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with opener.open(f"{self.page}/{path}", timeout=60) as answer:
            return answer.read()

    def stats(self):
        return json.loads(self.get("stats"))

    def take_peak(self):
        """Since the last call. The kernel keeps it, so no moment between two calls is missed."""
        memory = memory_of(self.process.pid)
        Path(f"/proc/{self.process.pid}/clear_refs").write_text("5")
        return memory["VmHWM"] - memory["RssFile"] - self.program_bytes

    def other_descriptors(self):
        """Slots and connections to the storage follow the demand, and have limits of their own."""
        connections = self.process.net_connections("tcp4")
        to_storage = sum(each.raddr[1:] == (self.storage_port,) for each in connections)
        return sum("feedline-slot" not in n for n in open_files(self.process.pid)) - to_storage

    def other_bytes(self):
        """Without slots, buffers and caches, which follow the demand and have limits too."""
        stats = self.stats()
        known = sum(stats[f"{kind}_bytes"] for kind in ("buffer", "index", "pixel_cache"))
        return memory_of(self.process.pid)["RssAnon"] - known


@contextlib.contextmanager
def serving(options, folder):
    with prepared(options.photos, folder) as (storage_port, recipes):
        command = [PROGRAM, "serve", "--bind", "tcp://127.0.0.1:*", "--http", "127.0.0.1:0"]
        command += [f"--memory={options.memory}M", f"--threads={options.threads}", *recipes]
        log = folder / "daemon.log"
        with log.open("w") as file, psutil.Popen(command, stderr=file) as process:
            try:
                yield Daemon(process, log, storage_port)
            finally:
                process.terminate()
        assert process.returncode == 0, log.read_text()


# The run


class Soak:
    def __init__(self, daemon, options):
        self.daemon, self.shared = daemon, Shared(daemon.endpoint, options.pause)
        self.numbers, self.fates = itertools.count(), collections.Counter()
        self.counts = [
            min(TRAINERS_PER_PROCESS, options.trainers - first)
            for first in range(0, options.trainers, TRAINERS_PER_PROCESS)
        ]
        self.processes = [self.start(self.counts[0], stays=True)]

    def start(self, count, stays=False):
        return TrainerProcess(next(self.numbers), count, self.shared, stays)

    def start_others(self):
        self.processes += map(self.start, self.counts[1:])

    def close(self):
        for process in self.processes:
            process.kill()

    def train_alone(self):
        """Ends all processes but the one that stays, and gives its memory in MiB."""
        while len(self.processes) > 1:
            self.processes.pop().kill()
        time.sleep(ALONE_SECONDS)
        self.replace_ended()  # which fails if a trainer has crashed
        return memory_of(self.processes[0].process.pid)["RssAnon"] / MIB

    def replace_ended(self):
        for place, process in enumerate(self.processes):
            if process.has_ended():
                self.fates[process.fate] += process.count
                self.processes[place] = self.start(process.count)

    def rest(self):
        """Gives the figures that must stay flat."""
        self.shared.is_resting.value, idle_seconds, began = True, 0, time.monotonic()
        while idle_seconds < RESTING_SECONDS:
            time.sleep(1)
            idle_seconds = 0 if self.daemon.stats()["queues"]["batches"] else idle_seconds + 1
        figures = (
            self.daemon.other_bytes() / MIB,
            self.daemon.other_descriptors(),
            self.daemon.process.num_threads(),
            len(open_files(self.processes[0].process.pid)),
        )
        self.shared.rested.value += time.monotonic() - began
        self.shared.is_resting.value = False
        return dict(zip(FLAT_COLUMNS, figures, strict=True))

    def run_period(self, seconds):
        clients, peaks, end = [], [], time.monotonic() + seconds
        while time.monotonic() < end:
            time.sleep(1)
            self.daemon.get("metrics")
            stats = self.daemon.stats()
            clients.append(stats["clients"])
            peaks.append(self.daemon.take_peak() - stats["pixel_cache_bytes"])
            self.replace_ended()
        at_rest = self.rest()
        peaks.append(self.daemon.take_peak() - stats["pixel_cache_bytes"])
        return {
            "trainers": median(clients),
            "most": max(clients),
            "peak MiB": max(peaks) / MIB,
        } | at_rest


def print_row(*cells):
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def print_totals(stats, soak):
    print(f"{soak.fates['killed']} trainers killed, {soak.fates['frozen']} frozen and then killed")
    totals = ("images_total", "batches_leased", "batches_copied")
    print(", ".join(f"{key} {stats[key]}" for key in totals))
    print(", ".join(f"{each['name']} {each['images_computed']}" for each in stats["recipes"]))
    downloaded = sum(each.get("storage", {"bytes": 0})["bytes"] for each in stats["recipes"])
    print(f"{downloaded // MIB} MiB downloaded through a cache of {CACHE_SIZE // MIB} MiB")
    print(f"{soak.shared.compared.value} rows equal an earlier one of the same address")


def has_grown(values):
    """Two periods at each end, since a single figure depends on what was last in flight."""
    return min(values[-2:]) > TOLERATED_GROWTH * max(values[:2])


def run(daemon, options):
    """Gives the faults that it found."""
    before, periods = daemon.other_descriptors(), []
    with contextlib.closing(Soak(daemon, options)) as soak:
        trainer_before = soak.train_alone()
        soak.start_others()
        for number in range(1, PERIODS + 1):
            periods.append(soak.run_period(60 * options.minutes / PERIODS))
            if number == 1:
                print_row("Period", *periods[0])
                print_row(*["---"] * (1 + len(periods[0])))
            print_row(number, *(f"{round(value, 1):g}" for value in periods[-1].values()))
        trainer_after = soak.train_alone()
    time.sleep(SETTLING_SECONDS)
    after = daemon.other_descriptors()
    slots_left = sum("feedline-slot" in name for name in open_files(daemon.process.pid))
    stats = daemon.stats()
    print_totals(stats, soak)
    print(f"descriptors: {before} before and {after} after; slots left: {slots_left}")
    print(f"the trainers that stay: {trainer_before:.1f} MiB before and {trainer_after:.1f} after")

    faults = [f"{name} grew" for name in FLAT_COLUMNS if has_grown([p[name] for p in periods])]
    if trainer_after > TOLERATED_GROWTH * trainer_before:
        faults.append("the trainers' memory grew")
    if max(period["peak MiB"] for period in periods) > options.memory:
        faults.append(f"the daemon passed its {options.memory} MiB")
    if after != before or slots_left:
        faults.append("something was left behind")
    if max(period["most"] for period in periods) < options.trainers:
        faults.append("the trainers were never all connected")
    return faults + [f"{r['name']} was not used" for r in stats["recipes"] if not r["images_total"]]


def make_malloc_return_freed_memory():
    """By default glibc keeps megabytes of it for each thread. In a trainer that would look like a
    leak. Trainers are forked, so what this process kept would hide a leak when they free it."""
    libc, m_trim_threshold, m_mmap_threshold = ctypes.CDLL(None), -1, -3
    for parameter in m_trim_threshold, m_mmap_threshold:
        libc.mallopt(parameter, 128 << 10)


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("photos", type=Path, help="a few hundred images in class folders")
    parser.add_argument("--minutes", type=float, default=20, help="without the rests (20)")
    parser.add_argument("--trainers", type=int, default=256, help="at any one time (256)")
    parser.add_argument("--pause", type=float, default=4, help="mean seconds between batches (4)")
    parser.add_argument("--memory", type=int, default=1024, help="the daemon's, in MiB (1024)")
    parser.add_argument("--threads", type=int, default=8, help="the daemon's workers (8)")
    options = parser.parse_args()
    if options.minutes < 0.5 or options.trainers < 1:
        parser.error("it takes at least half a minute and one trainer")

    make_malloc_return_freed_memory()
    with tempfile.TemporaryDirectory() as folder, serving(options, Path(folder)) as daemon:
        faults = run(daemon, options)
    if faults:
        sys.exit(f"failed: {'; '.join(faults)}")
    print(f"flat, and within {options.memory} MiB")


if __name__ == "__main__":
    main()
