"""A release's own client and daemon, built from its commit, each with today's other half."""

import io
import json
import subprocess
import sys
import tarfile

import pytest

import conftest
import feedline
from support import PACKAGE, PROGRAM, ROOT, child_environment

runtime_dir, serve, tree = conftest.runtime_dir, conftest.serve, conftest.tree

RELEASES = {"0.1.0": "cc0dc0c"}

# Runs under either package, so it uses only what the oldest release has.
TRAINER = """
import json, sys, feedline
from support import ALL_FIELDS, stream
options = json.loads(sys.argv[1])
if program := options.pop("program", None):
    feedline._library.PROGRAM = program
with feedline.Loader("imagenet-train", batch_size=8, fields=ALL_FIELDS, **options) as loader:
    print(json.dumps([stream(loader, 7), loader.state_dict(), loader.classes, loader.paths[3]]))
"""


@pytest.fixture(scope="module", params=RELEASES)
def old(request, tmp_path_factory):
    """The release's Python package, with its command in it."""
    folder = tmp_path_factory.mktemp("release")
    command = ["git", "-C", ROOT, "archive", RELEASES[request.param]]
    archive = subprocess.run(command, capture_output=True)
    if archive.returncode != 0:
        pytest.skip(f"this checkout lacks the history of release {request.param}")
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as tar:
        tar.extractall(folder, filter="data")
    options = ["-DFEEDLINE_CUDA=OFF", "-DFEEDLINE_TESTS=OFF"]
    subprocess.run(["cmake", "-S", folder, "-B", folder / "build", "-GNinja", *options], check=True)
    subprocess.run(["ninja", "-C", folder / "build", "feedline", "libfeedline"], check=True)
    return folder / "build/python/feedline"


def train(package, **options):
    environment = child_environment(PYTHONPATH=f"{package.parent}:{ROOT / 'tests/python'}")
    command = [sys.executable, "-c", TRAINER, json.dumps(options, default=str)]
    return json.loads(subprocess.check_output(command, env=environment, timeout=120))


@pytest.mark.timeout(900)
@pytest.mark.parametrize("old_half", ["client", "daemon"])
@pytest.mark.parametrize("link", ["private", "shared memory", "tcp"])
def test_the_pair_gives_what_the_release_alone_gives(old, serve, tree, old_half, link):
    expected = train(old, data=tree)
    package, program = (old, PROGRAM) if old_half == "client" else (PACKAGE, old / "feedline")
    overrides = {"pillow": 12} if old_half == "client" else {}
    if link == "private":
        assert train(package, data=tree, program=program, overrides=overrides) == expected
        return
    flags = [f"--set={key}={value}" for key, value in overrides.items()]
    flags += ["--memory", "10M"] * (link == "tcp")  # which leaves no room for leases
    daemon = serve(
        "imagenet-train", "--data", tree, *flags, program=program, bind="tcp://127.0.0.1:*"
    )
    assert train(package, endpoint=daemon.endpoint) == expected


@pytest.mark.timeout(900)
def test_a_field_that_the_old_daemon_lacks_is_refused(old, serve, tree):
    daemon = serve("imagenet-train", "--data", tree, program=old / "feedline")
    with pytest.raises(feedline.Error, match="there is no field 'paths'"):
        feedline.Loader("imagenet-train", endpoint=daemon.endpoint, fields=["images", "paths"])


@pytest.mark.timeout(900)
def test_labels_come_only_from_a_daemon_that_lists_them(old, serve, tree):
    arguments = ("imagenet-train", "--data", tree)
    former = serve(*arguments, program=old / "feedline")
    with feedline.Loader("imagenet-train", endpoint=former.endpoint, batch_size=8) as loader:
        with pytest.raises(feedline.Error, match="cannot list the labels; upgrade it"):
            loader.labels.tolist()
        assert len(loader.peek()[1]) == 8
