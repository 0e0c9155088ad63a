"""The guides' code runs and prints what they say. guides.py explains how a page is run."""

import re
import runpy
import subprocess

import pytest

from docs.guides import BLOCK, PAGES, blocks_of, compile_block, pages_with, run_blocks, write_data
from remote_fixtures import _isolated  # noqa: F401
from support import ROOT


@pytest.mark.parametrize("page", pages_with(mark=None), ids=lambda page: page.stem)
def test_the_code_runs(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_data(page)
    run_blocks(page)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_no_code_escapes_the_tests(page):
    assert not re.search(r"^ *```|^$\n {4}\S|<!--", BLOCK.sub("", page.read_text()), re.M)
    for block in blocks_of(page):
        if block.language == "python":
            compile_block(page, block)
        elif block.language == "sh":
            subprocess.run(["bash", "-n", "-c", block.code], check=True)
        elif block.language == "yaml":  # test_known_datasets.py runs that page's
            assert block.file_name or page.stem == "known-datasets", f"line {block.line}"
        else:
            assert block.language == "text", f"line {block.line}"


def test_the_readme_names_the_presets_that_exist():
    tasks = (ROOT / "README.md").read_text().partition("\n## Tasks\n")[2].partition("\n## ")[0]
    presets = {path.stem for path in (ROOT / "configs").glob("*.yaml")}
    demos = {"resize-warp-flatten"}
    rows = [line for line in tasks.splitlines() if line.startswith("|")]
    assert set(re.findall(r"`([^`]+)`", "".join(rows))) == presets - demos


def test_the_chart_shows_the_figures_of_the_performance_page():
    script = runpy.run_path(ROOT / "scripts/draw_readme_images.py")
    remedy = "run: python scripts/draw_readme_images.py chart"
    assert script["CHART"].read_text() == script["chart"](script["read_bars"]()), remedy
