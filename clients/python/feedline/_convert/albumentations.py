"""Albumentations 2.0's transforms. docs/reference/albumentations.md lists what each becomes.

A recipe normalizes last, and Albumentations may do so anywhere. So Normalize is held back, and a
step after it is taken only if it gives the same before it.
"""

from __future__ import annotations

import sys
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np

from feedline._convert.conversion import (
    Conversion,
    ConversionError,
    Stage,
    look_up,
    parts_of,
    refuse,
)

_MAX_SIDE = 16384
_MAX_MEDIAN_KERNEL = 15

# By OpenCV's INTER_ and BORDER_ numbers.
_NEAREST, _LANCZOS, _NEAREST_EXACT = 0, 4, 6
_RESIZE_MODES = {0: "nearest", 1: "bilinear", 2: "bicubic", 3: "area", 4: "lanczos"}
_RESIZE_MODES |= {5: "bilinear", 6: "nearest_exact"}
_WARP_MODES = {0: "nearest", 1: "bilinear", 2: "bicubic", 3: "bilinear"}
_BORDERS = {1: "edge", 2: "symmetric", 4: "reflect"}

_BOX_FORMATS = {
    "pascal_voc": {},
    "coco": {"box_format": "xywh"},
    "yolo": {"box_format": "cxcywh", "coordinates": "shares"},
    "albumentations": {"coordinates": "shares"},
}

# These may change the size, so a one_of around them takes no `p`. Only the turns have their own.
_TURNS = {"transpose", "quarter_turn"}
_SIZING_STAGES = {"resize", "resize_to_height", "random_resized_crop", "pad"}
_SIZING_STAGES |= {"random_crop", "center_crop", *_TURNS}

_ROUNDING_STAGES = {
    "resize", "resize_longer", "resize_to_height", "random_resize", "random_resized_crop",
    "random_affine", "hsv_shift", "grayscale", "clahe", "box_blur", "gaussian_blur", "motion_blur",
    "sharpen_edges",
}  # fmt: skip

# The stages that do the same before Normalize as after it, but for rounding.
_AFTER_NORMALIZE = _SIZING_STAGES - {"pad"} | {"flip", "erase_holes", "one_of"}

# What to use for steps that are common and have no equal.
_NEAREST_STAGES = {
    "ElasticTransform": "grid_sample's elastic",
    "GridDistortion": "grid_sample's elastic",
    "OpticalDistortion": "grid_sample's lens",
    "Perspective": "grid_sample's perspective",
    "Erasing": "erase",
    "AutoContrast": "autocontrast",
    "RandomSizedBBoxSafeCrop": "iou_crop",
    "BBoxSafeRandomCrop": "iou_crop",
    "Mosaic": "mosaic",
}


class _Pipeline:
    """A conversion, and what the steps so far mean for those to come."""

    def __init__(self, conversion: Conversion, processors: Mapping[str, Any]) -> None:
        self.conversion = conversion
        self.boxes = processors["bboxes"].params if "bboxes" in processors else None
        self.keypoints = processors["keypoints"].params if "keypoints" in processors else None
        self.is_certain = True  # the step at hand is applied to every image
        self.is_tensor = False
        self.rounded: dict[str, None] = {}  # the names of the steps whose stages round otherwise
        # Once it is set, values are (v / 255 - mean) / std, with one number or one a channel.
        self.normalization: tuple[Any, Any] | None = None

    @property
    def has_objects(self) -> bool:
        return self.boxes is not None or self.keypoints is not None

    def add(self, step: Any, name: str, /, **options: Any) -> None:
        if self.normalization and name not in _AFTER_NORMALIZE:
            refuse(step, "it stands after Normalize or ToFloat, and the stages work on bytes")
        if name in _ROUNDING_STAGES:
            self.rounded[type(step).__name__] = None
        self.conversion.add(name, **options)

    def warn(self, step: Any, difference: str) -> None:
        self.conversion.warn(step, difference)

    def stages_of(self, step: Any, *, is_certain: bool) -> list[Stage]:
        """The stages that apply the step whatever its `p` is."""
        name = type(step).__name__
        if name in _NEAREST_STAGES:
            refuse(step, f"the nearest is {_NEAREST_STAGES[name]}, which draws in another way")
        convert_step = look_up(step, _STEPS, "albumentations")
        if self.is_tensor:
            refuse(step, "it stands after ToTensorV2")
        outer, self.is_certain = self.is_certain, self.is_certain and is_certain
        with self.conversion.branch() as stages:
            convert_step(self, step)
        self.is_certain = outer
        return stages

    def add_step(self, step: Any) -> None:
        p = getattr(step, "p", 1)
        if p == 0:
            self.conversion.note(f"{type(step).__name__} has p=0, and is left out.")
            return
        stages = self.stages_of(step, is_certain=p >= 1)
        if p >= 1 or not stages:
            self.conversion.stages += stages
            return
        name, options = parts_of(stages[0])
        if len(stages) == 1 and (name in _TURNS or not _may_change_size(stages)):
            self.conversion.add(name, **options | {"p": _numbers(p * options.get("p", 1))})
        elif _may_change_size(stages):
            taken = {"weight": p, "stages": stages}
            self.add(step, "one_of", branches=[taken, {"weight": _numbers(1 - p), "stages": []}])
        else:
            self.conversion.add_by_chance(stages, p)

    def add_choice(self, step: Any, name: str, choices: Iterable[dict[str, Any]]) -> None:
        """Adds a stage with one of those options. One that is listed twice is twice as likely."""
        listed = list(choices)
        distinct = {repr(options): options for options in listed}
        counts = Counter(map(repr, listed))
        branches = []
        for key, options in distinct.items():
            with self.conversion.branch() as stages:
                self.add(step, name, **options)
            branches.append({"weight": counts[key], "stages": stages})
        if len(branches) == 1:
            self.conversion.stages += stages
        else:
            self.add(step, "one_of", branches=branches)


def _may_change_size(stages: list[Stage]) -> bool:
    return any(
        name in _SIZING_STAGES
        or any(_may_change_size(branch["stages"]) for branch in options.get("branches", []))
        for name, options in map(parts_of, stages)
    )


def convert(source: Any, conversion: Conversion) -> None:
    version = getattr(sys.modules["albumentations"], "__version__", "2.0.")
    if version.startswith(("0.", "1.")):
        raise ConversionError(
            f"Albumentations {version} draws many steps in other ways than 2.0, which recipes"
            " follow; upgrade it, or run the Compose in Loader(..., sample_transform=fn)"
        )
    if not version.startswith("2.0."):
        conversion.warn(f"Albumentations {version}", "parameters that 2.0 lacks are not read")
    pipeline = _Pipeline(conversion, getattr(source, "processors", {}))
    pipeline.add_step(source)
    if getattr(source, "seed", None) is not None:
        conversion.sections["seed"] = source.seed
    if pipeline.boxes is not None:
        _follow_box_params(pipeline, pipeline.boxes)
    if pipeline.keypoints is not None:
        _follow_keypoint_params(pipeline, pipeline.keypoints)
    if pipeline.normalization:
        mean, std = (_numbers(values) for values in pipeline.normalization)
        conversion.add("normalize", mean=mean or None, std=None if std == 1 else std)
    if not pipeline.is_tensor:
        conversion.batch["layout"] = "nhwc"
    if pipeline.rounded:
        conversion.warn(
            ", ".join(pipeline.rounded), "rounding differs from OpenCV's, by a level or two of 255"
        )


def _follow_box_params(pipeline: _Pipeline, params: Any) -> None:
    pipeline.conversion.batch |= _BOX_FORMATS[params.format]
    if params.min_width != params.min_height:
        sides = {"min_width": params.min_width, "min_height": params.min_height}
        refuse(params, "sanitize_boxes has one limit for both sides", **sides)
    limits = {
        "min_size": params.min_width,
        "min_area": params.min_area,
        "min_visible": params.min_visibility or None,
        "max_ratio": params.max_accept_ratio,
    }
    if any(limits.values()):
        pipeline.conversion.add("sanitize_boxes", **limits)
        pipeline.warn(
            params,
            "its limits are checked once, after the last step, and min_visibility counts all that"
            " the steps have cut off together",
        )


def _follow_keypoint_params(pipeline: _Pipeline, params: Any) -> None:
    if params.format != "xy":
        refuse(params, "a keypoint is x, y and its visibility", format=params.format)
    pipeline.warn(
        params,
        "a keypoint that leaves the image stays in its place as (0, 0, 0), a mirror swaps left and"
        " right keypoints, and a flip takes x to width - x, and not to width - 1 - x",
    )
    if "coordinates" in pipeline.conversion.batch:
        pipeline.warn(params, "keypoints come in shares of the image's sides, as the boxes do")


# Parameters


def _numbers(values: Any) -> Any:
    """Without the last digits that arithmetic leaves, and as one number if all are the same."""
    numbers = [float(f"{value:.12g}") for value in np.ravel(values)]
    plain = [int(number) if number.is_integer() else number for number in numbers]
    return plain[0] if len(set(plain)) == 1 else plain


def _range(values: Any, factor: float = 1) -> Any:
    return _numbers(sorted(factor * value for value in values))


def _swing(values: Any, factor: float = 1) -> Any:
    """For an option that reads x as [-x, x]."""
    low, high = (_numbers(end) for end in sorted(factor * value for value in values))
    return high if low == -high else [low, high]


def _require(step: Any, why: str, **wanted: Any) -> None:
    """Refuses the step unless those parameters have those values."""
    for name, value in wanted.items():
        if not np.array_equal(getattr(step, name), value):
            refuse(step, why, **{name: getattr(step, name)})


def _color(step: Any, fill: Any) -> Any:
    levels = _numbers(fill)
    if not all(isinstance(level, int) and 0 <= level <= 255 for level in np.ravel(levels).tolist()):
        refuse(step, "a fill is a whole number from 0 to 255", fill=step.fill)
    return levels or None


def _set_mask_fill(pipeline: _Pipeline, step: Any) -> None:
    label = _numbers(step.fill_mask)
    if not isinstance(label, int) or not 0 <= label <= 255:
        refuse(step, "a mask's label is a whole number from 0 to 255", fill_mask=step.fill_mask)
    if (first := pipeline.conversion.sections.setdefault("mask_fill", label)) != label:
        pipeline.warn(step, f"a recipe has one mask_fill, so masks get {first} and not {label}")


def _border(pipeline: _Pipeline, step: Any) -> dict[str, Any]:
    if step.border_mode == 0:
        _set_mask_fill(pipeline, step)
        return {"fill": _color(step, step.fill)}
    if step.border_mode not in _BORDERS:
        refuse(step, "no stage wraps around", border_mode=step.border_mode)
    mode = _BORDERS[step.border_mode]
    if pipeline.has_objects and mode != "edge":
        why = "the mirrored copies of objects would have no boxes"
        refuse(step, why, border_mode=step.border_mode)
    return {"padding_mode": mode}


def _check_mask_interpolation(pipeline: _Pipeline, step: Any) -> None:
    if step.mask_interpolation not in (_NEAREST, _NEAREST_EXACT):
        pipeline.warn(step, "masks take the nearest label, whatever mask_interpolation says")


def _resizing(pipeline: _Pipeline, step: Any) -> dict[str, Any]:
    if getattr(step, "area_for_downscale", None):
        why = "a stage has one mode for shrinking and enlarging"
        refuse(step, why, area_for_downscale=step.area_for_downscale)
    if step.interpolation not in _RESIZE_MODES:
        refuse(step, "no stage has that mode", interpolation=step.interpolation)
    if step.interpolation in (_NEAREST, _NEAREST_EXACT):
        pipeline.warn(step, "a position exactly between two pixels may take the other one")
    if step.interpolation == _LANCZOS:
        pipeline.warn(step, "lanczos is Pillow's, which has three lobes and antialiases")
    if pipeline.normalization:
        pipeline.warn(step, "it is moved before Normalize, so its result is rounded to bytes")
    _check_mask_interpolation(pipeline, step)
    if step.mask_interpolation == _NEAREST:
        pipeline.conversion.note(
            "Masks are resized as by INTER_NEAREST_EXACT, which keeps them aligned with the image."
        )
    mode = _RESIZE_MODES[step.interpolation]
    antialias = False if mode in ("bilinear", "bicubic") else None
    return {"mode": None if mode == "bilinear" else mode, "antialias": antialias}


def _warping(pipeline: _Pipeline, step: Any) -> dict[str, Any]:
    if step.interpolation not in _WARP_MODES:
        refuse(step, "a warp is nearest, bilinear or bicubic", interpolation=step.interpolation)
    if pipeline.boxes is not None:
        _require(step, "a turned box bounds its corners", rotate_method="largest_box")
    _check_mask_interpolation(pipeline, step)
    mode = _WARP_MODES[step.interpolation]
    return {"mode": None if mode == "bilinear" else mode, **_border(pipeline, step)}


def _kernel_sizes(step: Any) -> list[int]:
    return [max(3, int(side) | 1) for side in step.blur_limit]


# Containers


def _in_turn(pipeline: _Pipeline, step: Any) -> None:
    for inner in step.transforms:
        pipeline.add_step(inner)


def _compose(pipeline: _Pipeline, step: Any) -> None:
    if step.additional_targets:
        pipeline.warn(
            step,
            f"declare the additional targets ({', '.join(step.additional_targets)}) in"
            " source.fields; they then take the image's geometry, but none of its color changes",
        )
    _in_turn(pipeline, step)


def _one_of(pipeline: _Pipeline, step: Any) -> None:
    """Each inner step's `p` is its weight."""
    branches = [
        {"weight": _numbers(inner.p), "stages": pipeline.stages_of(inner, is_certain=False)}
        for inner in step.transforms
        if inner.p > 0
    ]
    if branches:
        pipeline.add(step, "one_of", branches=branches)


# Geometry


def _resize(pipeline: _Pipeline, step: Any) -> None:
    pipeline.add(step, "resize", size=[step.height, step.width], **_resizing(pipeline, step))


def _max_size(pipeline: _Pipeline, step: Any, fit: str) -> None:
    resizing = _resizing(pipeline, step)
    if step.max_size is not None:
        sizes = [[side, side] for side in np.ravel(step.max_size).tolist()]
    elif step.max_size_hw[1] is None:
        pipeline.add(step, "resize_to_height", height=step.max_size_hw[0], **resizing)
        return
    else:
        unlimited = _MAX_SIDE if fit == "contain" else 1
        sizes = [[side or unlimited for side in step.max_size_hw]]
    choices = ({"size": size, "fit": fit, "rule": "round", **resizing} for size in sizes)
    pipeline.add_choice(step, "resize", choices)


def _random_resized_crop(pipeline: _Pipeline, step: Any) -> None:
    box = {"size": list(step.size), "scale": _range(step.scale), "ratio": _range(step.ratio)}
    pipeline.add(step, "random_resized_crop", **box, **_resizing(pipeline, step))


def _crop(pipeline: _Pipeline, step: Any, name: str, **options: Any) -> None:
    size = [step.height, step.width]
    if step.pad_if_needed:
        border = _border(pipeline, step)
        pipeline.add(step, "pad", min_size=size, position=step.pad_position, **border)
    pipeline.add(step, name, size=size, **options)


def _pad_if_needed(pipeline: _Pipeline, step: Any) -> None:
    least = [step.min_height or 1, step.min_width or 1]
    multiple = [step.pad_height_divisor or 1, step.pad_width_divisor or 1]
    sizes = {"min_size": least, "multiple": multiple}
    given = {name: size for name, size in sizes.items() if size != [1, 1]}
    pipeline.add(step, "pad", **given, position=step.position, **_border(pipeline, step))


def _pad(pipeline: _Pipeline, step: Any) -> None:
    pipeline.add(step, "pad", padding=step.padding, **_border(pipeline, step))


def _symmetry(pipeline: _Pipeline, step: Any) -> None:
    pipeline.add(step, "transpose", p=0.5)
    pipeline.add(step, "quarter_turn")


def _affine(pipeline: _Pipeline, step: Any) -> None:
    _require(step, "a warp keeps the image's size", fit_output=False)
    shift = step.translate_px or step.translate_percent or {"x": (0, 0), "y": (0, 0)}
    scale_x, scale_y = _range(step.scale["x"]), _range(step.scale["y"])
    is_uniform = step.keep_ratio or (scale_x == scale_y and not isinstance(scale_x, list))
    shifts = {f"translate_{axis}": _swing(shift[axis]) or None for axis in "xy"}
    pipeline.add(
        step,
        "random_affine",
        scale=None if scale_x == 1 else scale_x,
        scale_y=None if is_uniform else scale_y,
        balance_scale=step.balanced_scale or None,
        rotate=_swing(step.rotate, -1) or None,
        shear_x=_swing(step.shear["x"]) or None,
        shear_y=_swing(step.shear["y"]) or None,
        **shifts,
        unit="pixels" if step.translate_px and any(shifts.values()) else None,
        **_warping(pipeline, step),
    )


def _rotate(pipeline: _Pipeline, step: Any) -> None:
    _require(step, "a warp keeps the image's size", crop_border=False)
    pipeline.add(step, "random_affine", rotate=_swing(step.limit, -1), **_warping(pipeline, step))


# Color


def _brightness_contrast(pipeline: _Pipeline, step: Any) -> None:
    why = "brightness_contrast adds a share of 255, and clips"
    _require(step, why, brightness_by_max=True, ensure_safe_range=False)
    brightness, contrast = _swing(step.brightness_limit), _swing(step.contrast_limit)
    pipeline.add(step, "brightness_contrast", brightness=brightness, contrast=contrast)


def _hue_saturation_value(pipeline: _Pipeline, step: Any) -> None:
    hue, saturation = _swing(step.hue_shift_limit, 2), _swing(step.sat_shift_limit)
    value = _swing(step.val_shift_limit)
    pipeline.add(step, "hsv_shift", hue=hue, saturation=saturation, value=value)


def _rgb_shift(pipeline: _Pipeline, step: Any) -> None:
    shifts = (_swing(shares, 255) for shares in step.noise_params["ranges"])
    pipeline.add(step, "rgb_shift", **dict(zip(("red", "green", "blue"), shifts, strict=True)))


def _color_jitter(pipeline: _Pipeline, step: Any) -> None:
    factors = {
        name: [_numbers(end) for end in getattr(step, name)]
        for name in ("brightness", "contrast", "saturation")
    }
    pipeline.add(step, "color_jitter", **factors, hue=_swing(step.hue))
    pipeline.warn(step, "color_jitter has Pillow's arithmetic, which differs by several levels")


def _to_gray(pipeline: _Pipeline, step: Any) -> None:
    why = "grayscale keeps three channels of luma; decode.channels gives one"
    _require(step, why, method="weighted_average", num_output_channels=3)
    pipeline.add(step, "grayscale")


def _equalize(pipeline: _Pipeline, step: Any) -> None:
    _require(step, "equalize flattens each whole channel", by_channels=True, mask=None)
    pipeline.add(step, "equalize")
    pipeline.warn(step, "equalize has Pillow's table, which differs by several levels")


def _posterize(pipeline: _Pipeline, step: Any) -> None:
    if isinstance(step.num_bits, list):
        refuse(step, "posterize treats the channels alike", num_bits=step.num_bits)
    low, high = step.num_bits
    if low == 1:
        pipeline.warn(step, "one bit gives the levels 0 and 128, and not 0 and 255")
    pipeline.add_choice(step, "posterize", ({"bits": bits} for bits in range(low, high + 1)))


def _clahe(pipeline: _Pipeline, step: Any) -> None:
    if min(step.clip_limit) <= 0:
        refuse(step, "the limit must be above 0", clip_limit=step.clip_limit)
    tiles = _numbers(step.tile_grid_size[::-1])
    pipeline.add(step, "clahe", clip_limit=_range(step.clip_limit), tiles=tiles)


# Blurs, noise and holes


def _gaussian_blur(pipeline: _Pipeline, step: Any) -> None:
    low, high = step.sigma_limit
    if high == 0:
        refuse(step, "sigma must be above 0", sigma_limit=step.sigma_limit)
    automatic = 2 * int(3.5 * high) + 1  # what it leaves out for a smaller sigma is below a level
    sides = range(step.blur_limit[0], step.blur_limit[1] + 1)
    sigma = _range([max(low, 0.001), high])
    choices = ({"kernel_size": side | 1 if side else automatic, "sigma": sigma} for side in sides)
    pipeline.add_choice(step, "gaussian_blur", choices)


def _median_blur(pipeline: _Pipeline, step: Any) -> None:
    if max(_kernel_sizes(step)) > _MAX_MEDIAN_KERNEL:
        refuse(step, f"median_blur ends at {_MAX_MEDIAN_KERNEL}", blur_limit=step.blur_limit)
    pipeline.add(step, "median_blur", kernel_size=_range(_kernel_sizes(step)))


def _motion_blur(pipeline: _Pipeline, step: Any) -> None:
    line = {"angle": _range(step.angle_range), "direction": _range(step.direction_range)}
    sizes = _range(_kernel_sizes(step))
    pipeline.add(step, "motion_blur", kernel_size=sizes, **line, shift=step.allow_shifted)


def _sharpen(pipeline: _Pipeline, step: Any) -> None:
    _require(step, "sharpen_edges has the 3 x 3 kernel", method="kernel")
    pipeline.add(step, "sharpen_edges", amount=_range(step.alpha), lightness=_range(step.lightness))


def _gauss_noise(pipeline: _Pipeline, step: Any) -> None:
    _require(step, "each pixel gets noise of its own", noise_scale_factor=1)
    noise = {"std": _range(step.std_range), "mean": _range(step.mean_range) or None}
    pipeline.add(step, "gaussian_noise", **noise, per_channel=None if step.per_channel else False)


def _image_compression(pipeline: _Pipeline, step: Any) -> None:
    _require(step, "only JPEG is compressed", compression_type="jpeg")
    pipeline.add(step, "jpeg_compression", quality=_range(step.quality_range), order="bgr")


def _hole_fill(pipeline: _Pipeline, step: Any) -> dict[str, Any]:
    if isinstance(step.fill, str):
        kinds = {"random": "pixels", "random_uniform": "holes"}
        if step.fill not in kinds or pipeline.normalization:
            refuse(step, "holes get a color, or random bytes before Normalize", fill=step.fill)
        return {"random_fill": kinds[step.fill]}
    if not pipeline.normalization:
        return {"fill": _color(step, step.fill)}
    mean, std = pipeline.normalization
    levels = np.rint(255 * (mean + np.array(step.fill) * std))
    pipeline.warn(step, "it is moved before Normalize, so its fill is rounded to the nearest byte")
    return {"fill": _color(step, levels)}


def _coarse_dropout(pipeline: _Pipeline, step: Any) -> None:
    sides = {"height": step.hole_height_range, "width": step.hole_width_range}
    in_pixels = sides["height"][1] >= 1
    if step.fill_mask is not None:
        _set_mask_fill(pipeline, step)
    if pipeline.has_objects:
        pipeline.warn(step, "boxes and keypoints stay as they are, however much the holes hide")
    pipeline.add(
        step,
        "erase_holes",
        count=_range(step.num_holes_range),
        **{name: _range(map(int, ends) if in_pixels else ends) for name, ends in sides.items()},
        unit="pixels" if in_pixels else None,
        **_hole_fill(pipeline, step),
        masks=step.fill_mask is not None or None,
    )


# The end


def _rescale(pipeline: _Pipeline, step: Any, offset: Any, divisor: Any) -> None:
    """Makes each value x so far (x - offset) / divisor."""
    if not pipeline.is_certain:
        refuse(step, "a recipe normalizes every image or none")
    mean, std = pipeline.normalization or (0, 1 / 255)
    pipeline.normalization = mean, std = mean + offset * std, std * divisor
    if np.max(mean) > 1 or np.min(std) <= 0:
        refuse(step, "normalize needs a mean of at most 255 levels, and a positive std")


def _normalize(pipeline: _Pipeline, step: Any) -> None:
    _require(step, "normalize has the same numbers for every image", normalization="standard")
    scale = step.max_pixel_value
    _rescale(pipeline, step, np.array(step.mean) * scale, np.array(step.std) * scale)


def _to_float(pipeline: _Pipeline, step: Any) -> None:
    if not pipeline.normalization:  # it leaves a float image alone
        _rescale(pipeline, step, 0, step.max_value or 255)


def _to_tensor(pipeline: _Pipeline, step: Any) -> None:
    if not pipeline.is_certain:
        refuse(step, "every image of a batch has the same layout")
    pipeline.is_tensor = True


_Step = Callable[[_Pipeline, Any], None]


def _simple(name: str, options: Callable[[Any], dict[str, Any]] = lambda step: {}) -> _Step:
    return lambda pipeline, step: pipeline.add(step, name, **options(step))


_STEPS: dict[str, _Step] = {
    "Compose": _compose,
    "Sequential": _in_turn,
    "OneOf": _one_of,
    "NoOp": lambda pipeline, step: None,
    "Resize": _resize,
    "LongestMaxSize": lambda pipeline, step: _max_size(pipeline, step, "contain"),
    "SmallestMaxSize": lambda pipeline, step: _max_size(pipeline, step, "cover"),
    "RandomResizedCrop": _random_resized_crop,
    "RandomCrop": lambda pipeline, step: _crop(pipeline, step, "random_crop"),
    "CenterCrop": lambda pipeline, step: _crop(pipeline, step, "center_crop", rule="floor"),
    "PadIfNeeded": _pad_if_needed,
    "Pad": _pad,
    "HorizontalFlip": _simple("flip", lambda step: {"p": 1}),
    "VerticalFlip": _simple("flip", lambda step: {"axis": "vertical", "p": 1}),
    "Transpose": _simple("transpose", lambda step: {"p": 1}),
    "RandomRotate90": _simple("quarter_turn"),
    "D4": _symmetry,
    "SquareSymmetry": _symmetry,
    "Affine": _affine,
    "ShiftScaleRotate": _affine,
    "Rotate": _rotate,
    "RandomBrightnessContrast": _brightness_contrast,
    "RandomGamma": _simple("gamma", lambda step: {"gamma": _range(step.gamma_limit, 0.01)}),
    "HueSaturationValue": _hue_saturation_value,
    "RGBShift": _rgb_shift,
    "ColorJitter": _color_jitter,
    "ChannelShuffle": _simple("channel_shuffle"),
    "ToGray": _to_gray,
    "InvertImg": _simple("invert"),
    "Solarize": _simple("solarize", lambda step: {"threshold": _range(step.threshold_range, 255)}),
    "Posterize": _posterize,
    "Equalize": _equalize,
    "CLAHE": _clahe,
    "Blur": _simple("box_blur", lambda step: {"kernel_size": _range(_kernel_sizes(step))}),
    "GaussianBlur": _gaussian_blur,
    "MedianBlur": _median_blur,
    "MotionBlur": _motion_blur,
    "Sharpen": _sharpen,
    "GaussNoise": _gauss_noise,
    "ImageCompression": _image_compression,
    "CoarseDropout": _coarse_dropout,
    "Normalize": _normalize,
    "ToFloat": _to_float,
    "ToTensorV2": _to_tensor,
}
