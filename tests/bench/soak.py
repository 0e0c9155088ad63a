"""Whether a daemon's memory and descriptors stay flat while trainers come and go.

Each trainer draws its recipe, seed, rank, batch size and prefetch, and how long it lives. Some
hoard batches, and so get copies. It ends by closing its loader, by being killed, or by being frozen
and then killed, and another takes its place. One trainer stays throughout, and is watched too.
Every picture is compared with what others got at the same address.
"""

import argparse
import collections
import contextlib
import itertools
import math
import multiprocessing
import os
import random
import re
import signal
import sys
import tempfile
import time
import urllib.request
import zlib
from pathlib import Path
from statistics import median

import psutil

import feedline
import no_index_cache  # noqa: F401

PROGRAM = Path(feedline.__file__).with_name("feedline")
RECIPES = {
    "imagenet-train": [],
    "imagenet-warp": [],
    "imagenet-eval": ["--set", "cache.pixels=16M"],
}
SEEDS, EPOCHS, SAMPLES = 2, 3, 1024  # of the addresses that are compared
WORLD_SIZE = 8
LIFE_SECONDS = (2, 40)
FROZEN_SECONDS = 8
SETTLING_SECONDS = 15  # the daemon frees a slot that is unused for ten
PERIODS = 5
TOLERATED_GROWTH = 1.05
COLUMNS = ("own MB", "slots MB", "descriptors", "threads", "trainer's MB", "trainer's descriptors")
FLAT_COLUMNS = [column for column in COLUMNS if column != "slots MB"]  # which follow the demand
FORK = multiprocessing.get_context("fork")


class Checksums:
    """Of the pictures at each address, in memory that all trainers share."""

    def __init__(self):
        self.known = FORK.RawArray("I", len(RECIPES) * SEEDS * EPOCHS * SAMPLES)

    def compare(self, recipe, seed, epoch, index, picture):
        if epoch < EPOCHS and 0 <= index < SAMPLES:
            place = ((list(RECIPES).index(recipe) * SEEDS + seed) * EPOCHS + epoch) * SAMPLES
            checksum = zlib.crc32(picture) | 1
            assert self.known[place + index] in (0, checksum), (recipe, seed, epoch, index)
            self.known[place + index] = checksum


def train(number, endpoint, checksums, pause, seconds):
    rng = random.Random(number)
    recipe, seed = rng.choice(list(RECIPES)), rng.randrange(SEEDS)
    options = {"batch_size": rng.randint(1, 4), "prefetch": rng.randint(1, 4), "timeout": 120}
    options |= {"rank": rng.randrange(WORLD_SIZE), "world_size": WORLD_SIZE, "seed": seed}
    hoard = collections.deque(maxlen=rng.choice([1, 1, 1, 8]))
    end = time.monotonic() + seconds
    fields = ("images", "indices")
    with feedline.Loader(recipe, endpoint=endpoint, fields=fields, **options) as loader:
        for epoch in itertools.count(rng.randrange(EPOCHS)):
            loader.set_epoch(epoch)
            for images, indices in loader:
                for picture, index in zip(images, indices, strict=True):
                    checksums.compare(recipe, seed, epoch, index, picture)
                hoard.append(images)
                time.sleep(rng.uniform(0, 2 * pause))
                if time.monotonic() > end:
                    return


class Trainer:
    def __init__(self, number, *arguments, stays=False):
        rng = random.Random(f"fate {number}")
        self.fate = "stayed" if stays else rng.choice(["closed", "closed", "killed", "frozen"])
        life = math.inf if stays else rng.uniform(*LIFE_SECONDS)
        self.end = time.monotonic() + life
        seconds = life if self.fate == "closed" else math.inf
        self.process = FORK.Process(target=train, args=(number, *arguments, seconds), daemon=True)
        self.process.start()

    def has_ended(self):
        """Deals the trainer its fate, when that is due."""
        if not self.process.is_alive():
            assert self.process.exitcode == 0, "a trainer failed"
            return True
        overdue = time.monotonic() - self.end
        if overdue < 0 or self.fate == "closed":
            return False
        if self.fate == "frozen" and overdue < FROZEN_SECONDS:
            os.kill(self.process.pid, signal.SIGSTOP)
            return False
        self.kill()
        return True

    def kill(self):
        self.process.kill()
        self.process.join()


def megabytes(process, key):
    status = Path(f"/proc/{process.pid}/status").read_text()
    return int(re.search(rf"{key}:\s*(\d+)", status)[1]) * 1024 / 1e6


def footprint(process):
    memory = megabytes(process, "RssAnon"), megabytes(process, "RssShmem")
    return *memory, process.num_fds(), process.num_threads()


def sample(daemon, trainer):
    own, _, descriptors, _ = footprint(psutil.Process(trainer.process.pid))
    return dict(zip(COLUMNS, (*footprint(daemon), own, descriptors), strict=True))


def churn(daemon, endpoint, page, options):
    """Gives a sample for each second, and counts the trainers by fate."""
    arguments, numbers = (endpoint, Checksums(), options.pause), itertools.count()
    trainers = [Trainer(next(numbers), *arguments, stays=i == 0) for i in range(options.trainers)]
    samples, fates = [], collections.Counter()
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    end = time.monotonic() + 60 * options.minutes
    try:
        while time.monotonic() < end:
            time.sleep(1)
            samples.append(sample(daemon, trainers[0]))
            with opener.open(f"{page}/metrics", timeout=60) as metrics:
                metrics.read()
            for place, trainer in enumerate(trainers):
                if trainer.has_ended():
                    fates[trainer.fate] += 1
                    trainers[place] = Trainer(next(numbers), *arguments)
    finally:
        for trainer in trainers:
            trainer.kill()
    return samples, fates


@contextlib.contextmanager
def serving(photos):
    """Gives the daemon's process, its endpoint and the address of its page."""
    command = [PROGRAM, "serve", "--bind", "tcp://127.0.0.1:*", "--http", "127.0.0.1:0"]
    for recipe, overrides in RECIPES.items():
        command += [recipe, "--data", photos, *overrides]
    with tempfile.NamedTemporaryFile() as log, psutil.Popen(command, stderr=log) as daemon:
        try:
            while not (text := Path(log.name).read_text()).endswith("threads\n"):
                assert daemon.poll() is None, text
                time.sleep(0.1)
            page = re.search(r"monitoring at (\S+)", text)[1].rstrip("/")
            yield daemon, re.search(r"serving on (\S+)", text)[1], page
        finally:
            daemon.terminate()
    assert daemon.returncode == 0


def print_row(*cells):
    print("|", " | ".join(map(str, cells)), "|")


def print_periods(samples, minutes):
    """Gives each period's medians."""
    print_row("Minutes", *COLUMNS)
    print_row(*["---"] * (1 + len(COLUMNS)))
    medians, length = [], len(samples) // PERIODS
    for i in range(PERIODS):
        period = samples[i * length : (i + 1) * length]
        medians.append({name: median(row[name] for row in period) for name in COLUMNS})
        span = f"{i * minutes / PERIODS:g} to {(i + 1) * minutes / PERIODS:g}"
        print_row(span, *(f"{round(value, 1):g}" for value in medians[-1].values()))
    return medians


def print_totals(endpoint, fates):
    with feedline.Loader(next(iter(RECIPES)), endpoint=endpoint) as loader:
        stats = loader.stats()
    print(f"{fates.total()} trainers left:", ", ".join(f"{n} {f}" for f, n in fates.items()))
    totals = ("images_total", "batches_leased", "batches_copied")
    print(", ".join(f"{key} {stats[key]}" for key in totals))


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("photos", type=Path, help="a few hundred pictures in class folders")
    parser.add_argument("--minutes", type=float, default=20)
    parser.add_argument("--trainers", type=int, default=32, help="at any one time (32)")
    parser.add_argument("--pause", type=float, default=1, help="mean seconds between batches (1)")
    options = parser.parse_args()
    if options.minutes < 0.5 or options.trainers < 1:
        parser.error("it takes at least half a minute and one trainer")

    with serving(options.photos) as (daemon, endpoint, page):
        before = daemon.num_fds()
        samples, fates = churn(daemon, endpoint, page, options)
        time.sleep(SETTLING_SECONDS)
        _, slots_left, after, _ = footprint(daemon)
        _, warm, *_, last = print_periods(samples, options.minutes)
        print_totals(endpoint, fates)
    print(f"descriptors: {before} before and {after} after; slots left: {slots_left:g} MB")
    grown = [name for name in FLAT_COLUMNS if last[name] > TOLERATED_GROWTH * warm[name]]
    if grown or after != before or slots_left:
        sys.exit(f"not flat: {', '.join(grown) or 'something was left behind'}")
    print("flat")


if __name__ == "__main__":
    main()
