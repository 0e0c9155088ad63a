"""The benchmark: Feedline, its peers and a bare decode, in one run on one folder.

The photos are copied to 5,000 files. Each round measures D, the CPU time of a whole decode by
libjpeg-turbo, and then each loader on each workload in a process of its own. The table gives the
medians over the rounds. Feedline's first epoch has a row of its own, and peers are compared with
the later ones. peers.py describes the loaders and workloads. For `cifar`, give a folder of
32x32 pictures as the photos. With --baseline, another build of Feedline runs as one more peer.
"""

import argparse
import itertools
import json
import os
import shutil
import subprocess
import sys
import tempfile
from collections import defaultdict
from pathlib import Path
from statistics import median

from peers import PEERS, WORKLOADS, list_images

HERE = Path(__file__).resolve().parent
BUILD = HERE.parents[1] / "build"
FILES = 5000


def copy_photos(photos, folder):
    files, labels = list_images(photos)
    if not files:
        sys.exit(f"no JPEG files in the subfolders of {photos}")
    for index, (file, label) in zip(range(FILES), itertools.cycle(zip(files, labels, strict=True))):
        (folder / f"{label:05}").mkdir(exist_ok=True)
        shutil.copyfile(file, folder / f"{label:05}" / f"{index:05}.jpg")
    os.sync()  # or writing them back would compete with the first round


def whole_decode_ms(files):
    paths = "\n".join(map(str, files))
    return float(subprocess.check_output([BUILD / "tests/decode_whole"], input=paths, text=True))


def measure(python, loader, workload, folder, options):
    """One run's figures, or None after saying why there are none."""
    build, loader = (options.baseline, "feedline") if loader == "baseline" else (BUILD, loader)
    command = [python, HERE / "measure.py", loader, workload, folder]
    command += ["--seconds", str(options.seconds), "--workers", str(options.workers)]
    environment = {**os.environ, "PYTHONPATH": str(build / "python")}
    done = subprocess.run(command, capture_output=True, text=True, env=environment)
    if done.returncode == 0:
        return json.loads(done.stdout.splitlines()[-1])
    print(f"left out: {done.stderr.strip().splitlines()[-1]}", file=sys.stderr)
    return None


def run_rounds(folder, options):
    pythons = dict(entry.split("=", 1) for entry in options.python)
    loaders = options.loaders + ["baseline"] * bool(options.baseline)
    pairs = list(itertools.product(options.workloads, loaders))
    decodes, runs = [], defaultdict(list)
    for number in range(options.rounds):
        print(f"round {number + 1} of {options.rounds}", file=sys.stderr)
        decodes.append(whole_decode_ms(list_images(folder)[0]))
        for workload, loader in list(pairs):
            python = pythons.get(loader, sys.executable)
            if figures := measure(python, loader, workload, folder, options):
                if loader == "baseline":
                    figures["version"] += " (baseline)"
                if loader in ("feedline", "baseline") and (first := figures.get("first_epoch")):
                    first["version"] = f"{figures['version']}, first epoch"
                    runs[workload, f"{loader}, first epoch"].append(figures | first)
                runs[workload, loader].append(figures)
            else:
                pairs.remove((workload, loader))
    return decodes, runs


def print_table(decodes, runs):
    def middle(key, name):
        return median(figures[name] for figures in runs[key])

    d = median(decodes)
    print(f"D = {d:.3f} ms ({min(decodes):.3f} to {max(decodes):.3f})\n")
    print("| Workload | Loader | Images/s | CPU per image | Feedline's speed | Busy | PSS |")
    print("|---|---|---|---|---|---|---|")
    for key, figures in runs.items():
        rate, ours = middle(key, "images_per_s"), (key[0], "feedline")
        compared = ours in runs and key[1] not in ("feedline", "cached") and "first" not in key[1]
        ratio = f"{middle(ours, 'images_per_s') / rate:.2f}x" if compared else ""
        cost, memory = middle(key, "cpu_ms_per_image") / d, middle(key, "peak_pss_mb")
        row = [key[0], figures[0]["version"], f"{rate:.0f}", f"{cost:.2f} D", ratio]
        print(f"| {' | '.join(row)} | {middle(key, 'busy'):.0%} | {memory:.0f} MB |")
    peaks = [run["largest_child_mb"] for key in runs if key[1] == "feedline" for run in runs[key]]
    if peaks:
        print(f"\nThe daemon's peak resident memory, slots included: {max(peaks)} MB")


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("photos", type=Path, help="a folder with JPEG files in class folders")
    parser.add_argument("--loaders", nargs="+", choices=PEERS, default=list(PEERS))
    parser.add_argument("--workloads", nargs="+", choices=WORKLOADS, default=WORKLOADS[:3])
    parser.add_argument("--baseline", type=Path, metavar="BUILD", help="another build folder")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--seconds", type=float, default=5, help="timed in each run")
    parser.add_argument("--workers", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument(
        "--python",
        action="append",
        default=[],
        metavar="LOADER=PYTHON",
        help="the interpreter of an environment that has that peer",
    )
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        copy_photos(options.photos, Path(folder))
        print_table(*run_rounds(Path(folder), options))


if __name__ == "__main__":
    main()
