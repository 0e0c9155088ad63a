"""The batches that each release from 0.2.0 on recorded, and the files that it stored for them.

A cache that cannot be read is rebuilt without a word. So each test takes away what a rebuild needs.
"""

import contextlib
import shutil
import subprocess
from pathlib import Path

import pyarrow.parquet as pq
import pytest

from public_names import assert_kept
from recording import RELEASES, recorded
from release_files import (
    REMOTE,
    SMALLEST_CACHE,
    WITH_SEEK_INDEXES,
    describe,
    listing_of,
    next_batches,
    observe_remote_monitoring,
    open_loader,
    over_http,
    preset_options,
    recipes_of,
    serving_site,
)

ARCHIVES = sorted(RELEASES.glob("*/files.tar.xz"))


@pytest.fixture(params=ARCHIVES, ids=lambda path: path.parent.name)
def release(request, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    subprocess.run(["tar", "--extract", "--file", request.param], check=True)
    return request.param.parent


def check_batches(loader, facts, where):
    """The state resumes with the recorded batches, and their addresses give them again."""
    loader.load_state_dict(facts["state"])
    assert next_batches(loader, len(facts["batches"])) == facts["batches"], where
    address, fields = next(iter(facts["batches"].items()))
    assert describe(loader.batch(address)) == fields, where
    assert_kept(facts["schema"], loader.schema, where)
    assert loader.classes == facts["classes"], where


def test_presets_give_the_recorded_batches(release):
    for name, facts in recorded(release, "presets").items():
        with open_loader(name, facts["schema"], **preset_options(name)) as loader:
            check_batches(loader, facts, name)


def test_recipes_give_the_recorded_batches(release):
    for name, facts in recorded(release, "batches").items():
        with open_loader(recipes_of(release)[name], facts["schema"]) as loader:
            check_batches(loader, facts, name)


def test_saved_listings_give_them_without_listing_again(release, monkeypatch):
    for pattern in ("coco.json", "list.csv", "yolo/**/*.txt", "yolo/data.yaml", "voc/*/*.xml"):
        for path in Path().glob(pattern):
            path.unlink()
    for folder in ("photos", "bands", "arrays", "formats"):
        shutil.copytree(f"{folder}/disc", f"{folder}/added")
    monkeypatch.setenv("FEEDLINE_PYTHON", "false")  # which leaves no way to open a table
    for name, facts in recorded(release, "batches").items():
        recipe = recipes_of(release)[name]
        overrides = {
            "source.path": listing_of(recipe),
            "source.parts": None,
            "source.format": "auto",
        }
        with open_loader(recipe, facts["schema"], overrides=overrides) as loader:
            check_batches(loader, facts, name)


def test_stored_seek_indexes_are_used(release):
    name = "imagenet-train"
    facts = recorded(release, "presets")[name]
    options = preset_options(name) | {"overrides": WITH_SEEK_INDEXES}
    with open_loader(name, facts["schema"], **options) as loader:
        loader.batch(f"s0-e0-p0-n{loader.num_samples}")  # each file once, with no prefetching
        assert loader.stats()["recipes"][0]["index_cache_hits"] == loader.num_samples
        check_batches(loader, facts, name)


@contextlib.contextmanager
def without_images():
    """Meanwhile the shards, and the tables' columns of images, are all zeros."""
    originals = {
        path: path.read_bytes() for path in (*Path().glob("*.parquet"), *Path("shards").iterdir())
    }
    for path, content in originals.items():
        start, size = 0, len(content)
        if path.suffix == ".parquet":
            column = pq.read_metadata(path).row_group(0).column(0)
            start, size = column.dictionary_page_offset, column.total_compressed_size
        path.write_bytes(content[:start] + bytes(size) + content[start + size :])
    yield
    for path, content in originals.items():
        path.write_bytes(content)


@pytest.mark.parametrize("name", REMOTE)
def test_stored_indexes_of_shards_and_tables_are_used(release, name):
    facts = recorded(release, "batches")[name]
    with serving_site():
        with without_images():
            loader = open_loader(
                recipes_of(release)[name], facts["schema"], overrides=over_http(name, 0)
            )
        with loader:
            check_batches(loader, facts, name)


def test_the_stored_disk_cache_is_used(release):
    name = "shards_window"
    facts = recorded(release, "batches")[name]
    recipe, overrides = recipes_of(release)[name], over_http(name, SMALLEST_CACHE)
    with (
        serving_site(),
        without_images(),
        open_loader(recipe, facts["schema"], overrides=overrides) as loader,
    ):
        check_batches(loader, facts, name)
        assert loader.stats()["recipes"][0]["storage"]["cache_misses"] == 0


def test_no_route_statistic_or_metric_is_lost(release):
    now = observe_remote_monitoring(recipes_of(release)["shards_window"])
    assert_kept(recorded(release, "monitoring"), now)
