"""A small COCO dataset whose pixels show its annotations, and its rows as a loader gives them."""

import json
import warnings
from types import SimpleNamespace

import numpy as np
import torch
from PIL import Image
from pycocotools import mask as coco_masks

import feedline

KEYPOINTS = ["nose", "left_eye", "right_eye"]
OBJECT_FIELDS = ("images", "boxes", "box_labels", "keypoints", "instance_masks")


def decode(run_lengths):
    """pycocotools' mask, without the warning that it causes in NumPy 2."""
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        return coco_masks.decode(run_lengths)


def mask_of(annotation, height, width):
    shape = annotation["segmentation"]
    if isinstance(shape, list):
        return decode(coco_masks.merge(coco_masks.frPyObjects(shape, height, width)))
    return decode(shape)


def draw_object(rng, height, width, as_runs):
    """A star that may be concave, with three keypoints well inside that go round clockwise."""
    radius = min(height, width) * rng.uniform(0.2, 0.35)
    center = rng.uniform(radius, [width - radius, height - radius])
    angles = (np.arange(9) + rng.uniform(0, 0.6, 9)) * 2 * np.pi / 9
    reach = radius * rng.uniform(0.6, 1, (9, 1))
    ring = (center + reach * np.stack([np.cos(angles), np.sin(angles)], 1)).round(2)
    points = center + 0.25 * radius * np.array([[0, -1], [1, 0.5], [-1, 0.5]])
    annotation = {
        "bbox": [*ring.min(0), *(ring.max(0) - ring.min(0))],
        "segmentation": [ring.ravel().tolist()],
        "keypoints": [
            v for point, seen in zip(points, [2, 1, 2], strict=True) for v in (*point, seen)
        ],
    }
    if as_runs:
        (runs,) = coco_masks.frPyObjects(annotation["segmentation"], height, width)
        annotation["segmentation"] = {"size": runs["size"], "counts": runs["counts"].decode()}
    return annotation


def write_painted(
    folder, count=12, sides=(70, 130), most_objects=3, keypoints=KEYPOINTS, suffix="png"
):
    """Class k is painted white in channel k. Every fourth image has no object."""
    rng = np.random.default_rng(0)
    images, annotations, samples = [], [], []
    for index in range(count):
        height, width = rng.integers(*sides, 2, endpoint=True).tolist()
        pixels = np.zeros((height, width, 3), np.uint8)
        own = []
        for label in rng.permutation(3)[: min(3 - index % 4, most_objects)].tolist():
            own.append(draw_object(rng, height, width, as_runs=label == 2))
            own[-1] |= {"id": len(annotations) + len(own), "image_id": 100 + index}
            own[-1] |= {"category_id": label + 1, "iscrowd": 0}
            pixels[..., label] = 255 * mask_of(own[-1], height, width)
        name = f"{index:03}.{suffix}"
        Image.fromarray(pixels).save(folder / name, quality=95, subsampling=0)
        images.append({"id": 100 + index, "file_name": name, "height": height, "width": width})
        annotations += own
        boxes = np.array([a["bbox"] for a in own]).reshape(-1, 4)
        masks = np.array([mask_of(a, height, width) for a in own], np.uint8)
        samples.append(
            SimpleNamespace(
                images=pixels,
                boxes=np.hstack([boxes[:, :2], boxes[:, :2] + boxes[:, 2:]]),
                box_labels=np.array([a["category_id"] - 1 for a in own], np.int64),
                keypoints=np.array([a["keypoints"] for a in own]).reshape(-1, 3, 3),
                instance_masks=masks.reshape(-1, height, width),
            )
        )
    categories = [
        {"id": label + 1, "name": name, "keypoints": keypoints}
        for label, name in enumerate(["red", "green", "blue"])
    ]
    path = save_coco(folder, images, annotations, categories)
    return SimpleNamespace(path=path, samples=samples)


def save_coco(folder, images, annotations, categories=({"id": 1, "name": "thing"},)):
    path = folder / "instances.json"
    content = {"images": images, "annotations": annotations, "categories": categories}
    path.write_text(json.dumps(content))
    return path


def row_recipe(*stages, decode=None, batch=None, **top):
    """Batches of one image, with its channels last."""
    batch = {"size": 1, "layout": "nhwc"} | (batch or {})
    return {**top, "stages": [{"decode": decode or {}}, *stages, {"batch": batch}]}


def rows(content, data, fields=OBJECT_FIELDS, epochs=1, **options):
    """The rows, each with its fields as attributes."""
    with feedline.Loader(content, data=data, fields=fields, threads=1, **options) as loader:
        return [
            SimpleNamespace(**dict(zip(fields, row, strict=True)))
            for _ in range(epochs)
            for batch in loader
            for row in zip(*batch, strict=True)
        ]


def grown(mask, radius):
    pixels = torch.tensor(mask[None], dtype=torch.float32)
    return torch.nn.functional.max_pool2d(pixels, 2 * radius + 1, 1, radius)[0].numpy() > 0


def core(mask, radius):
    """The pixels that are more than `radius` from the mask's outline and the image's border."""
    return ~grown(~np.pad(mask, 1), radius)[1:-1, 1:-1]


def assert_painted(row, blur=2):
    """Each channel shows its class's objects, but for `blur` pixels around their outlines."""
    for label in range(3):
        paint = row.images[..., label] > 127
        mask = row.instance_masks[row.box_labels == label].any(0)
        closed = ~grown(~grown(mask, 1), 1)  # blurred paint hides a seam between two objects
        assert not (core(paint, blur) & ~closed).any()
        assert not (core(mask, blur) & ~paint).any()
    for box, label, points, mask in zip(
        row.boxes, row.box_labels, row.keypoints, row.instance_masks, strict=True
    ):
        centers = np.argwhere(mask)[:, ::-1] + 0.5
        assert ((centers > box[:2] - blur) & (centers < box[2:] + blur)).all()
        assert (box[:2] >= 0).all()
        assert (box[2:] <= mask.shape[::-1]).all()
        near_paint = grown(row.images[..., label] > 127, blur)
        for x, y, _ in points[points[:, 2] > 0]:
            assert near_paint[min(int(y), mask.shape[0] - 1), min(int(x), mask.shape[1] - 1)]
        if points[:, 2].all():  # left and right were swapped just when the image was mirrored
            assert np.linalg.det(points[1:, :2] - points[0, :2]) > 0


def assert_near(ours, theirs):
    assert ours.shape == tuple(theirs.shape)
    np.testing.assert_allclose(ours, theirs, atol=0.01, rtol=0)
