"""The batches of a release's recipes, and the listings, indexes and caches that it made for them.

A release's files.tar.xz holds its dataset and, under `stored`, those files. They name the data by
absolute paths and URLs, which must be the same in every test. So paths begin with /proc/self/cwd,
and URLs have a made-up host, for which a server on loopback answers as the HTTP proxy.
"""

import contextlib
import hashlib
import http.server
import itertools
import os
import re
import sys
import tempfile
import threading
from pathlib import Path
from unittest import mock

import numpy as np

import feedline
import servers
from public_names import observe_monitoring
from support import DETECTION_PRESETS, Daemon, bytes_of, child_environment, run

SITE = "http://dataset.invalid/"
SMALLEST_CACHE = "1M"
WITH_SEEK_INDEXES = {"source.index_cache": "stored/seek", "source.index_cache_size": SMALLEST_CACHE}
# The recipes that are also read over HTTP, and their data.
REMOTE = {"shards_window": "shards/{0..2}.tar", "parquet": "{0..1}.parquet"}


def recipes_of(release):
    return {path.stem: path for path in sorted(release.glob("recipes/*.yaml"))}


def preset_options(name):
    data, overrides = "photos", {"source.masks": "masks"} if "segmentation" in name else {}
    if name.startswith("yolo"):
        data = "yolo/data.yaml"
    elif name in DETECTION_PRESETS:
        data, overrides = "coco.json", {"source.root": "photos", "source.subset": "all"}
    batch_size = 1 if name.endswith("-eval") else 2  # some of those keep each picture's size
    return {"data": data, "overrides": overrides, "batch_size": batch_size}


def flatten(value):
    """A field's bytes, with its types and shapes."""
    if isinstance(value, list):
        return b"[" + b",".join(map(flatten, value)) + b"]"
    if isinstance(value, np.ndarray):
        return f"{value.dtype}{value.shape}".encode() + bytes_of(value)
    return repr(value).encode()


def describe(batch):
    """A digest of each field. The same data may lie in another folder, or at a URL."""
    batch = batch | {"paths": [os.path.basename(path) for path in batch["paths"]]}
    return {name: hashlib.sha256(flatten(value)).hexdigest()[:12] for name, value in batch.items()}


def open_loader(recipe, fields, **options):
    fields = {name: name for name in fields}
    return feedline.Loader(recipe, fields=fields, timeout=60, **options)


def next_batches(loader, count):
    by_address = {}
    for batch in itertools.islice(loader, count):
        by_address[loader.address] = describe(batch)
    return by_address


def record_batches(recipe, count, **options):
    """A state from within an epoch, and every field of the batches that follow it."""
    with feedline.Loader(recipe, **options) as loader:
        schema = loader.schema
    with open_loader(recipe, schema, seed=11, **options) as loader:
        loader.set_epoch(1)
        next(iter(loader))
        loader.load_state_dict(state := loader.state_dict())
        batches = next_batches(loader, count)
        assert len(batches) == count, recipe
        assert loader.stats()["recipes"][0]["bad_samples"] == 0, recipe
        return {"state": state, "schema": schema, "classes": loader.classes, "batches": batches}


def listing_of(recipe):
    return Path(f"stored/listings/{recipe.stem}.listing")


def over_http(name, cache_size):
    return {
        "source.path": SITE + REMOTE[name],
        "source.index_cache": "stored/indexes",
        "source.index_cache_size": 0,
        "storage.cache": "stored/remote",
        "storage.cache_size": cache_size,
    }


def as_flags(overrides):
    return [f"--set={key}={value}" for key, value in overrides.items()]


def observe_remote_monitoring(recipe):
    """Of a dataset over HTTP, since that has the most statistics."""
    arguments = [recipe, *as_flags(over_http(recipe.stem, 0)), "--http", "127.0.0.1:0"]
    with serving_site():
        daemon = Daemon(arguments, Path("monitored.log"))
        try:
            return observe_monitoring(daemon, recipe.stem)
        finally:
            daemon.stop()


def index(recipe, *flags):
    """An Arrow file is listed by its real path, so here that must leave /proc/self/cwd as it is."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "sitecustomize.py").write_text("import os; os.path.realpath = os.path.abspath")
        environment = child_environment(FEEDLINE_PYTHON=sys.executable)
        environment["PYTHONPATH"] += os.pathsep + folder
        done = run("index", recipe, *flags, env=environment)
    assert done.returncode == 0, done.stderr


def store_files(recipes):
    """Makes the folder `stored` from the dataset in the working folder."""
    Path("stored/listings").mkdir(parents=True)
    index("imagenet-train", "--data", "photos", "--seek", *as_flags(WITH_SEEK_INDEXES))
    for name, recipe in recipes.items():
        index(recipe, "--output", listing_of(recipe))
        if name in REMOTE:
            overrides = over_http(name, SMALLEST_CACHE)
            with serving_site(), open_loader(recipe, ["images"], overrides=overrides) as loader:
                list(loader)


class _RangeHandler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        path = Path(self.path.removeprefix(SITE))
        if not path.is_file():
            return self.send_error(404)
        content = path.read_bytes()
        first, last = re.fullmatch(r"bytes=(\d*)-(\d*)", self.headers["Range"]).groups()
        start = int(first) if first else max(0, len(content) - int(last))
        part = content[start : int(last) + 1 if first and last else None]
        self.send_response(206)
        self.send_header("ETag", '"the same whatever a test does to the file"')
        self.send_header("Content-Range", f"bytes {start}-{start + len(part) - 1}/{len(content)}")
        self.send_header("Content-Length", len(part))
        self.end_headers()
        self.wfile.write(part)

    def log_message(self, *arguments):
        pass


@contextlib.contextmanager
def serving_site():
    """The daemons started within it find the working folder at SITE."""
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), _RangeHandler) as server:
        variables = os.environ | servers.isolated_environment(Path.cwd())
        variables["http_proxy"] = f"http://127.0.0.1:{server.server_port}"
        variables = {name: value for name, value in variables.items() if value is not None}
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        try:
            with mock.patch.dict(os.environ, variables, clear=True):
                yield
        finally:
            server.shutdown()
