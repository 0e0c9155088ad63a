"""Small datasets that are drawn from a seed. random_containers.py stores them."""

import functools
import io
from types import SimpleNamespace

import numpy as np
from PIL import Image

from deep_files import npy_of, png_of
from pictures import picture
from random_stages import Draws

SAMPLES, BANDS = 7, 13
CLASSES = ["ant", "bee", "cat"]
KEYPOINTS = ["nose", "left_eye", "right_eye"]

# Seeds cycle through these lists, whose lengths have no common factor, so a few reach most pairs.
LABELS = ["classes", "instances", "none", "boxes"]
FILES = ["photos", "arrays", "photos", "tiffs", "photos"]
FURTHER_IMAGES = [[], [], ["larger", "parts"], [], ["masks"], [], ["pair", "depth", "masks"]]
CONTAINERS = {
    "classes": ["tar", "parquet", "zip", "list", "arrow"],
    "none": ["list", "arrow", "tar", "zip", "parquet"],
    "boxes": ["parquet", "list", "arrow", "zip"],
    "instances": ["zip", "folder"],  # only COCO's JSON holds masks and keypoints
}
VALUE_FIELDS = {"caption": "text", "blob": "bytes", "count": "int64", "scores": "float32"}
IMAGE_FIELDS = {"pair": "image", "larger": "image", "depth": "image", "parts": "mask"}
FIELD_TYPES = VALUE_FIELDS | IMAGE_FIELDS


def saved(image, *arguments, **options):
    image.save(file := io.BytesIO(), *arguments, **options)
    return file.getvalue()


class RandomDataset:
    """What it has is drawn at once, and its samples when they are first used."""

    def __init__(self, seed):
        draws = Draws(f"dataset {seed}")
        self.seed, self.rng = seed, np.random.default_rng(seed)
        self.labels, self.files = LABELS[seed % len(LABELS)], FILES[seed % len(FILES)]
        self.bands = 3 if self.files == "photos" else BANDS
        self.has_objects = self.labels in ("boxes", "instances")
        further = FURTHER_IMAGES[seed % len(FURTHER_IMAGES)]
        self.has_masks = "masks" in further
        self.has_bad_sample = draws.chance(0.3)
        self.fields = [name for name in VALUE_FIELDS if draws.chance()]
        self.fields += [name for name in IMAGE_FIELDS if name in further]
        others, turn = CONTAINERS[self.labels], seed // len(LABELS)
        self.containers = [others[(2 * turn + k + turn // 5) % len(others)] for k in range(2)]

    @property
    def features(self):
        has = {
            "objects": self.has_objects,
            "no objects": not self.has_objects,
            "no classes": self.labels != "classes",
            "no instances": self.labels != "instances",
            "masks": self.has_masks,
            "bad sample": self.has_bad_sample,
            "fields": bool(self.fields),
            "paired": bool(IMAGE_FIELDS.keys() & self.fields),
            "paired image": bool({"pair", "larger", "depth"} & {*self.fields}),
            "larger pair": "larger" in self.fields,
        }
        return {name for name in has if has[name]} | {self.labels, self.files, *self.fields}

    @functools.cached_property
    def samples(self):
        """In the order of their class folders. Most photos are large enough for a seek index."""
        sizes = [(1, 1), (3, 90), self.rng.integers(17, 64, 2)]
        sides = (64, 100) if self.files == "photos" else (17, 50)
        sizes += [*self.rng.integers(*sides, (SAMPLES - len(sizes), 2))]
        sizes = self.rng.permutation(sizes).tolist()
        samples = [self.sample(index, *size) for index, size in enumerate(sizes)]
        if self.has_bad_sample:
            samples[self.rng.integers(SAMPLES)].image = b"this is not an image"
        return samples

    def sample(self, index, height, width):
        rng, label = self.rng, index * len(CLASSES) // SAMPLES
        fields = {
            "caption": lambda: "\n".join(f'caf\xe9 "{index}", {n}' for n in range(index % 3)),
            "blob": lambda: f"{index}\t\xff,".encode() * (1 + 40 * index),
            "count": lambda: None if index == 4 else int(rng.integers(-(2**62), 2**62)),
            "scores": lambda: rng.normal(size=3).tolist(),
            "pair": lambda: self.image(height, width),
            "larger": lambda: self.image(2 * height, 2 * width),
            "depth": lambda: png_of(rng.integers(0, 50, (height, width)) * 1000),
            "parts": lambda: self.mask(height, width),
        }
        return SimpleNamespace(
            name=f"{CLASSES[label]}/{index:03}",
            label=CLASSES[label],
            size={"height": height, "width": width},
            image=self.image(height, width),
            mask=self.mask(height, width) if self.has_masks else None,
            fields={name: fields[name]() for name in self.fields},
            objects=[self.object(height, width) for _ in range((index + 1) % 4)],
        )

    def image(self, height, width):
        if self.files == "photos":
            return self.photo(height, width)
        values = self.rng.uniform(0, 1100, (height, width, BANDS)).astype(np.float32)
        if self.files == "arrays":
            unusual = self.rng.random(values.shape) < self.rng.choice([0, 0.002])
            special = [np.nan, -np.nan, np.inf, -np.inf, -0.0]
            values[unusual] = self.rng.choice(special, unusual.sum())
            return npy_of(values - 50)
        import tifffile  # which scripts/gpu-bundle lacks

        pieces = {"tile": (16, 32)} if self.rng.random() < 0.7 else {"rowsperstrip": 5}
        layout = {"photometric": "minisblack", "planarconfig": "contig"}
        tifffile.imwrite(file := io.BytesIO(), values.astype(np.uint16), **layout, **pieces)
        return file.getvalue()

    def photo(self, height, width):
        """Its size is that when it is upright."""
        image, kind = picture(self.rng, height, width), self.rng.integers(12)
        if kind == 0:
            return saved(image, "PNG", compress_level=1)
        if kind == 1:
            return saved(image, "WEBP", method=0)
        exif = Image.Exif()
        if kind in (2, 3):
            exif[0x0112] = orientation = int(self.rng.integers(2, 9))
            image = image.transpose(Image.TRANSPOSE) if orientation > 4 else image
        options = {4: {"progressive": True}, 5: {"restart_marker_blocks": 3}}.get(kind, {})
        image = image.convert("L") if kind == 6 else image
        return saved(image, "JPEG", exif=exif, subsampling=int(self.rng.integers(3)), **options)

    def mask(self, height, width):
        labels = self.rng.integers(0, 20, (height, width))
        return png_of(labels, 8) if self.files == "photos" else png_of(labels * 100)

    def object(self, height, width):
        """As COCO has it. It may reach beyond the image, and its polygon may cross itself."""
        rng = self.rng
        corner, sides = rng.uniform(-0.1, 0.6, 2), rng.uniform(0.2, 0.6, 2)
        points = ((corner + sides * rng.random((6, 2))) * [width, height]).round(2)
        box = [*points.min(0), *np.ptp(points, axis=0)]
        annotation = {
            "bbox": [float(value) for value in box],
            "category_id": int(rng.integers(len(CLASSES))),
            "iscrowd": int(rng.random() < 0.2),
        }
        if self.labels != "instances":
            return annotation
        cuts = np.sort(rng.integers(0, height * width + 1, 8))
        runs = {"size": [height, width], "counts": np.diff([0, *cuts, height * width]).tolist()}
        seen = np.column_stack([points[: len(KEYPOINTS)], rng.integers(0, 3, len(KEYPOINTS))])
        shape = runs if rng.random() < 0.3 else [points.ravel().tolist()]
        return annotation | {"segmentation": shape, "keypoints": seen.ravel().tolist()}
