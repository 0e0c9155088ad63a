"""A tokenizer and a text encoder that need no download. A real model brings its own."""

import re
import zlib

import torch
from torch import nn

VOCABULARY, CONTEXT, PADDING = 4096, 32, 0


def tokenize(captions: list[str]) -> torch.Tensor:
    """Give each word a number by its hash. Python's own hash would differ between the ranks."""
    tokens = torch.full((len(captions), CONTEXT), PADDING)
    for row, caption in zip(tokens, captions, strict=True):
        words = re.findall(r"\w+", caption.lower())[:CONTEXT]
        numbers = [1 + zlib.crc32(word.encode()) % (VOCABULARY - 1) for word in words]
        row[: len(numbers)] = torch.tensor(numbers)
    return tokens


def make_text_encoder(width: int) -> nn.Module:
    return nn.Sequential(
        nn.EmbeddingBag(VOCABULARY, width, padding_idx=PADDING), nn.Linear(width, width)
    )
