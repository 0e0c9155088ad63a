"""source.split and source.limit, and the paths of what a loader delivers."""

import collections
import os
import random
import tarfile
from pathlib import Path

import pytest
import torch
from PIL import Image

import feedline
from support import epoch, link_copies, recipe, run, small_recipe

SIZES = {"cat": 23, "dog": 11, "emu": 1, "fox": 5}
TINY = {"resize": [4, 4]}


@pytest.fixture(scope="module")
def pets(tmp_path_factory):
    """Classes of very different sizes. Each picture is grey, of a level of its own."""
    root, level = tmp_path_factory.mktemp("pets"), 0
    for name, count in SIZES.items():
        (root / name).mkdir()
        for _ in range(count):
            Image.new("L", (4, 4), level).save(root / name / f"{level}.png")
            level += 1
    return root


def members(data, seed=0, **source):
    """The label of each picture, by the level that its pixels show."""
    images, labels = epoch(recipe(TINY, source=source, seed=seed), data, ("images", "labels"))
    assert len(set(images[:, 0, 0, 0])) == len(images)
    return dict(zip(images[:, 0, 0, 0].tolist(), labels.tolist(), strict=True))


def part(data, name, fold=0, **more):
    return members(data, split={"folds": 5, "fold": fold, "part": name, **more})


def write_list(path, pets, order=sorted):
    rows = order([f"{file},{file.parent.name}\n" for file in pets.glob("*/*.png")])
    path.write_text("".join(rows))
    return path


def test_folds_are_stratified_and_cover_each_sample_once(pets):
    whole = members(pets)
    folds = [part(pets, "validation", fold) for fold in range(5)]
    assert sorted(pair for fold in folds for pair in fold.items()) == sorted(whole.items())
    for number, fold in enumerate(folds):
        assert len(fold) == 8
        counts = collections.Counter(fold.values())
        assert all(abs(counts[label] - size / 5) < 1 for label, size in enumerate(SIZES.values()))
        assert part(pets, "train", number).items() == whole.items() - fold.items()


def test_only_the_splits_own_seed_moves_it(pets):
    usual = part(pets, "validation")
    assert members(pets, seed=7, split={"part": "validation"}) == usual
    assert part(pets, "validation", seed=7) != usual


def test_reordering_a_list_moves_no_sample(pets, tmp_path):
    ordered = write_list(tmp_path / "a.csv", pets)
    shuffled = write_list(tmp_path / "b.csv", pets, lambda r: random.Random(0).sample(r, len(r)))
    assert part(ordered, "validation") == part(shuffled, "validation")


@pytest.mark.parametrize("suffix", ["", "let"], ids=["same label", "another label"])
def test_a_file_listed_twice_stays_in_one_part(pets, tmp_path, suffix):
    def repeat(rows):
        return rows + [f"{row.strip()}{suffix}\n" for row in rows[::2]]

    twice = write_list(tmp_path / "a.csv", pets, repeat)
    train, validation = (
        set(epoch(recipe(TINY, source={"split": {"part": name}}), twice)[:, 0, 0, 0])
        for name in ("train", "validation")
    )
    assert (len(train), len(validation), train & validation) == (32, 8, set())


def test_shards_are_split_with_their_bytes(pets, tmp_path):
    with tarfile.open(tmp_path / "pets.tar", "w") as shard:
        for name in SIZES:
            shard.add(pets / name, name)
    held = part(tmp_path / "pets.tar", "validation")
    assert len(held) == 8
    assert held | part(tmp_path / "pets.tar", "train") == members(pets)


def test_a_part_that_lacks_a_class_keeps_every_class(pets):
    for fold in range(5):
        overrides = {"source.split": {"part": "validation", "fold": fold}}
        with feedline.Loader("imagenet-eval", data=pets, overrides=overrides) as loader:
            assert (loader.classes, loader.num_samples) == (list(SIZES), 8)


def test_a_state_of_another_fold_is_refused(pets):
    def fold(number):
        source = {"split": {"part": "train", "fold": number}}
        return feedline.Loader(recipe(TINY, source=source), data=pets)

    with fold(0) as first, fold(1) as second, pytest.raises(feedline.Error, match="dataset"):
        second.load_state_dict(first.state_dict())


def test_a_limit_spreads_over_the_classes_of_its_part(pets):
    few = members(pets, limit=8)
    assert few.items() <= members(pets).items()
    assert collections.Counter(few.values()) == {0: 5, 1: 2, 3: 1}
    held = members(pets, limit=3, split={"part": "validation"})
    assert len(held) == 3
    assert held.items() <= part(pets, "validation").items()
    assert members(pets, limit=1000) == members(pets)


@pytest.mark.parametrize(
    ("split", "words"),
    [
        ("{folds: 5}", "part"),
        ("{part: val}", "validation"),
        ("{part: train, fold: 5}", "fold"),
        ("{part: train, folds: 1}", "folds"),
        ("{part: validation, folds: 50, fold: 45}", "40 samples are too few for 50 folds"),
    ],
)
def test_refusals(pets, split, words):
    done = run("check", "imagenet-eval", "--data", pets, "--set", f"source.split={split}")
    assert done.returncode == 2
    assert words in done.stderr


def test_paths_name_the_delivered_files(pets):
    content = recipe(TINY, source={"split": {"part": "train"}}, sampler={"shuffle": True})
    fields = ("images", "indices")
    with feedline.Loader(content, data=pets, fields=fields, framework="torch") as loader:
        images, indices = map(torch.cat, zip(*loader, strict=True))
        assert [int(Path(loader.paths[i]).stem) for i in indices] == images[:, 0, 0, 0].tolist()
        assert len(list(loader.paths)) == 32


def test_paths_over_an_endpoint_in_any_order_and_with_any_bytes(serve, tmp_path):
    link_copies(tmp_path, 700, 8, 8)
    os.link(tmp_path / "a/0.jpg", os.fsencode(tmp_path) + b"/a/\xff\n.jpg")
    expected = sorted(map(str, (tmp_path / "a").iterdir()))
    daemon = serve("imagenet-eval", "--data", tmp_path, bind="tcp://127.0.0.1:*")
    with feedline.Loader("imagenet-eval", endpoint=daemon.endpoint) as loader:
        assert list(loader.paths) == expected
        assert loader.paths[::-97] == expected[::-97]
        daemon.stop()
        daemon.start()
        assert loader.paths[700] == expected[700]


def test_padding_has_no_path(tree):
    with feedline.Loader(small_recipe(), data=tree) as loader:
        with pytest.raises(IndexError, match="marks padding"):
            loader.paths[-1]
        with pytest.raises(IndexError, match="outside 0 to 39"):
            loader.paths[40]
