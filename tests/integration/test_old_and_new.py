"""A release's own client and daemon, built from its commit, each with today's other half."""

import io
import itertools
import json
import os
import subprocess
import sys
import tarfile

import pytest

import conftest
import feedline
from docs.guide_data import write_labelled_shards
from public_names import assert_kept, observe_monitoring
from support import BUILD, PACKAGE, PROGRAM, ROOT, child_environment, run

runtime_dir, serve, tree = conftest.runtime_dir, conftest.serve, conftest.tree

# What a release needs to build, and today's code does not, belongs in packages.txt of this folder.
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


@pytest.mark.timeout(900)
def test_the_release_s_c_example_runs_with_either_library_and_either_daemon(old, tree, tmp_path):
    old_build, program = old.parents[1], tmp_path / "count_labels"
    source = old_build.parent / "clients/examples/count_labels.c"
    flags = [f"-I{old_build}/include", f"-L{old_build}", "-lfeedline"]
    subprocess.run(["cc", source, *flags, "-o", program], check=True)
    for library, daemon in itertools.product([old_build, BUILD], repeat=2):
        environment = {**os.environ, "LD_LIBRARY_PATH": library, "PATH": daemon}
        counts = run("imagenet-eval", tree, program=program, env=environment)
        assert counts.stdout.splitlines() == [f"10 class{n}" for n in range(4)], counts.stderr


@pytest.mark.timeout(900)
def test_the_release_s_routes_statistics_and_metrics_are_kept(old, serve, tree):
    arguments = ("imagenet-eval", "--data", tree, "--http", "127.0.0.1:0")
    then = observe_monitoring(serve(*arguments, program=old / "feedline"), "imagenet-eval")
    assert_kept(then, observe_monitoring(serve(*arguments), "imagenet-eval"))


@pytest.mark.timeout(900)
def test_the_release_s_shard_indexes_are_used_and_not_written_again(old, tmp_path):
    write_labelled_shards(tmp_path / "shards")
    for shard in tmp_path.glob("shards/*"):  # an index as recent as its shard is not trusted
        os.utime(shard, (1000, 1000))
    data = tmp_path / "shards/*.tar"

    def indexes_after(program, folder):
        arguments = ("imagenet-eval", "--data", data, f"--set=source.index_cache={folder}")
        assert run("check", *arguments, program=program).returncode == 0
        return {path.name: path.stat().st_ino for path in folder.glob("*.index")}

    stored = indexes_after(old / "feedline", tmp_path / "cache")
    assert len(stored) == 4
    assert indexes_after(PROGRAM, tmp_path / "cache") == stored
    assert indexes_after(PROGRAM, tmp_path / "empty").keys() == stored.keys()
