"""A Ray cluster on this host that keeps to loopback and to a folder of its own."""

import contextlib
import ctypes
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

from support import child_environment

# Or Ray finds its address by a route to a public resolver. It reads this when it is imported.
os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"

from ray._private import ray_constants

assert not ray_constants.ENABLE_RAY_CLUSTER, "import ray_cluster before ray"

CLONE_NEWNET = 0x40000000


@contextlib.contextmanager
def only_loopback():
    """Moves this thread, and all that it starts, to a network namespace with no way out.

    PyTorch's rendezvous, and Ray at any address but 127.0.0.1, listen on every interface.
    """
    libc = ctypes.CDLL(None, use_errno=True)
    with open("/proc/thread-self/ns/net") as outside:
        if libc.unshare(CLONE_NEWNET) != 0:
            pytest.skip("making a network namespace needs root; run the tests under `unshare -r`")
        try:
            subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
            yield
        finally:
            assert libc.setns(outside.fileno(), CLONE_NEWNET) == 0, os.strerror(ctypes.get_errno())


@contextlib.contextmanager
def private_home():
    """A folder for all that Ray and its workers write; short, as the paths of sockets must be."""
    home = Path(tempfile.mkdtemp(prefix="fl-", dir="/tmp"))
    # Without this file Ray asks the clouds' metadata services, even with usage statistics off.
    (home / "ray_bootstrap_config.yaml").write_text("{}")
    environment = child_environment(
        HOME=str(home),
        TMPDIR=str(home),
        RAY_USAGE_STATS_ENABLED="0",
        RAY_USAGE_STATS_REPORT_URL="nowhere",  # or Ray reports that they are off
        RES_OPTIONS="attempts:0",  # no DNS, which PyTorch asks for its peers' names
        GLOO_SOCKET_IFNAME="lo",
    )
    with pytest.MonkeyPatch.context() as patch:
        for name, value in environment.items():
            patch.setenv(name, value)
        patch.setattr(tempfile, "tempdir", str(home))
        try:
            yield home
        finally:
            shutil.rmtree(home, ignore_errors=True)


def add_node(cluster, address, folder, **options):
    """Its workers start in `folder`, so that a relative path is another place on each node."""
    folder.mkdir(exist_ok=True)
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        return cluster.add_node(node_ip_address=address, include_dashboard=False, **options)
