"""torchvision's transforms, v1 and v2, and the transforms of its weights."""

from __future__ import annotations

import enum
import math
from collections.abc import Iterator, Mapping
from typing import Any

from feedline._convert import pillow, timm_transforms
from feedline._convert.chain import Chain, Converter, for_type
from feedline._convert.conversion import Conversion, ConversionError, parts_of, refuse
from feedline._convert.pillow import one_or_list, unless

# The stages that a lone step in RandomApply may become, with their default `p`.
_DEFAULT_CHANCES = {"flip": 0.5} | dict.fromkeys(
    (
        "autocontrast", "channel_shuffle", "color_jitter", "equalize", "gaussian_blur",
        "gaussian_noise", "grayscale", "grid_sample", "invert", "iou_crop", "jpeg_compression",
        "posterize", "rand_augment", "sharpness", "solarize", "trivial_augment",
    ),
    1.0,
)  # fmt: skip
_CROPS = ("center_crop", "random_crop", "random_resized_crop")


def convert(source: Any, conversion: Conversion) -> None:
    if isinstance(source, enum.Enum) and hasattr(source, "transforms"):  # a model's weights
        source = source.transforms()
    if hasattr(source, "pretrained_cfg"):
        raise ConversionError(
            f"a {type(source).__name__} is a model; convert its"
            " timm.data.resolve_model_data_config(model)"
        )
    pillow.follow_installed_pillow(conversion)
    pillow.ignore_exif(conversion)
    tables: dict[str, dict[str, Converter]] = {
        "timm": timm_transforms.STEPS,
        "torchvision": _STEPS,
        "torch": {"Sequential": _each},
    }
    chain = Chain(conversion, tables)
    if _takes_tensors(source):
        chain.to_tensor()
    chain.convert(source)
    if chain.has_objects:
        _deliver_as_detectors_expect(conversion)
    chain.finish()


def _takes_tensors(source: Any) -> bool:
    """Whether a step that needs a tensor comes before any that makes one, as after decode_image."""
    makers = ("ToTensor", "PILToTensor", "MaybePILToTensor", "ToImage", "ToNumpy")
    takers = ("ToDtype", "ConvertImageDtype", "ToPILImage", "RandomErasing")
    names = (kind.__name__ for step in _flattened(source) for kind in type(step).__mro__)
    return next((name for name in names if name in makers + takers), None) in takers


def _flattened(step: Any) -> Iterator[Any]:
    bases = [kind.__name__ for kind in type(step).__mro__]
    if "Compose" in bases or "Sequential" in bases:
        for each in getattr(step, "transforms", step):
            yield from _flattened(each)
    else:
        yield step


def _deliver_as_detectors_expect(conversion: Conversion) -> None:
    conversion.sections["source"] = {"keep_class_ids": True}
    conversion.note("Labels are the annotations' own ids: torchvision takes 0 for the background.")
    conversion.batch["size"] = 2
    for name, options in map(parts_of, reversed(conversion.stages)):
        is_stretch = name == "resize" and isinstance(options["size"], list) and "fit" not in options
        if is_stretch or name in _CROPS:
            return
        if name == "iou_crop" or name not in (*_DEFAULT_CHANCES, "sanitize_boxes"):
            break
    conversion.batch["pad_to"] = "largest"
    conversion.note("Images are padded to the largest of their batch; see the field `sizes`.")


def _is_v2(step: Any) -> bool:
    return any(
        kind.__module__.startswith("torchvision.transforms.v2") for kind in type(step).__mro__
    )


# Containers


def _each(steps: Any, chain: Chain) -> None:
    for step in steps:
        chain.convert(step)


def _random_apply(step: Any, chain: Chain) -> None:
    stages = chain.branch(step, step.transforms)
    name, options = parts_of(stages[0]) if len(stages) == 1 else ("", {})
    if name in _DEFAULT_CHANCES:
        p = step.p * options.get("p", _DEFAULT_CHANCES[name])
        chain.add(step, name, **{**options, "p": unless(p, _DEFAULT_CHANCES[name])})
    else:
        chain.conversion.add_by_chance(stages, step.p)


def _random_choice(step: Any, chain: Chain) -> None:
    weights = step.p or [1] * len(step.transforms)
    branches = [
        {
            **({"weight": weight} if len(set(weights)) > 1 else {}),
            "stages": chain.branch(step, [each]),
        }
        for each, weight in zip(step.transforms, weights, strict=True)
    ]
    chain.add(step, "one_of", branches=branches)


def _nothing(step: Any, chain: Chain) -> None:
    """For a step that changes nothing that a batch shows."""


# Types and scales


def _to_pil_image(step: Any, chain: Chain) -> None:
    if step.mode not in (None, "RGB"):
        refuse(step, "a recipe's images are RGB", mode=step.mode)
    chain.to_pillow(step)


def _to_dtype(step: Any, chain: Chain) -> None:
    dtype = step.dtype
    if isinstance(dtype, Mapping):
        dtype = for_type(dtype, "Image", "Tensor")
    if dtype is None:
        return
    was_scaled = chain.form.is_scaled
    chain.cast(step, dtype, scale=getattr(step, "scale", True))
    if _is_v2(step) and chain.form.is_scaled and not was_scaled:
        chain.conversion.warn(
            step, "it multiplies by 1/255 where a recipe divides, so a value's last bits may differ"
        )


def _normalize(step: Any, chain: Chain) -> None:
    chain.normalize(step, step.mean, step.std)
    has_one_mean = hasattr(step.mean, "__len__") and len(step.mean) == 1
    if has_one_mean and "channels" not in chain.conversion.decode:
        chain.conversion.note("Images are RGB. For one channel, set decode.channels to 1.")


def _random_erasing(step: Any, chain: Chain) -> None:
    chain.erase(
        step,
        None if isinstance(step.value, str) else step.value,
        p=unless(step.p, 0.5),
        scale=unless(step.scale, [0.02, 0.33]),
        ratio=unless(step.ratio, [0.3, 3.3]),
    )


# Geometry


def _resize(step: Any, chain: Chain) -> None:
    if step.size is None:
        chain.add_resize(step, "resize", size=[step.max_size] * 2, fit="contain")
    else:
        is_side = isinstance(step.size, int) or len(step.size) == 1
        size = one_or_list(step.size) if is_side else list(step.size)
        chain.add_resize(step, "resize", size=size, max_size=step.max_size)


def _center_crop(step: Any, chain: Chain) -> None:
    chain.add(step, "center_crop", size=one_or_list(step.size), fill=chain.fill(step, 0))


def _fill(step: Any, chain: Chain) -> Any:
    """The step's fill for images. v2 fills masks too, which a recipe says once for all stages."""
    of_masks = for_type(step.fill, "Mask") if isinstance(step.fill, Mapping) else step.fill
    of_masks = 0 if of_masks is None else of_masks
    if _is_v2(step) and of_masks in range(256):
        first = chain.conversion.sections.setdefault("mask_fill", int(of_masks))
        if first != of_masks:
            chain.conversion.warn(step, f"masks are filled with {first}, as in an earlier step")
    return chain.fill(step, step.fill)


def _add_pad(step: Any, chain: Chain, padding: Any) -> None:
    padding = one_or_list(padding)
    if min(padding if isinstance(padding, list) else [padding]) < 0:
        refuse(step, "a recipe's padding cannot be negative", padding=padding)
    if step.padding_mode == "constant":
        chain.add(step, "pad", padding=padding, fill=_fill(step, chain))
    else:
        chain.add(step, "pad", padding=padding, padding_mode=step.padding_mode)


def _random_crop(step: Any, chain: Chain) -> None:
    padding: Any = step.padding or 0
    if padding and _is_v2(step):
        left, right, top, bottom = padding
        padding = [left, top, right, bottom]
    padding, is_constant = one_or_list(padding), step.padding_mode == "constant"
    if step.pad_if_needed and not is_constant:
        refuse(step, "it can only be constant", pad_if_needed=True, padding_mode=step.padding_mode)
    if padding and not (is_constant and isinstance(padding, int) and padding > 0):
        _add_pad(step, chain, padding)
        padding = 0
    chain.add(
        step,
        "random_crop",
        size=one_or_list(step.size),
        padding=padding or None,
        pad_if_needed=step.pad_if_needed or None,
        fill=_fill(step, chain) if padding or step.pad_if_needed else None,
    )


def _ten_crop(step: Any, chain: Chain) -> None:
    axis = "vertical" if step.vertical_flip else None
    chain.add_last(step, "ten_crop", size=one_or_list(step.size), axis=axis)


def _warp(step: Any, chain: Chain, **options: Any) -> None:
    for name in ("expand", "center"):
        if getattr(step, name, None):
            why = "a recipe turns an image about its center, and keeps its size"
            refuse(step, why, **{name: getattr(step, name)})
    mode = unless(chain.warp_mode(step, step.interpolation), "bilinear")
    chain.add(step, "grid_sample", **options, mode=mode, fill=_fill(step, chain))


def _swing(low: float, high: float) -> Any:
    """For an option that takes x for [-x, x], and is 0 by default."""
    return (high or None) if low == -high else [low + 0.0, high + 0.0]  # no negative zero


def _random_rotation(step: Any, chain: Chain) -> None:
    low, high = step.degrees  # counter-clockwise, unlike those of RandomAffine
    _warp(step, chain, rotate=_swing(-high, -low))


def _random_affine(step: Any, chain: Chain) -> None:
    _warp(
        step,
        chain,
        rotate=_swing(*step.degrees),
        translate=step.translate,
        scale=step.scale,
        shear=step.shear,
    )


# Colors


def _color_jitter(step: Any, chain: Chain) -> None:
    ranges = {name: getattr(step, name) for name in ("brightness", "contrast", "saturation")}
    for name, limits in ranges.items():
        amount = limits and round(limits[1] - 1, 10)
        if limits and tuple(limits) == (max(1 - amount, 0), 1 + amount):
            ranges[name] = amount
    chain.add_color(step, "color_jitter", **ranges, hue=step.hue and _swing(*step.hue))


def _grayscale(step: Any, chain: Chain) -> None:
    if step.num_output_channels == 3:
        _rgb(step, chain)
        chain.add_color(step, "grayscale")
        return
    # Only `decode` can drop channels, so the step has to move in front of all the others.
    chain.check_is_certain(step)
    earlier = dict(map(parts_of, chain.conversion.stages))
    is_movable = not chain.form.is_normalized and all(
        name in (*_CROPS, "flip", "pad", "resize") and not isinstance(options.get("fill"), list)
        for name, options in map(parts_of, chain.conversion.stages)
    )
    if not is_movable:
        why = "a recipe drops the channels as it decodes, so put it first"
        refuse(step, why, num_output_channels=step.num_output_channels)
    if chain.form.is_tensor or {"resize", "random_resized_crop"} & set(earlier):
        chain.conversion.warn(step, "it is done as the file is decoded, which rounds differently")
    chain.conversion.decode["channels"] = 1


def _rgb(step: Any, chain: Chain) -> None:
    if chain.conversion.decode.get("channels") == 1:
        refuse(step, "a recipe cannot make three channels of one; use Grayscale(3) alone")


def _gaussian_blur(step: Any, chain: Chain) -> None:
    chain.conversion.warn(step, "a pixel may differ by one level")
    size, sigma = one_or_list(step.kernel_size[::-1]), unless(one_or_list(step.sigma), [0.1, 2])
    chain.add(step, "gaussian_blur", kernel_size=size, sigma=sigma)


def _gaussian_noise(step: Any, chain: Chain) -> None:
    if not step.clip:
        refuse(step, "a recipe adds noise to bytes, which it clips", clip=step.clip)
    if step.sigma > 1 or abs(step.mean) > 1:
        refuse(step, "gaussian_noise goes up to 1", mean=step.mean, sigma=step.sigma)
    chain.conversion.warn(step, "its noise is close to normal, and is rounded to whole levels")
    chain.add_color(step, "gaussian_noise", std=step.sigma, mean=step.mean or None)


def _jpeg(step: Any, chain: Chain) -> None:
    chain.add_color(step, "jpeg_compression", quality=one_or_list(step.quality))


def _permute_channels(step: Any, chain: Chain) -> None:
    chain.add_color(step, "channel_shuffle")


def _by_chance(name: str, **attributes: str) -> Converter:
    """For a change of color with a `p`. `attributes` has the step's name for each option."""

    def convert_step(step: Any, chain: Chain) -> None:
        options = {option: getattr(step, each) for option, each in attributes.items()}
        chain.add_color(step, name, **options, p=unless(step.p, 1))

    return convert_step


def _solarize(step: Any, chain: Chain) -> None:
    threshold = min(max(math.ceil(chain.levels(step.threshold).max()), 0), 256)
    chain.add_color(step, "solarize", threshold=threshold, p=unless(step.p, 1))


def _policy(step: Any, chain: Chain, name: str, **options: Any) -> None:
    chain.add_color(
        step,
        name,
        **options,
        num_magnitude_bins=unless(step.num_magnitude_bins, 31),
        mode=unless(chain.warp_mode(step, step.interpolation), "nearest"),
        fill=chain.fill(step, step.fill),
    )


def _rand_augment(step: Any, chain: Chain) -> None:
    _policy(step, chain, "rand_augment", magnitude=step.magnitude, num_ops=step.num_ops)


# Detection


def _photometric_distort(step: Any, chain: Chain) -> None:
    if not any(step.hue):
        chain.conversion.warn(step, "with a hue of 0, the colors are not rounded through HSV")
    chain.add_color(
        step,
        "photometric_distort",
        p=unless(step.p, 0.5),
        brightness=unless(step.brightness, [0.875, 1.125]),
        contrast=unless(step.contrast, [0.5, 1.5]),
        saturation=unless(step.saturation, [0.5, 1.5]),
        hue=unless(step.hue, [-0.05, 0.05]),
    )


def _zoom_out(step: Any, chain: Chain) -> None:
    scale, p = unless(step.side_range, [1, 4]), unless(step.p, 0.5)
    chain.add(step, "zoom_out", scale=scale, fill=_fill(step, chain), p=p)


def _iou_crop(step: Any, chain: Chain) -> None:
    chain.has_objects = True
    chain.add(
        step,
        "iou_crop",
        scale=unless([step.min_scale, step.max_scale], [0.3, 1]),
        ratio=unless([step.min_aspect_ratio, step.max_aspect_ratio], [0.5, 2]),
        thresholds=unless([min(each, 1) for each in step.options], [0, 0.1, 0.3, 0.5, 0.7, 0.9, 1]),
        trials=unless(step.trials, 40),
    )


def _scale_jitter(step: Any, chain: Chain) -> None:
    size = one_or_list(step.target_size[::-1])  # torchvision fits the height to the second number
    chain.add_resize(step, "scale_jitter", size=size, scale=unless(step.scale_range, [0.1, 2]))


def _shortest_size(step: Any, chain: Chain) -> None:
    sizes, limit = step.min_size, step.max_size
    if limit is not None and limit <= max(sizes):
        refuse(step, "max_size must exceed every min_size", max_size=limit)
    chain.add_resize(step, "random_resize", sizes=sizes, max_size=limit, rule="truncate_both")


def _random_resize(step: Any, chain: Chain) -> None:
    chain.add_resize(step, "random_resize", range=[step.min_size, step.max_size - 1])


def _sanitize_boxes(step: Any, chain: Chain) -> None:
    """Whatever `labels_getter` names, a recipe removes all that belongs to an object."""
    chain.has_objects = True
    size, area = unless(step.min_size, 1), unless(step.min_area, 1)
    chain.conversion.add("sanitize_boxes", min_size=size, min_area=area)


def _clamp_boxes(step: Any, chain: Chain) -> None:
    if getattr(step, "clamping_mode", "auto") is None:
        refuse(step, "a recipe clamps boxes after every stage", clamping_mode=None)
    chain.has_objects = True


def _box_format(step: Any, chain: Chain) -> None:
    name = getattr(step.format, "name", step.format).lower()
    if name not in ("xyxy", "xywh", "cxcywh"):
        refuse(step, "a recipe's boxes are not rotated", format=step.format)
    chain.check_is_certain(step)
    chain.has_objects = True
    chain.conversion.batch["box_format"] = name


# The transforms of weights


def _weights(step: Any, chain: Chain) -> None:
    """The presets for classification, segmentation and detection each have some of these parts."""
    if getattr(step, "resize_size", None):
        chain.add_resize(step, "resize", size=one_or_list(step.resize_size))
    if hasattr(step, "crop_size"):
        chain.add(step, "center_crop", size=one_or_list(step.crop_size))
    chain.to_tensor()
    chain.cast(step, "float32", scale=True)
    if hasattr(step, "mean"):
        chain.normalize(step, step.mean, step.std)


def _segmentation_weights(step: Any, chain: Chain) -> None:
    _weights(step, chain)
    chain.conversion.batch["size"] = 1  # the images keep their shapes


def _detection_weights(step: Any, chain: Chain) -> None:
    _weights(step, chain)
    chain.has_objects = True


_STEPS: dict[str, Converter] = {
    "Compose": lambda step, chain: _each(step.transforms, chain),
    "RandomApply": _random_apply,
    "RandomChoice": _random_choice,
    "Identity": _nothing,
    "Lambda": lambda step, chain: refuse(step, "a recipe cannot see what a function does"),
    "ToTensor": lambda step, chain: chain.to_floats(step),
    "PILToTensor": lambda step, chain: chain.to_tensor(),
    "ToImage": lambda step, chain: chain.to_tensor(),
    "ToPureTensor": _nothing,
    "ToPILImage": _to_pil_image,
    "ToDtype": _to_dtype,
    "ConvertImageDtype": _to_dtype,
    "Normalize": _normalize,
    "RandomErasing": _random_erasing,
    "Resize": _resize,
    "CenterCrop": _center_crop,
    "RandomCrop": _random_crop,
    "RandomResizedCrop": lambda step, chain: chain.add_resized_crop(step),
    "Pad": lambda step, chain: _add_pad(step, chain, step.padding),
    "FiveCrop": lambda step, chain: chain.add_last(step, "five_crop", size=one_or_list(step.size)),
    "TenCrop": _ten_crop,
    "RandomHorizontalFlip": lambda step, chain: chain.add(step, "flip", p=unless(step.p, 0.5)),
    "RandomVerticalFlip": lambda step, chain: chain.add(
        step, "flip", axis="vertical", p=unless(step.p, 0.5)
    ),
    "RandomRotation": _random_rotation,
    "RandomAffine": _random_affine,
    "RandomPerspective": lambda step, chain: _warp(
        step, chain, perspective=step.distortion_scale, p=unless(step.p, 1)
    ),
    "ColorJitter": _color_jitter,
    "Grayscale": _grayscale,
    "RGB": _rgb,
    "GaussianBlur": _gaussian_blur,
    "GaussianNoise": _gaussian_noise,
    "JPEG": _jpeg,
    "RandomChannelPermutation": _permute_channels,
    "RandomGrayscale": _by_chance("grayscale"),
    "RandomInvert": _by_chance("invert"),
    "RandomAutocontrast": _by_chance("autocontrast"),
    "RandomEqualize": _by_chance("equalize"),
    "RandomPosterize": _by_chance("posterize", bits="bits"),
    "RandomAdjustSharpness": _by_chance("sharpness", factor="sharpness_factor"),
    "RandomSolarize": _solarize,
    "RandAugment": _rand_augment,
    "TrivialAugmentWide": lambda step, chain: _policy(step, chain, "trivial_augment"),
    "RandomPhotometricDistort": _photometric_distort,
    "RandomZoomOut": _zoom_out,
    "RandomIoUCrop": _iou_crop,
    "ScaleJitter": _scale_jitter,
    "RandomShortestSize": _shortest_size,
    "RandomResize": _random_resize,
    "SanitizeBoundingBoxes": _sanitize_boxes,
    "ClampBoundingBoxes": _clamp_boxes,
    "ConvertBoundingBoxFormat": _box_format,
    "ImageClassification": _weights,
    "SemanticSegmentation": _segmentation_weights,
    "ObjectDetection": _detection_weights,
}
