"""A small COCO dataset of colored shapes, and the command line of the detect_*.py examples."""

import argparse
import itertools
import json
import random
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from PIL import Image, ImageDraw

import feedline

# Each outline is in shares of its box.
OUTLINES: dict[str, list[tuple[float, float]]] = {
    "square": [(0, 0), (1, 0), (1, 1), (0, 1)],
    "triangle": [(0.5, 0), (1, 1), (0, 1)],
    "diamond": [(0.5, 0), (1, 0.5), (0.5, 1), (0, 0.5)],
}


def draw(folder: Path, count: int = 64) -> Path:
    """Write the images and their annotation file, and return that."""
    folder.mkdir(exist_ok=True)
    rng = random.Random(0)
    images: list[dict[str, Any]] = []
    annotations: list[dict[str, Any]] = []
    for number in range(count):
        width, height = rng.randint(160, 240), rng.randint(160, 240)
        image = Image.new("RGB", (width, height), tuple(rng.choices(range(80), k=3)))
        for category, outline in rng.sample(list(enumerate(OUTLINES.values(), 1)), k=2):
            side = rng.randint(40, 80)
            left, top = rng.randint(0, width - side), rng.randint(0, height - side)
            ring = [value for x, y in outline for value in (left + x * side, top + y * side)]
            ImageDraw.Draw(image).polygon(ring, tuple(rng.choices(range(130, 256), k=3)))
            ids = {"id": len(annotations) + 1, "image_id": number, "category_id": category}
            annotations.append({**ids, "bbox": [left, top, side, side], "segmentation": [ring]})
        name = f"{number:03}.jpg"
        image.save(folder / name, quality=90)
        images.append({"id": number, "file_name": name, "height": height, "width": width})
    categories = [{"id": number, "name": name} for number, name in enumerate(OUTLINES, 1)]
    path = folder / "instances.json"
    content = {"images": images, "annotations": annotations, "categories": categories}
    path.write_text(json.dumps(content))
    return path


def parse_options(parser: argparse.ArgumentParser) -> argparse.Namespace:
    parser.formatter_class = argparse.RawDescriptionHelpFormatter
    parser.add_argument("data", nargs="?", help="a COCO file or a data.yaml; else shapes are drawn")
    parser.add_argument("--steps", type=int, default=60)
    parser.add_argument("--device", default="cpu")
    options = parser.parse_args()
    options.data = options.data or draw(Path("drawn-objects"))
    return options


def steps(loader: feedline.Loader, count: int) -> Iterator[tuple[int, Any]]:
    """Numbered batches, over as many epochs as it takes."""
    return zip(range(count), itertools.chain.from_iterable(itertools.repeat(loader)), strict=False)
