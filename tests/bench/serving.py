"""What sharing a daemon saves, and how soon a private daemon gives its first batch."""

import argparse
import multiprocessing
import subprocess
import tempfile
import time
from pathlib import Path
from statistics import median

import psutil

import feedline
from loaders import BUILD, copy_photos
from measure import read_pages

RECIPE = "imagenet-train"


def train_one_epoch(endpoint, start_together):
    with feedline.Loader(RECIPE, endpoint=endpoint) as loader:
        start_together.wait(timeout=60)
        for images, _ in loader:
            read_pages(images)


def daemon_cpu_seconds(folder, trainers):
    """For a new daemon, from its start until each trainer has had the same epoch."""
    endpoint = f"ipc://{folder}/.socket"
    command = [BUILD / "feedline", "serve", RECIPE, "--data", folder, "--bind", endpoint]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as daemon:
        try:
            arguments = (endpoint, multiprocessing.Barrier(trainers))
            jobs = [
                multiprocessing.Process(target=train_one_epoch, args=arguments)
                for _ in range(trainers)
            ]
            for job in jobs:
                job.start()
            for job in jobs:
                job.join()
                assert job.exitcode == 0
            times = psutil.Process(daemon.pid).cpu_times()
            return times.user + times.system
        finally:
            daemon.terminate()


def first_batch_seconds(photos):
    began = time.perf_counter()
    with feedline.Loader(RECIPE, data=photos) as loader:
        next(iter(loader))
        return time.perf_counter() - began


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path, help="a folder with JPEG files in class folders")
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    rounds = range(options.rounds)
    with tempfile.TemporaryDirectory() as folder:
        copy_photos(options.photos, Path(folder))
        pairs = [(daemon_cpu_seconds(folder, 1), daemon_cpu_seconds(folder, 4)) for _ in rounds]
    one, four = map(median, zip(*pairs, strict=True))
    print(f"daemon CPU for an epoch: {one:.2f} s with one trainer, {four:.2f} s with four")
    print(f"four trainers cost {four / one:.2f} times one")
    waits = [first_batch_seconds(options.photos) for _ in rounds]
    print(f"first batch of a private daemon: {median(waits):.3f} s (at most {max(waits):.3f} s)")


if __name__ == "__main__":
    main()
