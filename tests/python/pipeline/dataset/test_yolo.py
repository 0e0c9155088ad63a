"""YOLO datasets. tests/integration/test_yolo_labels.py compares them with Ultralytics."""

import shutil
from pathlib import Path

import numpy as np
import pytest

import feedline
from boxed import check, put, read_objects, refusal
from support import SHARED, recipe

CONFIG = "train: images/train\nval: images/val\nnames: [cat, dog]\n"
ROWS = "1 0.2 0.3 0.2 0.2\n0 0.5 0.5 1 1\n"
OBJECTS = [("dog", [10, 10, 30, 20]), ("cat", [0, 0, 100, 50])]
POSE = CONFIG + "kpt_shape: [2, 3]\n"


@pytest.fixture(autouse=True)
def _in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write(config=CONFIG, under="set", **labels):
    """A training image for each keyword, with that label file unless it is None."""
    labels = labels or {"a": ROWS}
    files = {"data.yaml": config, "images/val/v.jpg": None, "labels/val/v.txt": "0 .5 .5 .2 .2"}
    files |= {f"images/train/{name}.jpg": None for name in labels}
    put(files | {f"labels/train/{n}.txt": t for n, t in labels.items() if t is not None}, under)
    return f"{under}/data.yaml"


def test_boxes_come_in_pixels_and_an_absent_or_empty_file_has_none():
    got = read_objects(write(c=ROWS, b="", a=None))
    assert (got.image_ids, got.classes) == (["a", "b", "c"], ["cat", "dog"])
    assert (got.objects, got.warnings) == ([[], [], OBJECTS], "")


def test_numeric_stems_are_numeric_ids():
    assert read_objects(write(**{"000139": ROWS, "7": ROWS})).image_ids == [139, 7]


def test_the_subset_is_chosen_and_an_absent_one_is_refused():
    assert read_objects(write(), subset="val").objects == [[("cat", [40, 20, 60, 30])]]
    assert "no subset 'test'; set source.subset to train or val" in refusal(write(), subset="test")
    shutil.rmtree("set/images/val")
    assert "`val` names images/val, which is not in set/" in refusal("set/data.yaml", subset="val")


@pytest.mark.parametrize(
    "keys",
    [
        "path: /gone/datasets/pets\ntrain: images/train",
        "path: C:\\Users\\me\\pets\ntrain: images\\train",
        "path: images\ntrain: train",
        "path: ../gone/images\ntrain: train",
        "train: ../images/train",
        "train: ./images/train/",
        "train: /gone/pets/images/train",
        "train: [images/train]",
        "train: lists/own.txt",
        "train: lists/plain.txt",
        "train: lists/stale.txt",
        "train: data/lists/cvat.txt",
    ],
)
def test_paths_from_another_machine_are_found(keys):
    lists = {
        "own": "./../images/train/a.jpg\n",
        "plain": "\ufeffimages\\train\\a.jpg \r\n\r\n",
        "stale": '"D:\\gone\\images\\train\\a.jpg"',
        "cvat": "data/images/train/a.jpg",
    }
    put({f"set/lists/{name}.txt": text for name, text in lists.items()})
    got = read_objects(write(f"{keys}\nnames: [cat, dog]"))
    assert (got.objects, got.warnings) == ([OBJECTS], "")
    assert Path(got.paths[0]).samefile("set/images/train/a.jpg")


@pytest.mark.parametrize("path", ["valid/images", "../valid/images", "/gone/valid/images"])
def test_an_absent_folder_is_never_taken_for_the_one_of_all_images(path):
    assert "which is not in" in refusal(write(f"train: {path}\nnames: [cat, dog]"))


def test_a_path_that_exists_is_followed_and_root_overrules_it():
    write(under="other", b=ROWS), write(under="third", c=ROWS)
    config = write(f"path: {Path('other').resolve()}\n{CONFIG}")
    assert read_objects(config).names == ["b.jpg"]
    assert read_objects(config, root="third").names == ["c.jpg"]


def test_a_leading_parent_that_leads_both_ways_is_warned_of():
    write(under=".", outer=ROWS)
    got = read_objects(write("train: ../images/train\nnames: [cat, dog]"))
    assert got.names == ["outer.jpg"]
    assert "leads out of the dataset's folder" in got.warnings


def test_the_fingerprint_is_the_same_anywhere_and_covers_the_boxes():
    config = "train: ../train/images\nnames: [cat, dog]"
    put({"data.yaml": config, "train/images/x/a.jpg": None, "train/labels/x/a.txt": ROWS}, "set")
    put({"train/images/b.jpg": None}, "set")
    shutil.make_archive("flat", "zip", "set")
    shutil.make_archive("wrapped", "zip", ".", "set")
    plain = read_objects("set/data.yaml")
    assert plain.objects == [[], OBJECTS]
    for path in Path("set").resolve(), "flat.zip", "wrapped.zip", "wrapped.zip/set/data.yaml":
        got = read_objects(path, format="yolo")
        assert (got.fingerprint, got.objects) == (plain.fingerprint, plain.objects), path
    put({"set/train/labels/x/a.txt": ROWS.replace("0.3", "0.4")})
    assert read_objects("set/data.yaml").fingerprint != plain.fingerprint


def test_a_folder_that_is_read_as_a_tree_points_to_the_format():
    write()
    assert "set source.format to yolo" in check("set")[1]


def test_names_as_a_map_go_by_number_and_gaps_are_closed_or_kept():
    config = write("train: images/train\nnames: {3: dog, 1: cat}", a="3 .2 .3 .2 .2")
    got = read_objects(config)
    assert (got.classes, got.box_labels) == (["cat", "dog"], [[1]])
    assert read_objects(config, keep_class_ids=True).box_labels == [[3]]
    assert read_objects(config, classes=["dog", "cat"]).box_labels == [[0]]


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ("", "it lacks `names`"),
        ("nc: 3\nnames: [a, b]", "data.yaml:3:1: it names 2 classes, but `nc` is 3"),
        ("names: {0: a, 0: b}", "the class 0 has two names"),
        ("names: {a: 0}", "must be a class's number"),
        ("names: [a, null]", "put it in quotes"),
        ("names: [a]\nnames: [b]", "`names` is on line 2 too"),
        ("names: [a]\nkpt_shape: [2, 4]", "from 2 to 3"),
        ("names: [a]\nkpt_shape: [2, 3]\nflip_idx: [0]", "each of the 2 keypoints"),
        ("names: [a]\nkpt_shape: [2, 3]\nflip_idx: [1, 1]", "data.yaml:4:11: `flip_idx`"),
    ],
)
def test_a_wrong_configuration_is_refused(keys, words):
    assert words in refusal(write(f"train: images/train\n{keys}"))


def test_rows_as_they_are_saved_give_the_same_objects():
    forms = {
        "bom": "\ufeff" + ROWS,
        "crlf": ROWS.replace("\n", "\r\n"),
        "cr": ROWS.replace("\n", "\r"),
        "blanks": "\n " + ROWS.replace(" ", " \t").replace("\n", " \n\n"),
        "nbsp": ROWS.replace(" ", "\u00a0"),
        "numpy": "1.0e+00 2e-01 3e-01 2e-01 2e-01\n0.0 .5 .5 1. 1.",
        "repeat": ROWS + "1 0.20 0.3 0.2 0.2",
    }
    got = read_objects(write(**forms))
    assert (got.objects, got.warnings) == ([OBJECTS] * len(forms), "")


def test_one_wrong_row_leaves_its_image_out_as_a_fault():
    wrong = {
        "mixed": ("0 .1 .1 .5 .1 .5 .5", "it is a polygon, but line 1 is a box"),
        "pixels": ("0 20 15 20 10", "20 is outside 0 to 1"),
        "negative": ("0 .5 .5 -.2 .2", "-0.2 is outside 0 to 1"),
        "unknown": ("2 .5 .5 .2 .2", "the class 2 is unknown"),
        "fraction": ("0.5 .5 .5 .2 .2", "the class 0.5 is unknown"),
        "named": ("cat .5 .5 .2 .2", "'cat' is no number"),
        "comma": ("0 0,5 0,5 0,2 0,2", "'0,5' is no number; a number has a decimal point"),
        "nan": ("0 nan .5 .2 .2", "'nan' is no number"),
        "scored": ("0 .5 .5 .2 .2 .9", "it has 6 values"),
    }
    labels = {name: ROWS + row for name, (row, _) in wrong.items()}
    config = write(good=ROWS, wide=ROWS.encode("utf-16"), **labels)
    got = read_objects(config)
    assert (got.names, got.objects) == (["good.jpg"], [OBJECTS])
    assert "their annotations: 10, such as set/labels/train/comma.txt: line 3" in got.warnings
    status, text = check(config, "--files")
    assert status != 0
    assert "faults met while listing: 10" in text
    assert "wide.txt: not plain text" in text
    for name, (_, words) in wrong.items():
        assert f"set/labels/train/{name}.txt: line 3: {words}" in text


def test_a_dataset_without_any_usable_label_is_refused():
    assert "no image can be used" in refusal(write(a="5 .5 .5 .2 .2"))
    assert "would be other/labels/train/a.txt" in refusal(write(under="other", a=None))


def test_a_label_file_that_is_there_in_another_way_does_not_pass_for_an_absent_one():
    config = write(good=ROWS, case=None, link=None)
    put({"CASE.txt": ROWS, "orphan.txt": ROWS, "classes.txt": "cat\ndog"}, "set/labels/train")
    Path("set/labels/train/link.txt").symlink_to("gone")
    assert read_objects(config).names == ["good.jpg"]
    text = check(config, "--files")[1]
    assert "CASE.txt: its name differs in letter case" in text
    assert "link.txt: it is a broken link" in text
    assert "orphan.txt: no image has its name" in text
    assert "faults met while listing: 3" in text


def test_polygons_give_masks_unless_another_file_has_only_boxes():
    polygon = "1 .1 .2 .3 .2 .3 .4 .1 .4"
    got = read_objects(write(a=polygon, b=""), "instance_masks")
    expected = np.zeros((1, 50, 100))
    expected[0, 10:20, 10:30] = 1
    assert got.objects == [OBJECTS[:1], []]
    assert np.array_equal(got.instance_masks[0], expected)
    got = read_objects(write(a=polygon, b=ROWS))
    assert got.objects == [OBJECTS[:1], OBJECTS]
    assert "there are no masks" in got.warnings
    assert "with masks" not in check("set/data.yaml")[1]


def test_poses_have_a_visibility_or_are_unlabelled_if_negative():
    got = read_objects(write(POSE, a="0 .5 .5 1 1 .25 .5 1 .5 .5 0", b=ROWS), "keypoints")
    assert got.keypoints == [[[[25, 25, 1], [0, 0, 0]]]]
    assert "b.txt: line 1: it has 5 values, but `kpt_shape` [2, 3] needs 11" in got.warnings
    config = write(POSE.replace("3]", "2]"), "flat", a="0 .5 .5 1 1 -1 -1 .75 .5")
    assert read_objects(config, "keypoints").keypoints == [[[[0, 0, 0], [75, 25, 2]]]]


def test_flip_idx_swaps_the_keypoints_in_a_mirror():
    config = write(POSE + "flip_idx: [1, 0]", a="0 .5 .5 1 1 .25 .5 1 .5 .5 2")
    with feedline.Loader(recipe({"flip": {"p": 1}}), data=config, fields=("keypoints",)) as loader:
        ((keypoints,),) = loader
    assert keypoints[0].tolist() == [[[50, 25, 2], [75, 25, 1]]]


def test_cvats_export_is_read_with_its_images_inside_or_elsewhere():
    files = {
        "obj.data": "classes = 2\r\ntrain = data/train.txt\r\nnames = data/obj.names\r\n",
        "obj.names": "cat\r\ndog\r\n\r\n",
        "train.txt": "data/obj_train_data/a.jpg\n",
        "obj_train_data/a.txt": ROWS,
    }
    put(files, "set")
    put({"photos/a.jpg": None})
    assert "source.root gives the folder" in refusal("set/obj.data")
    assert read_objects("set/obj.data", root="photos").objects == [OBJECTS]
    put({"set/obj_train_data/a.jpg": None})
    assert read_objects("set", format="yolo").objects == [OBJECTS]
    put({"set/obj.names": "cat\n\ndog"})
    assert "obj.names: line 2 is blank" in refusal("set/obj.data")


def test_more_files_than_are_read_at_a_time_keep_their_own_labels():
    config = write(**{f"{i:04}": f"{i % 2} .5 .5 .2 .2\n" if i % 3 else "" for i in range(2100)})
    put({"set/labels/train/2099.txt": "1 .5 .5 0 .2"})
    text = check(config, "--files")[1]
    assert "1400 objects; images without any: 700" in text
    assert "2099.txt, line 1: the box from (0.5, 0.4) to (0.5, 0.6) is empty, in 2099.jpg" in text


def test_check_counts_objects_and_names_every_doubtful_one():
    config = write(a=ROWS + "\n1 .9 .5 .4 .2", b=None, c=ROWS)
    status, text = check(config)
    rows = [line.split() for line in text.splitlines()]
    assert (status, "5 objects; images without any: 1" in text) == (0, True)
    assert ["0", "2", "2", "cat"] in rows
    assert ["1", "3", "2", "dog"] in rows
    status, text = check(config, "--files")
    assert status == 0
    assert "\n  set/labels/train/a.txt, line 4: the box from (0.7, 0.4) to (1.1, 0.6) over" in text
    assert "\n  set/labels/train/b.txt: there is no such file" in text


def test_a_listed_image_that_is_missing_is_named():
    put({"set/train.txt": "images/train/a.jpg\nimages/train/gone.jpg"})
    status, text = check(write("train: train.txt\nnames: [cat, dog]"), "--files")
    assert (status != 0, "bad: set/images/train/gone.jpg" in text) == (True, True)


def test_cvats_real_export_has_the_boxes_of_the_xml_files_that_it_was_made_from():
    folder = SHARED / "annotations/voc2012"
    if not folder.is_dir():
        pytest.skip("../shared/annotations is absent")
    ours = read_objects(folder / "cvat-yolo/obj.data", root=folder / "JPEGImages")
    voc = read_objects(folder, format="voc")
    expected = dict(zip(voc.names, voc.objects, strict=True))
    assert sorted(ours.names) == voc.names
    for name, objects in zip(ours.names, ours.objects, strict=True):
        rounded = [(label, [round(value) for value in box]) for label, box in objects]
        assert sorted(rounded) == sorted(expected[name])
