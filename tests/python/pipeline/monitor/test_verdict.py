"""Real runs, each with one bottleneck built in, and the verdict that names it."""

import contextlib
import socket
import threading
import time

import pytest

import feedline
from support import BUILD, recipe, save_recipe, small_recipe, write_tree
from watching import stats, stats_once, training
from wire_client import WireClient


@pytest.fixture
def small(tmp_path):
    return save_recipe(tmp_path / "small.yaml", small_recipe())


def settled(daemon):
    """The statistics once a trainer has run for a while, whatever their verdict."""
    return stats_once(
        daemon, lambda s: s["trainers"] and s["window_seconds"] > 2 and s["images_total"] > 0
    )


def slow_storage(monkeypatch, milliseconds, after="/"):
    """For the daemons that start from now on, once the path `after` exists."""
    monkeypatch.setenv("LD_PRELOAD", str(BUILD / "tests/libslow_storage.so"))
    monkeypatch.setenv("SLOW_STORAGE_MS", str(milliseconds))
    monkeypatch.setenv("SLOW_STORAGE_AFTER", str(after))


def test_a_sleeping_trainer_and_then_none(serve, small, tree):
    daemon = serve(small, "--data", tree, "--log-every", 1)
    assert stats(daemon.endpoint)["verdict"]["bottleneck"] == "idle"
    with training("small", endpoint=daemon.endpoint, step_seconds=0.2):
        report = settled(daemon)
    assert report["verdict"]["bottleneck"] == "trainer", report
    assert report["trainers"][0]["waiting"] < 0.05
    assert "images/s to 1 trainer: no trainer waits for data" in daemon.log
    stats_once(daemon, lambda s: s["verdict"]["bottleneck"] == "idle")


def test_a_slow_transform(serve, small, tree):
    def slow(batch, rng):
        time.sleep(0.2)
        return batch

    daemon = serve(small, "--data", tree)
    with training("small", endpoint=daemon.endpoint, transform=slow):
        report = settled(daemon)
    assert report["verdict"]["bottleneck"] == "transform", report
    assert report["trainers"][0]["waiting"] > 0.5


def test_a_slow_sample_transform(serve, small, tree):
    def slow(sample, rng):
        time.sleep(0.03)
        return sample

    daemon = serve(small, "--data", tree)
    with training("small", endpoint=daemon.endpoint, sample_transform=slow, sample_workers=1):
        report = settled(daemon)
    assert report["verdict"]["bottleneck"] == "sample_transform", report
    trainer = report["trainers"][0]
    assert trainer["sample_transform_seconds"] > trainer["waited_seconds"] / 2
    assert trainer["transform_seconds"] == 0


@pytest.mark.parametrize("reads", [2, 150])
def test_storage_reads_and_not_the_workers_set_the_reads_in_flight(
    serve, small, tree, monkeypatch, tmp_path, reads
):
    slow_storage(monkeypatch, 600_000, after=tmp_path / "hanging")
    daemon = serve(small, "--data", tree, "--threads", 1, "--set", f"storage.reads={reads}")
    (tmp_path / "hanging").touch()
    with WireClient(daemon.endpoint) as client:
        client.hello()
        for epoch in range(8):
            client.ask(0, 40, epoch=epoch)
        stats_once(daemon, lambda s: s["queues"]["reading"] >= reads)
        time.sleep(0.3)
        assert stats(daemon.endpoint)["queues"]["reading"] == reads


def test_slow_storage(serve, small, tree, monkeypatch):
    slow_storage(monkeypatch, 100)
    daemon = serve(small, "--data", tree, "--threads", 2)
    with training("small", endpoint=daemon.endpoint):
        report = settled(daemon)
    assert report["verdict"]["bottleneck"] == "read", report
    assert report["trainers"][0]["waiting"] > 0.5
    assert report["recipes"][0]["read_seconds_per_image"] > 0.09
    assert report["recipes"][0]["latency_seconds"]["p50"] > 0.09


def test_storage_that_hangs(serve, small, tmp_path, monkeypatch):
    """No read ends and no request follows the first, so only pings can tell of the wait."""
    data = write_tree(tmp_path / "data", 4)
    slow_storage(monkeypatch, 60_000, after=tmp_path / "broken")
    daemon = serve(small, "--data", data)
    (tmp_path / "broken").touch()
    with feedline.Loader("small", endpoint=daemon.endpoint, timeout=2.5) as loader:
        with pytest.raises(feedline.Error, match="no batch"):
            next(iter(loader))
        verdict = loader.stats()["verdict"]
    assert verdict["bottleneck"] == "read"
    assert "check that the storage answers" in verdict["sentence"]


def test_a_decode_bound_run(serve, tmp_path):
    data = write_tree(tmp_path / "data", 8, sides=(900, 1000))
    content = recipe({"resize": {"size": [16, 16], "mode": "nearest"}})
    daemon = serve(save_recipe(tmp_path / "big.yaml", content), "--data", data, "--threads", 1)
    with training("big", endpoint=daemon.endpoint, rank=1, world_size=2):
        report = settled(daemon)
    assert report["verdict"]["bottleneck"] == "decode", report
    assert report["verdict"]["sentence"].startswith("rank 1 waits ")
    assert report["trainers"][0]["waiting"] > 0.5


@contextlib.contextmanager
def slow_link(port):
    """An endpoint that passes one connection on to the port, at 3 MB/s at most."""

    def pump(source, sink):
        with contextlib.suppress(OSError):
            while data := source.recv(1 << 15):
                sink.sendall(data)
                time.sleep(0.01)

    def relay(listener):
        with listener.accept()[0] as near, socket.create_connection(("127.0.0.1", port)) as far:
            threading.Thread(target=pump, args=(far, near), daemon=True).start()
            pump(near, far)

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=relay, args=(listener,), daemon=True).start()
        yield f"tcp://127.0.0.1:{listener.getsockname()[1]}"


def test_a_slow_network(serve, tree, tmp_path):
    content = recipe({"center_crop": {"size": 224}}, batch={"size": 2, "dtype": "float32"})
    path = save_recipe(tmp_path / "wide.yaml", content)
    # With so little memory, even a trainer on this host gets copies.
    daemon = serve(path, "--data", tree, "--memory", "2M", bind="tcp://127.0.0.1:*")
    port = int(daemon.endpoint.rpartition(":")[2])
    with slow_link(port) as endpoint, training("wide", endpoint=endpoint):
        report = settled(daemon)
    assert report["verdict"]["bottleneck"] == "network", report
    assert report["trainers"][0]["transport"] == "tcp"
