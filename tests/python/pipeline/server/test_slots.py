"""The memory of batches is reused, whatever their sizes."""

import contextlib
from pathlib import Path
from statistics import median

import numpy as np
import psutil
from PIL import Image

import feedline
from support import computed, recipe, stream, wait_until


def slot_files():
    """The inodes of the slots that this process's daemon has mapped."""
    maps = [
        Path(f"/proc/{child.pid}/maps").read_text() for child in psutil.Process().children(True)
    ]
    return {
        line.split()[4] for text in maps for line in text.splitlines() if "feedline-slot" in line
    }


def mapped_here():
    """The address and the inode of each mapping of a batch."""
    lines = [line.split() for line in Path("/proc/self/maps").read_text().splitlines()]
    return {
        (line[0], line[4]) for line in lines if line[1] == "rw-p" and "feedline-slot" in line[-2]
    }


def test_each_trainer_keeps_mappings_of_its_own_few_slots(start):
    endpoint, others = start().endpoint, mapped_here()
    options = {"endpoint": endpoint, "world_size": 4, "batch_size": 2, "prefetch": 1}
    with contextlib.ExitStack() as stack:
        loaders = [stack.enter_context(feedline.Loader("r", rank=r, **options)) for r in range(4)]
        seen = [mapped_here() - others for _ in range(8) for _ in zip(*loaders, strict=True)]
    assert median(map(len, seen)) > 4 * 2  # more than the batches in use and prefetched
    assert median(len(each) - len({inode for _, inode in each}) for each in seen) == 0
    assert mapped_here() <= others


def test_a_paused_trainer_lets_go_of_the_slots_that_it_does_not_use(start, quiet):
    others = mapped_here()
    with feedline.Loader("r", endpoint=start().endpoint, prefetch=1) as loader:
        assert stream(loader, 10) == quiet[:10]
        assert len(mapped_here() - others) > 1
        wait_until(lambda: len(mapped_here() - others) == 1)  # the prefetched batch
        assert stream(loader, 5) == quiet[10:15]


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
