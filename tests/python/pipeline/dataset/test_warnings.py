"""Warnings about what is probably a mistake, and how they reach the user."""

import warnings

import pytest

import feedline
from labelled import put, read, refused, source_recipe, warned, write, write_tar
from support import run, save_recipe

pytestmark = pytest.mark.usefixtures("in_scratch_folder")

SPLITS = [f"{split}/{name}/a.jpg" for split in ("test", "train", "val") for name in ("cat", "dog")]


def write_list(labels):
    write("a.jpg", labels_tsv="file\tlabel\n" + "".join(f"a.jpg\t{label}\n" for label in labels))
    return "labels.tsv"


@pytest.fixture
def splits(in_scratch_folder):
    write(*(f"data/{name}" for name in SPLITS))


@pytest.mark.usefixtures("splits")
@pytest.mark.parametrize("path", ["data", "data.tar"])
def test_classes_that_are_splits(path):
    write_tar("data.tar", SPLITS)
    warned(path, "'test' and 'train'", "source.path", "source.label_from to folder")
    joined = read(path, label_from="folder")
    assert (joined.classes, joined.labels) == (["cat", "dog"], [0, 1] * 3)
    assert read(path, classes=["train", "val", "test"]).labels == [2, 2, 0, 0, 1, 1]
    assert read(path, label_from="none").labels == [-100] * 6


@pytest.mark.parametrize("names", [["train2017", "val2017"], ["seg_test", "seg_train", "x"]])
def test_splits_by_other_names(names):
    warned(write_list(names), "look like splits", "source.columns")


@pytest.mark.parametrize(
    "labels",
    [
        ["bus", "train", "valley", "testudo"] * 2,
        ["golden retriever", "labrador retriever", "golden eagle", "bald eagle"] * 2,
        ["tench, Tinca tinca", "goldfish, Carassius auratus"] * 3,
        ["sea", "lion", "sea lion", *(f"other{number} kind" for number in range(10))] * 2,
        [0, 1000] * 15,
        list(range(10)),
        [number / 2 for number in range(30)],
    ],
)
def test_ordinary_labels_give_no_warning(labels):
    assert len(read(write_list(labels)).labels) == len(labels)


@pytest.mark.parametrize(("between", "name"), [(" ", "space"), (";", "semicolon"), (", ", "comma")])
def test_combinations_of_tags(between, name):
    path = write_list(["rust", "scab", f"scab{between}rust", "scab"])
    warned(path, f"source.tag_separator to {name}")
    assert read(path, tag_separator=name).labels == [[1, 0], [0, 1], [1, 1], [0, 1]]
    assert len(read(path, label_type="name").classes) == 3


def test_a_single_class():
    write("data/images/cat/a.jpg", "data/images/dog/a.jpg")
    put({"data/annotations/a.xml": ""})
    warned("data", "single class 'images'", "source.path", "source.label_from")
    assert read("data", label_from="folder").labels == [0, 1]
    assert read("data", classes=["images"]).labels == [0, 0]
    refused("data/images/cat", "no image lies in one", label_from="folder")
    warned(write_list([0, 0]), "every label is 0", "source.label_type to integer")
    assert read("labels.tsv", label_type="integer").labels == [0, 0]


def test_a_number_for_each_sample():
    warned(write_list(range(30)), "30 for 30", "source.columns", "source.label_type")
    assert read("labels.tsv", label_type="integer").labels == list(range(30))


def test_most_images_beside_the_class_folders():
    write("data/1.jpg", "data/2.jpg", "data/3.jpg", "data/cat/a.jpg", "data/dog/a.jpg")
    warned("data", "only 2 of 5", "1.jpg", "source.label_from to none")
    assert read("data", label_from="none").labels == [-100] * 5


def test_most_images_in_a_format_that_is_not_read():
    write("data/cat/a.jpg", "data/cat/b.heic", "data/dog/a.jpg", "data/dog/b.HEIC")
    warned("data", "only 2 of 4", "format", "cat/b.heic", "glob")
    assert read("data/**/*.jpg").labels == [0, 1]
    refused("data/**/*.heic", "no images found", "a format that is not read")


def test_formats_that_are_not_read_are_named():
    write("data/a/1.jpg", "data/a/2.nii.gz")
    warned("data", "only 1 of 2", "a/2.nii.gz (NIfTI)")
    write_tar("a.tar", {"1.dcm": None, "1.cls": "1"})
    refused("a.tar", "no images found", "a format that is not read", "1.dcm")


def test_most_images_of_a_shard_without_labels():
    write_tar("a.tar", {"a.jpg": None, "a.cls": "1", "b.jpg": None, "c.jpg": None})
    warned("a.tar", "only 1 of 3", "lack of a label", "source.columns")
    assert read("a.tar", columns=["jpg"]).labels == [-100] * 3


def test_a_metadata_file_that_is_not_read():
    write("data/a.jpg", "data/b.jpg")
    put({"data/metadata.csv": "file_name,label\na.jpg,1\nb.jpg,0\n"})
    assert read("data").labels == [1, 0]
    put({"data/metadata.csv": "image,label\na.jpg,1\nb.jpg,0\n"})
    assert warned("data", "metadata", "source.path").labels == [-100, -100]
    assert read("data/metadata.csv").labels == [1, 0]


# Shards that hold splits


def test_shards_of_several_splits_share_their_classes():
    write_tar("test.tar", ["set/test/dog/a.jpg"])
    write_tar("train.tar", ["set/train/cat/a.jpg", "set/train/dog/a.jpg"])
    for got in (warned("*.tar", "joined", "to folder"), read("*.tar", label_from="folder")):
        assert (got.classes, got.labels) == (["cat", "dog"], [1, 0, 1])
    assert warned("*.tar", "joined", classes=["dog", "cat"]).labels == [0, 1, 0]
    assert read("*.tar", classes=["train", "test"]).labels == [1, 0, 0]


@pytest.mark.parametrize("between", ["/", "_"])
def test_shards_of_several_splits_without_classes_have_no_labels(between):
    for split in ("train", "test"):
        write_tar(f"{split}.tar", [f"{split}{between}1.jpg"])
    for got in (warned("*.tar", "joined", "to none"), read("*.tar", label_from="none")):
        assert (got.classes, got.labels) == ([], [-100, -100])


def test_shards_of_classes_stay_classes_though_one_is_a_train():
    for name in ("bus", "train"):
        write_tar(f"{name}.tar", [f"{name}/side/1.jpg"])
    assert read("*.tar").classes == ["bus", "train"]


# The way to the user


@pytest.mark.usefixtures("splits")
def test_a_loader_warns_once_at_the_callers_line_and_its_daemon_is_silent(capfd):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        with feedline.Loader(source_recipe("data")) as loader:
            assert len([*loader, *loader]) == 2
    assert [(w.category, w.filename) for w in caught] == [(feedline.DatasetWarning, __file__)]
    assert "splits" not in capfd.readouterr().err


@pytest.mark.usefixtures("splits")
def test_a_warning_can_be_made_an_error():
    with warnings.catch_warnings():
        warnings.simplefilter("error", feedline.DatasetWarning)
        with pytest.raises(feedline.DatasetWarning, match="splits"):
            feedline.Loader(source_recipe("data"))


@pytest.mark.usefixtures("splits")
def test_a_served_dataset_warns_in_the_log_and_in_each_trainer(serve, tmp_path):
    daemon = serve(save_recipe(tmp_path / "r.yaml", source_recipe("data")))
    assert daemon.log.count("warning: ") == 1
    with pytest.warns(feedline.DatasetWarning, match="splits"):
        feedline.Loader("r", endpoint=daemon.endpoint).close()


@pytest.mark.usefixtures("splits")
def test_the_commands_warn_and_a_saved_listing_remembers():
    made = run("index", "imagenet-eval", "--data", "data", "-o", "saved")
    for done in (made, run("check", "imagenet-eval", "--data", "saved")):
        assert (done.returncode, done.stderr.count("look like splits")) == (0, 1)
    warned("saved", "look like splits")


def test_a_name_in_a_warning_cannot_act_on_a_terminal():
    write("data/\x1b[2J\udcff/a.jpg", "data/\x1b[2J\udcff/b.jpg")
    with pytest.warns(feedline.DatasetWarning, match=r"'\\x1b\[2J\\xff'"):
        feedline.Loader(source_recipe("data")).close()
