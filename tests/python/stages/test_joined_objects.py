"""Partners bring their objects: mosaic, mixup and copy_paste."""

import json
import re
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image
from torchvision.ops import masks_to_boxes
from torchvision.transforms import functional

import feedline
from painted_objects import assert_near, assert_painted, row_recipe, rows, save_coco, write_painted
from support import drawn, explain


@pytest.fixture(scope="module")
def painted(tmp_path_factory):
    return write_painted(tmp_path_factory.mktemp("painted"))


@pytest.fixture(scope="module")
def squares(tmp_path_factory):
    return write_painted(tmp_path_factory.mktemp("squares"), count=24, sides=(64, 64))


def explained_rows(content, dataset):
    lines = explain(content, dataset.path, "--count", len(dataset.samples))
    return zip(rows(content, dataset.path), lines, dataset.samples, strict=True)


def test_mosaic_places_and_clips_the_boxes_of_all_four(painted):
    for row, line, sample in explained_rows(row_recipe({"mosaic": 150}), painted):
        notes = drawn(line, "mosaic")
        samples = [sample, *(painted.samples[each["index"]] for each in notes["partners"])]
        boxes = []
        for place, each in enumerate(samples):
            height, width = each.images.shape[:2]
            x = notes["center_x"] - width * (place % 2 == 0)
            y = notes["center_y"] - height * (place < 2)
            boxes.append(np.add(each.boxes, [x, y, x, y]).clip(0, 150))
        boxes, labels = np.vstack(boxes), np.hstack([each.box_labels for each in samples])
        is_kept = (boxes[:, 2:] > boxes[:, :2]).all(1)
        assert_near(row.boxes, boxes[is_kept])
        np.testing.assert_array_equal(row.box_labels, labels[is_kept])


@pytest.mark.parametrize("boxes_from", ["corners", "polygons"])
def test_a_partners_mask_stays_within_its_own_part_of_a_mosaic(painted, boxes_from):
    warp = {"grid_sample": {"rotate": 30, "scale": [0.8, 1.3]}}
    stages = {"random_crop": 60}, "flip", {"mosaic": {"size": 130, "fill": 0}}, warp, "flip"
    found = rows(row_recipe(*stages, objects={"boxes_from": boxes_from}), painted.path)
    assert max(len(row.boxes) for row in found) > 5
    for row in found:
        assert_painted(row)


def test_what_a_mosaic_cuts_off_does_not_count_against_min_visible(painted):
    mosaic = {"mosaic": 100}
    rule = {"sanitize_boxes": {"min_size": 0, "min_area": 0, "min_visible": 1}}
    kept, found = (rows(row_recipe(mosaic, *more), painted.path) for more in ([rule], []))
    assert [row.boxes.tolist() for row in kept] == [row.boxes.tolist() for row in found]


def test_mixup_keeps_the_objects_of_both(painted):
    for row, line, sample in explained_rows(row_recipe("mixup"), painted):
        partner = painted.samples[drawn(line, "mixup")["partners"][0]["index"]]
        assert_near(row.boxes, np.vstack([sample.boxes, partner.boxes]))
        assert_near(row.keypoints, np.vstack([sample.keypoints, partner.keypoints]))
        areas = [mask.sum() for mask in (*sample.instance_masks, *partner.instance_masks)]
        assert row.instance_masks.sum((1, 2)).tolist() == areas


def test_copy_paste_follows_the_rule_of_torchvisions_references(squares):
    hidden = skipped = 0
    for row, line, sample in explained_rows(row_recipe("copy_paste"), squares):
        notes = drawn(line, "copy_paste")
        partner, chosen = squares.samples[notes["partners"][0]["index"]], notes["pasted"]
        assert bool(chosen) == bool(len(partner.boxes))
        skipped += len(partner.boxes) - len(chosen)
        united = torch.tensor(partner.instance_masks[chosen].any(0))
        covered = functional.gaussian_blur(united[None], [5, 5], [2.0])[0].numpy()
        masks = sample.instance_masks * ~covered
        boxes = sample.boxes
        if chosen:
            boxes = np.zeros_like(boxes)
            boxes[masks.any((1, 2))] = masks_to_boxes(torch.tensor(masks[masks.any((1, 2))]))
        is_kept = (boxes[:, 2:] > boxes[:, :2]).all(1)
        points = sample.keypoints.copy()
        x, y = points[..., :2].astype(int).transpose(2, 0, 1)
        points[covered[y, x], 2] = 1
        hidden += (points != sample.keypoints)[is_kept].sum()

        expected = np.where(covered[..., None], partner.images, sample.images)
        np.testing.assert_array_equal(row.images, expected)
        own = {"boxes": boxes, "box_labels": sample.box_labels}
        for name, values in (own | {"keypoints": points, "instance_masks": masks}).items():
            joined = np.concatenate([values[is_kept], getattr(partner, name)[chosen]])
            assert_near(getattr(row, name), joined)
    assert hidden > 0
    assert skipped > 0


def test_pasted_objects_are_resized_to_the_image_and_follow_later_stages(tmp_path):
    """Each image has one object, because a pasted one would bring the paint of those under it."""
    dataset = write_painted(tmp_path, count=12, most_objects=1)
    stages = "flip", {"copy_paste": {"margin": 0}}, {"grid_sample": {"rotate": 30}}, "flip"
    found = rows(row_recipe(*stages), dataset.path)
    assert max(len(row.boxes) for row in found) == 2
    for row in found:
        row.keypoints[..., 2] *= row.keypoints[..., 2] == 2  # a covered one has lost its paint
        assert_painted(row, blur=3)


@pytest.mark.filterwarnings("ignore:.*have no segmentation")
def test_an_object_without_a_mask_is_never_pasted_and_goes_only_when_covered(tmp_path):
    Image.new("RGB", (40, 40)).save(tmp_path / "a.png")
    shapes = [
        {"bbox": [0, 0, 20, 40], "segmentation": [[0, 0, 20, 0, 20, 40, 0, 40]]},
        {"bbox": [5, 5, 9, 9]},
        {"bbox": [15, 5, 20, 9], "segmentation": []},
    ]
    annotations = [s | {"id": n, "image_id": 1, "category_id": 1} for n, s in enumerate(shapes)]
    image = {"id": 1, "file_name": "a.png", "height": 40, "width": 40}
    path = save_coco(tmp_path, [image], annotations)
    found = rows(row_recipe("copy_paste"), path, ["boxes"], epochs=16)
    untouched = [[0, 0, 20, 40], [5, 5, 14, 14], [15, 5, 35, 14]]
    results = {json.dumps(row.boxes.astype(int).tolist()) for row in found}
    assert results == {json.dumps(untouched), json.dumps([untouched[2], untouched[0]])}


def test_memory_for_pasting_does_not_grow_with_the_square_of_the_objects(tmp_path):
    """Each of these objects once kept a copy of the outline of all the pasted ones: over 1 GB."""
    Image.new("RGB", (1024, 1024)).save(tmp_path / "a.png")
    corners = [(x, y) for x in range(0, 1024, 16) for y in range(0, 1024, 16)]
    annotations = [
        {
            "image_id": 1,
            "category_id": 1,
            "segmentation": [[x, y, x + 8, y, x + 8, y + 8, x, y + 8]],
        }
        for x, y in corners
    ]
    path = save_coco(tmp_path, [{"id": 1, "file_name": "a.png"}], annotations)
    with feedline.Loader(
        row_recipe("copy_paste"), data=path, fields=["boxes"], threads=1
    ) as loader:
        ((boxes,),) = next(iter(loader))
        status = Path(f"/proc/{loader.stats()['pid']}/status").read_text()
    assert sorted(map(tuple, boxes[:, :2].tolist())) == corners
    assert int(re.search(r"VmHWM:\s*(\d+) kB", status)[1]) < 600_000


def test_copy_paste_needs_masks(tree):
    with pytest.raises(feedline.Error, match="copy_paste: it needs objects with masks"):
        feedline.Loader(row_recipe("copy_paste"), data=tree)
