"""The CPU time of each serial part of a daemon, and the rate of images that it would allow.

    PYTHONPATH=build/python:tests/python python tests/bench/ceilings.py

A part that takes t seconds of one thread, or under one lock, for each image cannot pass 1/t images
a second, however many cores there are. The daemons here start the threads of a host with 128 cores,
and the times come from the threads' own CPU clocks, so they can be measured on a small machine.

They are upper limits and no prediction. A small machine cannot show what many cores add: cache
lines that travel between them, and memory bandwidth that they share. No part here decodes, so the
source is one small image. The exit status is 1 if a daemon's ceiling is under 150,000 images a
second, or if 512 ranks cost the socket thread over three times as much for a batch as 8.
"""

import argparse
import contextlib
import json
import math
import os
import resource
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import median

import numpy as np
from PIL import Image

import feedline
import no_index_cache  # noqa: F401
from measure import read_pages
from wire_client import WireClient

PROGRAM = Path(feedline.__file__).parent / "feedline"
TIMING_LIBRARY = Path(__file__).resolve().parents[2] / "build/tests/libserial_times.so"
WORKERS = 128
SAMPLES = 300_000
TARGET = 150_000  # images a second
MAX_GROWTH = 3
COPYING_TRAINERS = 32


def recipe(side, batch, *after):
    stages = ["decode", {"random_resized_crop": side}, "normalize", {"batch": batch}, *after]
    return {"sampler": {"shuffle": True}, "stages": stages}


@contextlib.contextmanager
def daemon_with(folder, content, timed=False):
    """Gives its process id and its endpoint."""
    (folder / "r.yaml").write_text(json.dumps(content))
    endpoint = f"ipc://{folder}/socket"
    command = [PROGRAM, "serve", folder / "r.yaml", "--data", folder / "list.txt"]
    command += ["--bind", endpoint, "--threads", str(WORKERS), "--memory", "4G"]
    timing = {"LD_PRELOAD": str(TIMING_LIBRARY), "SERIAL_TIMES_FILE": str(folder / "times")}
    environment = os.environ | timing if timed else None
    with subprocess.Popen(command, stderr=subprocess.DEVNULL, env=environment) as daemon:
        try:
            yield daemon.pid, endpoint
        finally:
            daemon.terminate()


def thread_seconds(pid, prefix):
    """The CPU time of each thread whose name starts so, the oldest first."""
    tasks = sorted(Path(f"/proc/{pid}/task").iterdir(), key=lambda task: int(task.name))
    named = [task for task in tasks if (task / "comm").read_text().startswith(prefix)]
    return np.array([int((task / "schedstat").read_text().split()[0]) / 1e9 for task in named])


def socket_seconds(pid):
    return int(Path(f"/proc/{pid}/task/{pid}/schedstat").read_text().split()[0]) / 1e9


def increase(read, step, steps):
    """What `read` grows by in a step, after as many to warm up."""
    readings = []
    for _ in range(2):
        for _ in range(steps):
            step()
        readings.append(read())
    return (readings[1] - readings[0]) / steps


def socket_thread(folder, ranks, batch=64):
    with daemon_with(folder, recipe(8, batch)) as (pid, endpoint), contextlib.ExitStack() as stack:
        options = {"endpoint": endpoint, "world_size": ranks, "timeout": 120}
        loaders = [
            stack.enter_context(feedline.Loader("r", rank=r, **options)) for r in range(ranks)
        ]
        passes = [iter(loader) for loader in loaders]

        def step():
            for batches in passes:
                next(batches)

        steps = max(4, 512 // ranks)
        return increase(lambda: socket_seconds(pid), step, steps) / (ranks * batch)


def copies(folder, batch=64):
    """The socket thread, the busiest sender, and all senders, which one trainer has to itself."""
    with (
        daemon_with(folder, recipe(224, batch)) as (pid, endpoint),
        contextlib.ExitStack() as stack,
    ):
        clients = []
        for _ in range(COPYING_TRAINERS):  # in turn, as libzmq counts a sender's load with a delay
            clients.append(stack.enter_context(WireClient(endpoint)))
            clients[-1].hello()

        def step():
            # One batch, to one trainer at a time, so that every sender has the same conditions.
            for client in clients:
                client.ask(0, batch, fields=["images"])
                left = math.prod(client.receive()[0]["tensors"][0]["shape"]) * 4
                while left > 0:
                    left -= sum(map(len, client.socket.recv_multipart(copy=False)[1:]))

        def read():
            return np.append(socket_seconds(pid), thread_seconds(pid, "ZMQbg/IO"))

        readings = []
        for _ in range(4):
            step()
            readings.append(read())
        # Medians, because the largest of many times would pick up any one disturbance.
        socket, *senders = np.median(np.diff(readings, axis=0), axis=0) / (len(clients) * batch)
        return socket, max(senders), sum(senders)


@contextlib.contextmanager
def batches_of(folder, content, timed=False):
    with (
        daemon_with(folder, content, timed) as (_, endpoint),
        feedline.Loader("r", endpoint=endpoint, timeout=120) as loader,
    ):
        yield iter(loader)


def engine_times(folder):
    """See tests/preload/serial_times.c."""
    return np.memmap(folder / "times", np.int64, "r")


def engine_locks(folder, batch=256):
    with batches_of(folder, recipe(32, batch), timed=True) as batches:
        return increase(lambda: engine_times(folder)[0] / 1e9, lambda: next(batches), 40) / batch


def mixing(folder, batch=256, steps=8):
    """The longest step of a batch, which no number of workers shortens. The ceiling that follows
    is that of one batch at a time; in a daemon several overlap."""
    content = recipe(224, batch, {"mix": {"mixup": 0.8, "smoothing": 0.1, "classes": 1000}})
    with batches_of(folder, content, timed=True) as batches:
        counts = []
        for _ in range(2):
            for _ in range(steps):
                next(batches)
            counts.append(int(engine_times(folder)[1]))
        durations = np.sort(engine_times(folder)[2:][slice(*counts)])
        return durations[-steps:].sum() / 1e9 / (steps * batch)


def mapping(folder, batch=256):
    """All that the loader's own thread does in a trainer which reads every page."""
    with batches_of(folder, recipe(224, batch)) as batches:
        held = [None]  # as a loop's variable holds a batch while it waits for the next

        def step():
            held[0] = next(batches)
            read_pages(held[0][0])

        return increase(lambda: thread_seconds(os.getpid(), "feedline").sum(), step, 10) / batch


FEW, MANY = "Socket thread, 8 ranks", "Socket thread, 512 ranks"
OF_A_TRAINER = ("One trainer's sender over ipc", "One trainer's mapping")


def measure(folder):
    """Seconds an image, by part."""
    copying, busiest_sender, senders = copies(folder)
    return {
        FEW: socket_thread(folder, 8),
        MANY: socket_thread(folder, 512),
        f"Socket thread, copies to {COPYING_TRAINERS} trainers": copying,
        f"Busiest sender over ipc, {COPYING_TRAINERS} trainers": busiest_sender,
        "The engine's locks, all together": engine_locks(folder),
        "The longest part of mixing a batch": mixing(folder),
        OF_A_TRAINER[0]: senders,
        OF_A_TRAINER[1]: mapping(folder),
    }


def prepare(folder):
    Image.effect_noise((32, 32), 50).convert("RGB").save(folder / "image.jpg")
    (folder / "list.txt").write_text("image.jpg 0\nimage.jpg 1\n" * (SAMPLES // 2))


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        prepare(folder)
        rounds = [measure(folder) for _ in range(options.rounds)]

    seconds = {part: median(each[part] for each in rounds) for part in rounds[0]}
    print(f"{WORKERS} workers on {len(os.sched_getaffinity(0))} cores: limits, not measured rates")
    print(f"{'Serial part':<40}{'CPU us an image':>16}{'Ceiling, images/s':>20}")
    for part, each in seconds.items():
        print(f"{part:<40}{each * 1e6:>16.2f}{round(1 / each, -2):>20,.0f}")
    ceiling = 1 / max(each for part, each in seconds.items() if part not in OF_A_TRAINER)
    growth = seconds[MANY] / seconds[FEW]
    print(f"a daemon's lowest ceiling: {round(ceiling, -2):,.0f} images/s (target {TARGET:,})")
    print(f"512 ranks cost the socket thread {growth:.1f} times 8 (target {MAX_GROWTH})")
    sys.exit(int(ceiling < TARGET or growth > MAX_GROWTH))


if __name__ == "__main__":
    main()
