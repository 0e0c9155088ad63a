"""Valid recipes of every stage, drawn from a seed, for pictures of a few dozen pixels."""

import random

RESIZINGS = [
    {},
    {"mode": ["nearest", "nearest_exact", "bilinear", "bicubic", "lanczos", "area"]},
    {"mode": "bicubic"},
    {"mode": "lanczos"},
    {"mode": "area"},
    {"mode": ["bilinear", "bicubic"], "antialias": False},
    {"mode": ["nearest", "bilinear", "bicubic"], "align_corners": True},
    {"align_mode": 1},
]
WARP_MODES = ["bilinear", "nearest", "bicubic"]
CENTER_RULES = ["half_to_even", "truncate", "floor"]
SIZE_RULES = [
    "truncate", "round", "truncate_both", "round_shorter", "round_shorter_capped", "round_both",
]  # fmt: skip


class RecipeMaker(random.Random):
    """A method that is named after a stage gives that stage's options."""

    KEEPING_SIZE = (
        "flip", "flip", "grid_sample", "grid_sample", "color_jitter", "grayscale", "gaussian_blur",
        "sharpness", "solarize", "posterize", "invert", "autocontrast", "equalize", "rand_augment",
        "trivial_augment", "photometric_distort", "hsv_jitter",
        "random_affine", "brightness_contrast", "gamma", "hsv_shift", "rgb_shift", "clahe",
        "channel_shuffle", "box_blur", "motion_blur", "median_blur", "sharpen_edges",
        "gaussian_noise", "jpeg_compression", "erase_holes",
    )  # fmt: skip
    CHANGING_SIZE = (
        "resize", "random_resize", "random_resized_crop", "center_crop", "random_crop", "pad",
        "smart_resize", "resize_to_patches",
        "resize_longer", "letterbox", "scale_jitter", "zoom_out", "random_size_crop",
        "fixed_size_crop", "affine_warp", "resize_to_height", "quarter_turn", "transpose",
    )  # fmt: skip

    def __init__(self, seed, grid):
        super().__init__(seed)
        self.grid = grid and str(grid)
        self.channels = self.choice([3, 3, 3, 1])

    def chance(self, p=0.5):
        return self.random() < p

    def some(self, **options):
        return {name: value for name, value in options.items() if self.chance()}

    def side(self):
        return self.choice([self.randint(1, 4), self.randint(5, 40), self.randint(5, 70)])

    def size(self):
        return [self.side(), self.side()]

    def colour(self):
        return [self.randrange(256) for _ in range(self.channels)]

    def decode(self):
        return {"channels": self.channels, "downscale": self.chance(0.2)}

    def resize(self):
        shorter = self.randint(2, 30)
        fit = self.choice(["stretch", "contain"])
        sizes = [{"size": self.size(), "fit": fit}, {"size": shorter, "max_size": 2 * shorter}]
        return self.choice(sizes) | self.choice(RESIZINGS) | {"rule": self.choice(SIZE_RULES)}

    def random_resize(self):
        lengths = self.choice([{"range": sorted(self.size())}, {"sizes": self.size()}])
        shape = self.choice([{"square": True}, {"max_size": 80, "rule": self.choice(SIZE_RULES)}])
        return lengths | shape | self.choice(RESIZINGS) | self.some(per="batch")

    def random_resized_crop(self):
        size = self.choice([self.size(), {0: self.size(), 1: self.size()}])
        box = self.some(scale=[0.01, 0.3], ratio=[0.2, 5], rule="paddleclas")
        return {"size": size} | box | self.choice(RESIZINGS)

    def smart_resize(self):
        areas = sorted(self.side() * self.side() for _ in range(2))
        limits = {"factor": self.randint(1, 9), "min_pixels": areas[0], "max_pixels": areas[1]}
        return limits | self.choice([{}, {"mode": ["bilinear", "lanczos", "area"]}])

    def resize_to_patches(self):
        limits = {"max_patches": self.side(), "patch_size": self.randint(1, 6)}
        return limits | self.choice(RESIZINGS)

    def center_crop(self):
        return {"size": self.size(), "rule": self.choice(CENTER_RULES), "fill": self.colour()}

    def random_crop(self):
        padding = self.some(padding=self.randrange(20), fill=self.colour())
        return {"size": self.size(), "pad_if_needed": True} | padding

    def border(self):
        mode = self.choice(["constant", "edge", "reflect", "symmetric"])
        return {"fill": self.colour()} if mode == "constant" else {"padding_mode": mode}

    def pad(self):
        padding = [self.randrange(9) for _ in range(self.choice([1, 2, 4]))]
        position = self.choice(["top_right", "bottom_left", "center", "random"])
        more = self.some(min_size=self.size(), multiple=[3, 8], position=position)
        return {"padding": padding} | self.border() | more

    def resize_to_height(self):
        return {"height": self.side(), "max_width": 70} | self.choice(RESIZINGS)

    def random_affine(self):
        moves = self.some(scale=[0.3, 3], scale_y=[0.5, 2], rotate=180, shear_x=30, translate_y=0.4)
        return moves | self.border() | {"mode": self.choice(WARP_MODES)}

    def clahe(self):
        return {"tiles": [self.randint(1, 9), self.randint(1, 9)]}

    def motion_blur(self):
        return self.some(kernel_size=[1, 15])

    box_blur = median_blur = motion_blur

    def gaussian_noise(self):
        return {"std": [0, 0.3]} | self.some(mean=[-0.1, 0.1], per_channel=False)

    def jpeg_compression(self):
        return {"quality": [1, 100]} | self.some(order="bgr")

    def erase_holes(self):
        fills = [{"fill": self.colour()}, {"random_fill": self.choice(["holes", "pixels"])}]
        return {"count": [0, 5], "width": [0, 0.7]} | self.choice(fills) | self.some(masks=True)

    def flip(self):
        return self.some(axis="vertical")

    def grid_sample(self):
        moves = self.some(rotate=180, translate=0.6, scale=[0.3, 3], shear=30)
        bends = {"perspective": 0.7, "lens": 0.5, "elastic": 6}
        bends = {name: value for name, value in bends.items() if self.chance(0.25)}
        outside = [{"fill": self.colour()}, {"padding_mode": "border"}]
        outside = self.choice([*outside, {"padding_mode": "reflection"}])
        reading = {"mode": self.choice(WARP_MODES), "align_corners": self.chance()}
        return moves | bends | outside | reading

    def resize_longer(self):
        return {"size": self.side()} | self.some(rounding="down", antialias=True)

    def letterbox(self):
        options = self.some(enlarge=False, center=False, stride=8, fill=self.colour())
        return {"size": self.size()} | options

    def scale_jitter(self):
        return {"size": self.size()} | self.choice(RESIZINGS)

    def zoom_out(self):
        return {"scale": [1, 2]} | self.some(fill=self.colour(), p=1)

    def random_size_crop(self):
        return {"range": sorted(self.size())}

    def fixed_size_crop(self):
        return {"size": self.size(), "fill": self.colour()}

    def affine_warp(self):
        upright = {"size": self.size(), "scale": [0.3, 3], "translate": 0.4, "fill": self.colour()}
        turned = self.some(rotate=180, shear=30, perspective=0.01, mode=self.choice(WARP_MODES))
        return upright | self.choice([{}, turned])

    def color_jitter(self):
        return self.some(brightness=0.9, contrast=0.9, saturation=0.9, hue=0.5)

    def gaussian_blur(self):
        kernel = {"kernel_size": [self.randrange(1, 16, 2) for _ in range(2)]}
        return self.choice([kernel, {"rule": "pillow"}]) | self.some(sigma=[0.1, 5])

    def sharpness(self):
        return {"factor": [0, 3]}

    def solarize(self):
        return {"threshold": [0, 256]}

    def posterize(self):
        return {"bits": self.randint(3, 8)}

    def trivial_augment(self):
        return {"mode": WARP_MODES, "fill": self.colour()}

    def rand_augment(self):
        rule = self.choice(["torchvision", "timm", "timm_increasing"])
        strength = {"num_ops": self.randint(1, 3), "magnitude": self.randint(0, 10)}
        return self.trivial_augment() | strength | {"rule": rule}

    def pixel_stage(self, depth):
        if depth < 2 and self.chance(0.12):
            branches = [self.pixel_stages(2, depth + 1) for _ in range(self.randint(1, 3))]
            return {"one_of": [{"weight": self.randint(1, 3), "stages": b} for b in branches]}
        if self.grid and self.chance(0.03):
            return {"grid_sample": self.grid_sample() | {"grid": self.grid}}
        keeps_size = self.chance(0.55)
        name = self.choice(self.KEEPING_SIZE if keeps_size else self.CHANGING_SIZE)
        options = getattr(self, name, dict)()
        return {name: options | ({"p": self.choice([0.6, 1])} if keeps_size else {})}

    def pixel_stages(self, most, depth=0):
        return [self.pixel_stage(depth) for _ in range(self.randint(0, most))]

    def views(self):
        branches = [self.pixel_stages(2, depth=2) for _ in range(self.randint(1, 2))]
        return [{"count": self.randint(1, 2), "stages": branch} for branch in branches]

    def view_stages(self):
        name, size = self.choice(["views", "views", "five_crop", "ten_crop"]), self.size()
        if name == "views":
            return [{name: self.views()}]
        options = {"size": size} | (self.flip() if name == "ten_crop" else {})
        return [{"pad": {"min_size": size}}, {name: options}]

    def normalize(self):
        return {"mean": 0.4, "std": 0.3}

    def batch_dtypes(self, normalizes):
        return ["float32", "float16"] if normalizes else ["uint8", "float32", "float16"]

    def packing(self, rows, may_mix):
        stages = []
        if normalizes := self.chance():
            stages.append({"normalize": self.normalize()})
        if self.chance(0.3):
            stages.append({"erase": {"noise": normalizes and self.chance(), "p": 0.8}})
        dtype = self.choice(self.batch_dtypes(normalizes))
        stages.append({"batch": {"size": rows, "dtype": dtype} | self.some(layout="nhwc")})
        if may_mix and self.chance():
            stages.append({"mix": {"cutmix": 1, "mixup": int("float" in dtype)}})
        return stages + [{"flatten": {"start_axis": 1}}] * self.chance(0.1)

    def add_patchify(self, stages):
        """The stages end with `batch`."""
        size, merge, blocks = self.randint(1, 9), self.randint(1, 2), self.randint(1, 30)
        resize = {"resize_to_patches": {"patch_size": size * merge, "max_patches": blocks}}
        first_packing = next(
            i for i, stage in enumerate(stages) if stage.keys() & {"normalize", "erase", "batch"}
        )
        stages.insert(first_packing, resize)
        stages[-1]["batch"]["size"] = 4
        options = self.some(frames=2, pad_to=blocks * merge**2)
        stages.append({"patchify": {"size": size, "merge": merge} | options})


def random_recipe(seed, grid, masks=None):
    """`grid` is the path of a .npy file, and `masks` a folder that some recipes will use."""
    maker = RecipeMaker(seed, grid)
    has_masks, has_views, ends_in_crop = maker.chance(0.4), maker.chance(0.25), maker.chance(0.7)
    stages = [{"decode": maker.decode()}, *maker.pixel_stages(5)]
    if has_views:
        stages += [*maker.view_stages(), *maker.pixel_stages(1, depth=2)]
    if ends_in_crop:
        stages.append({"random_crop": maker.random_crop()})
    may_mix = ends_in_crop and not has_masks and not has_views
    stages += maker.packing(4 if ends_in_crop else 1, may_mix)
    if "batch" in stages[-1] and maker.chance(0.15):
        maker.add_patchify(stages)
    top = {"source": {"masks": str(masks)}, "mask_fill": 200} if has_masks and masks else {}
    return top | {"seed": seed, "sampler": {"shuffle": True}, "stages": stages}


class ObjectRecipeMaker(RecipeMaker):
    """Leaves out what objects cannot follow, and adds the stages that work on them."""

    CHANGING_SIZE = (*RecipeMaker.CHANGING_SIZE, *2 * ("iou_crop", "sanitize_boxes"))

    def border(self):
        return self.choice([{"fill": self.colour()}, {"padding_mode": "edge"}])

    def grid_sample(self):
        moves = self.some(rotate=180, translate=0.6, scale=[0.3, 3], shear=30, perspective=0.7)
        return moves | {"mode": self.choice(WARP_MODES), "fill": self.colour()}

    def sanitize_boxes(self):
        return self.some(min_size=2, max_ratio=5, min_visible=0.3)

    def partner_stage(self, name):
        options = {
            "mosaic": {"size": self.size(), "fill": self.colour()} | self.some(center=[0, 1]),
            "mixup": self.some(alpha=1),
            "copy_paste": self.some(margin=self.randrange(5)),
        }
        return {name: options[name] | self.some(p=0.6)}


def random_object_recipe(seed, kind=ObjectRecipeMaker):
    """For a dataset with masks. Rows have partners, and differ in size within a padded batch."""
    maker = kind(seed, grid=None)
    stages = [{"decode": maker.decode()}]
    sampler = {"shuffle": True}
    joining = maker.sample(["mosaic", "mixup", "copy_paste"], maker.randint(0, 2))
    for name in joining:
        stages += [*maker.pixel_stages(2), maker.partner_stage(name)]
    stages += maker.pixel_stages(3)
    if not joining and maker.chance(0.6):
        stages += maker.view_stages()
    elif maker.chance(0.15):
        sampler |= {"buckets": [maker.size()], "group": 4}
        stages.append({"resize_to_bucket": maker.some(crop="random")})
    stages += maker.packing(4, may_mix=False)
    batch = next(stage["batch"] for stage in stages if "batch" in stage)
    batch |= maker.choice([{"pad_to": "largest"}, {"pad_multiple": maker.randint(2, 9)}])
    batch["box_format"] = maker.choice(["xyxy", "xywh", "cxcywh"])
    batch["coordinates"] = maker.choice(["pixels", "shares", "padded_shares"])
    objects = {"boxes_from": maker.choice(["corners", "polygons"])}
    return {"seed": seed, "sampler": sampler, "objects": objects, "stages": stages}
