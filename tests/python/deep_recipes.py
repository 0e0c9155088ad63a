"""Deep images, and valid recipes for them that are drawn from a seed."""

import numpy as np

from random_recipes import ObjectRecipeMaker, RecipeMaker, random_object_recipe

BANDS = 13
FLOATS = ["float32", "float16"]


def write_arrays(folder, arrays):
    """A dataset of (H, W, C) arrays, in that order, for a recipe from `deep_recipe`."""
    for index, array in enumerate(arrays):
        path = folder / f"class{2 * index // len(arrays)}" / f"{index:03}.npy"
        path.parent.mkdir(parents=True, exist_ok=True)
        np.save(path, array)
    return folder


def deep_recipe(decode, *stages, **top):
    source = {"format": "tree"} | top.pop("source", {})
    return top | {"source": source, "stages": [{"decode": {"axes": "hwc"} | decode}, *stages]}


def write_deep_data(folder):
    """Makes `images` and 16-bit `masks` for `random_deep_recipe`.

    The images are floats with some that are not finite. A range makes integers of them.
    """
    rng = np.random.default_rng(0)
    sizes = [(1, 1), (3, 90), *rng.integers(17, 90, (6, 2))]
    images = [rng.uniform(-50, 1050, (*size, BANDS)).astype(np.float32) for size in sizes]
    for image in images[1::2]:
        unusual = rng.random(image.shape) < 0.002
        image[unusual] = rng.choice([np.nan, -np.nan, np.inf, -np.inf, -0.0], unusual.sum())
    write_arrays(folder / "images", images)
    write_arrays(folder / "masks", [rng.integers(0, 20, size, np.uint16) * 100 for size in sizes])
    return folder


class DeepRecipeMaker(RecipeMaker):
    KEEPING_SIZE = ("flip", "flip", "grid_sample", "grid_sample", "random_affine", "erase_holes")
    FILE_BANDS = BANDS

    def __init__(self, seed, grid):
        super().__init__(seed, grid)
        self.dtype = self.choice(["uint8", "uint16", "uint16", "float32", "float32"])
        counts = [2, 4, 8, BANDS, 64] + [1, 1, 3] * (self.dtype != "uint8")
        self.channels = self.choice(counts)

    def decode(self):
        bands = [self.randrange(self.FILE_BANDS) for _ in range(self.channels)]
        scaling = {"range": [0, 1000]} if self.dtype != "float32" or self.chance(0.3) else {}
        return {"dtype": self.dtype, "channels": bands} | scaling

    def colour(self):
        if self.dtype == "float32":
            return self.choice(["nan", -9999, [self.random() for _ in range(self.channels)]])
        return [self.randint(0, np.iinfo(self.dtype).max) for _ in range(self.channels)]

    def erase_holes(self):
        return {"count": [0, 5], "width": [0, 0.7], "fill": self.colour()} | self.some(masks=True)

    def normalize(self):
        means = [self.random() for _ in range(self.channels)]
        return {"mean": means, "std": [0.1 + mean for mean in means]}

    def batch_dtypes(self, normalizes):
        if normalizes:
            return FLOATS
        return [self.dtype, *(["float32"] if self.dtype == "uint16" else FLOATS)]


def random_deep_recipe(seed, grid=None, masks=None):
    """For the images of `write_deep_data`. Some recipes use its `masks`, if those are given."""
    maker = DeepRecipeMaker(seed, grid)
    has_masks, has_views = maker.chance(0.3) and masks, maker.chance(0.2)
    stages = maker.pixel_stages(3)
    if has_views:
        stages += maker.view_stages()
    stages += maker.pixel_stages(2, depth=2)
    if ends_in_crop := maker.chance(0.6):
        stages.append({"random_crop": maker.random_crop()})
    stages += maker.packing(4, may_mix=ends_in_crop and not has_masks and not has_views)
    if "batch" in stages[-1] and maker.chance(0.15):
        maker.add_patchify(stages)
    elif not ends_in_crop:
        stages = [stage for stage in stages if "flatten" not in stage]
        stages[-1]["batch"] |= maker.choice([{"pad_to": "largest"}, {"pad_multiple": 8}])
    top = {"seed": seed, "sampler": {"shuffle": True}}
    if has_masks:
        top |= {"source": {"masks": str(masks), "mask_suffix": ".npy"}, "mask_fill": 5000}
    return deep_recipe(maker.decode(), *stages, **top)


class DeepObjectRecipeMaker(DeepRecipeMaker, ObjectRecipeMaker):
    FILE_BANDS = 3


def random_deep_object_recipe(seed):
    """As `random_object_recipe`, for the same photos, of which it makes deep pixels."""
    return random_object_recipe(seed, DeepObjectRecipeMaker)
