"""A field's folder of partners may lie on a server, with its images or apart from them."""

import pytest

from remote_fixtures import run_epoch
from support import small_recipe


def run_pairs(data, folder):
    field = {"type": "mask", "folder": folder, "suffix": ".png"}
    content = small_recipe(source={"fields": {"regions": field}}, on_bad_sample="fail")
    return run_epoch(data, content, fields=("images", "regions"))


@pytest.fixture
def local(site):
    return run_pairs(site / "tree", site / "masks")


def test_a_folder_on_s3_is_listed(s3, local):
    assert run_pairs("s3://data/tree", "s3://data/masks") == local


def test_a_folder_over_http_needs_no_listing(site, web, local):
    assert run_pairs(site / "tree", f"{web.url}/masks") == local
