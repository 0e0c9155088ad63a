"""The DETR and YOLO presets against transformers' processor and Ultralytics' own dataset."""

import json
import os
from unittest import mock

import numpy as np
import pytest
from PIL import Image

os.environ.update(YOLO_OFFLINE="1", YOLO_AUTOINSTALL="0", YOLO_VERBOSE="0")
os.environ.update(HF_HUB_OFFLINE="1", HF_HUB_DISABLE_TELEMETRY="1")

import feedline
from detection_presets import assert_same_boxes, corners, preset_rows, write_annotated
from opencv_replay import assert_resized_and_warped_alike, between_centers
from replay import assert_within_one_level
from support import SHARED, drawn, explain, recipe, write_blanks


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    folder = tmp_path_factory.mktemp("annotated") / "images"
    folder.mkdir()
    return write_annotated(folder)


@pytest.fixture(scope="module")
def blanks(tmp_path_factory):
    """Many sizes, among them ones near the limits of each rule, and a dataset of them."""
    rng = np.random.default_rng(0)
    sizes = [*rng.integers(40, 1500, (400, 2)).tolist(), [800, 1333], [1334, 800], [667, 1334]]
    return sizes, write_blanks(tmp_path_factory.mktemp("blanks"), sizes)


def notes_for(blanks, name, options):
    sizes, folder = blanks
    lines = explain(recipe({name: options}), folder, "--count", len(sizes))
    return zip(sizes, (drawn(line, name) for line in lines), strict=True)


# Hugging Face


def test_the_huggingface_rule_gives_its_sizes(blanks):
    from transformers.image_transforms import get_size_with_aspect_ratio

    options = {"size": 800, "max_size": 1333, "rule": "huggingface"}
    for size, notes in notes_for(blanks, "resize", options):
        assert (notes["height"], notes["width"]) == get_size_with_aspect_ratio(size, 800, 1333)


@pytest.fixture(params=["drawn", "coco"])
def coco(request, data):
    """An annotation file, and the folder of its images."""
    if request.param == "drawn":
        return data.path, data.path.parent
    if not (SHARED / "coco").is_dir():
        pytest.skip("../shared/coco is absent")
    return SHARED / "coco/annotations/instances_val2017.json", SHARED / "coco/val2017"


def test_detr_eval_gives_the_processors_tensors(coco):
    from transformers import DetrImageProcessorPil

    path, folder = coco
    content, processor = json.loads(path.read_text()), DetrImageProcessorPil()
    files = {image["id"]: folder / image["file_name"] for image in content["images"]}

    def annotations_of(image_id):
        own = [
            {"area": 0} | each for each in content["annotations"] if each["image_id"] == image_id
        ]
        return {"image_id": image_id, "annotations": own}

    fields = ("images", "pixel_mask", "boxes", "box_labels", "image_ids")
    seen = []
    with feedline.Loader("detr-eval", data=path, fields=fields, batch_size=4) as loader:
        for images, pixel_mask, boxes, labels, ids in loader:
            seen += (ids := ids.tolist())
            pictures = [Image.open(files[each]).convert("RGB") for each in ids]
            theirs = processor(pictures, list(map(annotations_of, ids)), return_tensors="pt")
            np.testing.assert_array_equal(images, theirs["pixel_values"])
            np.testing.assert_array_equal(pixel_mask, theirs["pixel_mask"])
            for row, target in enumerate(theirs["labels"]):
                np.testing.assert_array_equal(labels[row], target["class_labels"])
                size = images.shape[2:]
                assert_same_boxes(corners(boxes[row], *size), corners(target["boxes"], *size))
    assert sorted(seen) == sorted(files)


# Ultralytics


@pytest.fixture(scope="module", autouse=True)
def ultralytics_settings(tmp_path_factory):
    """Importing Ultralytics writes a settings file."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("YOLO_CONFIG_DIR", str(tmp_path_factory.mktemp("ultralytics")))
        yield


@pytest.fixture(scope="module")
def yolo_dataset(data):
    """Makes Ultralytics' dataset of the same images and boxes, in the same order."""
    from ultralytics.cfg import get_cfg
    from ultralytics.data.dataset import YOLODataset

    labels = data.path.parents[1] / "labels"
    labels.mkdir()
    for sample in data.samples:
        low, high = np.hsplit(sample.boxes / (sample.images.shape[1::-1] * 2), 2)
        rows = np.column_stack([sample.box_labels, (low + high) / 2, high - low])
        np.savetxt((labels / sample.name).with_suffix(".txt"), rows, ["%d"] + ["%.9f"] * 4)

    def make(augment, **settings):
        about = {"names": dict(enumerate("rgb")), "channels": 3}
        hyp = get_cfg(overrides=settings)
        dataset = YOLODataset(
            str(data.path.parent), augment=augment, hyp=hyp, data=about, imgsz=640
        )
        # If Albumentations is installed, this step blurs or recolors a few images at random.
        steps = dataset.transforms.transforms
        steps[:] = [step for step in steps if type(step).__name__ != "Albumentations"]
        return dataset

    return make


def assert_same_objects(row, theirs):
    assert_same_boxes(corners(row.boxes, 640, 640), corners(theirs["bboxes"], 640, 640))
    np.testing.assert_array_equal(row.box_labels, theirs["cls"].flatten())


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        ({}, {}),
        ({"enlarge": False}, {"scaleup": False}),
        ({"center": False}, {"center": False}),
        ({"stride": 32}, {"auto": True}),
    ],
    ids=str,
)
def test_letterbox_has_ultralytics_layout(blanks, ours, theirs):
    from ultralytics.data.augment import LetterBox

    reference = LetterBox((480, 640), **theirs)
    for size, notes in notes_for(blanks, "letterbox", {"size": [480, 640]} | ours):
        layout = reference.get_params({"img": np.empty((*size, 0))})
        width, height = layout["new_unpad"]
        assert notes["resized"] == [height, width]
        assert (notes["top"], notes["left"]) == (-layout["top"], -layout["left"])
        assert notes["height"] == layout["top"] + height + layout["bottom"]
        assert notes["width"] == layout["left"] + width + layout["right"]


def test_yolo_eval(data, yolo_dataset):
    dataset = yolo_dataset(augment=False)
    for row in preset_rows("yolo-eval", data):
        theirs = dataset[row.line["index"]]
        assert_within_one_level(row.images, theirs["img"].numpy())
        assert_same_objects(row, theirs)


def replay_with_ultralytics(dataset, line):
    """Its dataset's sample, when it takes our draws in place of its own."""
    import cv2
    from ultralytics.data import augment

    mosaic, warp, gains = (drawn(line, name) for name in ("mosaic", "affine_warp", "hsv_jitter"))
    uniforms = [*warp["perspective"], -warp["angle"], warp["scale"], *warp["shear"]]
    uniforms += [place / 640 for place in warp["center"]]
    if mosaic["applied"]:
        uniforms = [mosaic["center_y"], mosaic["center_x"], *uniforms]

    def uniform(low, high):
        # A draw from 0 to 1 decides whether a mixing stage applies, and their p is 0 or 1.
        return 0.5 if (low, high) == (0, 1) else uniforms.pop(0)

    def warp_about_pixel_edges(image, matrix, warp_affine=cv2.warpAffine, **options):
        return warp_affine(image, between_centers(np.vstack([matrix, [0, 0, 1]]))[:2], **options)

    draws = mock.Mock(uniform=uniform)
    draws.choices.return_value = [partner["index"] for partner in mosaic.get("partners", [])]
    draws.random.return_value = 0.25 if drawn(line, "flip")["applied"] else 0.75
    swings = np.array([gains["hue"], gains["saturation"] - 1, gains["value"] - 1])
    with (
        mock.patch.object(augment, "random", draws),
        mock.patch.object(cv2, "warpAffine", warp_about_pixel_edges),
        mock.patch.object(np.random, "uniform", return_value=swings / [0.015, 0.7, 0.4]),
    ):
        sample = dataset[line["index"]]
    assert uniforms == []
    return sample


@pytest.mark.parametrize("mosaic", [1, 0])
def test_yolo_train(data, yolo_dataset, mosaic):
    dataset = yolo_dataset(augment=True, mosaic=float(mosaic))
    for row in preset_rows("yolo-train", data, overrides={"mosaic.p": mosaic}):
        theirs = replay_with_ultralytics(dataset, row.line)
        assert_same_objects(row, theirs)
        assert np.abs(row.images - theirs["img"].numpy().astype(int)).mean() < 0.5


def test_yolo_train_with_a_turn_and_a_shear_but_no_gains(data, yolo_dataset):
    """The gains would magnify the level that the resize and the warp may differ by."""
    dataset = yolo_dataset(augment=True, hsv_h=0.0, hsv_s=0.0, hsv_v=0.0)
    overrides = {f"hsv_jitter.{name}": 0 for name in ("hue", "saturation", "value")}
    overrides |= {"affine_warp.rotate": 30, "affine_warp.shear": 10}
    for row in preset_rows("yolo-train", data, overrides=overrides):
        theirs = replay_with_ultralytics(dataset, row.line)
        assert_same_objects(row, theirs)
        assert_resized_and_warped_alike(row.images, theirs["img"].numpy())
