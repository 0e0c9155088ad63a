"""Runs the code blocks of the README and of docs/guide, as a reader would.

A page's blocks run in order, in one folder and one Python namespace. guide_data.py fills the
folder first.

- A block whose first line is `# NAME.yaml` or `# NAME.py` is saved under that name.
- Python and shell blocks are run. `print(x)  # TEXT` must print TEXT the first time.
- `<!-- integration: REASON -->` above a block leaves it to tests/integration.
- `<!-- not run: REASON -->` marks a block that no test machine can run. Its syntax is checked.
"""

import contextlib
import os
import re
import signal
import subprocess
import sys
import warnings
from pathlib import Path
from typing import NamedTuple

import feedline
from docs import guide_data
from support import PROGRAM, ROOT, child_environment

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs/guide").glob("*.md"))]
BLOCK = re.compile(r"^(?:<!-- (not run|integration): .+ -->\n)?```(\w*)\n((?:.*\n)*?)```$", re.M)


class Block(NamedTuple):
    mark: str | None
    language: str
    code: str
    line: int  # of the code's start in its page

    @property
    def file_name(self):
        match = re.match(r"# (\S+\.(?:yaml|py))\n", self.code)
        return match and match[1]


def blocks_of(page):
    text = page.read_text()
    return [
        Block(*match.groups(), line=text.count("\n", 0, match.start(3)) + 1)
        for match in BLOCK.finditer(text)
    ]


def pages_with(mark):
    return [page for page in PAGES if any(block.mark == mark for block in blocks_of(page))]


def compile_block(page, block):
    """Tracebacks then give the page's own lines."""
    return compile("\n" * (block.line - 1) + block.code, page, "exec")


def run_python(page, block, names):
    printed = {}

    def record(*values):
        printed.setdefault(sys._getframe(1).f_lineno, " ".join(map(str, values)))

    names["print"] = record
    exec(compile_block(page, block), names)
    for number, line in enumerate(block.code.splitlines(), block.line):
        if line.lstrip().startswith("print("):
            assert number in printed, f"{page}:{number} was never reached"
            if promised := line.partition(")  # ")[2]:
                assert printed[number] == promised, f"{page}:{number} printed {printed[number]}"


def run_shell(page, block, cleanup):
    """What the block leaves running in the background lasts until the end of the page."""
    path = os.pathsep.join([str(PROGRAM.parent), str(Path(sys.executable).parent), os.defpath])
    log = Path(f"line-{block.line}.log")
    with log.open("w") as output:
        shell = subprocess.Popen(
            ["bash", "-euo", "pipefail", "-c", block.code],
            env=child_environment(PATH=path),
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
    cleanup.callback(end_group, shell.pid)
    assert shell.wait() == 0, f"{page}:{block.line} failed:\n{log.read_text()}"


def end_group(leader):
    with contextlib.suppress(ProcessLookupError):
        os.killpg(leader, signal.SIGTERM)


def close_loaders(names):
    for value in names.values():
        if isinstance(value, feedline.Loader):
            value.close()
    names.clear()


def write_data(page):
    getattr(guide_data, page.stem.replace("-", "_").lower())()


def run_blocks(page, integration=False):
    marks = (None, "integration") if integration else (None,)
    blocks = [block for block in blocks_of(page) if block.mark in marks]
    names = {"__name__": "guide"}
    with contextlib.ExitStack() as cleanup, warnings.catch_warnings():
        warnings.simplefilter("error", feedline.DatasetWarning)
        cleanup.callback(close_loaders, names)
        for block in blocks:
            if block.file_name:
                Path(block.file_name).write_text(block.code)
            if block.language == "python":
                run_python(page, block, names)
            elif block.language == "sh":
                run_shell(page, block, cleanup)
