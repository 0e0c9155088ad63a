"""Seek indexes change no byte and no verdict, whether they are on, off or full."""

import shutil

import pytest

import feedline
from support import ALL_FIELDS, SHARED, recipe, stream, write_tree

EPOCHS = 3
CROPS = recipe({"random_resized_crop": {"size": 48}}, on_bad_sample="blank")


def damage(path, share):
    data = bytearray(path.read_bytes())
    at = int(share * len(data))
    data[at : at + 2] = b"\xff\xd9"
    path.write_bytes(data)


@pytest.fixture
def damaged(tmp_path):
    """Whether a damaged file is bad depends on how far down its crop reaches."""
    for number, path in enumerate(sorted(write_tree(tmp_path, 24).rglob("*.jpg"))):
        if number % 2:
            damage(path, 0.5 + number / 50)
    return tmp_path


@pytest.fixture
def odd(tmp_path):
    if not (SHARED / "odd").is_dir():
        pytest.skip("../shared/odd is absent")
    (tmp_path / "class").mkdir()
    for path in (SHARED / "odd").glob("*.jpg"):
        shutil.copy(path, tmp_path / "class")
    return tmp_path


def some_epochs(data, **options):
    with feedline.Loader(CROPS, data=data, fields=ALL_FIELDS, **options) as loader:
        return stream(loader, EPOCHS * len(loader)), loader.stats()


def hits(stats):
    return stats["recipes"][0]["index_hits"]


@pytest.mark.parametrize("name", ["tree", "damaged", "photos", "odd"])
def test_every_batch_is_the_same_with_indexes_on_full_and_off(name, request, monkeypatch):
    monkeypatch.setenv("FEEDLINE_INDEX_CACHE_SIZE", "0")
    data = request.getfixturevalue(name)
    with_all, on = some_epochs(data)
    assert hits(on) >= on["index_entries"] > 0

    share = (on["index_bytes"] + 8192) // 2
    with_some, full = some_epochs(data, memory=2 * share)
    assert hits(full) >= full["index_entries"] > 0
    assert full["index_entries"] < on["index_entries"]
    assert full["index_bytes"] <= share == full["slot_budget_bytes"]

    monkeypatch.setenv("FEEDLINE_DISABLE", "index")
    with_none, off = some_epochs(data, memory=2 * share + 2**30)
    assert hits(off) == off["index_entries"] == 0
    assert off["slot_budget_bytes"] == 2 * share + 2**30
    assert with_all == with_some == with_none


def test_only_sound_files_are_indexed(damaged):
    with feedline.Loader(CROPS, data=damaged, fields=["valid"]) as loader:
        blanks = sum((~valid).sum() for _ in range(EPOCHS) for (valid,) in loader)
        assert 0 < blanks < 12 * EPOCHS
        assert loader.stats()["index_entries"] == 12


def test_a_file_that_changed_is_read_as_it_is_now(tmp_path):
    paths = sorted(write_tree(tmp_path, 8, sides=(200, 200)).rglob("*.jpg"))
    with feedline.Loader(CROPS, data=tmp_path, fields=ALL_FIELDS) as loader:
        stream(loader, 2)
        assert loader.stats()["index_entries"] == len(paths)
        for path in paths[:4]:
            damage(path, 0.2)
        for path in paths[5:]:
            shutil.copy(paths[4], path)
        loader.set_epoch(100)  # far beyond what was prefetched
        later = stream(loader, EPOCHS)
    with feedline.Loader(CROPS, data=tmp_path, fields=ALL_FIELDS) as fresh:
        fresh.set_epoch(100)
        assert stream(fresh, EPOCHS) == later
