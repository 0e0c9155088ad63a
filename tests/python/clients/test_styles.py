"""Loader(style=...) and coco_results. tests/integration gives these batches to the real models."""

import itertools
import json
import pickle

import numpy as np
import pytest
import torch
from pycocotools import mask as coco_masks

import feedline
from detection_presets import corners
from painted_objects import assert_near, decode, save_coco, write_painted
from support import recipe, save_recipe, start_python

STYLES = ["torchvision", "huggingface", "ultralytics"]
EVERYTHING = ["keypoints", "instance_masks"]


@pytest.fixture(scope="module")
def painted(tmp_path_factory):
    return write_painted(tmp_path_factory.mktemp("painted"), count=8)


def suited(style, *stages, batch=None, **top):
    """A recipe whose pixels suit the style, with padded batches of four."""
    last = [] if style == "ultralytics" else ["normalize"]
    return recipe(*stages, *last, batch={"size": 4, "pad_multiple": 32} | (batch or {}), **top)


def open_loader(style, data, content=None, **options):
    return feedline.Loader(content or suited(style), data=data, style=style, threads=1, **options)


def images_of(style, batch, is_padded=False):
    """Each image of a batch with its labels, and its corners and keypoints in pixels."""
    if style == "torchvision":
        for image, target in zip(*batch, strict=True):
            yield image * 255, target["labels"] - 1, target["boxes"], target["keypoints"]
    elif style == "huggingface":
        for image, label in zip(batch["pixel_values"], batch["labels"], strict=True):
            height, width = image.shape[1:] if is_padded else label["unpadded_size"].tolist()
            assert label["size"].tolist() == [height, width]
            points = label["keypoints"] * torch.tensor([width, height, 1])
            yield (
                image * 255,
                label["class_labels"],
                corners(label["boxes"].tolist() or np.zeros((0, 4)), height, width),
                points,
            )
    else:
        height, width = batch["img"].shape[2:]
        for row, image in enumerate(batch["img"]):
            own = batch["batch_idx"] == row
            points = batch["keypoints"][own] * torch.tensor([width, height, 1])
            boxes = corners(batch["bboxes"][own].numpy(), height, width)
            yield image, batch["cls"][own, 0], boxes, points


def assert_objects(found, samples):
    for (image, labels, boxes, points), sample in zip(found, samples, strict=True):
        height, width = sample.images.shape[:2]
        assert_near(sample.images, image[:, :height, :width].permute(1, 2, 0))
        order, expected = labels.argsort().numpy(), sample.box_labels.argsort()
        assert labels[order].tolist() == sample.box_labels[expected].tolist()
        assert_near(sample.boxes[expected], boxes[order])
        assert_near(sample.keypoints[expected], points[order])


def test_every_style_gives_the_right_boxes_from_a_daemon_with_any_format(painted, serve, tmp_path):
    formats = ["xyxy", "xywh", "cxcywh"], ["pixels", "shares", "padded_shares"]
    cases, arguments = list(itertools.product(STYLES, *formats)), []
    for number, (style, box_format, coordinates) in enumerate(cases):
        layout = ["nchw", "nhwc"][number % 2]
        batch = {"box_format": box_format, "coordinates": coordinates, "layout": layout}
        path = save_recipe(tmp_path / f"r{number}.yaml", suited(style, batch=batch))
        arguments += [path, "--data", painted.path]
    endpoint = serve(*arguments, "--threads", 1).endpoint
    for number, (style, _, coordinates) in enumerate(cases):
        options = {"endpoint": endpoint, "style": style, "fields": EVERYTHING}
        with feedline.Loader(f"r{number}", **options) as loader:
            is_padded = coordinates == "padded_shares"
            found = [each for batch in loader for each in images_of(style, batch, is_padded)]
        assert_objects(found, painted.samples)


def test_torchvision_gets_unpadded_images_and_masks(painted):
    with open_loader("torchvision", painted.path) as loader:
        images, targets = next(iter(loader))
    assert [target["image_id"] for target in targets] == [100, 101, 102, 103]
    for image, target, sample in zip(images, targets, painted.samples[:4], strict=True):
        assert image.shape == (3, *sample.images.shape[:2])
        assert np.array_equal(target["masks"].numpy(), sample.instance_masks)
        dtypes = [target[name].dtype for name in ("boxes", "labels", "masks", "keypoints")]
        assert dtypes == [torch.float32, torch.int64, torch.uint8, torch.float32]


@pytest.mark.parametrize(
    ("first_id", "keeps_ids", "classes", "class_ids"),
    [
        (1, False, ["__background__", "cat", "dog"], [None, 1, 3]),
        (1, True, ["N/A", "cat", "N/A", "dog"], [0, 1, 2, 3]),
        (0, True, ["__background__", "cat", "N/A", "dog"], [None, 0, 1, 2]),
    ],
)
def test_no_class_becomes_torchvisions_background(
    painted, tmp_path, first_id, keeps_ids, classes, class_ids
):
    categories = [{"id": first_id, "name": "cat"}, {"id": first_id + 2, "name": "dog"}]
    images = json.loads(painted.path.read_text())["images"][:1]
    objects = [
        {"id": n, "image_id": 100, "category_id": each["id"], "bbox": [1, 2, 30, 40]}
        for n, each in enumerate(categories)
    ]
    path = save_coco(tmp_path, images, objects, categories)
    source = {"keep_class_ids": keeps_ids, "root": painted.path.parent}
    with open_loader("torchvision", path, suited("torchvision", source=source)) as loader:
        [(_, [target])] = loader
        assert (loader.classes, loader.class_ids) == (classes, class_ids)
    assert [classes[label] for label in target["labels"]] == ["cat", "dog"]
    assert not {"masks", "keypoints"} & target.keys()


def test_hugging_face_gets_a_pixel_mask_of_integers_and_masks_on_request(painted):
    with open_loader("huggingface", painted.path) as loader:
        batch = next(iter(loader))
    assert list(batch) == ["pixel_values", "pixel_mask", "labels"]
    assert batch["pixel_mask"].dtype == torch.int64
    assert "masks" not in batch["labels"][0]
    with open_loader("huggingface", painted.path, fields=["instance_masks", "paths"]) as loader:
        labels = next(iter(loader))["labels"]
    for row, (label, sample) in enumerate(zip(labels, painted.samples[:4], strict=True)):
        height, width = sample.images.shape[:2]
        assert batch["pixel_mask"][row].sum() == batch["pixel_mask"][row, :height, :width].sum()
        assert batch["pixel_mask"][row].sum() == height * width
        assert label["masks"].shape[1:] == batch["pixel_values"].shape[2:]
        assert np.array_equal(label["masks"][:, :height, :width].numpy(), sample.instance_masks)
        assert label["paths"].endswith(f"{row:03}.png")


def test_ultralytics_gets_numbered_masks_with_small_objects_on_top(painted):
    content = suited("ultralytics", {"mosaic": 160}, "mixup")
    fields = ("box_labels", "instance_masks")
    with feedline.Loader(content, data=painted.path, fields=fields, framework="torch") as plain:
        rows = list(zip(*next(iter(plain)), strict=True))
    with open_loader("ultralytics", painted.path, content) as loader:
        batch = next(iter(loader))
    assert (batch["masks"].shape, batch["masks"].dtype) == ((4, 40, 40), torch.uint8)
    overlaps = 0
    for row, (labels, masks) in enumerate(rows):
        small = torch.nn.functional.interpolate(masks[None].float(), 40, mode="bilinear")[0] >= 0.5
        order = sorted(range(len(small)), key=lambda index: -small[index].sum())
        expected = (small[order] * torch.arange(1, len(order) + 1)[:, None, None]).amax(0)
        assert batch["cls"][batch["batch_idx"] == row, 0].tolist() == labels[order].tolist()
        assert torch.equal(batch["masks"][row].long(), expected)
        assert torch.equal(
            batch["sem_masks"][row].long(), labels[order][expected - 1] * (expected > 0)
        )
        overlaps += int((small.sum(0) > 1).sum())
    assert overlaps > 0


@pytest.mark.parametrize("style", STYLES)
def test_bad_and_padding_rows_are_left_out(style, tmp_path):
    data = write_painted(tmp_path, count=5)
    (tmp_path / "001.png").write_text("not an image")
    options = {"fields": EVERYTHING, "last_batch": "pad"}
    with open_loader(style, data.path, **options) as loader:
        found = [each for batch in loader for each in images_of(style, batch)]
    assert_objects(found, data.samples[:1] + data.samples[2:])
    with open_loader(style, data.path, rank=2, world_size=3, **options) as loader:
        [batch] = loader
        assert list(images_of(style, batch)) == []
        assert feedline.coco_results([], batch, loader.class_ids) == []


@pytest.mark.parametrize("style", STYLES)
def test_transforms_devices_copies_and_addresses_get_the_style(style, painted):
    with open_loader(style, painted.path, fields=EVERYTHING) as loader:
        next(iter(loader))
        assert_objects(images_of(style, loader.batch(loader.address)), painted.samples[:4])
        with pickle.loads(pickle.dumps(loader)) as copy:
            assert_objects(images_of(style, next(iter(copy))), painted.samples[4:])
            assert copy.classes == loader.classes

    def with_labels(batch, _):
        return batch, [each[1] for each in images_of(style, batch)]

    options = {"fields": EVERYTHING, "transform": with_labels, "to_device": "meta"}
    with open_loader(style, painted.path, **options) as loader:
        batch, labels = next(iter(loader))
    assert [len(each) for each in labels] == [3, 2, 1, 0]
    tensors = [x for x in torch.utils._pytree.tree_leaves(batch) if isinstance(x, torch.Tensor)]
    assert {tensor.device.type for tensor in tensors} == {"meta"}


STANDARDIZED = recipe({"resize": [32, 32]}, {"normalize": {"mean": 0.5}})
BYTES = recipe({"resize": [32, 32]})


@pytest.mark.parametrize(
    ("style", "options", "words"),
    [
        ("torchvision", {"content": STANDARDIZED}, "are standardized, .* must be 0-1"),
        ("torchvision", {"content": BYTES}, "are 0-255, .* `normalize` that has no options"),
        ("huggingface", {"content": BYTES}, "are 0-255, .* add `normalize`"),
        ("ultralytics", {"content": suited("torchvision")}, "are 0-1, .* remove `normalize`"),
        ("yolo", {}, "one of torchvision, huggingface, ultralytics, not 'yolo'"),
        ("torchvision", {"framework": "jax"}, "leave out framework='jax'"),
        ("torchvision", {"fields": {"x": "images"}}, "must be a list of names"),
        ("torchvision", {"fields": ["caption"]}, "no field 'caption'"),
    ],
)
def test_what_does_not_suit_the_style_is_refused_at_once(painted, style, options, words):
    with pytest.raises(feedline.Error, match=words):
        open_loader(style, painted.path, **options)


def test_a_dataset_without_boxes_and_a_recipe_with_views_are_refused(painted, tree):
    with pytest.raises(feedline.Error, match="the dataset has no annotations"):
        open_loader("ultralytics", tree)
    content = suited("ultralytics", {"five_crop": 32})
    loader = open_loader("ultralytics", painted.path, content)
    with loader, pytest.raises(feedline.Error, match="remove the recipe's views"):
        next(iter(loader))


def test_importing_needs_no_torch():
    with start_python("import sys, feedline; print('torch' in sys.modules)") as process:
        assert process.stdout.read() == "False\n"


# coco_results


@pytest.mark.parametrize("style", [*STYLES, None])
def test_a_batchs_own_objects_map_back_to_the_annotations(painted, style):
    content = suited(style, {"resize": [150, 260]}, {"letterbox": 288})
    names = ["boxes", "box_labels", *EVERYTHING, "image_ids", "matrices", "source_sizes"]
    plain = feedline.Loader(content, data=painted.path, fields=dict(zip(names, names, strict=True)))
    results = []
    with plain, open_loader(style, painted.path, content) as loader:
        for own, batch in zip(plain, loader if style else plain, strict=True):
            keys, rows = (
                ("boxes", "labels", "keypoints", "masks"),
                zip(*list(own.values())[:4], strict=True),
            )
            guesses = [
                dict(zip(keys, row, strict=True), scores=[0.5] * len(row[0])) for row in rows
            ]
            results += feedline.coco_results(guesses, batch, plain.class_ids)
    annotations = json.loads(painted.path.read_text())["annotations"]
    masks = [mask for sample in painted.samples for mask in sample.instance_masks]
    for result, truth, mask in zip(
        json.loads(json.dumps(results)), annotations, masks, strict=True
    ):
        assert [result[key] for key in ("image_id", "category_id", "score")] == [
            truth["image_id"],
            truth["category_id"],
            0.5,
        ]
        assert_near(np.array(result["bbox"]), np.array(truth["bbox"]))
        assert_near(np.array(result["keypoints"]), np.array(truth["keypoints"]))
        found = decode(coco_masks.frPyObjects(result["segmentation"], *mask.shape))
        assert (found != mask).sum() < 0.05 * mask.sum()


def test_results_from_rows_of_six_numbers_and_what_is_refused():
    flip = np.array([[[-2, 0, 200], [0, 2, 10], [0, 0, 1]]] * 2)
    batch = {
        "image_ids": ["a", ""],
        "matrices": flip,
        "source_sizes": np.array([[50, 100], [0, 0]]),
    }
    found = torch.tensor([[[20, 30, 60, 50, 0.25, 1]]] * 2, requires_grad=True)
    assert feedline.coco_results(found, batch, [7, 9]) == [
        {"image_id": "a", "category_id": 9, "bbox": [70, 10, 20, 10], "score": 0.25}
    ]
    posed = {"boxes": [[0, 0, 1, 1]], "scores": [1], "labels": [0], "keypoints": np.ones((1, 3, 3))}
    for arguments, words in [
        ((found, batch, [7]), "no id for the predicted label 1"),
        ((found, batch, [7, None]), "no id for the predicted label 1"),
        ((found[:1], batch, [7, 9]), "predictions for 1 images, not 2"),
        ((found[..., :5], batch, [7, 9]), r"not an array of shape \(1, 5\)"),
        ((found, {"images": flip}, [7, 9]), "needs the whole batch"),
        (([posed] * 2, batch, [7, 9]), "evaluate without `flip`"),
    ]:
        with pytest.raises(feedline.Error, match=words):
            feedline.coco_results(*arguments)
