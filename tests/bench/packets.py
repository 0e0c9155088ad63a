"""What `device: trainer` costs the daemon: its CPU time and the bytes on the wire, for each image.

It needs no GPU. A client asks a daemon for the packets of `imagenet-train`, and runs none of them.
The photos are copied to 5,000 files, and the daemon indexes them in a first epoch. Each round then
measures D, as loaders.py does, and an epoch in each way. The table gives the medians. The exit
status is 1 if packets through shared memory miss a target.
"""

import argparse
import json
import os
import re
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from itertools import count
from pathlib import Path
from statistics import median

from loaders import BUILD, HERE, copy_photos, whole_decode_ms
from peers import list_images

sys.path.append(str(HERE.parent / "python"))
from wire_client import PACKET_VERSION, WireClient, end_of

MOST_D, MOST_KB = 0.10, 70
BATCH, IN_FLIGHT, WORK_AREA = 256, 3, 256 << 20
TARGETED = "Packets, shared memory"
WAYS = {  # whether it asks for packets, and for shared memory
    TARGETED: (True, True),
    "Packets, TCP": (True, False),
    "Ordinary batches, shared memory": (False, True),
}


def start_daemon(folder, workers):
    command = [BUILD / "feedline", "serve", "imagenet-train", "--data", folder / "photos"]
    command += ["--set", "device=trainer", "--threads", str(workers), "--bind", "tcp://127.0.0.1:*"]
    environment = os.environ | {"XDG_CACHE_HOME": str(folder / "cache")}
    del environment["FEEDLINE_INDEX_CACHE_SIZE"]  # so indexes are on disk, as by default
    with (log := folder / "log").open("w") as file:
        daemon = subprocess.Popen(command, stderr=file, env=environment)
    while not (found := re.search(r"serving on (\S+)\s", log.read_text())):
        if daemon.poll() is not None:
            sys.exit(log.read_text())
        time.sleep(0.05)
    return daemon, found[1]


def cpu_ms(process):
    """Of all its threads, from the clock that clock_getcpuclockid would name."""
    return time.clock_gettime(~process.pid << 3 | 2) * 1000


def coded_images(client):
    client.send("stats")
    return json.loads(client.receive()[0]["json"])["recipes"][0]["gpu_decoded_images"]


def run_epoch(daemon, endpoint, epoch, packet, shared_memory):
    """For each image: the daemon's CPU time in ms, KB, and the share that travelled coded."""
    with WireClient(endpoint) as client:
        welcome = client.hello(shared_memory, packet_version=PACKET_VERSION, work_area=WORK_AREA)
        batches, size = welcome["length"] // BATCH, 0
        coded, began = coded_images(client), cpu_ms(daemon)
        for step in range(batches + IN_FLIGHT):
            if step >= IN_FLIGHT:
                client.receive_batch()
                size += end_of(client.header["tensors"])
            if step < batches:
                client.ask(step * BATCH, BATCH, epoch=epoch, packet=packet)
        totals = cpu_ms(daemon) - began, size / 1000, coded_images(client) - coded
    return [total / (batches * BATCH) for total in totals]


def run_rounds(folder, options):
    """Gives D for each round, and each way's figures with its CPU time in D."""
    files, epochs = list_images(folder / "photos")[0][:: options.stride], count()
    decodes, runs = [], defaultdict(list)
    daemon, endpoint = start_daemon(folder, options.workers)

    def run(name, way):
        ms, *others = run_epoch(daemon, endpoint, next(epochs), *way)
        runs[name].append([ms / decodes[-1], *others])

    try:
        for number in range(options.rounds):
            decodes.append(whole_decode_ms(files))
            if number == 0:
                run("Packets, first epoch", WAYS[TARGETED])
            for name, way in WAYS.items():
                run(name, way)
    finally:
        daemon.terminate()
        daemon.wait()
    return decodes, runs


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("photos", type=Path, help="a folder with JPEG files in class folders")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--workers", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--stride", type=int, default=1, help="D is of every so many files")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        (folder := Path(name)).joinpath("photos").mkdir()
        copy_photos(options.photos, folder / "photos")
        decodes, runs = run_rounds(folder, options)
    print(f"D = {median(decodes):.3f} ms ({min(decodes):.3f} to {max(decodes):.3f})\n")
    print("| Form | Daemon's CPU per image | KB per image | Coded |\n|---|---|---|---|")
    medians = {name: list(map(median, zip(*rows, strict=True))) for name, rows in runs.items()}
    for name, (cost, size, coded) in medians.items():
        print(f"| {name} | {cost:.3f} D | {size:.1f} | {coded:.1%} |")
    cost, size, _ = medians[TARGETED]
    is_met = cost <= MOST_D and size <= MOST_KB
    print(f"\nAt most {MOST_D:.2f} D and {MOST_KB} KB: {'met' if is_met else 'MISSED'}")
    sys.exit(not is_met)


if __name__ == "__main__":
    main()
