"""P x K batches."""

import json
from collections import Counter

import numpy as np
import pytest
from PIL import Image

import feedline
from support import epoch, recipe, run

CLASS_SIZES = [9, 3, 30, 1, 6, 2, 9, 6]
LABELS = np.repeat(np.arange(len(CLASS_SIZES)), CLASS_SIZES)
FIELDS = ("labels", "indices")


def write_list(folder, labels, bad=()):
    Image.new("L", (2, 2)).save(folder / "good.png")
    for index in range(len(labels)):
        file = b"" if index in bad else (folder / "good.png").read_bytes()
        (folder / f"{index}.png").write_bytes(file)
    rows = (f"{index}.png {label}\n" for index, label in enumerate(labels))
    (folder / "list.txt").write_text("".join(rows))
    return folder / "list.txt"


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return write_list(tmp_path_factory.mktemp("classes"), LABELS)


def p_by_k(size=12, **options):
    sampler = {"shuffle": True, "per_class": 3, "group": 12} | options
    return recipe(sampler=sampler, batch={"size": size})


def test_a_batch_has_k_different_samples_of_p_different_classes(data):
    classes, seen, together = Counter(), set(), set()
    with feedline.Loader(p_by_k(), data=data, fields=FIELDS) as loader:
        assert len(loader) == 6
        for _ in range(25):
            used = []
            for labels, indices in loader:
                chosen = labels[::3].tolist()
                assert np.array_equal(labels, np.repeat(chosen, 3))
                assert len(set(chosen)) == 4
                assert len(set(indices)) == sum(min(CLASS_SIZES[label], 3) for label in chosen)
                classes.update(chosen)
                together.add(frozenset(chosen))
                used += indices.tolist()
            assert len({i for i in used if LABELS[i] in (0, 2, 6)}) == 27
            seen |= set(used)
    assert set(classes.values()) == {75}
    assert len(together) > 50
    assert len(seen) == len(LABELS)


def test_ranks_take_whole_classes_of_one_order(data):
    order = epoch(p_by_k(), data, ["indices"]).reshape(-1, 6)
    for rank in (0, 4):
        own = epoch(p_by_k(6), data, ["indices"], rank=rank, world_size=5)
        assert own.tolist() == order[rank::5].ravel().tolist() + [-1] * (rank == 4)


def test_a_replacement_keeps_the_class_and_unlabelled_samples_are_left_out(tmp_path):
    bad = {0, 1, 2, 9, 10, 43}
    data = write_list(tmp_path, [*LABELS, -100], bad)
    with pytest.warns(match="1 of 67 have none"):
        loader = feedline.Loader(p_by_k(), data=data, fields=FIELDS)
    with loader:
        for labels, indices in (batch for _ in range(5) for batch in loader):
            assert np.array_equal(labels, np.repeat(labels[::3], 3))
            assert not set(indices) & {*bad, len(LABELS)}


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (p_by_k(4), "batch size, 4, must be a multiple of sampler.per_class, 3"),
        (p_by_k(24), "set sampler.group to 24"),
        (p_by_k(group=32), "sampler.per_class, 3, must divide sampler.group, 32"),
        (p_by_k(group=36), "each of 12 classes, but the samples have only 8"),
        (p_by_k(shuffle=False), "needs shuffle: true"),
        (p_by_k(balance=True), "sampler.per_class and sampler.balance both"),
        (p_by_k(repeats=2), "sampler.per_class and sampler.repeats both"),
        (p_by_k(window=1 << 20), "sampler.per_class and sampler.window both"),
    ],
)
def test_mistakes_are_refused(data, content, words):
    assert words in run("check", "-", "--data", data, input=json.dumps(content)).stderr
