"""The benchmark of detection and image-text training: Feedline and its peers on COCO's photos.

COCO holds train2017/ and annotations/{instances,captions}_train2017.json. Its photos are copied to
1,000 files, with COCO's and YOLO's annotations, and to a shard and a Parquet file with captions.
Each round runs each loader on each workload in a process of its own, and measures D, the CPU time
of a whole decode by libjpeg-turbo, just before it. The table gives the medians over the rounds.
task_loaders.py describes the workloads. With --baseline, another build runs as one more peer.
"""

import argparse
import csv
import io
import itertools
import json
import os
import shutil
import subprocess
import sys
import tarfile
import tempfile
from collections import defaultdict
from pathlib import Path
from statistics import median

import pyarrow as pa
import pyarrow.parquet as pq

from loaders import BUILD, HERE, whole_decode_ms
from task_loaders import INSTANCES, WORKLOADS

FILES = 1000
# An epoch of large batches must be long beside what is prefetched from the next one.
SHARD_SAMPLES = 4000
DECODES_FOR_D = 150
INTEGRATION_PEERS = ("ultralytics", "webdataset")


def yolo_line(image, annotation):
    x, y, width, height = annotation["bbox"]
    box = (x + width / 2, y + height / 2, width, height)
    sides = (image["width"], image["height"]) * 2
    return "0 " + " ".join(str(v / side) for v, side in zip(box, sides, strict=True)) + "\n"


def write_detection_set(coco, folder):
    """Gives the copies' paths, each with the id of its original."""
    document = json.loads((coco / INSTANCES).read_text())
    objects = defaultdict(list)
    for annotation in document["annotations"]:
        objects[annotation["image_id"]].append(annotation)
    for name in ("images", "labels", "annotations"):
        (folder / name).mkdir()
    images, annotations, copies = [], [], []
    for number, image in zip(range(FILES), itertools.cycle(document["images"])):
        path, own = folder / f"images/{number:05}.jpg", objects[image["id"]]
        shutil.copyfile(coco / "train2017" / image["file_name"], path)
        lines = [yolo_line(image, annotation) for annotation in own if not annotation["iscrowd"]]
        (folder / f"labels/{path.stem}.txt").write_text("".join(lines))
        images.append(image | {"id": number, "file_name": path.name})
        for annotation in own:
            annotations.append(annotation | {"id": len(annotations) + 1, "image_id": number})
        copies.append((path, image["id"]))
    document |= {"images": images, "annotations": annotations}
    (folder / INSTANCES).write_text(json.dumps(document))
    return copies


def write_captioned_sets(coco, folder, copies):
    document = json.loads((coco / "annotations/captions_train2017.json").read_text())
    captions = {entry["image_id"]: entry["caption"] for entry in document["annotations"]}
    samples = [(path, captions[original]) for path, original in copies]
    with open(folder / "captions.csv", "w", newline="") as file:
        csv.writer(file).writerows([("image", "caption"), *samples])
    rows = [{"image": {"bytes": p.read_bytes(), "path": p.name}, "caption": c} for p, c in samples]
    pq.write_table(pa.Table.from_pylist(rows), folder / "0.parquet", row_group_size=100)
    with tarfile.open(folder / "0.tar", "w") as shard:
        for key, row in zip(range(SHARD_SAMPLES), itertools.cycle(rows)):
            for suffix, data in (("jpg", row["image"]["bytes"]), ("txt", row["caption"].encode())):
                member = tarfile.TarInfo(f"{key:09}.{suffix}")
                member.size = len(data)
                shard.addfile(member, io.BytesIO(data))


def measure(loader, workload, folder, options):
    """One run's figures, or None after saying why there are none."""
    build, name = (options.baseline, "feedline") if loader == "baseline" else (BUILD, loader)
    python = options.python if loader in INTEGRATION_PEERS else sys.executable
    command = [python, HERE / "task_loaders.py", name, workload, folder]
    command += ["--seconds", str(options.seconds), "--workers", str(options.workers)]
    environment = {**os.environ, "PYTHONPATH": str(build / "python"), "OMP_NUM_THREADS": "1"}
    done = subprocess.run(command, capture_output=True, text=True, env=environment)
    if done.returncode == 0:
        return json.loads(done.stdout.splitlines()[-1])
    print(f"{loader} on {workload} left out: {done.stderr.strip()[-300:]}", file=sys.stderr)
    return None


def run_rounds(folder, photos, options):
    runs = defaultdict(list)
    for number, workload in itertools.product(range(options.rounds), options.workloads):
        print(f"round {number + 1} of {options.rounds}: {workload}", file=sys.stderr)
        # A peer's imports and warm-up take longer than its measuring, so it runs only once.
        peers = WORKLOADS[workload].peers * (number == 0 and not options.no_peers)
        for loader in ("feedline", *["baseline"] * bool(options.baseline), *peers):
            d = whole_decode_ms(photos)
            if figures := measure(loader, workload, folder, options):
                figures["d"] = d
                name = figures["version"] + " (baseline)" * (loader == "baseline")
                runs[workload, name].append(figures)
                if first := figures.get("first_epoch"):
                    runs[workload, f"{name}, first epoch"].append(figures | first)
    return runs


def print_table(runs):
    decodes = [run["d"] for figures in runs.values() for run in figures]
    d = median(decodes)
    print(f"D = {d:.3f} ms ({min(decodes):.3f} to {max(decodes):.3f})\n")
    print("| Workload | Loader | Images/s | CPU per image | Busy | PSS |")
    print("|---|---|---|---|---|---|")
    for (workload, name), figures in runs.items():
        rate, cost, busy, memory = (
            median(run[key] for run in figures)
            for key in ("images_per_s", "cpu_ms_per_image", "busy", "pss_mb")
        )
        row = [workload, name, f"{rate:.0f}", f"{cost / d:.2f} D", f"{busy:.0%}"]
        print(f"| {' | '.join(row)} | {memory:.0f} MB |")


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("coco", type=Path)
    parser.add_argument("--workloads", nargs="+", choices=WORKLOADS, default=list(WORKLOADS))
    parser.add_argument("--no-peers", action="store_true", help="measure only Feedline")
    parser.add_argument("--baseline", type=Path, metavar="BUILD", help="another build folder")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seconds", type=float, default=3, help="timed in each run")
    parser.add_argument("--workers", type=int, default=len(os.sched_getaffinity(0)))
    integration = Path.home() / ".cache/feedline/integration/bin/python"
    parser.add_argument(
        "--python",
        default=integration if integration.exists() else sys.executable,
        help="the interpreter that has Ultralytics and WebDataset; by default the one that "
        "`scripts/test --all` makes",
    )
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        copies = write_detection_set(options.coco, folder)
        write_captioned_sets(options.coco, folder, copies)
        os.sync()  # or writing them back would compete with the first round
        photos = [path for path, _ in copies[:DECODES_FOR_D]]
        if not (runs := run_rounds(folder, photos, options)):
            sys.exit("no loader has run")
        print_table(runs)


if __name__ == "__main__":
    main()
