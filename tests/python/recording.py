"""Records what a release promises to keep, for test_compatibility.py.

    PYTHONPATH=build/python python tests/python/recording.py

This writes releases/VERSION, beside the recipes there. A release's folder is never changed later.
"""

import inspect
import json
import os
import re
import subprocess
import tempfile
from pathlib import Path

import msgpack

import feedline
from support import (
    BUILD,
    DETECTION_PRESETS,
    ROOT,
    Daemon,
    explain,
    recipe,
    run,
    save_recipe,
    write_people,
)
from wire_client import WireClient

RELEASES = Path(__file__).with_name("releases")
# Its pixels involve no arithmetic, so that they too are the same in every release.
SERVED = recipe({"random_crop": 2}, "flip", batch={"size": 4}, sampler={"shuffle": True})
REQUESTS = [
    {"type": "ping"},
    {"type": "hello", "recipe": "served", "name": "recorded"},
    {"type": "get", "id": 1, "seed": 0, "epoch": 0, "start": 0, "count": 4, "waited_ns": 5},
    {"type": "list", "start": 18, "count": 5},
    {"type": "get", "id": 2, "seed": 0, "epoch": 0, "start": 0, "count": 70000},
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
    write_people(Path("people.json"), sorted(Path("data").glob("*/*")))


def observe_recipe(name):
    """Its fingerprints, and the order and first draws of a seeded epoch."""
    overrides = {"masks": "masks", "mask_suffix": ".pnm"} if "segmentation" in str(name) else {}
    data = "people.json" if name in DETECTION_PRESETS else "data"
    with feedline.Loader(name, data=data, overrides=overrides) as loader:
        state = loader.state_dict()
    flags = [f"--set={key}={value}" for key, value in overrides.items()]
    lines = explain(name, data, *flags, "--seed", 5, "--epoch", 3, "--count", 12)
    return {
        "fingerprints": {key: state[key] for key in ("dataset", "recipe")},
        "order": [line["index"] for line in lines],
        "draws": lines[: 4 if isinstance(name, Path) else 2],
    }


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
    daemon = Daemon(["served.yaml", "--data", "data"], Path("daemon.log"))
    try:
        with WireClient(daemon.endpoint) as client:
            requests = [msgpack.packb({"v": 1, **request}).hex() for request in REQUESTS]
            return [{"request": each, "replies": exchange(client, each)} for each in requests]
    finally:
        daemon.stop()


def first_words(text):
    return re.findall(r"^(?:  )?([a-z][\w-]*)  ", text, re.MULTILINE)


def parameters(function):
    """Each one's kind and default, and the place of those that may be given by position."""
    return {
        name: [str(each).partition("=")[2].strip(), each.kind != each.KEYWORD_ONLY and place]
        for place, (name, each) in enumerate(inspect.signature(function).parameters.items(), 1)
    }


def observe_python():
    members = {f"Loader.{name}": each for name, each in vars(feedline.Loader).items()}
    members |= {f"ops.{name}": getattr(feedline.ops, name) for name in feedline.ops.__all__}
    public = {name: each for name, each in members.items() if "._" not in name}
    public["Loader"] = feedline.Loader.__init__
    return {name: parameters(each) if callable(each) else {} for name, each in public.items()}


def observe_defaults():
    sections = run("stages", "--markdown").stdout.split("\n## ")[1:]
    row = re.compile(r"^\| `(\w+)` \| .*? \| (.*?) \|", re.MULTILINE)
    return {section.split()[0]: dict(row.findall(section)) for section in sections}


def observe_flags():
    flag = re.compile(r"^  (?:-\w, )?(--\S+)", re.MULTILINE)
    commands = first_words(run("--help").stdout)
    return {name: dict.fromkeys(flag.findall(run(name, "--help").stdout)) for name in commands}


def observe_layouts():
    """Of the structs of feedline.h, through the package's mirrors of them."""
    members = vars(feedline._library) | vars(feedline._ops_library)
    structs = {name: each for name, each in members.items() if hasattr(each, "_fields_")}
    return {
        name: {field: getattr(struct, field).offset for field, _ in struct._fields_}
        for name, struct in structs.items()
    }


def observe_names():
    """Maps all the way down, so that a later release may add to any of them."""
    symbols = subprocess.check_output(["nm", "-D", "--defined-only", BUILD / "libfeedline.so"])
    return {
        "python": observe_python(),
        "c": dict.fromkeys(symbols.decode().split()[2::3]),
        "layouts": observe_layouts(),
        "flags": observe_flags(),
        "defaults": observe_defaults(),
    }


def save(path, facts):
    """A line for each entry."""
    lines = (f"{json.dumps(str(key))}: {json.dumps(value)}" for key, value in facts.items())
    path.write_text("{\n" + ",\n".join(lines) + "\n}\n")


def main():
    release = RELEASES.resolve() / feedline.__version__
    release.mkdir(exist_ok=True)
    recipes = {path.stem: path.stem for path in sorted(ROOT.glob("configs/*.yaml"))}
    recipes |= {path.name: path for path in sorted(release.glob("*.yaml"))}
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        os.environ["FEEDLINE_RUNTIME_DIR"] = folder
        write_dataset()
        save(release / "recipes.json", {key: observe_recipe(r) for key, r in recipes.items()})
        save(release / "state.json", record_state())
        save(release / "wire.json", dict(enumerate(record_wire())))
        save(release / "names.json", observe_names())


if __name__ == "__main__":
    main()
