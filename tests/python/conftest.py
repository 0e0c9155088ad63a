import os
import shutil
import signal
import tempfile

import pytest

from support import SHARED, Daemon, write_tree

LAUNCHER_VARIABLES = ("RANK", "WORLD_SIZE", "PADDLE_TRAINER", "SLURM_", "FEEDLINE_")


@pytest.fixture(autouse=True)
def runtime_dir(monkeypatch):
    """A folder of the test's own for sockets; short, as their paths must be."""
    for name in list(os.environ):
        if name.startswith(LAUNCHER_VARIABLES):
            monkeypatch.delenv(name)
    folder = tempfile.mkdtemp(prefix="fl-", dir="/tmp")
    monkeypatch.setenv("FEEDLINE_RUNTIME_DIR", folder)
    yield folder
    shutil.rmtree(folder)


@pytest.fixture(scope="session")
def tree(tmp_path_factory):
    """40 JPEG files of differing sizes and chroma sampling, in 4 class folders."""
    return write_tree(tmp_path_factory.mktemp("tree"), 40)


@pytest.fixture(scope="session")
def photos():
    if not (SHARED / "photos").is_dir():
        pytest.skip("../shared/photos is absent")
    return SHARED / "photos"


@pytest.fixture(params=["tree", "photos"])
def dataset(request):
    """The drawn tree, and then real photographs if they are there."""
    return request.getfixturevalue(request.param)


@pytest.fixture
def serve(tmp_path):
    """Starts `feedline serve` with the given arguments, and ends it after the test."""
    daemons = []

    def start(*arguments, **options):
        daemons.append(Daemon(arguments, tmp_path / f"daemon-{len(daemons)}.log", **options))
        return daemons[-1]

    yield start
    for daemon in daemons:
        daemon.stop(signal.SIGKILL)
