"""A daemon that is killed again and again, while it makes mosaics from S3, changes no byte.

    KILLS=1000 scripts/test tests/python/pipeline/storage/test_kills.py -s

Each daemon stops itself at a seeded random moment (see tests/preload/stopping.c), and is killed
there. The data is larger than the disk cache, and now and then a cache is deleted, so downloads,
evictions and the writing of indexes go on throughout. What a kill has torn stays for the next one.
"""

import collections
import contextlib
import hashlib
import itertools
import math
import os
import random
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil
import pytest

import feedline
import servers
from remote_fixtures import noise_samples, write_shards, write_triangles
from support import BUILD, PROGRAM, save_recipe, small_recipe, wait_until, write_tree
from workloads import OBJECT_RECIPES, Workload

# What stopping.c counts, and the most that it counts to, in the order in which daemons get them.
MOMENTS = [
    (".index", 4),
    ("cpu", 12_000),
    ("recv", 40),
    ("blocks-1.cache", 60),
    ("seek-1.cache", 4),
    ("cpu", 80_000),
    ("blocks-1.cache", 60),
    ("cpu", 80_000),
]
WRITTEN = {".index": "shard index", "blocks-1.cache": "disk cache", "seek-1.cache": "seek index"}
KILLS = int(os.environ.get("KILLS", len(MOMENTS)))
CACHE_BYTES, SHARDS = 1 << 20, 3
STORAGE = {"storage": {"cache_size": CACHE_BYTES}}
OBJECTS = ("boxes", "box_labels", "instance_masks")
# Mosaic needs boxes, which shards lack. They are here for their indexes, and share the disk cache.
WORKLOADS = {
    "mosaic": Workload(
        OBJECT_RECIPES["mosaic"] | STORAGE, "coco/instances.json", ("images", "indices", *OBJECTS)
    ),
    "shards": Workload(small_recipe(**STORAGE), "shards/*.tar", ("images", "indices", "labels")),
}


@pytest.fixture
def data(tmp_path, monkeypatch):
    """The local copy of s3://data."""
    if not servers.MINIO:
        pytest.skip("MinIO is not installed; scripts/test installs it if micromamba is on PATH")
    folder = tmp_path / "data"
    images = sorted(write_tree(folder / "coco", 60, sides=(130, 220)).glob("*/*"))
    write_triangles(folder / "coco/instances.json", images)
    write_shards(folder / "shards", noise_samples(60, 100), SHARDS)
    with contextlib.closing(servers.Minio(tmp_path)) as minio:
        minio.upload(folder, "data")
        for name, value in servers.s3_environment(minio.url).items():
            monkeypatch.setenv(name, value)
        yield folder


def records(name, source, **options):
    """Of each batch of endless epochs, its address and the shape, type and hash of each array."""
    options |= {"fields": WORKLOADS[name].fields, "batch_size": 2, "prefetch": 2, "timeout": 100}
    with feedline.Loader(source, **options) as loader:
        for batch in itertools.chain.from_iterable(itertools.repeat(loader)):
            arrays = [each for field in batch for each in field]
            hashes = [(a.shape, a.dtype, hashlib.sha256(a.tobytes()).digest()) for a in arrays]
            yield loader.address, hashes


def is_making_a_batch(pid):
    """Whether a worker of the stopped process is outside a system call."""
    return any(
        "worker" in (thread / "comm").read_text() and (thread / "syscall").read_text()[:2] == "-1"
        for thread in Path(f"/proc/{pid}/task").iterdir()
    )


class Run:
    """One daemon after another on one endpoint, and a trainer that uses both of their recipes."""

    def __init__(self, folder, endpoint):
        self.endpoint, self.log = endpoint, folder / "daemon.log"
        self.cache = Path(os.environ["XDG_CACHE_HOME"])
        self.command = [PROGRAM, "serve", "--threads=2", "--bind", endpoint]
        for name, workload in WORKLOADS.items():
            recipe = save_recipe(folder / f"{name}.yaml", workload.recipe)
            self.command += [f"{name}={recipe}", "--data", f"s3://data/{workload.data}"]
        self.steps = []  # each has a batch of each recipe
        self.end = math.inf  # the number of steps after which the trainer stops

    def train(self):
        streams = {name: records(name, name, endpoint=self.endpoint) for name in WORKLOADS}
        while len(self.steps) < self.end:
            self.steps.append({name: next(stream) for name, stream in streams.items()})
        for stream in streams.values():
            stream.close()

    @contextlib.contextmanager
    def daemon(self, **variables):
        environment = os.environ | {"FEEDLINE_INDEX_CACHE_SIZE": str(CACHE_BYTES), **variables}
        with self.log.open("a") as log:
            log.truncate(0)
            with subprocess.Popen(self.command, stderr=log, env=environment) as process:
                try:
                    yield process
                finally:
                    process.kill()

    def delete(self, pattern):
        for path in self.cache.rglob(pattern):
            path.unlink()

    def kill_at(self, event, count):
        """Gives what the daemon was doing. If its moment does not come, it is killed anyway."""
        enough = len(self.steps) + 15
        preload = str(BUILD / "tests/libstopping.so")
        with self.daemon(LD_PRELOAD=preload, STOP_AT=f"{count} {event}") as process:
            changes = os.WSTOPPED | os.WEXITED | os.WNOHANG | os.WNOWAIT

            def change():
                if len(self.steps) > enough:
                    os.kill(process.pid, signal.SIGSTOP)
                return os.waitid(os.P_PID, process.pid, changes)

            assert wait_until(change, 100).si_code == os.CLD_STOPPED, self.log.read_text()
            log = self.log.read_text()
            doing = {
                "starting up": "threads\n" not in log,
                "downloading": "stopped in a download" in log,
                "evicting from the disk cache": event == "blocks-1.cache" and "an overwrite" in log,
                f"writing the {WRITTEN.get(event)}": "write\n" in log,
                "making a batch": is_making_a_batch(process.pid),
            }
        return [what for what, is_so in doing.items() if is_so]

    def check_caches(self):
        sizes = {path.name: path.stat().st_size for path in self.cache.rglob("*.*")}
        assert max(sizes.values(), default=0) <= CACHE_BYTES
        others = [name for name in sizes if name not in WRITTEN]
        assert all(name.endswith(".index") for name in others), others
        assert len(others) <= SHARDS


def kill_repeatedly(run, trainer):
    rng, doing = random.Random(0), collections.Counter()
    for event, most in itertools.islice(itertools.cycle(MOMENTS), KILLS):
        if event == ".index":
            run.delete("*.index")
        elif event in WRITTEN and rng.random() < 0.3:
            run.delete(event)
        doing.update(run.kill_at(event, rng.randint(1, most)))
        run.check_caches()
        if trainer.done():
            trainer.result()
    return doing


@pytest.mark.timeout(180 + 5 * KILLS)
def test_kills_change_no_byte_and_leave_nothing(data, tmp_path, runtime_dir, monkeypatch):
    me = psutil.Process()
    descriptors = me.num_fds()
    run = Run(tmp_path, f"ipc://{runtime_dir}/daemon")
    with ThreadPoolExecutor() as pool:
        trainer = pool.submit(run.train)
        try:
            doing = kill_repeatedly(run, trainer)
        finally:
            with run.daemon() as last:  # also after a failure, since the trainer waits for one
                run.end = len(run.steps) + 30  # an epoch, from all that the kills have left
                trainer.result()
                last.terminate()
                assert last.wait() == 0
    run.check_caches()
    assert os.listdir(runtime_dir) == []
    assert me.num_fds() <= descriptors
    assert not [area for area in me.memory_maps() if "feedline-slot" in area.path]

    monkeypatch.setenv("FEEDLINE_DISABLE", "index")
    for name, workload in WORKLOADS.items():
        seen = [step[name] for step in run.steps]
        local = records(name, workload.recipe, data=data / workload.data, threads=1)
        with contextlib.closing(local):
            for got, expected in zip(seen, local, strict=False):
                assert got == expected
        arrays = sum(len(hashes) for _, hashes in seen)
        print(f"\n{name}: {len(seen)} batches with {arrays} arrays equal the local ones", end="")
    print(f"\nOf {KILLS} kills, these hit a daemon that was")
    for what, count in doing.most_common():
        print(f"{count:6} {what}")
    assert {"downloading", *(f"writing the {what}" for what in WRITTEN.values())} <= set(doing)
    if KILLS >= 100:  # these depend on chance
        assert {"starting up", "evicting from the disk cache", "making a batch"} <= set(doing)
