"""Records what a release promises to keep, for the compatibility tests.

    PYTHONPATH=build/python python tests/python/recording.py

First write releases/VERSION/recipes, which read the dataset of release_dataset.py and together
with the presets must use every stage. This writes the rest of that folder, which is never changed
once the version is released.
"""

import contextlib
import json
import os
import re
import sys
import tarfile
import tempfile
from pathlib import Path

import msgpack

import feedline
from public_names import observe_names
from release_files import (
    observe_remote_monitoring,
    preset_options,
    recipes_of,
    record_batches,
    store_files,
)
from support import ROOT, Daemon, recipe, save_recipe, write_people
from wire_client import WireClient

RELEASES = Path(__file__).with_name("releases")
# Its pixels involve no arithmetic, so that they too are the same in every release.
SERVED = recipe({"random_crop": 2}, "flip", batch={"size": 4}, sampler={"shuffle": True})
OBJECTS = recipe({"center_crop": 24}, "flip", batch={"size": 2}, sampler={"shuffle": True})
SERVING = ["served.yaml", "--data", "data", "objects.yaml", "--data", "people.json"]
FIRST_TWO = {"type": "get", "seed": 0, "epoch": 0, "start": 0, "count": 2}
REQUESTS = [
    {"type": "ping"},
    {"type": "hello", "recipe": "served", "name": "recorded"},
    {"type": "get", "id": 1, "seed": 0, "epoch": 0, "start": 0, "count": 4, "waited_ns": 5},
    {"type": "list", "start": 18, "count": 5},
    {"type": "get", "id": 2, "seed": 0, "epoch": 0, "start": 0, "count": 70000},
    {"type": "get_labels", "start": 0, "count": 20},
    {**FIRST_TWO, "id": 3, "fields": ["paths", "sizes", "source_sizes", "matrices"]},
    {**FIRST_TWO, "id": 4, "fields": ["images", "sizes"], "own_sizes": True, "packet": True},
    {**FIRST_TWO, "id": 5, "fields": ["no such field"]},
    {"type": "hello", "recipe": "objects"},
    {**FIRST_TWO, "id": 6, "fields": ["boxes", "box_labels", "keypoints", "crowds", "image_ids"]},
]


def write_dataset():
    """20 pictures in `data`, of the working folder, made without any library's random numbers."""
    for index in range(20):
        height, width = 30 + 7 * index % 50, 30 + 11 * index % 60
        pixels = bytes((index + 5 * place) % 251 for place in range(3 * height * width))
        for root, header, size in [("data", "P6", None), ("masks", "P5", height * width)]:
            path = Path(root, "abc"[index % 3], f"{index:02}.pnm")
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(f"{header} {width} {height} 255\n".encode() + pixels[:size])
    save_recipe(Path("served.yaml"), SERVED)
    save_recipe(Path("objects.yaml"), OBJECTS)
    write_people(Path("people.json"), sorted(Path("data").glob("*/*")))


def rest_of_epoch(loader):
    return [[loader.address, images.tobytes().hex(), labels.tolist()] for images, labels in loader]


def record_state():
    with feedline.Loader("served.yaml", data="data", seed=9) as loader:
        loader.set_epoch(2)
        next(iter(loader))
        state = loader.state_dict()
        loader.load_state_dict(state)
        return {"state": state, "rest": rest_of_epoch(loader)}


def exchange(client, request):
    """The frames of each reply to a request, all in hex. Unasked pongs are left out."""
    client.socket.send(bytes.fromhex(request))
    replies = []
    while True:
        frames = client.socket.recv_multipart()
        kind = msgpack.unpackb(frames[0])["type"]
        if kind != "pong":
            replies.append([frame.hex() for frame in frames])
        if kind not in ("pong", "batch"):
            return replies


def record_wire():
    daemon = Daemon(SERVING, Path("daemon.log"))
    try:
        with WireClient(daemon.endpoint) as client:
            requests = [msgpack.packb({"v": 1, **request}).hex() for request in REQUESTS]
            return [{"request": each, "replies": exchange(client, each)} for each in requests]
    finally:
        daemon.stop()


def recorded(release, name):
    return json.loads((release / f"{name}.json").read_text())


def save(path, facts):
    """A line for each entry."""
    lines = (f"{json.dumps(str(key))}: {json.dumps(value)}" for key, value in facts.items())
    path.write_text("{\n" + ",\n".join(lines) + "\n}\n")


@contextlib.contextmanager
def in_new_folder():
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        yield


def without_owner(member):
    member.uid = member.gid = 0
    member.uname = member.gname = ""
    return member


def check_stages_are_used(stages, recipes):
    words = {word for path in recipes for word in re.findall(r"\w+", path.read_text())}
    if unused := set(stages) - words - {"recipe", "cache", "storage"}:  # sections, not stages
        sys.exit(f"No recipe uses {', '.join(sorted(unused))}.")


def record(release):
    from release_dataset import draw_dataset  # which imports pyarrow

    presets, recipes = sorted(ROOT.glob("configs/*.yaml")), recipes_of(release)
    facts = {"names": observe_names()}
    check_stages_are_used(facts["names"]["defaults"], [*presets, *recipes.values()])
    with in_new_folder():
        write_dataset()
        facts |= {"state": record_state(), "wire": dict(enumerate(record_wire()))}
    with in_new_folder():
        draw_dataset()
        facts["batches"] = {name: record_batches(path, 2) for name, path in recipes.items()}
        facts["presets"] = {
            path.stem: record_batches(path.stem, 1, **preset_options(path.stem)) for path in presets
        }
        store_files(recipes)
        with tarfile.open(release / "files.tar.xz", "w:xz") as archive:
            archive.add(".", filter=without_owner)
        facts["monitoring"] = observe_remote_monitoring(recipes["shards_window"])
    for name, each in facts.items():
        save(release / f"{name}.json", each)


def main():
    release = RELEASES.resolve() / feedline.__version__
    if any(release.glob("*.json")):
        sys.exit(f"{release} is recorded. Only if it is not yet released, delete its JSON files.")
    with tempfile.TemporaryDirectory() as folder:
        os.environ["FEEDLINE_RUNTIME_DIR"] = os.environ["XDG_CACHE_HOME"] = folder
        record(release)


if __name__ == "__main__":
    main()
