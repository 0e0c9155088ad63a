"""YOLO's label files against Ultralytics' reading of them."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import yaml

from boxed import put, read_objects
from support import SHARED


@pytest.fixture(autouse=True)
def _offline(tmp_path, monkeypatch):
    monkeypatch.setenv("YOLO_OFFLINE", "1")
    monkeypatch.setenv("YOLO_CONFIG_DIR", str(tmp_path))
    monkeypatch.chdir(tmp_path)


def assert_as_ultralytics(folder, subset, task, *fields):
    """It writes a cache beside the labels, so the folder has to be a scratch copy."""
    from ultralytics.data.dataset import YOLODataset

    config = yaml.safe_load((path := next(Path(folder).glob("*.yaml"))).read_text())
    # It needs a name for every number up to the largest.
    config["names"] = {number: str(number) for number in range(max(config["names"]) + 1)}
    images = str(Path(folder, config[subset]).resolve())
    theirs = YOLODataset(images, data=config | {"channels": 3}, task=task, augment=False).labels
    ours = read_objects(path, *fields, subset=subset, keep_class_ids=True)
    assert ours.names == [Path(label["im_file"]).name for label in theirs]
    for row, label in enumerate(theirs):
        sides = np.array(label["shape"][::-1])
        centers, halves = label["bboxes"][:, :2], label["bboxes"][:, 2:] / 2
        boxes = np.hstack([centers - halves, centers + halves]).clip(0, 1) * np.tile(sides, 2)
        assert ours.box_labels[row] == label["cls"].ravel().tolist()
        assert np.allclose(np.reshape(ours.boxes[row], (-1, 4)), boxes, 0, 0.01)
        yield ours, row, label


@pytest.mark.parametrize("task", ["detect", "segment"])
def test_real_sets_give_its_objects(task):
    if not (SHARED / "annotations").is_dir():
        pytest.skip("../shared/annotations is absent")
    from pycocotools import mask

    shutil.copytree(SHARED / f"annotations/yolo-{task}", "set", copy_function=shutil.copyfile)
    for folder in Path("set").glob("**/"):
        folder.chmod(0o700)
    fields = ["instance_masks"] if task == "segment" else []
    rows = list(assert_as_ultralytics("set", "val", task, *fields))
    assert len(rows) == 5
    for ours, row, label in rows if fields else []:
        height, width = label["shape"]
        for own, polygon in zip(ours.instance_masks[row], label["segments"], strict=True):
            points = [(polygon.astype(float) * [width, height]).ravel().tolist()]
            expected = mask.decode(mask.frPyObjects(points, height, width))[..., 0]
            # Its vertices are float32, which may move a pixel on the outline.
            assert (np.array(own) != expected).sum() <= 0.01 * expected.sum()


def write(config, labels):
    files = {"data.yaml": f"train: images\nnames: {{0: a, 1: b}}\n{config}"}
    files |= {f"images/{name}.jpg": None for name in labels}
    put(files | {f"labels/{name}.txt": text for name, text in labels.items()}, "set")


def test_the_same_images_are_left_out():
    good = "0 .5 .5 .2 .2\n"
    rows = {
        "plain": "1 .3 .3 .1 .1",
        "repeat": good,
        "tolerated": "1 .5 .5 1.005 .2",
        "outside": "1 .5 .5 1.02 .2",
        "negative": "1 -.02 .5 .2 .2",
        "unknown": "2 .5 .5 .2 .2",
        "mixed": "1 .1 .1 .5 .1 .5 .5",
        "scored": "1 .5 .5 .2 .2 .9",
        "words": "a .5 .5 .2 .2",
    }
    write("", {name: good + row for name, row in rows.items()} | {"empty": ""})
    assert len(list(assert_as_ultralytics("set", "train", "detect"))) == 4


def test_poses_have_its_points():
    labels = {"a": "1 .5 .5 .6 .6 .3 .4 2 0 0 0\n0 .5 .5 1 1 .6 .7 1 .1 .2 2", "b": "0 .5 .5 1 1"}
    write("kpt_shape: [2, 3]", labels)
    ((ours, row, label),) = assert_as_ultralytics("set", "train", "pose", "keypoints")
    assert np.allclose(ours.keypoints[row], label["keypoints"] * [100, 50, 1], 0, 0.01)
