"""What several test files need: datasets, recipes, the command and daemons."""

import contextlib
import hashlib
import itertools
import json
import math
import os
import random
import re
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
from PIL import Image

import feedline
from pictures import picture

ROOT = Path(__file__).resolve().parents[2]
SHARED = ROOT.parent / "shared"
PACKAGE = Path(feedline.__file__).parent
PROGRAM = PACKAGE / "feedline"
BUILD = PROGRAM.resolve().parent
IS_SANITIZED = "SANITIZED_DAEMON" in os.environ  # as scripts/sanitize says
ALL_FIELDS = ("images", "labels", "indices", "valid")
DETECTION_PRESETS = (
    "detr-train", "detr-eval", "rtdetr-train", "ssd-train", "lsj-train", "keypoints-train",
    "yolo-train", "yolo-eval",
)  # fmt: skip


def resize_in_two_passes(image, size, resample, vertical_first):
    """To (height, width), one axis at a time, so that Pillow cannot choose the order."""
    height, width = size
    between = (image.width, height) if vertical_first else (width, image.height)
    return image.resize(between, resample).resize((width, height), resample)


def write_tree(folder, count, sides=(90, 400), classes=4, seed=0):
    rng = np.random.default_rng(seed)
    for index in range(count):
        path = folder / f"class{index % classes}" / f"{index:05}.jpg"
        path.parent.mkdir(parents=True, exist_ok=True)
        height, width = rng.integers(*sides, 2, endpoint=True)
        picture(rng, height, width).save(path, quality=90, subsampling=index % 3)
    return folder


def link_copies(folder, count, height, width):
    """A dataset of one black picture under many names, for looking at draws."""
    (folder / "a").mkdir()
    Image.new("L", (width, height)).save(folder / "a" / "0.jpg")
    for index in range(1, count):
        os.link(folder / "a" / "0.jpg", folder / "a" / f"{index}.jpg")
    return folder


def write_blanks(folder, sizes):
    """A dataset with a black picture of each (height, width), in that order."""
    (folder / "a").mkdir()
    for index, (height, width) in enumerate(sizes):
        Image.new("1", (width, height)).save(folder / "a" / f"{index:05}.png")
    return folder


def write_people(path, pictures):
    """A COCO file, above the pictures, with one person on each. Every detection preset takes it."""
    names = [f"{side}_{number}" for number in range(5) for side in ("left", "right")]
    points = [value for number in range(10) for value in (8 + number, 20 - number, 2)]
    person = {"category_id": 1, "bbox": [4, 6, 20, 18], "keypoints": points}
    files = [str(each.relative_to(path.parent)) for each in pictures]
    content = {
        "images": [{"id": index, "file_name": name} for index, name in enumerate(files)],
        "annotations": [person | {"id": index, "image_id": index} for index in range(len(files))],
        "categories": [{"id": 1, "name": "person", "keypoints": names}],
    }
    path.write_text(json.dumps(content))
    return path


def recipe(*stages, batch=None, **top):
    """A recipe that decodes, runs the stages and batches."""
    return {**top, "stages": ["decode", *stages, {"batch": batch or {"size": 8}}]}


def small_recipe(**top):
    """Shuffled and augmented, but cheap."""
    top.setdefault("sampler", {"shuffle": True})
    return recipe({"random_resized_crop": {"size": 32}}, "flip", **top)


# Has every op on colours, and a crop after them for narrowing to work on.
COLOURFUL = recipe(
    {"resize": {"size": [70, 90]}},
    {"color_jitter": {"brightness": 0.5, "contrast": 0.5, "saturation": 0.5, "hue": 0.2}},
    {"solarize": [100, 256]},
    {"rand_augment": {"rule": "timm", "num_ops": 4, "mode": ["nearest", "bicubic"]}},
    {"pad": {"padding": 5, "padding_mode": "reflect"}},
    {"gaussian_blur": 9},
    {"sharpness": [0, 2]},
    {"gaussian_blur": {"rule": "pillow"}},
    {"random_crop": {"size": [40, 50], "padding": 10}},
    "normalize",
    {"erase": {"noise": True}},
)


def save_recipe(path, content):
    path.write_text(json.dumps(content, default=str))
    return path


def run(*arguments, program=PROGRAM, **options):
    """Runs the command to its end."""
    command = [program, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=120, **options)


def explain(content, data, *arguments):
    """What `feedline explain` says of a preset's name, a file or a dict."""
    is_dict = isinstance(content, dict)
    text = json.dumps(content, default=str) if is_dict else None
    done = run("explain", "-" if is_dict else content, "--data", data, *arguments, input=text)
    assert done.returncode == 0, done.stderr
    return [json.loads(line) for line in done.stdout.splitlines()]


def drawn(line, stage):
    """What the first stage of that name drew, in one line of `explain`."""
    return next(notes for notes in line["stages"] if notes["stage"] == stage)


def epoch(content, data, fields=("images",), **options):
    """Each field of one epoch, with the batches joined."""
    options.setdefault("last_batch", "partial")
    with feedline.Loader(content, data=data, fields=fields, **options) as loader:
        joined = [np.concatenate(column) for column in zip(*loader, strict=True)]
    return joined[0] if len(fields) == 1 else joined


def alike(ours, theirs):
    """The two-sample Kolmogorov-Smirnov test, at a significance of 0.001."""
    points = np.concatenate([ours, theirs])
    below = [np.searchsorted(np.sort(s), points, "right") / len(s) for s in (ours, theirs)]
    return np.abs(below[0] - below[1]).max() < 1.95 * math.sqrt(1 / len(ours) + 1 / len(theirs))


def bytes_of(array):
    """Of NumPy's array or torch's tensor, which may be of a dtype that NumPy lacks."""
    if not isinstance(array, np.ndarray):
        array = array.flatten().view(sys.modules["torch"].uint8).numpy()
    return array.tobytes()


def digest(batch):
    arrays = [view for field in batch for view in (field if isinstance(field, list) else [field])]
    return hashlib.sha256(b"".join(map(bytes_of, arrays))).hexdigest()


def stream(loader, count):
    """The digests of the next batches, over as many epochs as it takes."""
    batches = itertools.chain.from_iterable(itertools.repeat(loader))
    return [digest(batch) for batch in itertools.islice(batches, count)]


def by_address(loader, describe):
    """What `describe` says of each batch of one pass."""
    log = {}
    for batch in loader:
        log[loader.address] = describe(batch)
    return log


def computed(loader):
    return loader.stats()["recipes"][0]["images_computed"]


def wait_until(condition, seconds=20):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.01)
    return result


def wait_until_idle(loader):
    """The stats, once the batches that were asked for ahead have been made and counted."""

    def stats_if_idle():
        stats = loader.stats()
        return stats["queues"]["batches"] == 0 and stats

    return wait_until(stats_if_idle, seconds=60)


@contextlib.contextmanager
def interrupt_at(moment):
    """Raises where Python would run a signal's handler: as a function begins, or after a call.

    The block's own calls are spared, since nothing in Feedline runs after they have returned.
    """
    block, moments = sys._getframe(2), itertools.count()

    def observe(frame, event, _):
        ours = "feedline" in frame.f_globals["__name__"].split(".")[:1]
        returns_to_block = event == "return" and frame.f_back is block
        if ours and event != "c_call" and not returns_to_block and next(moments) == moment:
            raise KeyboardInterrupt

    sys.setprofile(observe)
    try:
        yield
    finally:
        sys.setprofile(None)


def fixed_port():
    """Below the ephemeral range, where a reconnecting client could connect to itself."""
    for port in random.sample(range(20000, 30000), 100):
        with socket.socket() as probe, contextlib.suppress(OSError):
            probe.bind(("127.0.0.1", port))
            return port
    raise AssertionError("no free port")


def child_environment(**more):
    """In which another Python finds this build of the package, and this module."""
    path = os.pathsep.join([str(PACKAGE.parent), str(Path(__file__).parent)])
    return {**os.environ, "PYTHONPATH": path, **more}


def start_python(code, *arguments, **options):
    command = [sys.executable, "-u", "-c", code, *map(str, arguments)]
    options.setdefault("env", child_environment())
    return subprocess.Popen(command, stdout=subprocess.PIPE, text=True, **options)


class Daemon:
    """A `feedline serve` process that can be stopped and started again on the same endpoint."""

    def __init__(self, arguments, log_path, bind=None, program=PROGRAM):
        self.program = program
        self.arguments = [str(argument) for argument in arguments]
        self.log_path = log_path
        self.endpoint = bind or f"ipc://{os.environ['FEEDLINE_RUNTIME_DIR']}/{log_path.stem}"
        self.start()

    @property
    def log(self):
        return self.log_path.read_text()

    def start(self):
        with self.log_path.open("w") as log:
            command = [self.program, "serve", *self.arguments, "--bind", self.endpoint]
            self.process = subprocess.Popen(command, stderr=log)
        wait_until(lambda: "threads\n" in self.log or self.process.poll() is not None)
        assert self.process.poll() is None, self.log
        self.endpoint = re.search(r"serving on (\S+)", self.log)[1]

    def stop(self, how=signal.SIGTERM):
        self.process.send_signal(how)
        return self.process.wait(timeout=20)
