"""Runs clang-tidy on every C file of a build, except those that have passed as they are.

    python scripts/tidy.py BUILD CACHE

A pass is remembered as an empty file in CACHE, which checkouts can share. Its name is a hash of
the source, all its headers, its compiler flags, and clang-tidy's program and settings.
"""

import functools
import hashlib
import json
import os
import shutil
import subprocess
import sys
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]


@functools.cache
def file_hash(path: Path) -> bytes:
    return hashlib.sha256(path.read_bytes()).digest()


def inputs_by_source(build: Path) -> dict[Path, list[bytes]]:
    """All that the compiler was given for each C file, without the checkout's own path."""
    inputs = defaultdict(list)
    for entry in json.loads((build / "compile_commands.json").read_text()):
        inputs[Path(entry["file"]).resolve()].append(
            entry["command"].replace(str(ROOT), "").encode()
        )
    # Ninja prints a paragraph for each object: a heading, the source, and then its headers.
    listing = subprocess.check_output(["ninja", "-C", build, "-t", "deps"], text=True)
    for paragraph in sorted(listing.split("\n\n")):
        paths = [build / line.strip() for line in paragraph.splitlines()[1:]]
        if paths and (source := paths[0].resolve()) in inputs:
            inputs[source] += map(file_hash, paths)
    return {source: parts for source, parts in inputs.items() if source.suffix == ".c"}


def main(build: Path, cache: Path) -> int:
    program = Path(shutil.which("clang-tidy") or sys.exit("clang-tidy is not installed"))
    settings = file_hash(program) + file_hash(ROOT / ".clang-tidy")
    cache.mkdir(parents=True, exist_ok=True)

    def passes(source: Path, inputs: list[bytes]) -> bool:
        record = cache / hashlib.sha256(b"".join([settings, *inputs])).hexdigest()
        if not record.exists():
            # One file to a run: clang-tidy 14 misreads va_start in every file after its first.
            command = [str(program), "--quiet", "-p", str(build), str(source)]
            done = subprocess.run(command, capture_output=True, text=True)
            if done.returncode:
                print(done.stdout + done.stderr, flush=True)
                return False
            record.touch()
        return True

    sources = inputs_by_source(build)
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        return list(pool.map(passes, sources, sources.values())).count(False)


if __name__ == "__main__":
    if failures := main(*map(Path, sys.argv[1:])):
        sys.exit(f"clang-tidy has findings in {failures} files")
