"""Train a small CLIP model on shards with a .txt caption for each image, as img2dataset writes.

    torchrun --nproc-per-node 2 train_clip.py 'shards/*.tar' --checkpoint clip.pt

Run the same command after a crash, and it goes on mid-epoch. The captions are tokenized in the
loader's `transform`, while the model computes.
"""

import numpy as np
import torch
from torch import nn

import feedline
from resumable import fit, parse_options
from shapes import make_model
from words import make_text_encoder, tokenize

WIDTH = 32
OVERRIDES = {"source.fields.caption": "txt", "random_resized_crop.size": 32, "batch.size": 8}


def prepare(
    batch: tuple[torch.Tensor, list[str]], rng: np.random.Generator
) -> tuple[torch.Tensor, torch.Tensor]:
    images, captions = batch
    return images, tokenize(captions)


class Clip(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.image_encoder = make_model(WIDTH)
        self.text_encoder = make_text_encoder(WIDTH)
        self.log_scale = nn.Parameter(torch.tensor(2.0))

    def forward(self, images: torch.Tensor, tokens: torch.Tensor) -> torch.Tensor:
        """Each image must pick its caption from the rank's batch, and each caption its image."""
        seen = nn.functional.normalize(self.image_encoder(images))
        read = nn.functional.normalize(self.text_encoder(tokens))
        logits, own = self.log_scale.exp() * seen @ read.T, torch.arange(len(images))
        cross_entropy = nn.functional.cross_entropy
        return (cross_entropy(logits, own) + cross_entropy(logits.T, own)) / 2


def main() -> None:
    options = parse_options(__doc__, data="the shards, as a pattern in quotes")
    torch.manual_seed(0)
    with feedline.Loader(
        "clip-train",
        data=options.data,
        overrides=OVERRIDES,
        fields=("images", "caption"),
        framework="torch",
        transform=prepare,
    ) as loader:
        fit(Clip(), loader, options)


if __name__ == "__main__":
    main()
