"""The examples in the tables of docs/reference/masks.md and of the segmentation guide work."""

import re
from pathlib import Path

import pytest

from masks import LABELS, save, save_image
from support import ROOT, run

REFERENCE = (ROOT / "docs/reference/masks.md").read_text()
GUIDE = (ROOT / "docs/guide/segmentation.md").read_text()


@pytest.fixture(autouse=True)
def within_tmp_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    ("image", "mask", "source"),
    re.findall(r"^\| `(.*)` \| `(.*)` \| `(.*)` \|", REFERENCE, re.MULTILINE),
)
def test_a_way_to_find_masks(image, mask, source):
    save_image(Path(image))
    save(Path(mask), LABELS)
    done = run("check", "-", "--files", input=f"source: {source}\nstages: [decode, batch]")
    assert (done.returncode, "1 of 1 files decode" in done.stdout) == (0, True), done.stderr
    assert re.search(r"^ +2 +2 +1 ", done.stdout, re.MULTILINE)


def test_the_tables_are_valid():
    Path("label_colors.txt").write_text("0 0 0 Void\n")
    lines = set(re.findall(r"`(mask_(?:labels|threshold): [^`]*)`", GUIDE + REFERENCE))
    assert lines
    for line in lines:
        done = run("check", "-", input=f"{line}\nstages: [decode, batch]")
        assert done.returncode == 0, done.stderr
