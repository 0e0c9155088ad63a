"""Recipes that are drawn from a seed, and combine all that Feedline does with a RandomDataset.

Each choice adds features, which are plain words, to those of the dataset. CONFLICTS has the pairs
of them that Feedline must refuse. A choice that completes such a pair is mostly taken back, but a
few recipes keep it. Feedline must serve every other recipe.
"""

import itertools

import numpy as np

from random_containers import Containers, stored_in
from random_datasets import BANDS, FIELD_TYPES, RandomDataset
from random_stages import (
    CHANGING_SIZE,
    COLOR_STAGES,
    GRID,
    KEEPING_SIZE,
    OBJECT_STAGES,
    PARTNER_STAGES,
    StageOptions,
)

RECIPES_PER_DATASET = 10
ORDERS = "buckets", "aspect_groups", "per_class", "window"
FLOATS = ["float32", "float16", "bfloat16"]

# With words that the refusal must have.
CONFLICTS = {
    ("color", "deep"): "takes only uint8",
    ("random fill", "deep"): "random_fill is for uint8",
    ("bend", "objects"): "boxes cannot follow",
    ("mirror", "objects"): "copies of objects that have no boxes",
    ("iou_crop", "no objects"): "it needs boxes",
    ("copy_paste", "no instances"): "needs objects with masks",
    ("partners", "classes"): "a label for each whole image",
    ("partners", "masks"): "cannot join their 'masks'",
    ("partners", "paired"): "cannot join their",
    ("partners", "views"): "both views and a stage that joins",
    ("downscale", "paired image"): "decode.downscale moves the edges",
    ("shifted resize", "larger pair"): "would shift it against the image",
    ("mirror about pixels", "larger pair"): "mirroring about the outermost pixels",
    ("grid", "larger pair"): "a grid has no points",
    ("mix", "no classes"): "mix needs labels",
    ("mix", "objects"): "boxes cannot follow",
    ("mix", "masks"): "with masks cannot mix",
    ("mix", "paired"): "cannot mix the field",
    ("mix", "views"): "with views cannot mix",
    ("mix", "padding"): "with padding cannot mix",
    ("mix", "patchify"): "both 'patchify' and 'mix'",
    ("flatten", "patchify"): "both 'patchify' and 'flatten'",
    ("padding", "patchify"): "remove pad_to and pad_multiple",
    ("padded_shares", "patchify"): "patches have no padded size",
    ("per_class", "no classes"): "per_class needs labels",
    ("per_class", "repeats"): "per_class and sampler.repeats",
    ("per_class", "balance"): "per_class and sampler.balance",
    ("window", "balance"): "combined with sampler.balance",
    **{(order, "epoch_size"): "combined with sampler.epoch_size" for order in ORDERS},
}


def features_of(stage):
    [(name, options)] = stage.items()
    modes, border = np.atleast_1d(options.get("mode", [])), options.get("padding_mode")
    is_warp = name in ("grid_sample", "random_affine", "affine_warp", *COLOR_STAGES)
    has_corners = options.get("align_corners", False)
    has = {
        "color": name in COLOR_STAGES,
        "partners": name in PARTNER_STAGES,
        "views": name in ("five_crop", "ten_crop"),
        "random fill": "random_fill" in options,
        "grid": "grid" in options,
        "perspective": name == "grid_sample" and "perspective" in options,
        "bend": options.keys() & {"lens", "elastic", "grid"},
        "mirror": border in ("reflect", "symmetric", "reflection"),
        "mirror about pixels": border == "reflect" or (border == "reflection" and has_corners),
        "shifted resize": not is_warp
        and (has_corners or "align_mode" in options or "nearest" in modes),
    }
    return {name} | {feature for feature in has if has[feature]}


class RandomRecipe(StageOptions):
    """`content` is the recipe, but for where its dataset is. It is valid without `conflicts`."""

    def __init__(self, dataset, number):
        super().__init__(f"recipe {dataset.seed} {number}")
        self.name, self.dataset = f"r{dataset.seed}_{number}", dataset
        self.features, self.conflicts = dataset.features, set()
        self.tolerated = {pair for pair in CONFLICTS if self.chance(0.06)}
        self.request = {}  # for the protocol's `get`
        decode, sampler = self.decode(), self.sampler()
        stages = [{"decode": decode}, *self.pixel_part(), *self.batch_part()]
        self.content = self.top_level() | {"sampler": sampler, "stages": stages}

    def adopt(self, *features):
        """Adds them, unless that makes a conflict that this recipe does not tolerate."""
        together = self.features | {*features}
        conflicts = {pair for pair in CONFLICTS if together.issuperset(pair)}
        if is_adopted := conflicts <= self.tolerated:
            self.features, self.conflicts = together, conflicts
        return is_adopted

    def maybe(self, p, *features):
        return self.chance(p) and self.adopt(*features)

    def has(self, *features):
        return not self.features.isdisjoint(features)

    def fields_among(self, schema):
        """All that one request can have, and that do not depend on the container."""
        left_out = {"paths", *["matrices"] * self.has("bend")}
        if self.has("ten_crop") and self.has("objects"):  # for the limit on a batch's tensors
            left_out |= {"crowds", "box_labels", "matrices", "pixel_mask"}
        return [field["name"] for field in schema if field["name"] not in left_out]

    def stage_from(self, names):
        """One of them must be possible."""
        while not self.adopt(*features_of(stage := self.stage(self.choice(names)))):
            pass
        return stage

    def decode(self):
        is_photos, options = self.dataset.files == "photos", {}
        self.channels = self.choice([3, 3, 3, 1])
        if self.maybe(0.2 if is_photos else 0.8, "deep"):
            self.dtype = self.choice(["uint8", "uint16", "uint16", "float32", "float32"])
            self.channels = self.choice([2, 4, 8, BANDS, 64] + [1, 1, 3] * (self.dtype != "uint8"))
        if self.has("deep") or not is_photos:
            bands = [self.randrange(self.dataset.bands) for _ in range(self.channels)]
            options = {"dtype": self.dtype, "channels": bands, "axes": "hwc"}
            if self.dtype != "float32" or self.chance(0.3):
                options["range"] = [0, 250 if is_photos else 1000]
        return {"channels": self.channels, "downscale": self.maybe(0.15, "downscale")} | options

    def sampler(self):
        orders = {
            "buckets": [self.size() for _ in range(self.randint(1, 3))],
            "aspect_groups": self.randint(2, 4),
            "per_class": 2,
            "window": 4,
        }
        order = self.choice(["buckets", "buckets", "per_class", *ORDERS])
        options = {order: orders[order], "group": 4} if self.maybe(0.45, order) else {}
        options |= {"block": 2, "streams": 2} if "window" in options else {}
        for name, value in {"repeats": 2, "balance": True, "epoch_size": 9}.items():
            options |= {name: value} if self.maybe(0.1, name) else {}
        return options | {"shuffle": bool(options) or self.chance(0.8)}

    def pixel_stage(self, depth):
        if depth < 2 and self.maybe(0.12, "one_of"):
            branches = [self.pixel_stages(2, depth + 1) for _ in range(self.randint(1, 3))]
            return {"one_of": [{"weight": self.randint(1, 3), "stages": b} for b in branches]}
        if self.chance(0.55):
            return self.stage_from(KEEPING_SIZE)
        return self.stage_from(CHANGING_SIZE + OBJECT_STAGES * (1 + 2 * self.has("objects")))

    def pixel_stages(self, most, depth=0):
        return [self.pixel_stage(depth) for _ in range(self.randint(0, most))]

    def view_stages(self):
        name = self.choice(["views", "views", "views", "five_crop", "ten_crop"])
        if name != "views":
            crops = self.stage_from([name])
            return [{"pad": {"min_size": crops[name]["size"]}}, crops]
        branches = [self.pixel_stages(2, depth=2) for _ in range(self.randint(1, 2))]
        return [{"views": [{"count": self.randint(1, 2), "stages": b} for b in branches]}]

    def pixel_part(self):
        stages = []
        for name in self.sample(PARTNER_STAGES, 2):
            if self.maybe(0.55, name, "partners"):
                stages += [*self.pixel_stages(2), self.stage(name)]
        stages += self.pixel_stages(3 if stages else 5)
        if self.maybe(0.2, "views"):
            stages += [*self.view_stages(), *self.pixel_stages(1, depth=2)]
        return stages

    def batch_part(self):
        """From the stage that lets the rows share a batch."""
        stages, batch, after = [], {"size": 4}, []
        if self.has("buckets"):
            stages.append(self.stage_from(["resize_to_bucket"]))
        elif self.chance() or self.has("per_class"):  # which rules out batches of one row
            stages.append(self.stage_from(["random_crop"]))
        if self.maybe(0.12, "patchify"):
            size, merge, blocks = self.randint(1, 9), self.randint(1, 2), self.randint(1, 30)
            stages.append(
                {"resize_to_patches": {"patch_size": size * merge, "max_patches": blocks}}
            )
            options = self.some(frames=2, pad_to=blocks * merge**2)
            after.append({"patchify": {"size": size, "merge": merge} | options})
        if self.maybe(0.25 if stages else 0.7, "padding"):
            paddings = [{"pad_to": "largest"}, {"pad_multiple": self.randint(2, 9)}]
            batch |= self.choice(paddings + [{"pad_to": [70, 72]}] * len(stages))
        elif not stages and self.maybe(0.5, "own_sizes"):
            self.request["own_sizes"] = True
        elif not stages:
            batch["size"] = 1

        if normalizes := self.chance():
            stages.append(self.stage_from(["normalize"]))
        if self.maybe(0.3, "erase"):
            stages.append({"erase": {"noise": normalizes and self.chance(), "p": 0.8}})
        batch |= {"dtype": self.choice(self.batch_dtypes(normalizes))} | self.some(layout="nhwc")
        if self.has("objects"):
            batch["box_format"] = self.choice(["xyxy", "xywh", "cxcywh"])
            unit = self.choice(["pixels", "shares", "padded_shares"][: 3 - self.has("own_sizes")])
            batch |= {"coordinates": unit} if self.adopt(unit) else {}
        if not self.has("own_sizes") and self.maybe(0.7, "mix"):
            after.append({"mix": {"cutmix": 1, "mixup": int("float" in batch["dtype"])}})
        if not self.has("own_sizes") and self.maybe(0.1, "flatten"):
            after.append({"flatten": {"start_axis": 1}})
        return [*stages, {"batch": batch}, *after]

    def batch_dtypes(self, normalizes):
        if normalizes:
            return FLOATS
        return [self.dtype, *(["float32"] if self.dtype == "uint16" else FLOATS)]

    def field(self, name):
        depth_units = self.choice([{"dtype": "uint16"}, {"dtype": "float32", "nodata": 0}])
        options = {
            "caption": self.some(lines=True, drop=0.3, choose="first"),
            "count": {"missing": -1},
            "pair": self.some(fill=3),
            "depth": {"channels": 1, "nearest": self.chance(0.8)} | depth_units,
            "parts": self.some(fill=7, mask_threshold=10),
        }
        return {"type": FIELD_TYPES[name]} | options.get(name, {})

    def top_level(self):
        # Where no sample should be bad, one that is must not be replaced unnoticed.
        may_flatten_boxes = self.has("perspective") and self.has("objects")
        has_bad_samples = self.has("bad sample") or may_flatten_boxes
        policy = self.choice(["replace", "blank"]) if has_bad_samples else "fail"
        top = {"seed": self.randrange(1000), "on_bad_sample": policy} | self.some(pillow=12)
        top["source"] = {"fields": {name: self.field(name) for name in self.dataset.fields}}
        if self.has("objects"):
            boxes_from = self.choice(["corners", "polygons"])
            top["objects"] = {"orientation": "upright", "boxes_from": boxes_from}
            top["source"] |= {"keep_crowds": self.dataset.seed % 3 == 0}
        return top | ({"mask_fill": 5000} if self.has("masks", "parts") else {})


def recipes_for(dataset):
    return [RandomRecipe(dataset, number) for number in range(RECIPES_PER_DATASET)]


def write_grid(folder):
    """For the recipes that are saved in that folder."""
    np.save(folder / GRID, np.random.default_rng(0).uniform(-1.2, 1.2, (9, 14, 2)))


def valid_recipes(folder, count, without=()):
    """That many that have none of those features, four for each dataset. Their `content` names a
    dataset that is written under the folder, and they must be saved in it."""

    def endless():
        for dataset in map(RandomDataset, itertools.count()):
            fitting = [r for r in recipes_for(dataset) if not r.conflicts and not r.has(*without)]
            if fitting:
                source = Containers(dataset, folder / f"dataset{dataset.seed}").folder()
            for recipe in fitting[:4]:
                recipe.content = stored_in(source, recipe.content)
                yield recipe

    write_grid(folder)
    return list(itertools.islice(endless(), count))
