"""What the tests of monitoring share: trainers that keep running, and ways to ask a daemon."""

import contextlib
import json
import os
import re
import threading
import time
import urllib.request

import feedline
from support import run, write_tree

# Markup, quotes, a terminal's escape, a line break and a byte that is not UTF-8.
ODD_NAME = os.fsdecode(b'<img src=x>"\\\x1b[2J\n\xff')
ODD_NAME_SHOWN = r'<img src=x>"\\x1b[2J\x0a\xff'


def tree_with_odd_file(folder):
    """Sixteen pictures, and a bad sample named ODD_NAME."""
    write_tree(folder, 16, sides=(40, 60))
    (folder / "class0" / f"{ODD_NAME}.jpg").write_text("no picture")
    return folder


@contextlib.contextmanager
def training(*arguments, step_seconds=0.0, **options):
    """A loader whose batches a thread keeps taking."""
    over = threading.Event()

    def train(loader):
        while not over.is_set():
            for _ in loader:
                if over.wait(step_seconds):
                    return

    with feedline.Loader(*arguments, timeout=30, **options) as loader:
        thread = threading.Thread(target=train, args=(loader,))
        thread.start()
        try:
            yield loader
        finally:
            over.set()
            thread.join()


def stats(*arguments):
    done = run("stats", "--json", *arguments)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def stats_once(daemon, condition, seconds=30):
    """The first statistics that satisfy the condition."""
    deadline = time.monotonic() + seconds
    while not condition(latest := stats(daemon.endpoint)):
        assert time.monotonic() < deadline, latest
        time.sleep(0.1)
    return latest


def url_of(daemon):
    return re.search(r"monitoring at (\S+)", daemon.log)[1]


def fetch(url, **request):
    without_proxy = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with without_proxy.open(urllib.request.Request(url, **request), timeout=20) as response:
        return response.read().decode()
