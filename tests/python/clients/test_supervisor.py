"""The supervisor that feedline.ray runs on each node, here without Ray."""

import os
import shutil

import psutil
import pytest

import feedline
from feedline import _supervisor
from feedline._keys import KeyFolder, generate_keys
from support import stream, wait_until


@pytest.fixture
def supervise(tree):
    started = []

    def start(*arguments, keys=None):
        endpoint = _supervisor.choose_endpoint("127.0.0.1", None)
        words = ["r=imagenet-train", f"--data={tree}", "--set=batch.size=8", *arguments]
        started.append(_supervisor.Supervisor(endpoint, words, b"", keys))
        return started[-1], endpoint

    yield start
    for supervisor in started:
        supervisor.stop()
    assert psutil.Process().children() == []


@pytest.mark.parametrize("fault", [psutil.Process.kill, psutil.Process.suspend])
def test_a_dead_or_frozen_daemon_is_replaced(supervise, quiet, monkeypatch, caplog, fault):
    monkeypatch.delattr(os, "memfd_create", raising=False)  # as in conda's Python
    daemon_keys, client_keys = generate_keys()
    supervisor, endpoint = supervise(keys=daemon_keys)
    supervisor.wait_until_serving()
    keys = KeyFolder(client_keys)
    with feedline.Loader("r", endpoint=endpoint, keys=keys.path, timeout=90) as loader:
        fault(psutil.Process(loader.stats()["pid"]))
        assert stream(loader, 10) == quiet[:10]
    wait_until(lambda: "restarting the Feedline daemon: it died of signal 9" in caplog.text)


def test_a_restart_keeps_the_listing(tree, tmp_path, quiet):
    data = shutil.copytree(tree, tmp_path / "data")
    endpoint = _supervisor.choose_endpoint("127.0.0.1", None)
    words = ["r=imagenet-train", f"--data={data}", "--set=batch.size=8"]
    supervisor = _supervisor.Supervisor(endpoint, words, b"", None)
    try:
        supervisor.wait_until_serving()
        with feedline.Loader("r", endpoint=endpoint, timeout=90) as loader:
            image = next(data.glob("*/*"))
            shutil.copy(image, image.with_stem("added"))
            psutil.Process(loader.stats()["pid"]).kill()
            assert stream(loader, 10) == quiet[:10]
    finally:
        supervisor.stop()


def test_a_daemon_that_keeps_dying_is_given_up(supervise, tmp_path, monkeypatch):
    program = tmp_path / "feedline"
    program.write_text(f"#!/bin/sh\necho >>{tmp_path}/starts\nkill -KILL $$\n")
    program.chmod(0o755)
    monkeypatch.setattr(_supervisor, "PROGRAM", program)
    with pytest.raises(feedline.Error, match="keeps dying: it died of signal 9"):
        supervise()[0].wait_until_serving()
    assert (tmp_path / "starts").read_text().count("\n") == 25


@pytest.mark.parametrize(
    ("argument", "words"),
    [
        ("--set=batch.sise=3", "did you mean 'size'"),
        ("--memory=lots", "--memory takes a size such as 512M"),
        ("--treads=2", "did you mean 'threads'"),
    ],
)
def test_what_keeps_the_first_daemon_from_starting_is_raised(supervise, argument, words):
    with pytest.raises(feedline.Error, match=words):
        supervise(argument)[0].wait_until_serving()
