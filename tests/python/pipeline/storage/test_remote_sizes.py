"""The sizes that aspect groups need, from remote images."""

import json

import pytest

from remote_fixtures import noise_samples, run_epoch
from support import run, small_recipe

GROUPED = {"shuffle": True, "aspect_groups": 4, "group": 2}


@pytest.mark.parametrize("path", ["shards/{000..003}.tar", "list.csv", "tree.zip"])
def test_the_order_and_fingerprint_are_the_local_ones(site, web, path):
    content = small_recipe(sampler=GROUPED)
    assert run_epoch(f"{web.url}/{path}", content) == run_epoch(f"{site}/{path}", content)


def test_only_the_start_of_a_large_file_is_fetched(site, web, tmp_path):
    (site / "photos").mkdir()
    for index, (file, _) in enumerate(noise_samples(3, 900)):
        (site / f"photos/{index}.jpg").write_bytes(file)
    (tmp_path / "list.txt").write_text("0.jpg 0\n1.jpg 0\n2.jpg 1\n")
    content = json.dumps(small_recipe(sampler=GROUPED, source={"root": f"{web.url}/photos"}))
    done = run("index", "-", "--data", tmp_path / "list.txt", "-o", tmp_path / "out", input=content)
    assert done.returncode == 0, done.stderr
    assert 0 < web.body_bytes < 3 * len(file) / 4
