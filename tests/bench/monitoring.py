"""The share of a busy daemon's CPU time that monitoring takes, at one scrape a second.

Two daemons, one scraped and one not, differ by less than their noise. So this bounds the share
from above. The server's thread does all the scraping, marking and accounting besides its other
work. All of its time outside the kernel is counted, and on top whatever scraping adds to its whole
time. Readers and workers only read the clock and add to counters; each such reading is charged
what it costs from Python.
"""

import argparse
import re
import subprocess
import tempfile
import threading
import time
import timeit
import urllib.request
from pathlib import Path

import psutil

import feedline
from loaders import BUILD, copy_photos
from measure import read_pages

RECIPE = "imagenet-train"
CLOCK_READINGS_BESIDE_STAGES = 3  # two around the read, and one to start the worker's watch


def scrape_each_second(url, over):
    without_proxy = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    while not over.wait(1):
        without_proxy.open(url, timeout=10).read()


def train(loader, seconds):
    end = time.monotonic() + seconds
    while time.monotonic() < end:
        for images, _ in loader:
            read_pages(images)


def totals(loader):
    """CPU seconds of the daemon and of its server's thread, all and user; readings of the clock."""
    stats = loader.stats()
    (recipe,) = stats["recipes"]
    nanoseconds = Path(f"/proc/{stats['pid']}/schedstat").read_text().split()[0]
    readings = recipe["images_computed"] * (len(recipe["stages"]) + CLOCK_READINGS_BESIDE_STAGES)
    (server,) = (t for t in psutil.Process(stats["pid"]).threads() if t.id == stats["pid"])
    return stats["cpu_seconds"], int(nanoseconds) / 1e9, server.user_time, readings


def shares(loader, seconds):
    """In percent: of the server's thread, of its user time, and of counting in other threads."""
    before = totals(loader)
    train(loader, seconds)
    daemon, server, user, readings = (b - a for a, b in zip(before, totals(loader), strict=True))
    reading_seconds = min(timeit.repeat(time.monotonic_ns, number=10_000)) / 10_000
    return 100 * server / daemon, 100 * user / daemon, 100 * readings * reading_seconds / daemon


def measure(endpoint, url, seconds):
    over = threading.Event()
    with feedline.Loader(RECIPE, endpoint=endpoint) as loader:
        train(loader, 2)
        unscraped, *_ = shares(loader, seconds)
        threading.Thread(target=scrape_each_second, args=(url, over), daemon=True).start()
        server, user, counting = shares(loader, seconds)
        over.set()
    print(f"the server's whole thread: {unscraped:.2f}% unscraped, {server:.2f}% scraped")
    print(f"of which outside the kernel: {user:.2f}%")
    print(f"counting in readers and workers: at most {counting:.2f}%")
    bound = user + max(server - unscraped, 0) + counting
    print(f"monitoring takes at most {bound:.2f}% of the daemon's CPU time")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path, help="a folder with JPEG files in class folders")
    parser.add_argument("--seconds", type=float, default=15, help="of each of the two runs")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        copy_photos(options.photos, Path(folder))
        endpoint = f"ipc://{folder}/.socket"
        command = [BUILD / "feedline", "serve", RECIPE, "--data", folder, "--bind", endpoint]
        command += ["--http", "127.0.0.1:0", "--log-every", "0"]
        with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as daemon:
            try:
                url = next(filter(None, (re.search(r"http://\S+", line) for line in daemon.stderr)))
                measure(endpoint, url[0] + "metrics", options.seconds)
            finally:
                daemon.terminate()


if __name__ == "__main__":
    main()
