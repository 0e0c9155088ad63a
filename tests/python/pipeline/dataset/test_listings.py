"""`feedline index`, and the listing that a run keeps across restarts."""

import shutil

import psutil
import pytest

import feedline
from support import run, stream


@pytest.fixture
def data(tree, tmp_path):
    return shutil.copytree(tree, tmp_path / "data")


def add_image(data):
    image = next(data.glob("*/*"))
    shutil.copy(image, image.with_stem("added"))


def load(data, **options):
    return feedline.Loader("imagenet-train", data=data, batch_size=8, **options)


def test_a_file_added_during_a_run_does_not_disturb_a_restart(data, quiet):
    with load(data, prefetch=1) as loader:
        pid, fingerprint = loader.stats()["pid"], loader.state_dict()["dataset"]
        add_image(data)
        psutil.Process(pid).kill()
        assert stream(loader, 10) == quiet[:10]
        with load(data) as later:
            assert later.state_dict()["dataset"] != fingerprint


def test_a_saved_listing_gives_the_same_batches_from_any_folder(data, tmp_path, quiet):
    done = run("index", "imagenet-train", "--data", "data", "-o", "saved", cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    assert sorted(path.name for path in tmp_path.iterdir()) == ["data", "saved"]
    with load(data) as loader:
        state = loader.state_dict()
    assert state["dataset"] in done.stdout
    add_image(data)
    with load(tmp_path / "saved") as loader:
        loader.load_state_dict(state)
        assert stream(loader, 10) == quiet[:10]


def test_a_damaged_listing_fails_the_batch_and_makes_no_bad_sample(data, tmp_path):
    saved = tmp_path / "saved"
    run("index", "imagenet-train", "--data", data, "-o", saved, check=True)
    content = bytearray(saved.read_bytes())
    content[50] ^= 1
    saved.write_bytes(content)
    with pytest.raises(feedline.Error, match="saved is damaged"), load(saved) as loader:
        next(iter(loader))


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["--data", "data"], "-o FILE"),
        (["-o", "saved"], "names no dataset"),
        (["--data", "data", "-o", "data"], "is not a listing"),
    ],
)
def test_a_wrong_command_is_refused(data, tmp_path, arguments, words):
    done = run("index", "imagenet-train", *arguments, cwd=tmp_path)
    assert done.returncode == 2
    assert words in done.stderr
