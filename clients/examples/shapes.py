"""Recipes and a model small enough to learn `feedline demo --draw shapes` in seconds."""

from torch import nn

SIDE = 32
NORMALIZE = {"normalize": {"mean": 0.3, "std": 0.25}}
TRAIN = {
    "sampler": {"shuffle": True, "last_batch": "drop"},
    "stages": [
        "decode",
        {"random_resized_crop": {"size": SIDE, "scale": [0.6, 1]}},
        "flip",
        NORMALIZE,
        {"batch": {"size": 8}},
    ],
}
EVALUATE = {"stages": ["decode", {"resize": SIDE}, {"center_crop": SIDE}, NORMALIZE, "batch"]}


def make_model(classes: int) -> nn.Module:
    # GroupNorm has no running statistics, so rank 0's checkpoint is every rank's whole state.
    layers: list[nn.Module] = []
    for inputs, outputs in [(3, 16), (16, 32), (32, 64)]:
        layers += [nn.Conv2d(inputs, outputs, 3, 2, 1), nn.GroupNorm(4, outputs), nn.ReLU()]
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(64, classes))
