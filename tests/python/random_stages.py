"""Valid options for every stage, drawn from a seed, for images of a few dozen pixels."""

import random

import numpy as np

GRID = "grid.npy"  # beside the recipe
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

COLOR_STAGES = (
    "color_jitter", "grayscale", "gaussian_blur", "sharpness", "solarize", "posterize", "invert",
    "autocontrast", "equalize", "rand_augment", "trivial_augment", "photometric_distort",
    "hsv_jitter", "brightness_contrast", "gamma", "hsv_shift", "rgb_shift", "clahe",
    "channel_shuffle", "box_blur", "motion_blur", "median_blur", "sharpen_edges", "gaussian_noise",
    "jpeg_compression",
)  # fmt: skip
KEEPING_SIZE = (*COLOR_STAGES, *2 * ("flip", "grid_sample", "random_affine", "erase_holes"))
CHANGING_SIZE = (
    "resize", "random_resize", "random_resized_crop", "center_crop", "random_crop", "pad",
    "smart_resize", "resize_to_patches", "resize_longer", "letterbox", "scale_jitter", "zoom_out",
    "random_size_crop", "fixed_size_crop", "affine_warp", "resize_to_height", "quarter_turn",
    "transpose",
)  # fmt: skip
OBJECT_STAGES = "iou_crop", "sanitize_boxes"
PARTNER_STAGES = "mosaic", "mixup", "copy_paste"


class Draws(random.Random):
    def chance(self, p=0.5):
        return self.random() < p

    def some(self, **options):
        return {name: value for name, value in options.items() if self.chance()}


class StageOptions(Draws):
    """A method that is named after a stage gives its options, for `dtype` and `channels`."""

    dtype, channels = "uint8", 3

    def stage(self, name):
        options = getattr(self, name, dict)()
        return {name: options | ({"p": self.choice([0.6, 1])} if name in KEEPING_SIZE else {})}

    def side(self):
        return self.choice([self.randint(1, 4), self.randint(5, 40), self.randint(5, 70)])

    def size(self):
        return [self.side(), self.side()]

    def color(self):
        if self.dtype == "float32":
            return self.choice(["nan", -9999, [self.random() for _ in range(self.channels)]])
        return [self.randint(0, np.iinfo(self.dtype).max) for _ in range(self.channels)]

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
        return {"size": self.size(), "rule": self.choice(CENTER_RULES), "fill": self.color()}

    def random_crop(self):
        padding = self.some(padding=self.randrange(20), fill=self.color())
        return {"size": self.size(), "pad_if_needed": True} | padding

    def border(self):
        mode = self.choice(["constant", "edge", "reflect", "symmetric"])
        return {"fill": self.color()} if mode == "constant" else {"padding_mode": mode}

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
        fills = [{"fill": self.color()}, {"random_fill": self.choice(["holes", "pixels"])}]
        return {"count": [0, 5], "width": [0, 0.7]} | self.choice(fills) | self.some(masks=True)

    def flip(self):
        return self.some(axis="vertical")

    def grid_sample(self):
        moves = self.some(rotate=180, translate=0.6, scale=[0.3, 3], shear=30)
        bends = {"perspective": 0.7, "lens": 0.5, "elastic": 6}
        bends = {name: value for name, value in bends.items() if self.chance(0.25)}
        outside = [{"fill": self.color()}, {"padding_mode": "border"}]
        outside = self.choice([*outside, {"padding_mode": "reflection"}])
        reading = {"mode": self.choice(WARP_MODES), "align_corners": self.chance()}
        grid = {"grid": GRID} if self.chance(0.3) else {}
        return moves | bends | outside | reading | grid

    def resize_longer(self):
        return {"size": self.side()} | self.some(rounding="down", antialias=True)

    def letterbox(self):
        options = self.some(enlarge=False, center=False, stride=8, fill=self.color())
        return {"size": self.size()} | options

    def scale_jitter(self):
        return {"size": self.size()} | self.choice(RESIZINGS)

    def zoom_out(self):
        return {"scale": [1, 2]} | self.some(fill=self.color(), p=1)

    def random_size_crop(self):
        return {"range": sorted(self.size())}

    def fixed_size_crop(self):
        return {"size": self.size(), "fill": self.color()}

    def affine_warp(self):
        upright = {"size": self.size(), "scale": [0.3, 3], "translate": 0.4, "fill": self.color()}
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
        return {"mode": WARP_MODES, "fill": self.color()}

    def rand_augment(self):
        rule = self.choice(["torchvision", "timm", "timm_increasing"])
        strength = {"num_ops": self.randint(1, 3), "magnitude": self.randint(0, 10)}
        return self.trivial_augment() | strength | {"rule": rule}

    def sanitize_boxes(self):
        return self.some(min_size=2, max_ratio=5, min_visible=0.3)

    def mosaic(self):
        return {"size": self.size(), "fill": self.color()} | self.some(center=[0, 1], p=0.6)

    def mixup(self):
        return self.some(alpha=1, p=0.6)

    def copy_paste(self):
        return self.some(margin=self.randrange(5), p=0.6)

    def resize_to_bucket(self):
        return self.some(crop="random") | self.choice(RESIZINGS)

    def five_crop(self):
        return {"size": self.size()}

    def ten_crop(self):
        return self.five_crop() | self.flip()

    def normalize(self):
        means = [self.random() for _ in range(self.channels)]
        return {"mean": means, "std": [0.1 + mean for mean in means]}
