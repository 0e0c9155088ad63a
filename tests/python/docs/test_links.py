"""Every link, anchor, page and source file that the manual names exists, and every page can be
found."""

import functools
import re
import subprocess
from pathlib import Path

import pytest

from support import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
SOURCE_FOLDERS = ("clients", "configs", "kernels", "pipeline", "scripts", "stages", "tests")


def prose(page):
    return re.sub(r"^```.*?^```$", "", page.read_text(), flags=re.M | re.S)


@functools.cache
def anchors(page):
    """As GitHub makes them from headings."""
    found = []
    for heading in re.findall(r"^#+ (.*)", prose(page), re.M):
        found.append(re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-"))
    repeats = [found[:place].count(name) for place, name in enumerate(found)]
    return {f"{name}-{n}" if n else name for name, n in zip(found, repeats, strict=True)}


def links(page):
    """The file and the anchor of each link that stays within the project."""
    text = re.sub(r"`[^`\n]*`", "", prose(page))
    for pair in re.findall(r'\]\(([^)\s]+)\)|<img src="([^"]+)"', text):
        path, _, anchor = "".join(pair).partition("#")
        if "://" not in path:
            yield (page.parent / path).resolve() if path else page, anchor


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_somewhere(page):
    broken = [
        f"{target}#{anchor}"
        for target, anchor in links(page)
        if not target.exists() or (anchor and anchor not in anchors(target))
    ]
    assert broken == []


def test_the_readme_lists_every_page():
    assert set(PAGES[1:]) - {target for target, _ in links(PAGES[0])} == set()


def test_every_image_is_shown():
    shown = {target for page in PAGES for target, _ in links(page)}
    assert set((ROOT / "docs/images").iterdir()) - shown == set()


def test_the_pages_that_the_source_names_exist():
    pattern = r"docs/(\w+/)?[\w-]+\.md"
    command = ["grep", "-rIoP", pattern, "pyproject.toml", *SOURCE_FOLDERS]
    found = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=True).stdout
    lines = found.splitlines()
    assert [line for line in lines if not Path(ROOT, line.rpartition(":")[2]).exists()] == []


def named_in_the_manual(pattern):
    """Each code span that matches, with its page."""
    spans = ((page, span) for page in PAGES for span in re.findall(r"`([^`\n]+)`", prose(page)))
    return {(page.name, span) for page, span in spans if re.fullmatch(pattern, span)}


def test_the_source_files_that_the_manual_names_exist():
    """A page may leave out a path's first folders."""
    paths = [path.as_posix() for folder in SOURCE_FOLDERS for path in (ROOT / folder).rglob("*")]
    named = named_in_the_manual(rf"({'|'.join(SOURCE_FOLDERS)})/[\w/.-]+|[\w/]+\.(c|h|cu|py)")
    assert named
    missing = {
        (page, name)
        for page, name in named
        if not any(path.endswith("/" + name.rstrip("/")) for path in paths)
    }
    assert missing == set()


def test_the_internal_names_that_the_manual_uses_exist():
    command = ["grep", "-rIohP", r"\b(fl|FL)_\w+", "clients", "kernels", "pipeline", "stages"]
    found = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=True).stdout
    known = {*found.split(), "fl_stage_NAME"}
    named = named_in_the_manual(r"(fl|FL)_\w+")
    assert named
    assert {(page, name) for page, name in named if name not in known} == set()
