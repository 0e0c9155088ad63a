"""Each detection preset replayed from `explain` through torchvision v2 or OpenCV, and its draws
held against its reference's numbers. tests/integration has transformers and Ultralytics."""

import math
from collections import Counter

import numpy as np
import pytest
import torch
from PIL import Image
from torchvision import tv_tensors
from torchvision.transforms import InterpolationMode, v2

from detection_presets import assert_same_boxes, corners, preset_rows, write_annotated
from opencv_replay import (
    assert_resized_and_warped_alike,
    letterboxed,
    resized,
    warp_matrix,
    warped,
    with_hsv_gains,
)
from painted_objects import save_coco
from replay import MEAN, STD, assert_within_one_level, box_of
from support import alike, drawn, explain, link_copies

FILL = (123, 117, 104)
SCALES = list(range(480, 801, 32))
SANITIZE = v2.SanitizeBoundingBoxes()


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return write_annotated(tmp_path_factory.mktemp("annotated"))


# torchvision's own transforms, made to take our draws.


def given(transform, **params):
    transform.make_params = lambda _: params
    return transform


def size_of(notes):
    return notes["height"], notes["width"]


def start(row):
    source = row.source
    boxes = tv_tensors.BoundingBoxes(
        source.boxes, format="XYXY", canvas_size=source.images.shape[:2], dtype=torch.float32
    )
    labels = torch.from_numpy(source.box_labels)
    return {"image": Image.fromarray(source.images), "boxes": boxes, "labels": labels}


def flip(sample, line):
    return v2.RandomHorizontalFlip(float(drawn(line, "flip")["applied"]))(sample)


def crop(sample, top, left, height, width):
    box = {"top": top, "left": left, "height": height, "width": width}
    return given(v2.RandomCrop(1), needs_pad=False, needs_crop=True, **box)(sample)


def distort(sample, line):
    notes = drawn(line, "photometric_distort")
    names = [op["op"] for op in notes["ops"]]
    factors = dict.fromkeys(["brightness", "contrast", "saturation", "hue"])
    factors |= {op["op"]: op["value"] for op in notes["ops"]}
    params = {f"{name}_factor": value for name, value in factors.items()}
    params |= {"contrast_before": names[-1:] != ["contrast"]}
    params |= {"channel_permutation": notes.get("channels")}
    return given(v2.RandomPhotometricDistort(), **params)(sample)


def zoom_out(sample, line, fill):
    notes = drawn(line, "zoom_out")
    if not notes["applied"]:
        return sample
    top, left, height, width = box_of(notes)
    right, bottom = width + left - sample["image"].width, height + top - sample["image"].height
    return given(v2.RandomZoomOut(fill, p=1), padding=[-left, -top, right, bottom])(sample)


def iou_crop(sample, line):
    notes = drawn(line, "iou_crop")
    if not notes["applied"]:
        return sample
    box = {key: notes[key] for key in ("top", "left", "height", "width")}
    centers = (sample["boxes"][:, :2] + sample["boxes"][:, 2:]) / 2
    centers = centers - torch.tensor([box["left"], box["top"]])
    inside = ((centers > 0) & (centers < torch.tensor([box["width"], box["height"]]))).all(dim=1)
    return given(v2.RandomIoUCrop(), is_within_crop_area=inside, **box)(sample)


def floats(image):
    return v2.functional.pil_to_tensor(image) / 255


def normalized(image):
    return v2.functional.normalize(floats(image), MEAN, STD)


def assert_padded(row, expected):
    _, height, width = expected.shape
    assert row.sizes.tolist() == [height, width]
    np.testing.assert_array_equal(row.images[:, :height, :width], expected)
    assert not row.images[:, height:].any()
    assert not row.images[:, :, width:].any()


def assert_objects(boxes, labels, sample, first_label):
    """The dataset's category ids start at 1."""
    assert_same_boxes(boxes, sample["boxes"])
    np.testing.assert_array_equal(labels, sample["labels"] + first_label)


def detr_size(image, side, limit=math.inf):
    shorter, longer = sorted(image.size)
    if longer / shorter * side > limit:
        side = round(limit * shorter / longer)
    size = side, int(side * longer / shorter)
    return size if image.height <= image.width else size[::-1]


def test_detr_train(data):
    branches = set()
    for row in preset_rows("detr-train", data):
        sample = flip(start(row), row.line)
        *first, last = (each for each in row.line["stages"] if each["stage"] == "random_resize")
        if first:
            sample = v2.Resize(detr_size(sample["image"], min(size_of(first[0]))))(sample)
            sample = crop(sample, *box_of(drawn(row.line, "random_size_crop")))
            kept = (sample["boxes"][:, 2:] > sample["boxes"][:, :2]).all(dim=1)
            sample["boxes"] = tv_tensors.wrap(sample["boxes"][kept], like=sample["boxes"])
            sample["labels"] = sample["labels"][kept]
        assert size_of(last) in [detr_size(sample["image"], side, 1333) for side in SCALES]
        sample = v2.Resize(size_of(last))(sample)
        assert_padded(row, normalized(sample["image"]))
        assert_objects(corners(row.boxes, *row.sizes), row.box_labels, sample, 1)
        branches.add(len(first))
    assert branches == {0, 1}


def test_detr_eval(data):
    for row in preset_rows("detr-eval", data):
        height, width = size = size_of(drawn(row.line, "resize"))
        assert min(size) == 800 or max(size) in (1332, 1333)
        assert height / width == pytest.approx(np.divide(*row.source.images.shape[:2]), rel=0.002)
        sample = v2.Resize(size)(start(row))
        assert_padded(row, normalized(sample["image"]))
        assert_objects(corners(row.boxes, *row.images.shape[1:]), row.box_labels, sample, 1)


def test_rtdetr_train(data):
    rows = preset_rows("rtdetr-train", data)
    for row in rows:
        sample = zoom_out(distort(start(row), row.line), row.line, 0)
        sample = flip(SANITIZE(iou_crop(sample, row.line)), row.line)
        sample = SANITIZE(v2.Resize((640, 640))(sample))
        sample["image"] = tv_tensors.Image(floats(sample["image"]))
        sample = v2.Resize(row.images.shape[1:], InterpolationMode.NEAREST_EXACT)(sample)
        assert_padded(row, sample["image"])
        assert_objects(corners(row.boxes, *row.sizes), row.box_labels, sample, 0)
    assert any(len(row.boxes) < len(row.source.boxes) for row in rows)


def test_ssd_train(data):
    rows = preset_rows("ssd-train", data)
    for row in rows:
        sample = zoom_out(distort(start(row), row.line), row.line, FILL)
        sample = SANITIZE(flip(iou_crop(sample, row.line), row.line))
        sample["image"] = tv_tensors.Image(floats(sample["image"]))
        sample = v2.Resize((300, 300), antialias=False)(sample)
        np.testing.assert_allclose(row.images, sample["image"], rtol=0, atol=0.51 / 255)
        assert_objects(row.boxes, row.box_labels, sample, 1)
        assert len(row.boxes) > 0
    assert {drawn(row.line, "zoom_out")["applied"] for row in rows} == {False, True}


def test_lsj_train(data):
    cropped = set()
    for row in preset_rows("lsj-train", data, "instance_masks"):
        sample = start(row) | {"masks": tv_tensors.Mask(row.source.instance_masks)}
        height, width = size_of(drawn(row.line, "scale_jitter"))
        sample = given(v2.ScaleJitter((1024, 1024)), size=(height, width))(sample)
        top, left, *_ = box_of(drawn(row.line, "fixed_size_crop"))
        sample = crop(sample, top, left, min(height, 1024), min(width, 1024))
        padding = [0, 0, max(1024 - width, 0), max(1024 - height, 0)]
        sample = v2.Pad(padding, {tv_tensors.Mask: 0, "others": FILL})(sample)
        sample = SANITIZE(flip(sample, row.line))
        assert_padded(row, floats(sample["image"]))
        assert_objects(row.boxes, row.box_labels, sample, 1)
        # Ours are drawn from the moved polygons, and so lack the steps of an enlarged mask.
        ours, theirs = row.instance_masks.astype(bool), sample["masks"].numpy().astype(bool)
        assert ours.shape == theirs.shape
        assert (ours & theirs).sum() >= 0.9 * (ours | theirs).sum()
        cropped.add(max(height, width) > 1024)
    assert cropped == {False, True}


def test_keypoints_train(data):
    """These people have three keypoints, so fewer than the preset's ten must do."""
    rows = preset_rows("keypoints-train", data, "keypoints", overrides={"source.min_keypoints": 6})
    assert sorted(len(row.boxes) for row in rows) == [2] * 4 + [3] * 4
    for row in rows:
        sample, points = SANITIZE(flip(start(row), row.line)), row.source.keypoints
        if drawn(row.line, "flip")["applied"]:
            points = points[:, [0, 2, 1]] * [-1, 1, 1] + [sample["image"].width, 0, 0]
        assert_padded(row, floats(sample["image"]))
        assert_objects(row.boxes, row.box_labels, sample, 1)
        assert_same_boxes(row.keypoints, points)
    assert {drawn(row.line, "flip")["applied"] for row in rows} == {False, True}


# YOLO, with OpenCV.


def at_640(source):
    height, width = source.images.shape[:2]
    size = [min(math.ceil(side * (640 / max(height, width))), 640) for side in (height, width)]
    return resized(source.images, *size), source.boxes * ([size[1] / width, size[0] / height] * 2)


def mosaic(sources, x, y):
    canvas, all_boxes = np.full((3 * 1280, 3 * 1280, 3), 114, np.uint8), []
    for corner, source in enumerate(sources):
        image, boxes = at_640(source)
        height, width = image.shape[:2]
        left, top = x - width * (corner % 2 == 0), y - height * (corner < 2)
        canvas[1280 + top :, 1280 + left :][:height, :width] = image
        all_boxes.append((boxes + [left, top] * 2).clip(0, 1280))
    return canvas[1280:2560, 1280:2560].copy(), np.vstack(all_boxes)


def warped_boxes(boxes, matrix):
    """The boxes, and which of them stay."""
    moved = (boxes.reshape(-1, 2) @ matrix[:2, :2].T + matrix[:2, 2]).reshape(-1, 4)
    clipped = moved.clip(0, 640)
    whole, sides = moved[:, 2:] - moved[:, :2], clipped[:, 2:] - clipped[:, :2]
    is_large = (sides.min(1) > 2) & (sides.max(1) < 100 * sides.min(1))
    return clipped, is_large & (sides.prod(1) > 0.1 * whole.prod(1))


def pixels(row):
    return np.ascontiguousarray(row.images.transpose(1, 2, 0))


@pytest.mark.parametrize("has_mosaic", [True, False])
def test_yolo_train(data, has_mosaic):
    overrides = {"mosaic.p": int(has_mosaic)}
    no_gains = {f"hsv_jitter.{name}": 0 for name in ("hue", "saturation", "value")}
    rows = preset_rows("yolo-train", data, overrides=overrides)
    plain_rows = preset_rows("yolo-train", data, overrides=overrides | no_gains)
    for row, plain in zip(rows, plain_rows, strict=True):
        sources, notes = [row.source], drawn(row.line, "mosaic")
        if has_mosaic:
            sources += [data.samples[partner["index"]] for partner in notes["partners"]]
            image, boxes = mosaic(sources, notes["center_x"], notes["center_y"])
        else:
            image, boxes = at_640(row.source)
        notes = drawn(row.line, "affine_warp")
        boxes, kept = warped_boxes(boxes, warp_matrix(notes, *image.shape[:2]))
        image = warped(image, notes, (640, 640))
        if drawn(row.line, "flip")["applied"]:
            image, boxes = image[:, ::-1], boxes[:, [2, 1, 0, 3]] * [-1, 1, -1, 1] + [640, 0] * 2

        # The gains would magnify the level that the resize and the warp may differ by.
        assert_resized_and_warped_alike(pixels(plain), image)
        gains = drawn(row.line, "hsv_jitter")
        assert_within_one_level(pixels(row), with_hsv_gains(pixels(plain), gains))
        assert_same_boxes(corners(row.boxes, 640, 640), boxes[kept])
        labels = np.concatenate([source.box_labels for source in sources])
        np.testing.assert_array_equal(row.box_labels, labels[kept])


def test_yolo_eval(data):
    for row in preset_rows("yolo-eval", data):
        image, boxes = at_640(row.source)
        top, left = ((640 - side) // 2 for side in image.shape[:2])
        notes = {"resized": image.shape[:2], "top": -top, "left": -left}
        expected = letterboxed(image, notes | {"height": 640, "width": 640})
        assert row.images.dtype == np.uint8
        assert_within_one_level(pixels(row), expected)
        assert_same_boxes(corners(row.boxes, 640, 640), boxes + [left, top] * 2)
        np.testing.assert_array_equal(row.box_labels, row.source.box_labels)


# The presets' numbers. test_detection_draws.py has the stages' distributions.

COUNT = 1500


@pytest.fixture(scope="module")
def copies(tmp_path_factory):
    folder = link_copies(tmp_path_factory.mktemp("copies"), COUNT, 90, 120)
    images = [{"id": index, "file_name": f"a/{index}.jpg"} for index in range(COUNT)]
    thing = {"category_id": 1, "bbox": [20, 10, 70, 60]}
    return save_coco(folder, images, [thing | {"id": i, "image_id": i} for i in range(COUNT)])


def draws_of(preset, copies):
    """A function that gives what a stage, known by its id or its name, drew for a key."""
    lines = explain(preset, copies, "--count", COUNT, "--set", "batch.size=1")
    notes = [each for line in lines for each in line["stages"]]
    return lambda stage, key: [
        each[key] for each in notes if each.get("id", each["stage"]) == stage and key in each
    ]


def assert_shares(values, expected):
    """Each value comes as often as it does in `expected`."""
    counts = Counter(values)
    assert counts.keys() == set(expected)
    for value, count in counts.items():
        p = expected.count(value) / len(expected)
        assert abs(count - p * len(values)) <= 4 * math.sqrt(p * (1 - p) * len(values)), value


def assert_uniform(values, low, high):
    assert alike(values, np.linspace(low, high, 10000))
    assert [min(values), max(values)] == pytest.approx([low, high], abs=0.02 * (high - low))


def test_detr_train_has_its_references_numbers(copies):
    draws = draws_of("detr-train", copies)
    assert_shares(draws("flip", "applied"), [False, True])
    assert_shares(draws("one_of", "branch"), [0, 1])
    assert_shares(draws("random_resize", "height"), [400, 500, 600])
    assert_shares(list(map(min, draws("scales", "height"), draws("scales", "width"))), SCALES)
    widths = draws("random_size_crop", "width")
    assert (min(widths), max(widths)) == pytest.approx((384, 600), abs=2)


@pytest.mark.parametrize(("preset", "p"), [("rtdetr-train", 0.8), ("ssd-train", 1)])
def test_the_ssd_like_presets_have_their_references_numbers(copies, preset, p):
    draws = draws_of(preset, copies)
    assert_shares(draws("flip", "applied"), [False, True])
    assert_shares(draws("zoom_out", "applied"), [False, True])
    assert_uniform(np.array(draws("zoom_out", "width")) / 120, 1, 4)
    assert np.mean(list(map(len, draws("photometric_distort", "ops")))) == pytest.approx(2, abs=0.1)
    always = explain(preset, copies, "--count", COUNT, "--set", "iou_crop.p=1")
    cropped = sum(drawn(line, "iou_crop")["applied"] for line in always)
    assert sum(draws("iou_crop", "applied")) / cropped == pytest.approx(p, abs=0.05)


def test_the_schedules_in_the_presets_comments_work(data):
    def drawn_in(epoch, preset, **settings):
        options = [word for item in settings.items() for word in ("--set", "{}={}".format(*item))]
        return explain(preset, data.path, "--count", 8, "--epoch", epoch, *options)

    for epoch in (89, 90):
        lines = drawn_in(epoch, "yolo-train", **{"mosaic.p": "{0: 1, 90: 0}"})
        assert {drawn(line, "mosaic")["applied"] for line in lines} == {epoch < 90}
    stages = ("photometric_distort", "zoom_out", "iou_crop")
    ending = {f"{stage}.p": "{0: 0.5, 71: 0}" for stage in stages}
    ending["random_resize.sizes"] = "{0: [480, 800], 71: 640}"
    for line in drawn_in(71, "rtdetr-train", **ending):
        distortion, *others = (drawn(line, stage) for stage in stages)
        assert distortion == {"stage": "photometric_distort", "ops": []}
        assert not any(notes["applied"] for notes in others)
        assert size_of(drawn(line, "random_resize")) == (640, 640)


def test_rtdetr_train_draws_640_three_times_as_often(copies):
    assert_shares(draws_of("rtdetr-train", copies)("random_resize", "width"), [*SCALES, 640, 640])


def test_lsj_train_has_its_references_numbers(copies):
    draws = draws_of("lsj-train", copies)
    assert_shares(draws("flip", "applied"), [False, True])
    assert_uniform(np.array(draws("scale_jitter", "width")) / 1024, 0.1, 2)


def test_yolo_train_has_its_references_numbers(copies):
    draws = draws_of("yolo-train", copies)
    assert_shares(draws("flip", "applied"), [False, True])
    for values in (draws("mosaic", "center_x"), draws("mosaic", "center_y")):
        assert_uniform(values, 320, 960)
    for values in np.transpose(draws("affine_warp", "center")):
        assert_uniform(values, 256, 384)
    assert_uniform(draws("affine_warp", "scale"), 0.5, 1.5)
    assert_uniform(draws("hsv_jitter", "hue"), -0.015, 0.015)
    assert_uniform(draws("hsv_jitter", "saturation"), 0.3, 1.7)
    assert_uniform(draws("hsv_jitter", "value"), 0.6, 1.4)
