"""Train torchvision's SSDlite from scratch, on drawn shapes or on your own annotations.

python detect_torchvision.py
python detect_torchvision.py coco/annotations/instances_train2017.json --device cuda
"""

import argparse

import torch
from torchvision.models.detection import ssdlite320_mobilenet_v3_large

import feedline
from drawn_objects import parse_options, steps


def main() -> None:
    options = parse_options(argparse.ArgumentParser(description=__doc__))
    torch.manual_seed(0)
    with feedline.Loader(
        "ssd-train",
        data=options.data,
        overrides={"resize.size": [320, 320], "source.keep_class_ids": False},
        style="torchvision",
        fields=["boxes"],  # this model needs no masks or keypoints
        to_device=options.device,
    ) as loader:
        # With this style, loader.classes starts with the background.
        model = ssdlite320_mobilenet_v3_large(
            weights_backbone=None, num_classes=len(loader.classes)
        )
        model.to(options.device).train()
        optimizer = torch.optim.AdamW(model.parameters(), lr=1e-3)
        for step, (images, targets) in steps(loader, options.steps):
            losses = model(images, targets)
            loss = losses["bbox_regression"] + losses["classification"]
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            print(f"step {step}: loss {loss.item():.3f}")


if __name__ == "__main__":
    main()
