"""Which of a tree's files and folders count: globs of images, and what file servers add."""

import os

import pytest

import feedline
from labelled import put, read, refused, warned, write, write_tar
from support import ALL_FIELDS, digest, epoch, recipe, run, small_recipe

pytestmark = pytest.mark.usefixtures("in_scratch_folder")

FILES = ["cat/a.jpg", "cat/b.png", "cat/old/c.jpg", "dog/a.jpg", "dog/d.JPG", "owl/e.png"]


@pytest.fixture
def photos_folder(in_scratch_folder):
    write(*(f"photos/{name}" for name in FILES))


def test_a_glob_of_every_image_gives_the_folders_batches(tree):
    whole = digest(epoch(small_recipe(), tree, ALL_FIELDS))
    assert digest(epoch(small_recipe(), f"{tree}/**/*.jpg", ALL_FIELDS)) == whole


@pytest.mark.usefixtures("photos_folder")
@pytest.mark.parametrize(
    ("pattern", "files", "labels"),
    [
        ("**/*.jpg", ["cat/a.jpg", "cat/old/c.jpg", "dog/a.jpg"], [0, 0, 1]),
        ("*/*.jpg", ["cat/a.jpg", "dog/a.jpg"], [0, 1]),
        ("*/*.png", ["cat/b.png", "owl/e.png"], [0, 2]),
        ("{dog,owl}/*.{JPG,{jpg,png}}", ["dog/a.jpg", "dog/d.JPG", "owl/e.png"], [0, 0, 1]),
        ("*/[a-d].[jJ][pP][gG]", ["cat/a.jpg", "dog/a.jpg", "dog/d.JPG"], [0, 1, 1]),
        ("**/**/*", FILES, [0, 0, 0, 1, 1, 2]),
        ("**", FILES, [0, 0, 0, 1, 1, 2]),
        ("*/*", [name for name in FILES if "old" not in name], [0, 0, 1, 1, 2]),
        ("cat/*.jpg", ["cat/a.jpg"], [-100]),
    ],
)
def test_a_glob_chooses_among_a_trees_files(pattern, files, labels):
    got = read(f"photos/{pattern}")
    assert (got.paths, got.labels) == ([f"photos/{name}" for name in files], labels)


def test_a_glob_may_start_in_the_working_folder_or_in_one_with_brackets():
    write("a.jpg", "scans [2020]/cat/a.jpg", "scans [2020]/dog/a.jpg")
    assert read("*.jpg").paths == ["a.jpg"]
    assert read("scans [2020]/*/*.jpg").classes == ["cat", "dog"]
    assert read("scans [2020]").classes == ["cat", "dog"]


def test_a_glob_keeps_sidecars_and_can_be_saved():
    write("data/cat/a.jpg", "data/dog/a.jpg", "data/dog/b.png")
    put({"data/cat/a.txt": "purrs", "data/dog/a.txt": "barks"})
    content = recipe(source={"fields": {"caption": {"from": ".txt", "type": "text"}}})
    with feedline.Loader(content, data="data/**/*.jpg", fields=["caption"], batch_size=2) as loader:
        assert sorted(next(iter(loader))[0]) == ["barks", "purrs"]
    assert run("index", "imagenet-eval", "--data", "data/**/*.jpg", "-o", "saved").returncode == 0
    os.chdir("data")
    assert read("../saved").paths == ["cat/a.jpg", "dog/a.jpg"]


@pytest.mark.usefixtures("photos_folder")
@pytest.mark.parametrize(
    ("pattern", "words"),
    [
        ("photos/**/*.webp", "not matching the pattern, such as cat/a.jpg"),
        ("photos/**/*.PNG", "another letter case, such as cat/b.png"),
        ("absent/**/*.jpg", "No such file"),
        ("photos/*/{000..146}.jpg", "is for shards"),
        ("photos/" + "{a,b}" * 11 + ".jpg", "over 1024 alternatives"),
        ("photos/" + "**/" * 63 + "*.jpg", "over 63 parts"),
    ],
)
def test_a_glob_that_gives_nothing_says_why(pattern, words):
    refused(pattern, words)


def test_images_in_another_letter_case_are_warned_of():
    write("data/a.jpg", "data/b.JPG", "data/c.JPG")
    warned("data/*.jpg", "only 1 of 3", "*.{jpg,JPG}")
    assert len(read("data/*.{jpg,JPG}").paths) == 3


def test_a_glob_of_shards_is_still_one():
    write_tar("shards/0", {"a.jpg": None, "a.cls": "1"})
    write_tar("shards/1", {"a.jpg": None, "a.cls": "0"})
    assert read("shards/*").labels == [1, 0]


ADDED = ["@eaDir", "#recycle", "$Recycle.Bin", "System Volume Information", "lost+found"]


def test_folders_that_systems_add_are_neither_samples_nor_classes():
    added = [f"{above}{name}/a.jpg/THUMB.jpg" for above in ("", "cat/") for name in ADDED]
    names = [f"data/{name}" for name in ["cat/a.jpg", "dog/a.jpg", *added]]
    write(*names)
    write_tar("data.tar", names)
    assert read("data").paths == ["data/cat/a.jpg", "data/dog/a.jpg"]
    for path in ("data", "data/**/*.jpg", "data.tar"):
        got = read(path)
        assert (got.classes, got.labels) == (["cat", "dog"], [0, 1])


def test_an_old_state_is_told_that_they_are_now_left_out():
    write("data/cat/a.jpg", "data/dog/a.jpg", "data/cat/@eaDir/a.jpg/THUMB.jpg")
    with feedline.Loader(recipe(), data="data") as loader:
        state = loader.state_dict() | {"dataset": "0" * 16}
        with pytest.raises(feedline.Error, match=r"release 0\.1\.0 listed the folders"):
            loader.load_state_dict(state)


def test_they_hold_no_keys_of_a_shard_unless_they_hold_all():
    members = {"a.jpg": None, "a.cls": "1", "b.jpg": None, "b.cls": "0"}
    write_tar("a.tar", members | {"#recycle/c.jpg": None, "#recycle/c.cls": "2"})
    write_tar("b.tar", {f"#snapshot/{name}": text for name, text in members.items()})
    assert read("a.tar").labels == read("b.tar").labels == [1, 0]


def test_a_class_may_merely_resemble_them():
    write("data/#1/a.jpg", "data/@home/a.jpg", "data/recycle/a.jpg")
    assert read("data").classes == ["#1", "@home", "recycle"]
