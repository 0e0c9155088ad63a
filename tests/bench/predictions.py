"""Compare a pretrained model's predictions through Feedline and through timm's own transform.

Needs timm, which downloads the model. Exits with 1 if any prediction differs.
"""

import argparse
import math
import sys
from pathlib import Path

import timm
import torch
from torch.utils.data import DataLoader
from torchvision.datasets import ImageFolder

import feedline

BATCH = 20


def recipe_for(config):
    """What timm's evaluation transform does, for a model with a square centre crop."""
    side = config["input_size"][-1]
    stages = [
        {"decode": {"exif": False}},
        {
            "resize": {
                "size": math.floor(side / config["crop_pct"]),
                "mode": config["interpolation"],
            }
        },
        {"center_crop": {"size": side}},
        {"normalize": {"mean": config["mean"], "std": config["std"]}},
        {"batch": {"size": BATCH}},
    ]
    return {"stages": stages}


@torch.inference_mode()
def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path, help="a folder with pictures in class folders")
    parser.add_argument("--model", default="resnet18.a1_in1k")
    options = parser.parse_args()
    model = timm.create_model(options.model, pretrained=True).eval()
    config = timm.data.resolve_model_data_config(model)
    reference = DataLoader(ImageFolder(options.photos, timm.data.create_transform(**config)), BATCH)
    with feedline.Loader(recipe_for(config), data=options.photos, framework="torch") as loader:
        ours = torch.cat([model(images) for images, _ in loader])
    theirs = torch.cat([model(images) for images, _ in reference])
    same = int((ours.argmax(1) == theirs.argmax(1)).sum())
    print(f"{options.model}: {same} of {len(ours)} predictions are the same")
    print(f"classes predicted: {len(ours.argmax(1).unique())}")
    print(f"largest difference in a logit: {(ours - theirs).abs().max():g}")
    sys.exit(same != len(ours))


if __name__ == "__main__":
    main()
