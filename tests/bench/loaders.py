"""The benchmark: Feedline, its peers and a bare decode, in one run on one folder.

The photos are copied to 5,000 files. Each round measures D, the CPU time of a whole decode by
libjpeg-turbo, and then each loader on each workload in a process of its own. The table gives the
medians over the rounds. Each run of Feedline starts without seek indexes. Its first epoch has a row
of its own, as have the first epoch of a second run on the same indexes, and a run with room for
indexes neither in memory nor on disk. Peers are compared with the later epochs. peers.py describes
the loaders and workloads. For `cifar`, give a folder of 32x32 pictures as the photos. With
--baseline, another build of Feedline runs as one more peer.
"""

import argparse
import itertools
import json
import os
import re
import subprocess
import sys
import tempfile
from collections import defaultdict
from functools import partial
from pathlib import Path
from statistics import median

import no_index_cache  # noqa: F401
from peers import PEERS, WORKLOADS, list_images

HERE = Path(__file__).resolve().parent
BUILD = HERE.parents[1] / "build"
FILES = 5000
SHORTEST_SECONDS = 0.01  # for a run of which only the first epoch counts


def copy_photos(photos, folder):
    files, labels = list_images(photos)
    if not files:
        sys.exit(f"no JPEG files in the subfolders of {photos}")
    for index, (file, label) in zip(range(FILES), itertools.cycle(zip(files, labels, strict=True))):
        (folder / f"{label:05}").mkdir(exist_ok=True)
        # Equal files would share a seek index. Decoders ignore what follows the image.
        content = Path(file).read_bytes() + str(index).encode()
        (folder / f"{label:05}" / f"{index:05}.jpg").write_bytes(content)
    os.sync()  # or writing them back would compete with the first round


def whole_decode_ms(files):
    paths = "\n".join(map(str, files))
    return float(subprocess.check_output([BUILD / "tests/decode_whole"], input=paths, text=True))


def instruction_set(disabled):
    command = [BUILD / "feedline", "check", "imagenet-train"]
    environment = {**os.environ, "FEEDLINE_DISABLE": disabled}
    report = subprocess.check_output(command, text=True, env=environment)
    return re.search(r"instruction set: (\w+)", report)[1]


def list_instruction_sets():
    """Those of this processor, the fastest first, each with the FEEDLINE_DISABLE that picks it."""
    found, disabled = {}, os.environ.get("FEEDLINE_DISABLE", "")
    while "c" not in found:
        name = instruction_set(disabled)
        found[name], disabled = disabled, f"{disabled} {name}"
    return found


def measure(loader, workload, folder, options, environment, seconds):
    """One run's figures, or None after saying why there are none."""
    python = dict(entry.split("=", 1) for entry in options.python).get(loader, sys.executable)
    build, loader = (options.baseline, "feedline") if loader == "baseline" else (BUILD, loader)
    command = [python, HERE / "measure.py", loader, workload, folder]
    command += ["--seconds", str(seconds), "--workers", str(options.workers)]
    environment = {**os.environ, **environment, "PYTHONPATH": str(build / "python")}
    done = subprocess.run(command, capture_output=True, text=True, env=environment)
    if done.returncode == 0:
        return json.loads(done.stdout.splitlines()[-1])
    print(f"left out: {done.stderr.strip().splitlines()[-1]}", file=sys.stderr)
    return None


def measure_rows(loader, level, workload, folder, options, levels):
    """Yields the words that each row adds to the loader's name, and its figures."""
    is_best = level == next(iter(levels))
    with tempfile.TemporaryDirectory() as cache:
        ours = {"XDG_CACHE_HOME": cache, "FEEDLINE_DISABLE": levels[level]}
        run = partial(measure, loader, workload, folder, options)
        on_disk = ours | {"FEEDLINE_INDEX_CACHE_SIZE": "10G"}
        if not (figures := run(on_disk, options.seconds)):
            return
        name = {"feedline": f" with {level}", "baseline": " (baseline)"}.get(loader, "")
        yield name, figures
        if loader in ("feedline", "baseline") and "first_epoch" in figures:
            yield f"{name}, first epoch", figures | figures["first_epoch"]
            if loader != "feedline" or not is_best:
                return
            if again := run(on_disk, SHORTEST_SECONDS):
                yield f"{name}, first epoch after a restart", again | again["first_epoch"]
            no_room = ours | {"FEEDLINE_DISABLE": f"{levels[level]} index_memory"}
            if cramped := run(no_room, SHORTEST_SECONDS):
                yield f"{name}, no room for indexes", cramped | cramped["first_epoch"]


def run_rounds(folder, options):
    levels = list_instruction_sets()
    names = list(levels)
    entries = [
        (workload, loader, level)
        for workload in options.workloads
        for loader in options.loaders + ["baseline"] * bool(options.baseline)
        for level in (names if loader == "feedline" and options.instruction_sets else names[:1])
    ]
    decodes, runs = [], defaultdict(list)
    for number in range(options.rounds):
        print(f"round {number + 1} of {options.rounds}", file=sys.stderr)
        decodes.append(whole_decode_ms(list_images(folder)[0]))
        for workload, loader, level in list(entries):
            rows = list(measure_rows(loader, level, workload, folder, options, levels))
            for words, figures in rows:
                runs[workload, loader, figures["version"] + words].append(figures)
            if not rows:
                entries.remove((workload, loader, level))
    return decodes, runs


def print_table(decodes, runs):
    def middle(key, name):
        return median(figures[name] for figures in runs[key])

    d = median(decodes)
    print(f"D = {d:.3f} ms ({min(decodes):.3f} to {max(decodes):.3f})\n")
    print("| Workload | Loader | Images/s | CPU per image | Feedline's speed | Busy | PSS |")
    print("|---|---|---|---|---|---|---|")
    for key in runs:
        workload, loader, name = key
        rate = middle(key, "images_per_s")
        ours = next((other for other in runs if other[:2] == (workload, "feedline")), None)
        compared = ours and loader not in ("feedline", "cached") and "first epoch" not in name
        ratio = f"{middle(ours, 'images_per_s') / rate:.2f}x" if compared else ""
        cost, memory = middle(key, "cpu_ms_per_image") / d, middle(key, "peak_pss_mb")
        row = [workload, name, f"{rate:.0f}", f"{cost:.2f} D", ratio]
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
    parser.add_argument(
        "--instruction-sets", action="store_true", help="run Feedline with each that is at hand"
    )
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
