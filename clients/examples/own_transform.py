"""Add an augmentation of your own to a uint8 stream, and normalise it on the trainer's device.

    feedline demo --draw shapes
    python own_transform.py shapes

uint8 is a quarter of the bytes to send and to upload. The transform draws from `rng` alone, so the
batch with the worst loss can be made again from its address.
"""

import sys
from typing import Any

import numpy as np
import torch
from torch import nn

import feedline
from shapes import make_model

RECIPE = {
    "sampler": {"shuffle": True},
    "stages": [
        "decode",
        {"random_resized_crop": {"size": 32, "scale": [0.6, 1]}},
        {"batch": {"size": 8, "dtype": "uint8"}},
    ],
}


def drop_lines(batch: Any, rng: np.random.Generator) -> Any:
    """Blacken one line in ten, as a failing sensor would."""
    images, labels = batch
    count, _, height, _ = images.shape
    return images * torch.from_numpy(rng.random((count, 1, height, 1)) > 0.1), labels


def main(data: str) -> None:
    torch.manual_seed(0)
    device = "cuda" if torch.cuda.is_available() else "cpu"
    with feedline.Loader(
        RECIPE, data=data, transform=drop_lines, framework="torch", to_device=device
    ) as loader:
        model = make_model(len(loader.classes)).to(device)
        optimizer = torch.optim.AdamW(model.parameters(), lr=0.003)
        for epoch in range(12):
            history = []
            for images, labels in loader:
                loss = nn.functional.cross_entropy(model((images / 255 - 0.3) / 0.25), labels)
                optimizer.zero_grad()
                torch.autograd.backward(loss)
                optimizer.step()
                history.append((loss.item(), str(loader.address), int(images.sum())))
            print(f"epoch {epoch}: loss {np.mean([step[0] for step in history]):.3f}")
        _, address, brightness = max(history)
        again, _ = loader.batch(address)
        print(f"the worst batch, {address}, summed to {brightness}; replayed, to {again.sum()}")


if __name__ == "__main__":
    main(sys.argv[1])
