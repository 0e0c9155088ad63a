import contextlib
import os
import shutil
import signal
import tempfile
from pathlib import Path

import pytest

import feedline
from support import BUILD, SHARED, Daemon, stream, write_tree
from workloads import OBJECT_RECIPES, workload_named

LAUNCHER_VARIABLES = (
    "RANK",
    "LOCAL_RANK",
    "WORLD_SIZE",
    "MASTER_",
    "PADDLE_TRAINER",
    "SLURM_",
    "LOCAL_WORLD_SIZE",
    "OMPI_",
    "PMI",
    "FEEDLINE_",
)
CACHE_SIZE = "FEEDLINE_INDEX_CACHE_SIZE"  # scripts/test sets it for tests that lack cache_home


def _forbid_skip_for_shared_data(report):
    """With ../shared there, such a skip means a wrong path, and a test that would never run."""
    is_plain_skip = report.skipped and isinstance(report.longrepr, tuple)
    if is_plain_skip and "../shared" in report.longrepr[2] and SHARED.is_dir():
        report.outcome = "failed"
        report.longrepr = f"{report.longrepr[2]}, although {SHARED} exists"
    return report


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    return _forbid_skip_for_shared_data((yield))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return _forbid_skip_for_shared_data((yield))


@pytest.fixture(autouse=True)
def runtime_dir(monkeypatch):
    """A folder of the test's own for sockets; short, as their paths must be."""
    for name in list(os.environ):
        if name.startswith(LAUNCHER_VARIABLES) and name != CACHE_SIZE:
            monkeypatch.delenv(name)
    folder = tempfile.mkdtemp(prefix="fl-", dir="/tmp")
    monkeypatch.setenv("FEEDLINE_RUNTIME_DIR", folder)
    yield folder
    shutil.rmtree(folder)


@pytest.fixture(scope="session", autouse=True)
def _cache_of_shared_fixtures(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(autouse=True)
def cache_home(monkeypatch):
    """An empty cache of the test's own, so that it finds no indexes and leaves none behind."""
    with tempfile.TemporaryDirectory(prefix="fl-cache-", ignore_cleanup_errors=True) as folder:
        monkeypatch.setenv("XDG_CACHE_HOME", folder)
        monkeypatch.delenv(CACHE_SIZE, raising=False)
        yield Path(folder)


@pytest.fixture(scope="session")
def tree(tmp_path_factory):
    """40 JPEG files of differing sizes and chroma sampling, in 4 class folders."""
    return write_tree(tmp_path_factory.mktemp("tree"), 40)


@pytest.fixture(scope="session")
def thumbnails(tmp_path_factory):
    """Likewise, just large enough for a seek index, so that a packet prefers them to small rows."""
    return write_tree(tmp_path_factory.mktemp("thumbnails"), 40, sides=(64, 72))


@pytest.fixture(scope="session")
def annotated(tmp_path_factory):
    """The COCO file of 40 JPEG files with boxes, masks and keypoints."""
    from painted_objects import write_painted  # which imports torch

    return write_painted(tmp_path_factory.mktemp("annotated"), 40, suffix="jpg").path


@pytest.fixture(scope="session", params=["labels", *OBJECT_RECIPES])
def workload(request):
    """Class labels, mosaics, and then padded batches. A test may name others, or a preset."""
    return workload_named(request.param, request)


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


@pytest.fixture
def start(serve, tree):
    """Starts a daemon that serves imagenet-train on the tree as "r", in batches of 8."""
    usual = ("r=imagenet-train", "--data", tree, "--set", "batch.size=8")
    return lambda *more, **options: serve(*usual, *more, **options)


@pytest.fixture(scope="session")
def quiet(tree):
    """The digests of that recipe's first 100 batches, when nothing goes wrong."""
    with feedline.Loader("imagenet-train", data=tree, batch_size=8, rank=0, world_size=1) as loader:
        return stream(loader, 100)


@pytest.fixture
def hang(tmp_path):
    """For the daemons started within it, reads under a folder hang once it is left."""

    @contextlib.contextmanager
    def context(folder):
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("LD_PRELOAD", str(BUILD / "tests/libslow_storage.so"))
            patch.setenv("SLOW_STORAGE_MS", "600000")
            patch.setenv("SLOW_STORAGE_UNDER", str(folder))
            patch.setenv("SLOW_STORAGE_AFTER", str(tmp_path / "hanging"))
            yield
        (tmp_path / "hanging").touch()

    return context
