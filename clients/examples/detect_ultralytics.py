"""Train a YOLO model of Ultralytics' from scratch with mosaic, on drawn shapes or on your own.

    python detect_ultralytics.py
    python detect_ultralytics.py data.yaml --size 640 --device cuda

Ultralytics has its own license, the AGPL. YOLO_OFFLINE=1 keeps it off the network.
"""

import argparse

import torch
from ultralytics.cfg import get_cfg
from ultralytics.nn.tasks import DetectionModel

import feedline
from drawn_objects import parse_options, steps


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="yolo11n.yaml")
    parser.add_argument("--size", type=int, default=128, help="of the images; a multiple of 32")
    options = parse_options(parser)
    torch.manual_seed(0)
    size = options.size
    with feedline.Loader(
        "yolo-train",
        data=options.data,
        overrides={"resize_longer.size": size, "mosaic.size": 2 * size, "affine_warp.size": size},
        batch_size=8,
        last_batch="drop",
        style="ultralytics",
        fields=["boxes"],  # this model needs no masks or keypoints
        to_device=options.device,
    ) as loader:
        model = DetectionModel(options.model, nc=len(loader.classes), verbose=False)
        model.args = get_cfg()  # the weights of the loss's parts
        model.to(options.device).train()
        optimizer = torch.optim.AdamW(model.parameters(), lr=1e-3)
        for step, batch in steps(loader, options.steps):
            batch["img"] = batch["img"] / 255  # as its trainer does
            loss = model(batch)[0].sum()
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            print(f"step {step}: loss {loss.item():.3f}")


if __name__ == "__main__":
    main()
