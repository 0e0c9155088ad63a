"""Train a small land-cover model on tiles of 13 bands, like those of Sentinel-2.

    python segment_bands.py tiles

If the folder does not exist, it is filled with drawn tiles: images/*.tif has uint16 reflectances,
and masks/*.tif the classes. Crops and forest have the same visible color, and differ only in the
infrared, so a model that sees just RGB cannot tell them apart.
"""

import argparse
from pathlib import Path
from typing import Any

import numpy as np
import tifffile
import torch
from torch import nn

import feedline

BANDS = 13
# Reflectances times 10,000, from the blue to the short-wave infrared.
SPECTRA = {
    "water": [900, 800, 700, 500, 400, 350, 300, 250, 200, 150, 20, 100, 80],
    "soil": [1200, 1300, 1500, 1800, 2000, 2100, 2200, 2300, 2400, 900, 30, 3100, 2700],
    "crops": [700, 600, 900, 600, 1200, 3200, 4200, 4500, 4600, 1300, 20, 2100, 1000],
    "forest": [700, 600, 900, 600, 900, 2000, 2500, 2700, 2800, 1000, 20, 1300, 600],
}


def draw_tiles(folder: Path, count: int = 80, side: int = 96) -> None:
    rng = np.random.default_rng(0)
    spectra, pixels = np.array(list(SPECTRA.values())), np.indices((side, side)).T
    for name in ("images", "masks"):
        (folder / name).mkdir(parents=True)
    for number in range(count):
        centers = rng.uniform(0, side, (9, 2))  # a parcel is all that lies nearest to its center
        parcels = np.linalg.norm(pixels[:, :, None] - centers, axis=-1).argmin(-1)
        mask = rng.integers(len(spectra), size=len(centers))[parcels].astype(np.uint8)
        light = rng.uniform(0.9, 1.1) * rng.normal(1, 0.3, (side, side, BANDS))
        image = (spectra[mask] * light).clip(0).astype(np.uint16)
        name = f"{number:03}.tif"
        tifffile.imwrite(
            folder / "images" / name, image, photometric="minisblack", planarconfig="contig"
        )
        tifffile.imwrite(folder / "masks" / name, mask)


def recipe(folder: Path, training: bool) -> dict[str, Any]:
    """For real tiles, `feedline check --files` prints the mean and std of each band."""
    augmentation = [
        {"random_resized_crop": {"size": 64, "scale": [0.4, 1]}},
        "flip",
        "quarter_turn",
    ]
    return {
        "source": {
            "path": folder / "images",
            "masks": folder / "masks",
            "mask_suffix": ".tif",
            "split": {"folds": 5, "fold": 0, "part": "train" if training else "validation"},
        },
        "sampler": {"shuffle": training},
        "stages": [
            {"decode": {"dtype": "float32", "channels": BANDS, "range": [0, 10000]}},
            *(augmentation if training else []),
            {"normalize": {"mean": 0.13, "std": 0.12}},
            {"batch": 8},
        ],
    }


def make_model() -> nn.Module:
    return nn.Sequential(
        nn.Conv2d(BANDS, 16, 3, padding=1),
        nn.ReLU(),
        nn.Conv2d(16, 16, 3, padding=1),
        nn.ReLU(),
        nn.Conv2d(16, len(SPECTRA), 1),
    )


def open_loader(folder: Path, training: bool) -> feedline.Loader:
    return feedline.Loader(recipe(folder, training), fields=("images", "masks"), framework="torch")


def train(model: nn.Module, folder: Path, epochs: int) -> None:
    optimizer = torch.optim.AdamW(model.parameters(), lr=0.01)
    with open_loader(folder, training=True) as loader:
        for epoch in range(epochs):
            losses = []
            for images, masks in loader:  # float32 (8, 13, 64, 64) and int64 (8, 64, 64)
                loss = nn.functional.cross_entropy(model(images), masks, ignore_index=255)
                optimizer.zero_grad()
                torch.autograd.backward(loss)
                optimizer.step()
                losses.append(loss.item())
            print(f"epoch {epoch}: loss {sum(losses) / len(losses):.3f}")


@torch.no_grad()
def evaluate(model: nn.Module, folder: Path) -> None:
    intersections, unions = torch.zeros(2, len(SPECTRA))
    with open_loader(folder, training=False) as loader:
        for images, masks in loader:
            guesses = model(images).argmax(1)
            for label in range(len(SPECTRA)):
                intersections[label] += ((guesses == label) & (masks == label)).sum()
                unions[label] += ((guesses == label) | (masks == label)).sum()
    for name, iou in zip(SPECTRA, intersections / unions, strict=True):
        print(f"IoU of {name} on held-out tiles: {iou:.3f}")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("data", type=Path, help="a folder with images/ and masks/")
    parser.add_argument("--epochs", type=int, default=8)
    options = parser.parse_args()

    if not options.data.exists():
        draw_tiles(options.data)
    torch.manual_seed(0)
    model = make_model()
    train(model, options.data, options.epochs)
    evaluate(model, options.data)


if __name__ == "__main__":
    main()
