"""The memory of batches is reused, whatever their sizes."""

from pathlib import Path

import numpy as np
import psutil
from PIL import Image

import feedline
from support import computed, recipe, wait_until


def slot_files():
    """The inodes of the slots that this process's daemon has mapped."""
    maps = [
        Path(f"/proc/{child.pid}/maps").read_text() for child in psutil.Process().children(True)
    ]
    return {
        line.split()[4] for text in maps for line in text.splitlines() if "feedline-slot" in line
    }


def test_slots_are_reused_when_every_batch_is_larger_than_the_last(tmp_path):
    (tmp_path / "class").mkdir()
    for number in range(60):
        Image.new("RGB", (100 + number, 100), (number,) * 3).save(
            tmp_path / f"class/{number:02}.png"
        )
    content = recipe(batch={"size": 1}, sampler={"shuffle": False})
    others, made = slot_files(), set()
    with feedline.Loader(content, data=tmp_path, prefetch=2) as loader:
        for number, (images, _) in enumerate(loader):
            assert np.array_equal(images, np.full((1, 3, 100, 100 + number), number))
            made |= slot_files() - others
    assert 1 <= len(made) <= 10  # one for each batch if they were replaced


def test_small_batches_of_large_rows_are_not_prefetched_by_the_hundred_rows(tmp_path):
    (tmp_path / "class").mkdir()
    for number in range(64):
        Image.new("RGB", (8, 8)).save(tmp_path / f"class/{number}.png")
    content = recipe({"resize": {"size": [3000, 3000]}}, "normalize", batch={"size": 1})
    with feedline.Loader(content, data=tmp_path, memory="16G") as loader:
        batches = iter(loader)
        next(batches)
        wait_until(lambda: computed(loader) >= 5)  # four of 108 MB fit in 512 MiB
        assert loader.stats()["slots"] <= 6
