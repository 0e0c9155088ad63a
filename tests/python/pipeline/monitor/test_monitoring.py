"""The counters, and the ways to read them: `stats`, HTTP and progress on a terminal."""

import contextlib
import fcntl
import http.client
import json
import os
import pty
import re
import signal
import socket
import subprocess
import urllib.error
import urllib.parse

import pytest

import feedline
from support import PROGRAM, ROOT, run, save_recipe, small_recipe
from watching import (
    ODD_NAME,
    ODD_NAME_SHOWN,
    fetch,
    stats,
    stats_once,
    tree_with_odd_file,
    url_of,
)
from wire_client import WireClient

HTTP = ("--http", "127.0.0.1:0")


@pytest.fixture
def small(tmp_path):
    return save_recipe(tmp_path / "small.yaml", small_recipe())


def metrics(daemon):
    lines = fetch(url_of(daemon) + "metrics").splitlines()
    samples = [line.rpartition(" ") for line in lines if not line.startswith("#")]
    return {series: float(value) for series, _, value in samples}


def test_the_counters_equal_what_clients_received(serve, small, tree):
    daemon = serve(small, "--data", tree, *HTTP)
    with WireClient(daemon.endpoint) as one, WireClient(daemon.endpoint) as other:
        one.hello(shared_memory=True, name="one")
        other.hello()
        first = [one.get(start, 16) for start in (0, 16, 32)]  # the last has 8 rows of padding
        second = [other.get(32, 16), other.get(7, 5, epoch=3)]  # and is shared
        report, scraped = stats(daemon.endpoint), metrics(daemon)

    images = [sum(int(batch["valid"].sum()) for batch in got) for got in (first, second)]
    size = sum(len(batch["images"].base) for batch in first + second)
    assert images == [40, 13]
    assert (report["images_total"], report["bytes_total"]) == (53, size)
    assert (report["batches_leased"], report["batches_copied"]) == (3, 2)
    keys = ("name", "images_total", "epoch", "position", "transport")
    assert [tuple(trainer[key] for key in keys) for trainer in report["trainers"]] == [
        ("one", 40, 0, 32, "shm"),
        ("unnamed", 13, 3, 7, "ipc"),
    ]
    (served,) = report["recipes"]
    assert (served["batches_total"], served["batches_shared"]) == (5, 1)
    assert served["images_computed"] == 45
    files = sorted(tree.glob("*/*.jpg"))
    computed = [i for batch in [*first, second[1]] for i in batch["indices"] if i >= 0]
    assert served["bytes_read"] == sum(files[index].stat().st_size for index in computed)

    assert scraped['feedline_images_total{recipe="small"}'] == 53
    assert scraped['feedline_delivered_bytes_total{recipe="small"}'] == size
    assert scraped['feedline_batch_latency_seconds_count{recipe="small"}'] == 5
    assert scraped['feedline_batch_latency_seconds_bucket{recipe="small",le="+Inf"}'] == 5


def test_a_loader_has_received_what_it_took_and_its_prefetch(serve, small, tree):
    daemon = serve(small, "--data", tree)
    with feedline.Loader("small", endpoint=daemon.endpoint, prefetch=2) as loader:
        received = sum(len(images) for images, _ in loader) + 2 * 8
        stats_once(daemon, lambda s: s["images_total"] >= received)
        (trainer,) = loader.stats()["trainers"]
    assert trainer["images_total"] == received
    assert trainer["name"] == f"{socket.gethostname()}:{os.getpid()}"
    assert stats_once(daemon, lambda s: not s["trainers"])["images_total"] == received


def test_stats_finds_private_daemons_but_prefers_local(serve, small, tree):
    assert "no daemon is listening in" in run("stats").stderr
    serve(small, "--data", tree, bind="local").stop(signal.SIGKILL)  # its socket's file stays
    with feedline.Loader(small, data=tree) as one:
        assert stats()["pid"] == one.stats()["pid"]
        with feedline.Loader(small, data=tree) as other:
            local = serve(small, "--data", tree, bind="local")
            assert stats()["pid"] == local.process.pid
            lines = run("stats", "--json", os.getpid()).stdout.splitlines()
            found = {json.loads(line)["pid"] for line in lines}
            assert found == {one.stats()["pid"], other.stats()["pid"]}
            assert "has no daemon of its own" in run("stats", local.process.pid).stderr


def test_stats_needs_the_daemons_keys(serve, small, tree, tmp_path):
    keys = tmp_path / "keys"
    run("keygen", keys, check=True)
    daemon = serve(small, "--data", tree, "--keys", keys, bind="tcp://127.0.0.1:*")
    assert stats(daemon.endpoint, "--keys", keys)["pid"] == daemon.process.pid
    done = run("stats", daemon.endpoint, "--timeout", 0.2)
    assert (done.returncode, done.stdout) == (1, "")
    assert "needs --keys" in done.stderr


def test_names_stay_text_everywhere(serve, small, tmp_path, monkeypatch):
    data = tree_with_odd_file(tmp_path / "data")
    daemon = serve(small, "--data", data, *HTTP)
    monkeypatch.setenv("FEEDLINE_TRAINER_NAME", ODD_NAME)
    with feedline.Loader("small", endpoint=daemon.endpoint) as loader:
        list(loader)
        report, text = loader.stats(), run("stats", daemon.endpoint).stdout
        scraped = metrics(daemon)
    assert report["trainers"][0]["name"] == ODD_NAME_SHOWN
    (bad,) = report["recipes"][0]["latest_bad_samples"]
    assert bad["path"] == f"{data}/class0/{ODD_NAME_SHOWN}.jpg"
    assert "not an image" in bad["reason"]
    for shown in (text, daemon.log):
        assert ODD_NAME_SHOWN in shown
        assert "\x1b" not in shown
    label = json.dumps(ODD_NAME_SHOWN)  # escapes quotes and backslashes as Prometheus does
    assert f'feedline_trainer_epoch{{recipe="small",trainer={label},rank="0",id="1"}}' in scraped


def test_the_manual_explains_every_figure(serve, small, tmp_path):
    def keys(value):
        if isinstance(value, dict):
            return set(value).union(*map(keys, value.values()))
        return set().union(*map(keys, value)) if isinstance(value, list) else set()

    daemon = serve(small, "--data", tree_with_odd_file(tmp_path / "data"), *HTTP)
    with feedline.Loader("small", endpoint=daemon.endpoint) as loader:
        list(loader)
        names = keys(loader.stats())
    names |= set(re.findall(r"# TYPE (\S+)", fetch(url_of(daemon) + "metrics")))
    manual = (ROOT / "docs/reference/monitoring.md").read_text()
    assert {name for name in names if f"`{name}`" not in manual} == set()


def test_http_only_reads_and_keeps_connections(serve, small, tree):
    url = url_of(serve(small, "--data", tree, *HTTP))
    assert "<title>Feedline</title>" in fetch(url)
    assert json.loads(fetch(url + "stats"))["images_total"] == 0
    for path, request, code in [("metrics", {"data": b"x"}, 405), ("other", {}, 404)]:
        with pytest.raises(urllib.error.HTTPError, match=str(code)):
            fetch(url + path, **request)
    connection = http.client.HTTPConnection(urllib.parse.urlsplit(url).netloc, timeout=20)
    with contextlib.closing(connection):
        for _ in range(2):
            connection.request("GET", "/healthz")
            response = connection.getresponse()
            assert (response.read(), response.will_close) == (b"ok\n", False)


def test_http_answers_only_names_that_cannot_be_rebound(serve, small, tree):
    url = url_of(serve(small, "--data", tree, *HTTP))
    ours = ["localhost", "LocalHost.:8000", "a.localhost:1", "127.0.0.1:9", "[::1]", "[::1]:9100"]
    for host in [*ours, "192.0.2.7:9100", f"{socket.gethostname()}:9100"]:
        assert "feedline_workers" in fetch(url + "metrics", headers={"Host": host}), host
    others = ["site.example:9100", "localhost.example", "127.0.0.1.example", "notlocalhost", ""]
    for host in [*others, "a" * 245 + ".localhost.example"]:
        for path in ["", "stats", "metrics"]:
            with pytest.raises(urllib.error.HTTPError, match="403") as refusal:
                fetch(url + path, headers={"Host": host})
            assert b"--insecure" in refusal.value.read()
    with socket.create_connection(("127.0.0.1", urllib.parse.urlsplit(url).port), 20) as plain:
        plain.sendall(b"GET /healthz HTTP/1.0\r\n\r\n")
        assert b" 200 " in plain.recv(100)

    trusting = url_of(serve(small, "--data", tree, *HTTP, "--insecure"))
    assert fetch(trusting + "healthz", headers={"Host": "proxy.example"}) == "ok\n"


def test_a_log_that_nobody_reads_delays_no_batch(small, tree, runtime_dir):
    endpoint = f"ipc://{runtime_dir}/socket"
    reader, writer = os.pipe()
    command = [PROGRAM, "serve", small, "--data", tree, "--bind", endpoint, "--log-every", "1"]
    with open(reader) as log, subprocess.Popen(command, stderr=writer) as daemon:
        try:
            assert any("serving on" in line for line in log)
            os.write(writer, bytes(fcntl.fcntl(writer, fcntl.F_GETPIPE_SZ)))
            with feedline.Loader("small", endpoint=endpoint, timeout=10) as loader:
                list(loader)
                full_since = loader.stats()["uptime_seconds"]
                while loader.stats()["uptime_seconds"] < full_since + 2.5:
                    assert len(list(loader)) == 5
        finally:
            daemon.kill()
            os.close(writer)


def test_idle_http_connections_delay_no_batch(serve, small, tree):
    daemon = serve(small, "--data", tree, *HTTP)
    address = ("127.0.0.1", urllib.parse.urlsplit(url_of(daemon)).port)
    with contextlib.ExitStack() as connections:
        for _ in range(100):  # more than it accepts at once
            connections.enter_context(socket.create_connection(address)).send(b"GET /metr")
        with feedline.Loader("small", endpoint=daemon.endpoint, timeout=8) as loader:
            assert len(list(loader)) == 5
    assert fetch(url_of(daemon) + "healthz") == "ok\n"


def test_http_refuses_what_it_cannot_or_should_not_bind(small, tree):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        for address, status, words in [
            ("9100", 2, "takes HOST:PORT"),
            ("127.0.0.1:70000", 2, "takes HOST:PORT"),
            ("0.0.0.0:0", 2, "--insecure"),
            (f"127.0.0.1:{taken.getsockname()[1]}", 1, "already in use"),
        ]:
            done = run("serve", small, "--data", tree, "--http", address)
            assert done.returncode == status
            assert words in done.stderr


def test_progress_shows_only_on_a_terminal(small, tree):
    arguments = ["bench", small, "--data", tree, "--seconds", "1.2", "--threads", "1"]
    assert run(*arguments).stderr == ""
    ours, theirs = pty.openpty()
    shown = b""
    with subprocess.Popen([PROGRAM, *arguments], stdout=subprocess.PIPE, stderr=theirs):
        os.close(theirs)
        with contextlib.suppress(OSError):  # how a terminal says that the other end has closed
            while data := os.read(ours, 4096):
                shown += data
    os.close(ours)
    assert re.search(rb"measuring .*\d+% .*about \d+ s left", shown)
    assert shown.endswith(b"\r\x1b[K")
