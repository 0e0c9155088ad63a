"""A drawn picture. The fuzzers' seeds use it too, so this must not import feedline."""

import numpy as np
from PIL import Image


def picture(rng, height, width):
    """Smooth colours under noise, so that a misplaced pixel or a wrong weight shows."""
    coarse = Image.fromarray(rng.integers(0, 256, (6, 6, 3), dtype=np.uint8))
    smooth = np.asarray(coarse.resize((width, height), Image.BICUBIC), dtype=np.int16)
    noisy = smooth + rng.integers(-25, 26, smooth.shape)
    return Image.fromarray(noisy.clip(0, 255).astype(np.uint8))
