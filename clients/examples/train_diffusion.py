"""Train a small diffusion model on a folder with a .txt caption beside each image.

    torchrun --nproc-per-node 2 train_diffusion.py photos --checkpoint diffusion.pt

Images keep their shapes in aspect-ratio buckets, and the model is told their sizes and crops, as
SDXL is. Run the same command after a crash, and it goes on mid-epoch. The noise comes from the
generator that the loader gives its `transform`, so a resumed run draws the same.
"""

from typing import Any

import numpy as np
import torch
from torch import nn

import feedline
from resumable import fit, parse_options
from words import make_text_encoder, tokenize

WIDTH = 32
OVERRIDES = {
    "source.fields.caption": {"from": "txt", "type": "text", "lines": True, "drop": 0.1},
    "sampler.buckets": {"area": [32, 32], "step": 8, "min_side": 16, "max_side": 64},
    "sampler.group": 4,
    "sampler.last_batch": "partial",  # a small dataset cannot spare its buckets' remainders
}
FIELDS = ("images", "valid", "caption", "source_sizes", "matrices", "sizes")


def sdxl_time_ids(
    source_sizes: torch.Tensor, matrices: torch.Tensor, sizes: torch.Tensor
) -> torch.Tensor:
    """The original size, the crop's top and left in the resized image, and the target size."""
    scale, shift = matrices[:, [1, 0], [1, 0]], matrices[:, [1, 0], 2]
    corner = torch.minimum(shift, shift + scale * source_sizes)  # a flip makes a scale negative
    return torch.cat([source_sizes, torch.round(-corner), sizes], dim=1)


def prepare(batch: tuple[Any, ...], rng: np.random.Generator) -> tuple[torch.Tensor, ...]:
    images, valid, captions, *geometry = batch
    noise = torch.from_numpy(rng.standard_normal(tuple(images.shape), np.float32))
    times = torch.from_numpy(rng.random(len(images), np.float32))
    return images, valid, tokenize(captions), sdxl_time_ids(*geometry), noise, times


class Denoiser(nn.Module):
    """It is all convolutions, and so takes any bucket's size."""

    def __init__(self) -> None:
        super().__init__()
        self.text_encoder = make_text_encoder(WIDTH)
        self.number_encoder = nn.Linear(1 + 6, WIDTH)
        self.head = nn.Conv2d(3, WIDTH, 3, padding=1)
        self.tail = nn.Sequential(
            nn.SiLU(), nn.Conv2d(WIDTH, WIDTH, 3, padding=1), nn.SiLU(), nn.Conv2d(WIDTH, 3, 1)
        )

    def forward(
        self,
        images: torch.Tensor,
        valid: torch.Tensor,
        tokens: torch.Tensor,
        time_ids: torch.Tensor,
        noise: torch.Tensor,
        times: torch.Tensor,
    ) -> torch.Tensor:
        """The model must find the noise that was added, on a cosine schedule."""
        angles = times.view(-1, 1, 1, 1) * torch.pi / 2
        noisy = angles.cos() * images + angles.sin() * noise
        numbers = torch.cat([times[:, None], time_ids.log1p() / 8], dim=1)
        condition = self.text_encoder(tokens) + self.number_encoder(numbers)
        guess = self.tail(self.head(noisy) + condition[:, :, None, None])
        # In an epoch's last step a rank may have only padding. It still joins the others' step.
        errors = (guess - noise).square().mean((1, 2, 3))
        loss: torch.Tensor = (errors * valid).sum() / valid.sum().clamp(min=1)
        return loss


def main() -> None:
    options = parse_options(__doc__, data="a folder of images and their captions")
    torch.manual_seed(0)
    with feedline.Loader(
        "sdxl-train",
        data=options.data,
        overrides=OVERRIDES,
        fields=FIELDS,
        framework="torch",
        transform=prepare,
    ) as loader:
        fit(Denoiser(), loader, options)


if __name__ == "__main__":
    main()
