"""Monitoring in the real tools: Prometheus, Chromium and tmux."""

import contextlib
import itertools
import json
import os
import re
import shlex
import signal
import socket
import subprocess
import urllib.parse

import pytest

import conftest
import feedline
from support import PROGRAM, save_recipe, small_recipe, wait_until
from watching import (
    ODD_NAME,
    ODD_NAME_SHOWN,
    fetch,
    stats_once,
    training,
    tree_with_odd_file,
    url_of,
)

# The fixtures of tests/python.
runtime_dir, serve, tree = conftest.runtime_dir, conftest.serve, conftest.tree


@pytest.fixture
def daemon(serve, tmp_path, monkeypatch):
    """On `local`, with a bad sample; that and the trainers to come have an odd name."""
    monkeypatch.setenv("FEEDLINE_TRAINER_NAME", ODD_NAME)
    content = small_recipe()
    content["stages"].insert(2, "flip")  # two stages of one name need series of their own
    path, data = save_recipe(tmp_path / "small.yaml", content), tree_with_odd_file(tmp_path / "d")
    return serve(path, "--data", data, "--http", "127.0.0.1:0", bind="local")


@contextlib.contextmanager
def running(*command, **options):
    with subprocess.Popen(command, **options) as process:
        try:
            yield process
        finally:
            process.terminate()


@contextlib.contextmanager
def prometheus(target, folder):
    """Yields a function that runs a query."""
    job = {
        "job_name": "feedline",
        "scrape_interval": "1s",
        "static_configs": [{"targets": [target]}],
    }
    (folder / "prometheus.yml").write_text(json.dumps({"scrape_configs": [job]}))
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = f"127.0.0.1:{probe.getsockname()[1]}"

    def query(expression):
        with contextlib.suppress(OSError):  # until it has started
            text = fetch(f"http://{address}/api/v1/query?query={urllib.parse.quote(expression)}")
            return json.loads(text)["data"]["result"]
        return []

    flags = ["--config.file=prometheus.yml", "--storage.tsdb.path=tsdb"]
    with running("prometheus", *flags, f"--web.listen-address={address}", cwd=folder):
        yield query


def test_prometheus(daemon, tmp_path):
    options = {"endpoint": "local", "prefetch": 1}
    with feedline.Loader("small", **options) as one, feedline.Loader("small", **options) as twin:
        received = sum(len(images) for images, _ in itertools.chain(one, twin)) + 2 * 8
        stats_once(daemon, lambda s: s["images_total"] == received)
        text = fetch(url_of(daemon) + "metrics")
        lint = subprocess.run(
            ["promtool", "check", "metrics"], input=text.encode(), capture_output=True
        )
        assert (lint.returncode, lint.stdout, lint.stderr) == (0, b"", b"")

        with prometheus(urllib.parse.urlsplit(url_of(daemon)).netloc, tmp_path) as query:
            (images,) = wait_until(lambda: query("feedline_images_total"), seconds=90)
            assert images["value"][1] == str(received)
            trainers = query("feedline_trainer_images_total")
            assert [series["metric"]["trainer"] for series in trainers] == [ODD_NAME_SHOWN] * 2
            samples = [line for line in text.splitlines() if not line.startswith("#")]
            assert len(query('{__name__=~"feedline_.*"}')) == len(samples)


@contextlib.contextmanager
def chromium(url, folder):
    """Yields a function that evaluates JavaScript in the page, over the DevTools pipe."""
    flags = [
        "--headless",
        "--no-sandbox",  # which it cannot have as root
        "--disable-gpu",
        "--disable-background-networking",
        "--disable-component-update",
        "--disable-breakpad",
        "--disable-sync",
        "--no-first-run",
        "--no-proxy-server",
        "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
        "--remote-debugging-pipe",
        f"--user-data-dir={folder}",
    ]
    command = ["sh", "-c", 'exec chromium "$@" 3<&0 4>&1 </dev/null >&2', "sh", *flags]
    numbers = itertools.count(1)
    with running(*command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as browser:

        def call(method, params, **session):
            request = {"id": next(numbers), "method": method, "params": params, **session}
            browser.stdin.write(json.dumps(request).encode() + b"\0")
            browser.stdin.flush()
            while True:
                pieces = iter(lambda: browser.stdout.read(1) or b"\0", b"\0")
                if (reply := json.loads(b"".join(pieces))).get("id") == request["id"]:
                    return reply.get("result", {})

        def evaluate(expression):
            reply = call("Runtime.evaluate", {"expression": expression}, **session)
            return reply.get("result", {}).get("value")

        target = call("Target.createTarget", {"url": url})
        session = call("Target.attachToTarget", {**target, "flatten": True})
        yield evaluate


def test_the_page(daemon, tmp_path):
    with chromium(url_of(daemon), tmp_path / "profile") as evaluate:

        def text(selector):
            return evaluate(f"document.querySelector('{selector}')?.innerText") or ""

        def points():
            return evaluate("document.querySelector('#plot polyline').points.length")

        wait_until(lambda: text("#bottleneck") == "idle", seconds=60)
        with training("small", endpoint="local", step_seconds=0.2):
            wait_until(lambda: text("#bottleneck") == "trainer" and ODD_NAME_SHOWN in text("#bad"))
            assert "no trainer waits" in text("#sentence")
            assert ODD_NAME_SHOWN in text("#trainers")
            assert re.search(r"decode\s+\d\S* ms", text("#recipes"))
            assert not re.search("NaN|undefined", text("body"))
            assert evaluate("document.images.length") == 0
            before = points()
            wait_until(lambda: points() > before)
        loaded = "performance.getEntriesByType('resource').map(entry => entry.name)"
        assert evaluate(f"[...new Set({loaded})].join()") == url_of(daemon) + "stats"
        daemon.stop()
        wait_until(lambda: text("#bottleneck") == "offline")


@pytest.fixture
def tmux(runtime_dir):
    def call(*arguments):
        command = [
            "tmux",
            "-u",
            "-f",
            "/dev/null",
            "-S",
            f"{runtime_dir}/tmux",
            *map(str, arguments),
        ]
        return subprocess.check_output(command, text=True, timeout=20)

    yield call
    call("kill-server")


def start_top(tmux, *variables):
    top = shlex.join(["env", "-u", "NO_COLOR", "LC_ALL=C.UTF-8", *variables, str(PROGRAM), "top"])
    script = f'before=$(stty -g); {top}; echo "ended with $?"; '
    script += '[ "$before" = "$(stty -g)" ] && echo restored; sleep 600'
    tmux("new-session", "-d", "-x", 110, "-y", 32, script)


def screen_with(tmux, *words, flags="-p"):
    def capture():
        screen = tmux("capture-pane", flags)
        return all(word in screen for word in words) and screen

    return wait_until(capture)


def test_top_follows_the_terminal_and_the_daemon(daemon, tmux):
    start_top(tmux)
    with training("small", endpoint="local", step_seconds=0.2):
        words = ("no trainer waits", "decode", "━", "█", "position", "latest bad samples")
        assert screen_with(tmux, *words).count(ODD_NAME_SHOWN) == 2
        screen_with(tmux, "\x1b[32m", flags="-pe")

        for width, height in [(3, 2), (36, 40)]:
            tmux("resize-window", "-x", width, "-y", height)
        narrow = screen_with(tmux, "28 s ago", "waiting", "decode")
        assert narrow.startswith("feedline")
        assert "position" not in narrow
        assert max(map(len, tmux("capture-pane", "-pJ").splitlines())) <= 36  # nothing wrapped

    daemon.stop(signal.SIGKILL)
    assert "decode" not in screen_with(tmux, "waiting for a daemon")
    daemon.start()
    screen_with(tmux, "no trainer is asking")
    tmux("send-keys", "q")
    assert "images/s" not in screen_with(tmux, "ended with 0", "restored")


def test_top_without_colour_or_unicode(daemon, tmux):
    start_top(tmux, "NO_COLOR=1", "LC_ALL=C")
    with training("small", endpoint="local", step_seconds=0.2):
        screen = screen_with(tmux, "decode", "####", flags="-pe")
    assert screen.isascii()
    assert "\x1b" not in screen
    os.kill(daemon.process.pid, signal.SIGSTOP)
    screen_with(tmux, "no answer within")
    tmux("send-keys", "q")
    screen_with(tmux, "ended with 0", "restored")


def test_top_moves_between_private_daemons(tree, tmux):
    with feedline.Loader("imagenet-eval", data=tree), feedline.Loader("imagenet-warp", data=tree):
        start_top(tmux)
        first = screen_with(tmux, "daemon 1 of 2", "imagenet-")
        tmux("send-keys", "Tab")
        screen_with(tmux, "daemon 2 of 2", "imagenet-warp" if "-eval" in first else "imagenet-eval")
