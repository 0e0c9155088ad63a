"""Reaching a daemon: by a host's name, by a relative path, and without permission."""

import os
import shutil
import socket
import subprocess
import sys

import psutil
import pytest

import feedline
from support import BUILD, PROGRAM, child_environment, run, stream

FAKE_NAMES = {"LD_PRELOAD": str(BUILD / "tests/libfake_resolver.so")}

TRAINER = """
import sys, feedline
from support import stream
try:
    with feedline.Loader("r", endpoint=sys.argv[2:], timeout=float(sys.argv[1])) as loader:
        print(*stream(loader, 10))
except feedline.Error as error:
    print(error)
"""


def train(*endpoints, timeout=60):
    command = [sys.executable, "-c", TRAINER, str(timeout), *endpoints]
    environment = child_environment(**FAKE_NAMES)
    return subprocess.check_output(command, env=environment, text=True, timeout=120)


def stats(endpoint, timeout=60):
    return run("stats", endpoint, "--timeout", timeout, env=os.environ | FAKE_NAMES)


@pytest.mark.parametrize(
    ("name", "address"),
    [("v6.test", "[::1]"), ("both.test", "[::1]"), ("both.test", "127.0.0.1")],
)
def test_a_name_leads_to_whichever_of_its_addresses_listens(start, quiet, name, address):
    try:
        socket.create_server(("::1", 0), family=socket.AF_INET6).close()
    except OSError:
        pytest.skip("this host has no IPv6 loopback")
    port = start(bind=f"tcp://{address}:*").endpoint.rpartition(":")[2]
    assert train(f"tcp://{name}:{port}").split() == quiet[:10]
    assert stats(f"tcp://{name}:{port}").returncode == 0


def test_a_lookup_that_hangs_holds_up_no_other_endpoint(start, quiet):
    daemon = start(bind="tcp://127.0.0.1:*")
    assert train("tcp://slow.test:1", "tcp://nobody.test:1", daemon.endpoint).split() == quiet[:10]


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("nobody.test", "the name 'nobody.test' does not resolve"),
        ("slow.test", "the lookup of its name has not ended"),
    ],
)
def test_a_name_without_an_address_is_named(name, words):
    assert f"tcp://{name}:1: {words}" in train(f"tcp://{name}:1", timeout=2)
    assert f"tcp://{name}:1: {words}" in stats(f"tcp://{name}:1", timeout=2).stderr


def test_a_relative_runtime_folder_survives_a_chdir(tree, quiet, runtime_dir, monkeypatch):
    monkeypatch.chdir(runtime_dir)
    monkeypatch.setenv("FEEDLINE_RUNTIME_DIR", "sockets")
    with feedline.Loader("imagenet-train", data=tree, batch_size=8, timeout=20) as loader:
        monkeypatch.chdir(tree)
        psutil.Process(loader.stats()["pid"]).kill()
        assert stream(loader, 10) == quiet[:10]
    assert os.listdir(f"{runtime_dir}/sockets") == []


def test_a_relative_socket_survives_a_chdir(start, tree, quiet, runtime_dir, monkeypatch):
    daemon = start()
    monkeypatch.chdir(runtime_dir)
    relative = f"ipc://{os.path.basename(daemon.endpoint)}"
    with feedline.Loader("r", endpoint=relative, timeout=20) as loader:
        monkeypatch.chdir(tree)
        daemon.stop()
        daemon.start()
        assert stream(loader, 10) == quiet[:10]


@pytest.mark.parametrize("shut", ["socket", "folder"])
def test_a_refused_permission_is_named(start, runtime_dir, shut):
    os.mkdir(folder := f"{runtime_dir}/guarded")
    daemon = start(bind=f"ipc://{folder}/s")
    # Root is subject to permissions too once it lacks these capabilities.
    prefix = ["setpriv", "--bounding-set=-dac_override,-dac_read_search"] * (os.geteuid() == 0)
    if prefix and (not shutil.which("setpriv") or subprocess.run([*prefix, "true"]).returncode):
        pytest.skip("cannot drop root's capabilities")
    environment = child_environment()
    os.chmod(f"{folder}/s" if shut == "socket" else folder, 0o400)
    try:
        for command in ([PROGRAM, "stats"], [sys.executable, "-c", TRAINER, "60"]):
            done = subprocess.run(
                [*prefix, *command, daemon.endpoint],
                capture_output=True,
                text=True,
                env=environment,
            )
            assert f"{daemon.endpoint}: permission denied" in done.stdout + done.stderr
    finally:
        os.chmod(folder, 0o700)
