"""Boxes, keypoints and instance masks follow the stages, as in torchvision and pycocotools."""

import json
import pickle
import random
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from PIL import Image, ImageOps
from torchvision import tv_tensors
from torchvision.transforms import v2
from torchvision.transforms.v2 import functional

import feedline
from painted_objects import (
    OBJECT_FIELDS,
    assert_near,
    assert_painted,
    mask_of,
    row_recipe,
    rows,
    save_coco,
    write_painted,
)
from replay import box_of
from support import alike, drawn, explain, run, save_recipe


@pytest.fixture(scope="module")
def painted(tmp_path_factory):
    return write_painted(tmp_path_factory.mktemp("painted"))


def as_boxes(sample):
    return tv_tensors.BoundingBoxes(
        sample.boxes, format="xyxy", canvas_size=sample.images.shape[:2], dtype=torch.float32
    )


# The fields


def test_untouched_objects_are_those_of_the_file(painted):
    found = rows(row_recipe(), painted.path, (*OBJECT_FIELDS, "image_ids"))
    assert [row.image_ids for row in found] == list(range(100, 112))
    for row, sample in zip(found, painted.samples, strict=True):
        dtypes = [getattr(row, name).dtype for name in OBJECT_FIELDS[1:]]
        assert dtypes == [np.float32, np.int64, np.float32, np.uint8]
        assert_near(row.boxes, sample.boxes)
        assert_near(row.keypoints, sample.keypoints)
        np.testing.assert_array_equal(row.box_labels, sample.box_labels)
        np.testing.assert_array_equal(row.instance_masks, sample.instance_masks, strict=True)


def test_masks_of_any_polygons_equal_those_of_pycocotools(tmp_path):
    """They cross themselves and each other, overhang, and have vertices where rounding ties."""
    rng = np.random.default_rng(1)
    Image.new("RGB", (53, 41)).save(tmp_path / "a.png")
    annotations = [
        {
            "id": index,
            "image_id": 1,
            "category_id": 1,
            "bbox": [0, 0, 53, 41],
            "segmentation": [
                rng.uniform(-20, 70, 2 * rng.integers(3, 9)).round(index % 3).tolist()
                for _ in range(rng.integers(1, 5))
            ],
        }
        for index in range(1000)
    ]
    image = {"id": 1, "file_name": "a.png", "height": 41, "width": 53}
    (row,) = rows(row_recipe(), save_coco(tmp_path, [image], annotations), ["instance_masks"])
    np.testing.assert_array_equal(row.instance_masks, [mask_of(a, 41, 53) for a in annotations])


def test_the_default_fields_are_images_boxes_and_their_labels(painted):
    with feedline.Loader(
        row_recipe({"resize": [32, 32]}), data=painted.path, batch_size=4
    ) as loader:
        images, boxes, labels = next(iter(loader))
    assert images.shape == (4, 32, 32, 3)
    assert [each.shape for each in boxes] == [(3, 4), (2, 4), (1, 4), (0, 4)]
    assert [each.tolist() for each in labels] == [
        s.box_labels.tolist() for s in painted.samples[:4]
    ]


@pytest.mark.parametrize(
    ("box_format", "coordinates"),
    [("xywh", "pixels"), ("cxcywh", "shares"), ("xyxy", "padded_shares")],
)
def test_formats_and_units_in_a_padded_batch(painted, box_format, coordinates):
    batch = {"size": 4, "pad_to": "largest", "box_format": box_format, "coordinates": coordinates}
    found = rows(row_recipe(batch=batch), painted.path)
    for row, sample in zip(found, painted.samples, strict=True):
        own, padded = sample.images.shape[:2], row.images.shape[:2]
        height, width = {"pixels": (1, 1), "shares": own, "padded_shares": padded}[coordinates]
        boxes = functional.convert_bounding_box_format(as_boxes(sample), new_format=box_format)
        assert_near(row.boxes * [width, height, width, height], boxes)
        assert_near(row.keypoints * [width, height, 1], sample.keypoints)
        padding = [(0, 0), (0, padded[0] - own[0]), (0, padded[1] - own[1])]
        np.testing.assert_array_equal(row.instance_masks, np.pad(sample.instance_masks, padding))


def test_only_fields_that_are_left_out_get_that_default(painted):
    with (
        feedline.Loader(row_recipe(), data=painted.path) as loader,
        pickle.loads(pickle.dumps(loader)) as copy,
    ):
        assert len(next(iter(copy))) == 3
    with feedline.Loader(row_recipe(), data=painted.path, fields=("images", "labels")) as loader:
        assert len(next(iter(loader))) == 2


def test_rows_of_padding_have_no_objects(painted):
    content = row_recipe({"resize": [32, 32]}, batch={"size": 5})
    found = rows(content, painted.path, (*OBJECT_FIELDS, "image_ids"), last_batch="pad")
    assert [row.image_ids for row in found[11:]] == [111, -1, -1, -1]
    shapes = [getattr(found[-1], name).shape for name in OBJECT_FIELDS[1:]]
    assert shapes == [(0, 4), (0,), (0, 3, 3), (0, 32, 32)]


@pytest.mark.filterwarnings("ignore:.*have no segmentation")
def test_crowds_and_text_ids(tmp_path):
    Image.new("RGB", (4, 3)).save(tmp_path / "a.png")
    thing = {"image_id": "é-1", "category_id": 1, "bbox": [0, 0, 2, 3]}
    crowd = {"id": 2, "iscrowd": 1, "segmentation": {"size": [3, 4], "counts": [2, 3, 7]}}
    image = {"id": "é-1", "file_name": "a.png", "height": 3, "width": 4}
    path = save_coco(tmp_path, [image], [thing | {"id": 1}, thing | crowd])
    content = row_recipe(source={"keep_crowds": True})
    (row,) = rows(content, path, ["crowds", "image_ids", "instance_masks"])
    assert (row.image_ids, row.crowds.dtype, row.crowds.tolist()) == ("é-1", bool, [False, True])
    assert np.argwhere(row.instance_masks).tolist() == [[1, 0, 1], [1, 1, 1], [1, 2, 0]]

    content["source"]["fields"] = {"crowds": {"from": "file_name", "type": "text"}}
    assert rows(content, path, ["crowds"])[0].crowds == "a.png"


def test_explain_lists_the_objects_as_they_are_delivered(painted):
    content = row_recipe({"random_crop": 50}, "flip")
    lines = explain(content, painted.path, "--count", 12)
    for row, line in zip(rows(content, painted.path), lines, strict=True):
        assert [each["label"] for each in line["objects"]] == row.box_labels.tolist()
        assert_near(row.boxes, np.reshape([each["box"] for each in line["objects"]], (-1, 4)))


# Against torchvision


def warp(x, notes):
    return functional.affine(x, notes["angle"], notes["translate"], notes["scale"], notes["shear"])


def tilt(x, notes):
    """Feedline's corners are pixels. torchvision moves points by them as if they were edges."""
    height, width = functional.get_size(x)
    corners = np.array([[0, 0], [width - 1, 0], [width - 1, height - 1], [0, height - 1]])
    return functional.perspective(x, corners.tolist(), notes["corners"])


def crop(x, notes):
    return functional.crop(x, *box_of(notes))


def resize(x, notes):
    return functional.resize(x, [notes["height"], notes["width"]])


STEPS = {
    "resize": ({"resize": 150}, resize),
    "crop": ({"random_crop": [45, 35]}, crop),
    "pad": ({"pad": [3, 9, 5, 1]}, crop),
    "flip": ({"flip": 1}, lambda x, _: functional.horizontal_flip(x)),
    "flip_down": ({"flip": {"p": 1, "axis": "vertical"}}, lambda x, _: functional.vertical_flip(x)),
    "warp": (
        {"grid_sample": {"rotate": 180, "translate": 0.5, "scale": [0.5, 2], "shear": 20}},
        warp,
    ),
    "tilt": ({"grid_sample": {"perspective": 0.5}}, tilt),
}


@pytest.mark.parametrize(
    "names", ["resize crop pad", "flip warp", "pad warp flip_down crop resize", "tilt"]
)
def test_boxes_equal_those_of_torchvision(painted, names):
    steps = [STEPS[name] for name in names.split()]
    content = row_recipe(*(stage for stage, _ in steps))
    lines = explain(content, painted.path, "--count", 12)
    for row, line, sample in zip(rows(content, painted.path), lines, painted.samples, strict=True):
        boxes, is_kept = as_boxes(sample), np.ones(len(sample.boxes), bool)
        for (_, step), notes in zip(steps, line["stages"][1:], strict=False):
            boxes = step(boxes, notes)
            is_kept &= (boxes[:, 2:] > boxes[:, :2]).all(1).numpy()
        assert_near(row.boxes, boxes[is_kept])
        np.testing.assert_array_equal(row.box_labels, sample.box_labels[is_kept])


def test_masks_and_keypoints_are_cropped_and_stay_so_after_padding(painted):
    content = row_recipe({"random_crop": 45}, {"pad": 20})
    lines = explain(content, painted.path, "--count", 12)
    removed = unlabelled = 0
    for row, line, sample in zip(rows(content, painted.path), lines, painted.samples, strict=True):
        top, left, *_ = box_of(drawn(line, "random_crop"))
        is_kept = np.isin(sample.box_labels, row.box_labels)
        masks = sample.instance_masks[is_kept, top : top + 45, left : left + 45]
        np.testing.assert_array_equal(
            row.instance_masks, np.pad(masks, [(0, 0), (20, 20), (20, 20)])
        )
        points = sample.keypoints[is_kept] - [left, top, 0]
        is_inside = ((points[..., :2] >= 0) & (points[..., :2] <= 45)).all(2, keepdims=True)
        assert_near(row.keypoints, np.add(points, [20, 20, 0]) * is_inside)
        removed += (~is_kept).sum()
        unlabelled += (~is_inside).sum()
    assert removed > 0
    assert unlabelled > 0


@pytest.mark.parametrize("axis", ["horizontal", "vertical"])
def test_a_flip_swaps_left_and_right_keypoints(painted, axis):
    found = rows(row_recipe({"flip": {"p": 1, "axis": axis}}), painted.path)
    column = int(axis == "vertical")
    for row, sample in zip(found, painted.samples, strict=True):
        points = sample.keypoints[:, [0, 2, 1]]
        points[..., column] = sample.images.shape[1 - column] - points[..., column]
        assert_near(row.keypoints, points)


def test_iou_crop_keeps_the_objects_that_torchvision_keeps(painted):
    content = row_recipe("iou_crop", "sanitize_boxes")
    lines = explain(content, painted.path, "--count", 12)
    assert sum(drawn(line, "iou_crop")["applied"] for line in lines) > 5
    for row, line, sample in zip(rows(content, painted.path), lines, painted.samples, strict=True):
        notes, boxes, params = drawn(line, "iou_crop"), as_boxes(sample), {}
        if notes["applied"]:
            top, left, height, width = box_of(notes)
            centers = (sample.boxes[:, :2] + sample.boxes[:, 2:]) / 2 - [left, top]
            is_within = torch.tensor(((centers > 0) & (centers < [width, height])).all(1))
            params = notes | {"is_within_crop_area": is_within}
        boxes, is_kept = functional.sanitize_bounding_boxes(
            v2.RandomIoUCrop().transform(boxes, params)
        )
        assert_near(row.boxes, boxes)
        np.testing.assert_array_equal(row.box_labels, sample.box_labels[is_kept.numpy()])


def test_iou_crop_draws_as_torchvision_does(tmp_path):
    (sample,) = write_painted(tmp_path, count=1).samples
    file = json.loads((tmp_path / "instances.json").read_text())
    images = [file["images"][0] | {"id": n, "file_name": f"copy{n}.png"} for n in range(400)]
    for image in images:
        (tmp_path / image["file_name"]).hardlink_to(tmp_path / "000.png")
    copies = [
        a | {"image_id": n, "id": 3 * n + a["id"]} for n in range(400) for a in file["annotations"]
    ]
    path = save_coco(tmp_path, images, copies, file["categories"])
    lines = explain(row_recipe("iou_crop"), path, "--count", 400)
    ours = [drawn(line, "iou_crop") for line in lines]
    torch.manual_seed(0)
    inputs = [tv_tensors.Image(sample.images.transpose(2, 0, 1)), as_boxes(sample)]
    theirs = [v2.RandomIoUCrop().make_params(inputs) for _ in ours]
    for key in ("top", "left", "height", "width"):
        assert alike(*([notes.get(key, -1) for notes in draws] for draws in (ours, theirs)))


def test_iou_crop_ends_when_no_crop_can_pass(painted):
    stage = {"iou_crop": {"thresholds": 0.99, "scale": [0, 0.1]}}
    lines = explain(row_recipe(stage), painted.path, "--count", 4)
    assert not any(drawn(line, "iou_crop")["applied"] for line in lines)


@pytest.mark.parametrize(
    ("options", "kept"),
    [
        ({}, [1, 2, 3, 4, 5]),
        ({"min_size": 2}, [2, 3, 4, 5]),
        ({"min_area": 21}, [1, 3, 4, 5]),
        ({"max_ratio": 10}, [2, 4, 5]),
        ({"min_visible": 0.1}, [1, 2, 3, 5]),
    ],
)
def test_sanitize_boxes(tmp_path, options, kept):
    """The crop keeps the left half, which is then doubled. The last two keep 8 and 12 percent."""
    boxes = [(1, 1, 0.4, 9), (1.3, 1, 0.5, 20), (1, 1, 2, 2), (1, 1, 30, 2)]
    boxes += [(46, 1, 50, 9), (44, 1, 50, 9)]
    Image.new("RGB", (100, 50)).save(tmp_path / "a.png")
    annotations = [
        {"id": n, "image_id": 1, "category_id": n, "bbox": box} for n, box in enumerate(boxes)
    ]
    image = {"id": 1, "file_name": "a.png", "height": 50, "width": 100}
    path = save_coco(tmp_path, [image], annotations, [{"id": n, "name": f"c{n}"} for n in range(6)])
    stages = {"pad": [50, 0, 0, 0]}, {"center_crop": 50}, {"resize": 100}
    content = row_recipe(*stages, {"sanitize_boxes": options})
    (row,) = rows(content, path, ["box_labels"])
    assert row.box_labels.tolist() == kept


# Painted objects


def random_stage(rng):
    def size():
        return [rng.randint(70, 120), rng.randint(70, 120)]

    moves = {"rotate": 180, "translate": 0.3, "scale": [0.7, 1.4], "shear": 20, "perspective": 0.4}
    return rng.choice(
        [
            {"resize": {"size": size(), "mode": ["bilinear", "bicubic", "nearest_exact"]}},
            {"resize": {"size": size(), "mode": "bilinear", "align_corners": True}},
            {"random_resized_crop": {"size": size(), "scale": [0.5, 1]}},
            {"random_crop": {"size": size(), "padding": 25, "pad_if_needed": True}},
            {"center_crop": size()},
            {"pad": [rng.randrange(20) for _ in range(4)]},
            {"flip": {"axis": rng.choice(["horizontal", "vertical"])}},
            {"grid_sample": {k: v for k, v in moves.items() if rng.random() < 0.6}},
            {"one_of": [[{"flip": 1}], [{"grid_sample": {"rotate": 45}}]]},
        ]
    )


@pytest.mark.parametrize("seed", range(16))
def test_painted_objects_lie_where_their_annotations_say(painted, seed):
    rng = random.Random(seed)
    stages = [random_stage(rng) for _ in range(rng.randint(2, 5))]
    objects = {"boxes_from": ["corners", "polygons"][seed % 2]}
    found = rows(row_recipe(*stages, objects=objects, seed=seed), painted.path)
    assert sum(row.instance_masks.any((1, 2)).sum() for row in found) > 5
    for row in found:
        assert_painted(row)


def test_each_view_has_objects_of_its_own(painted):
    views = [{"count": 2, "stages": [{"random_crop": 60}]}, [{"grid_sample": {"rotate": 90}}]]
    content = row_recipe("flip", {"views": views})
    with feedline.Loader(content, data=painted.path, fields=OBJECT_FIELDS) as loader:
        for batch in loader:
            assert [len(field) for field in batch] == [3] * len(OBJECT_FIELDS)
            for view in zip(*batch, strict=True):
                fields = zip(OBJECT_FIELDS, (field[0] for field in view), strict=True)
                assert_painted(SimpleNamespace(**dict(fields)))


def test_too_many_views_of_objects_name_the_limit(painted):
    content = row_recipe({"views": [{"count": 24, "stages": ["flip"]}]})
    with (
        feedline.Loader(content, data=painted.path, fields=OBJECT_FIELDS) as loader,
        pytest.raises(feedline.Error, match="over the limit of 160 tensors"),
    ):
        next(iter(loader))


def test_objects_follow_a_downscaled_or_cached_image(tmp_path):
    large = write_painted(tmp_path, count=4, sides=(500, 700), suffix="jpg")
    content = row_recipe({"random_resized_crop": 60}, decode={"downscale": True})
    assert all(drawn(line, "decode")["downscale"] > 1 for line in explain(content, large.path))
    cached = row_recipe({"resize": 90}, "flip", cache={"pixels": "1M"})
    for row in rows(content, large.path) + rows(cached, large.path, epochs=2):
        assert_painted(row, blur=1)


def test_a_box_from_polygons_fits_the_mask_after_a_turn(painted):
    stages = {"pad": 40}, {"grid_sample": {"rotate": [45, 45]}}
    loose = rows(row_recipe(*stages), painted.path)
    tight = rows(row_recipe(*stages, objects={"boxes_from": "polygons"}), painted.path)
    for row, other in zip(tight, loose, strict=True):
        for n in np.flatnonzero(row.box_labels != 2):  # that class has run lengths
            pixels = np.argwhere(row.instance_masks[n])[:, ::-1]
            np.testing.assert_allclose(row.boxes[n], [*pixels.min(0), *pixels.max(0) + 1], atol=2)
            assert row.boxes[n, 2] - row.boxes[n, 0] < other.boxes[n, 2] - other.boxes[n, 0] - 2


def test_the_objects_do_not_depend_on_the_request(painted):
    stages = {"grid_sample": {"rotate": 60, "scale": 2}}, "iou_crop", "sanitize_boxes"
    content = row_recipe(*stages, objects={"boxes_from": "polygons"})
    alone, together = rows(content, painted.path, ["boxes"]), rows(content, painted.path)
    assert [row.boxes.tolist() for row in alone] == [row.boxes.tolist() for row in together]


# Refusals


@pytest.mark.parametrize(
    ("stage", "words"),
    [
        ({"grid_sample": {"lens": 0.1}}, "grid_sample: boxes cannot follow `lens`"),
        ({"one_of": ["flip", {"grid_sample": {"elastic": {0: 0, 5: 2}}}]}, "`elastic`"),
        ({"grid_sample": {"rotate": 9, "padding_mode": "reflection"}}, "copies of objects"),
        ({"pad": {"padding": 9, "padding_mode": "reflect"}}, "copies of objects"),
    ],
)
def test_a_stage_that_boxes_cannot_follow_is_refused(painted, stage, words):
    with pytest.raises(feedline.Error, match=words):
        feedline.Loader(row_recipe(stage), data=painted.path)


def test_mix_is_refused_with_annotations_and_iou_crop_without(painted, tree):
    with pytest.raises(feedline.Error, match="mix: boxes cannot follow it; use mixup"):
        feedline.Loader({"stages": ["decode", "batch", {"mix": {"cutmix": 1}}]}, data=painted.path)
    with pytest.raises(feedline.Error, match="iou_crop: it needs boxes"):
        feedline.Loader(row_recipe("iou_crop"), data=tree)


def test_flipping_keypoints_needs_their_order(tmp_path):
    unnamed = write_painted(tmp_path, count=2, keypoints=["a", "b", "c"])
    with pytest.raises(feedline.Error, match=r"flip: .* set source\.flip_order"):
        feedline.Loader(row_recipe("flip"), data=unnamed.path)
    for row in rows(row_recipe({"flip": 1}, source={"flip_order": [0, 2, 1]}), unnamed.path):
        assert_painted(row)


# EXIF and size


def write_turned(folder, annotated, declared=None):
    """An image for each EXIF orientation, of which the upright or the stored one is annotated."""
    images, annotations = [], []
    for orientation in range(1, 9):
        stored, exif = Image.new("RGB", (40, 30)), Image.Exif()
        stored.paste((255, 255, 255), (4, 6, 14, 10))
        exif[0x0112] = orientation
        stored.save(path := folder / f"{orientation}.png", exif=exif)
        versions = {"stored": stored, "upright": ImageOps.exif_transpose(Image.open(path))}
        x1, y1, x2, y2 = versions[annotated].getbbox()
        width, height = versions[declared or annotated].size
        images.append({"id": orientation, "file_name": path.name, "height": height, "width": width})
        annotations.append(
            {"id": orientation, "image_id": orientation, "category_id": 1}
            | {
                "bbox": [x1, y1, x2 - x1, y2 - y1],
                "segmentation": [[x1, y1, x2, y1, x2, y2, x1, y2]],
            }
        )
    return save_coco(folder, images, annotations)


def assert_on_the_white_box(found):
    for row in found:
        assert row.boxes.tolist() == [list(Image.fromarray(row.images).getbbox())]
        np.testing.assert_array_equal(row.instance_masks[0], row.images[..., 0] // 255)


TURNED_FIELDS = ("images", "boxes", "instance_masks", "valid")


@pytest.mark.parametrize("exif", [True, False])
@pytest.mark.parametrize("annotated", ["upright", "stored"])
def test_an_option_says_which_way_up_images_were_annotated(tmp_path, annotated, exif):
    path = write_turned(tmp_path, annotated)
    content = row_recipe(decode={"exif": exif}, objects={"orientation": annotated})
    found = rows(content | {"cache": {"pixels": "1M"}}, path, TURNED_FIELDS, epochs=3)
    assert len(found) == 3 * 8
    assert_on_the_white_box(found)


@pytest.mark.parametrize(("annotated", "certain"), [("upright", [1, 5, 6, 7, 8]), ("stored", [1])])
def test_without_it_only_what_is_certain_is_delivered(tmp_path, annotated, certain):
    path = write_turned(tmp_path, annotated)
    found = rows(row_recipe({"pad": {"min_size": 40}}), path, TURNED_FIELDS)
    assert [n for n, row in enumerate(found, 1) if row.valid] == certain
    assert_on_the_white_box(row for row in found if row.valid)
    assert all(row.instance_masks.shape == (0, 40, 40) for row in found if not row.valid)
    done = run("check", save_recipe(tmp_path / "r.yaml", row_recipe()), "--data", path, "--files")
    assert (done.stdout + done.stderr).count("set objects.orientation") == 8 - len(certain)


@pytest.mark.parametrize("exif", [True, False])
@pytest.mark.parametrize("annotated", ["upright", "stored"])
def test_results_on_turned_images_fit_the_annotations_or_are_refused(tmp_path, annotated, exif):
    path = write_turned(tmp_path, annotated)
    names = ("boxes", "image_ids", "matrices", "source_sizes")
    overrides = {"objects.orientation": annotated, "decode.exif": exif}
    options = {"overrides": overrides, "batch_size": 1, "fields": {name: name for name in names}}
    with feedline.Loader(row_recipe(), data=path, **options) as loader:
        calls = [([[[*each["boxes"][0][0], 1, 0]]], each, loader.class_ids) for each in loader]
    if exif == (annotated == "upright"):
        assert type(calls[0][2]) is list  # which a checkpoint may hold
        truth = [each["bbox"] for each in json.loads(path.read_text())["annotations"]]
        assert [feedline.coco_results(*call)[0]["bbox"] for call in calls] == truth
    else:
        with pytest.raises(feedline.Error, match=f"set decode.exif to {str(not exif).lower()}"):
            feedline.coco_results(*calls[0])


@pytest.mark.parametrize("source", ["file", "endpoint"])
def test_results_on_scaled_annotations_are_refused(tmp_path, serve, source):
    data, file = write_painted(tmp_path, count=1).path, tmp_path / "r.yaml"
    file.write_text("objects:\n  other_size: scale  # other_size: keep\nstages: [decode, batch]\n")
    fields = {name: name for name in ("image_ids", "matrices", "source_sizes")}
    options = {"recipe": file, "data": data}
    if source == "endpoint":
        options = {"recipe": "r", "endpoint": serve(file, "--data", data).endpoint}
    with feedline.Loader(fields=fields, **options) as loader:
        arguments = [np.zeros((0, 6))], loader.peek()
        with pytest.raises(feedline.Error, match=r"objects\.other_size is scale"):
            feedline.coco_results(*arguments, loader.class_ids)
        assert feedline.coco_results(*arguments, list(loader.class_ids)) == []


def test_a_size_that_is_not_the_images_needs_an_option(tmp_path):
    path = write_turned(tmp_path, "upright", declared="stored")
    objects = {"orientation": "upright"}
    with pytest.raises(feedline.Error, match=r"30 high x 40 wide, .* set objects\.other_size"):
        rows(row_recipe(objects=objects, on_bad_sample="fail"), path, TURNED_FIELDS)
    kept = row_recipe(objects=objects | {"other_size": "keep"})
    assert_on_the_white_box(rows(kept, path, TURNED_FIELDS))


def test_coordinates_can_be_scaled_to_images_that_were_resized(tmp_path):
    shrunk = write_painted(tmp_path, count=3)
    for path in tmp_path.glob("*.png"):
        Image.open(path).resize((64, 48), Image.BILINEAR).save(path)
    found = rows(row_recipe(objects={"other_size": "scale"}), shrunk.path)
    assert [len(row.boxes) for row in found] == [3, 2, 1]
    for row in found:
        assert_painted(row, blur=1)


def test_an_endless_outline_is_refused_only_when_its_mask_is_wanted(tmp_path):
    Image.new("RGB", (1000, 10)).save(tmp_path / "a.png")
    zigzag = {"image_id": 1, "category_id": 1, "segmentation": [[0, 0, 1000, 10] * 1000] * 3}
    path = save_coco(tmp_path, [{"id": 1, "file_name": "a.png"}], [zigzag])
    assert rows(row_recipe(), path, ["boxes"])[0].boxes.tolist() == [[0, 0, 1000, 10]]
    with pytest.raises(feedline.Error, match=r"a\.png: .*outline is over the limit of 4194304"):
        rows(row_recipe(), path, ["instance_masks"])
