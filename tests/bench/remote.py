"""Measures training from S3, with MinIO behind a proxy that adds 50 ms to every request.

    PYTHONPATH=build/python python tests/bench/remote.py FOLDER [--only rates|window|faults]
        [--source NAME]...

FOLDER is a class tree of JPEG photographs, which are repeated up to --images.

    rates   the first epoch of imagenet-train with a cold cache, from each layout, against a local
            copy; and WebDataset and LitData, if they are installed, with the same augmentation.
            --source chooses among these, and only their data is written
    window  the bytes that four daemons fetch in an epoch, with a cache of a tenth of the data
    faults  an epoch with 5% of the requests failing, an outage and a killed daemon

The servers run on the same machine, so they take CPU time from the loader. `cpu rate` leaves that
out: it is what the loader's own CPU time allows on --threads cores.
"""

import argparse
import contextlib
import io
import itertools
import json
import os
import signal
import subprocess
import sys
import tempfile
import threading
import time
import zipfile
from pathlib import Path

import psutil

import feedline
import no_index_cache  # noqa: F401

sys.path.insert(0, str(Path(__file__).parents[1] / "python"))
import servers
from remote_fixtures import write_parquet, write_shards
from support import digest, run

BATCH, SHARD_SIZE, DELAY = 256, 500, 0.05
LAYOUTS = {"shards": "shards/*.tar", "Parquet": "parquet/", "zip": "tree.zip", "objects": "tree"}


class ProxyProcess:
    def __init__(self, server):
        command = [
            sys.executable,
            servers.__file__.replace("servers", "fault_proxy"),
            str(server.port),
        ]
        self.process = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
        )
        self.url = self.process.stdout.readline().strip()

    def set(self, **settings):
        """Returns the requests and the bytes since the last call."""
        print(json.dumps(settings), file=self.process.stdin, flush=True)
        return json.loads(self.process.stdout.readline())

    def close(self):
        self.process.kill()
        self.process.wait()


class Bench:
    def __init__(self, arguments, folder, stack):
        self.arguments, self.folder, self.data = arguments, folder, folder / "data"
        self.caches = (folder / f"cache-{number}" for number in itertools.count())
        servers.set_environment(servers.isolated_environment(folder))
        os.environ |= {"LITDATA_DISABLE_VERSION_CHECK": "1", "LITDATA_CHECK_UPDATES": "0"}
        self.data.mkdir()
        self.write_data()
        self.minio = stack.enter_context(contextlib.closing(servers.Minio(folder)))
        self.minio.upload(self.data, "data")
        self.proxy = stack.enter_context(contextlib.closing(ProxyProcess(self.minio)))
        self.proxy.set(delay=DELAY)
        os.environ |= servers.s3_environment(self.proxy.url)
        os.environ["AWS_DEFAULT_REGION"] = servers.REGION
        os.sync()

    def write_data(self):
        files = [path.read_bytes() for path in sorted(self.arguments.folder.glob("*/*"))]
        count = self.arguments.images
        # The bytes after a JPEG's end keep Parquet from storing the repeats only once.
        self.samples = [(files[i % len(files)] + b"%d" % i, 10 * i // count) for i in range(count)]
        self.size = sum(len(image) for image, _ in self.samples)
        self.shard_count = max(count // SHARD_SIZE, self.arguments.threads)
        only, sources = self.arguments.only, self.arguments.sources
        if only != "rates" or {"shards", "WebDataset"} & set(sources):
            write_shards(self.data / "shards", self.samples, self.shard_count)
        if only not in (None, "rates"):
            return
        if "Parquet" in sources:
            write_parquet(self.data / "parquet", self.samples, self.shard_count)
        if "zip" in sources:
            self.write_zip()
        if "objects" in sources:
            self.write_tree()
        if "LitData" in sources:
            with contextlib.suppress(ModuleNotFoundError):
                self.write_litdata()

    def tree_files(self):
        return ((f"{label}/{i}.jpg", image) for i, (image, label) in enumerate(self.samples))

    def write_zip(self):
        with zipfile.ZipFile(self.data / "tree.zip", "w") as archive:
            for name, image in self.tree_files():
                archive.writestr(name, image)

    def write_tree(self):
        for name, image in self.tree_files():
            path = self.data / "tree" / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(image)

    def write_litdata(self):
        from litdata.streaming import Cache

        (self.data / "litdata").mkdir()
        chunks = Cache(str(self.data / "litdata"), chunk_size=SHARD_SIZE)
        for index, sample in enumerate(self.samples):
            chunks[index] = sample
        chunks.done()
        chunks.merge()

    def listing(self, path):
        """Saves a listing without filling any cache, so that a run from it starts cold."""
        file = next(self.caches).with_suffix(".listing")
        index = [
            "index",
            "imagenet-train",
            "--data",
            path,
            "--set=storage.cache_size=0",
            "-o",
            file,
        ]
        done = run(*index, env={**os.environ, "FEEDLINE_PYTHON": sys.executable})
        assert done.returncode == 0, done.stderr
        return file

    def loader(self, data, overrides=None, **options):
        overrides = {"storage.cache": next(self.caches), **(overrides or {})}
        options = {"batch_size": BATCH, "threads": self.arguments.threads, **options}
        return feedline.Loader("imagenet-train", data=data, overrides=overrides, **options)

    def loader_cpu(self):
        """Of this process and its children, living or ended, but not of the servers."""
        me, others = psutil.Process(), {self.minio.process.pid, self.proxy.process.pid}
        processes = [me, *(p for p in me.children(recursive=True) if p.pid not in others)]
        return sum(sum(process.cpu_times()[:4]) for process in processes)

    def time_epoch(self, name, batches, local=None):
        self.proxy.set()
        cpu, began = self.loader_cpu(), time.perf_counter()
        images = sum(len(batch[0]) for batch in batches)
        seconds, cpu = time.perf_counter() - began, self.loader_cpu() - cpu
        rates, fetched = (images / seconds, images * self.arguments.threads / cpu), self.proxy.set()
        shares = [f"{a / b:.2f}" for a, b in zip(rates, local, strict=True)] if local else ["", ""]
        print(
            f"{name:32}{rates[0]:9.0f}{shares[0]:>9}{rates[1]:9.0f}{shares[1]:>9}"
            f"{fetched['requests']:9}{fetched['bytes'] / self.size:9.2f}",
            flush=True,
        )
        return rates

    def time_loader(self, name, data, local=None):
        """A run from a listing is timed from its first request for a batch, and any other from its
        start, since listing it is part of the cost."""
        with contextlib.ExitStack() as stack:

            def batches():
                yield from stack.enter_context(self.loader(data))

            if not str(data).endswith(".listing"):
                return self.time_epoch(name, batches(), local)
            loader = stack.enter_context(self.loader(data))
            len(loader)
            return self.time_epoch(name, loader, local)


def decode(image):
    from PIL import Image
    from torchvision import transforms as t

    steps = [t.RandomResizedCrop(224), t.RandomHorizontalFlip(), t.ToTensor()]
    normalize = t.Normalize([0.485, 0.456, 0.406], [0.229, 0.224, 0.225])
    return normalize(t.Compose(steps)(Image.open(io.BytesIO(image)).convert("RGB")))


def decode_pair(sample):
    return decode(sample[0]), int(sample[1])


def open_webdataset(bench, is_remote):
    import torch
    import webdataset

    names = [f"shards/{number:03}.tar" for number in range(bench.shard_count)]
    top = f"{bench.proxy.url}/data" if is_remote else bench.data
    dataset = webdataset.WebDataset([f"{top}/{name}" for name in names], shardshuffle=100)
    dataset = dataset.shuffle(1000).to_tuple("jpg", "cls").map(decode_pair)
    return torch.utils.data.DataLoader(dataset, BATCH, num_workers=bench.arguments.threads)


def open_litdata(bench, is_remote):
    import litdata

    # Its faster downloader has no public way to allow plain HTTP.
    getattr(litdata.streaming.downloader, "_OBSTORE_CLIENT_OPTIONS", {})["allow_http"] = "true"
    dataset = litdata.StreamingDataset(
        "s3://data/litdata" if is_remote else str(bench.data / "litdata"),
        cache_dir=str(next(bench.caches)) if is_remote else None,
        shuffle=True,
        transform=decode_pair,
        storage_options={"endpoint_url": bench.proxy.url} if is_remote else {},
    )
    return litdata.StreamingDataLoader(
        dataset, batch_size=BATCH, num_workers=bench.arguments.threads
    )


PEERS = {"WebDataset": open_webdataset, "LitData": open_litdata}


def measure_rates(bench):
    titles = ("images/s", "of local", "cpu rate", "of local", "requests", "fetched")
    print(" " * 32 + "".join(f"{title:>9}" for title in titles))
    sources = bench.arguments.sources
    for name, path in LAYOUTS.items():
        if name not in sources:
            continue
        remote, local = f"s3://data/{path}", f"{bench.data}/{path}"
        rates = bench.time_loader(f"{name}, local, listed", bench.listing(local))
        bench.time_loader(f"{name}, S3, listed", bench.listing(remote), rates)
        os.environ["XDG_CACHE_HOME"] = str(next(bench.caches))  # which has the shards' indexes
        rates = bench.time_loader(f"{name}, local, with listing it", local)
        bench.time_loader(f"{name}, S3, with listing it", remote, rates)
    # WebDataset cannot sign requests.
    statement = {"Effect": "Allow", "Principal": "*", "Action": "s3:GetObject"}
    policy = {
        "Version": "2012-10-17",
        "Statement": [{**statement, "Resource": "arn:aws:s3:::data/*"}],
    }
    bench.minio.s3.put_bucket_policy(Bucket="data", Policy=json.dumps(policy))
    for name, open_peer in PEERS.items():
        if name not in sources:
            continue
        try:
            rates = bench.time_epoch(f"{name}, local", open_peer(bench, False))
            bench.time_epoch(f"{name}, S3", open_peer(bench, True), rates)
        except ModuleNotFoundError as error:
            print(f"{name} is left out: {error}")


def measure_window(bench):
    listing, window = bench.listing("s3://data/shards/*.tar"), len(bench.samples) // 25
    sampler = {"window": window, "block": min(window // 8, 128), "streams": 4, "group": 8}
    windowed = {f"sampler.{name}": value for name, value in sampler.items()}
    for name, order, is_shared in (
        ("global shuffle, a cache each", {}, False),
        ("window shuffle, a cache each", windowed, False),
        ("window shuffle, one cache for all", windowed, True),
    ):
        overrides = {**order, "storage.cache_size": bench.size // 10}
        if is_shared:
            overrides["storage.cache"] = next(bench.caches)
        options = {"world_size": 4, "shared": False, "threads": 1, "batch_size": 8, "prefetch": 3}
        bench.proxy.set()
        with contextlib.ExitStack() as stack:
            ranks = [
                stack.enter_context(bench.loader(listing, overrides, rank=r, **options))
                for r in range(4)
            ]
            for _ in zip(*ranks, strict=True):
                pass
        print(
            f"{name}: {bench.proxy.set()['bytes'] / bench.size:.2f} times the dataset", flush=True
        )


def measure_faults(bench):
    options = {"overrides": {"storage.cache_size": bench.size // 10}, "batch_size": 32}
    with bench.loader(f"{bench.data}/shards/*.tar", **options) as loader:
        local = list(map(digest, loader))
    bench.proxy.set(failing=0.05)
    seen, began, outage = [], time.perf_counter(), bench.arguments.outage
    with bench.loader("s3://data/shards/*.tar", **options) as loader:
        for batch in loader:
            seen.append(digest(batch))
            if len(seen) == len(local) // 4:
                bench.proxy.set(is_down=True)
                threading.Timer(outage, bench.proxy.set, kwargs={"is_down": False}).start()
            if len(seen) == len(local) // 2:
                retries = loader.stats()["recipes"][0]["storage"]["retries"]
                os.kill(loader.stats()["pid"], signal.SIGKILL)
    print(
        f"faults: {sum(a == b for a, b in zip(seen, local, strict=True))} of {len(local)} batches "
        f"have the local bytes, after {time.perf_counter() - began:.0f} s with an outage of "
        f"{outage} s, and {retries} retries before the kill"
    )
    if seen != local:
        sys.exit(1)


def main():
    parts = {"rates": measure_rates, "window": measure_window, "faults": measure_faults}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("folder", type=Path)
    parser.add_argument("--images", type=int, default=16384, help="in the dataset (16384)")
    parser.add_argument("--threads", type=int, default=2, help="workers of each loader (2)")
    parser.add_argument("--outage", type=int, default=30, help="in seconds (30)")
    parser.add_argument("--only", choices=parts)
    sources = [*LAYOUTS, *PEERS]
    parser.add_argument(
        "--source", dest="sources", action="append", choices=sources, help="for rates (all)"
    )
    arguments = parser.parse_args()
    arguments.sources = arguments.sources or sources
    if not servers.MINIO:
        parser.error("MinIO is not installed; scripts/test installs it if micromamba is on PATH")
    with tempfile.TemporaryDirectory() as folder, contextlib.ExitStack() as stack:
        bench = Bench(arguments, Path(folder), stack)
        for name in [arguments.only] if arguments.only else parts:
            parts[name](bench)


if __name__ == "__main__":
    main()
