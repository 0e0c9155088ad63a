"""Trains a classifier and a detector with NumPy alone, so that it runs in a new installation.

    python tiny_models.py PARQUET-FILE COCO-FILE

It prints, as JSON, each step's losses and a digest of each batch.
"""

import hashlib
import json
import sys

import numpy as np

import feedline

EPOCHS = 4
SIDE = 32
DETECTION = {
    "sampler": {"shuffle": True},
    "stages": [
        "decode",
        {"zoom_out": {"fill": 128, "scale": [1, 1.5]}},
        "iou_crop",
        "flip",
        "sanitize_boxes",
        {"resize": {"size": [SIDE, SIDE]}},
        {"normalize": {"mean": 0.5, "std": 0.25}},
        {"batch": {"size": 8}},
    ],
}


def digest(*arrays):
    return hashlib.sha256(b"".join(array.tobytes() for array in arrays)).hexdigest()


def softmax_step(weights, features, labels):
    """One step of gradient descent on the cross-entropy, which it returns."""
    wanted, odds = np.eye(weights.shape[1])[labels], np.exp(features @ weights)
    odds /= odds.sum(1, keepdims=True)
    weights -= features.T @ (odds - wanted) / len(labels)
    return -np.log(odds[wanted == 1]).mean()


def least_squares_step(weights, features, wanted):
    errors = features @ weights - wanted
    weights -= 2 * features.T @ errors / len(wanted)
    return (errors**2).mean()


def train_classifier(data):
    """Softmax regression on the mean of each channel."""
    with feedline.Loader("imagenet-train", data=data, batch_size=16) as loader:
        weights = np.zeros((3, len(loader.classes)))
        for _ in range(EPOCHS):
            for images, labels in loader:
                loss = softmax_step(weights, images.mean((2, 3)), labels)
                yield {"losses": [loss], "digest": digest(images, labels)}


def detector_examples(image, boxes, labels):
    """For each pixel of the one object: its color, the lengths of the colored stretches to its
    left, top, right and bottom, its class, and its distances to those sides of the box."""
    colored = np.ptp(image, axis=0) > 2
    left, top = colored.cumsum(1) - 0.5, colored.cumsum(0) - 0.5
    stretches = [left, top, colored.sum(1, keepdims=True) - left, colored.sum(0) - top]
    y, x = np.indices(colored.shape) + 0.5
    [(x1, y1, x2, y2)] = boxes
    distances = np.array([x - x1, y - y1, x2 - x, y2 - y])
    inside = distances.min(0) > 0
    return (
        image[:, inside].T,
        np.array(stretches)[:, inside].T / SIDE,
        labels.repeat(inside.sum()),
        distances[:, inside].T / SIDE,
    )


def train_detector(data):
    """As in FCOS, each pixel of an object predicts its class and its box. Both heads are linear."""
    with feedline.Loader(DETECTION, data=data) as loader:
        class_head, box_head = np.zeros((3, len(loader.classes))), np.zeros((4, 4))
        for _ in range(EPOCHS):
            for images, boxes, labels in loader:
                examples = map(detector_examples, images, boxes, labels)
                colors, stretches, classes, sides = map(np.concatenate, zip(*examples, strict=True))
                losses = [
                    softmax_step(class_head, colors, classes),
                    least_squares_step(box_head, stretches, sides),
                ]
                yield {"losses": losses, "digest": digest(images, *boxes, *labels)}


if __name__ == "__main__":
    steps = {"classifier": train_classifier(sys.argv[1]), "detector": train_detector(sys.argv[2])}
    print(json.dumps({"package": feedline.__file__, "steps": steps}, default=list))
