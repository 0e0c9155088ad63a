"""The transforms that timm adds to torchvision's."""

from __future__ import annotations

import math
from typing import Any

from feedline._convert.chain import Chain, Converter
from feedline._convert.conversion import look_up, refuse
from feedline._convert.pillow import one_or_list, unless

# RandAugment's operations. Those of the second kind have a variant whose name ends in Increasing.
_PLAIN_OPS = (
    "AutoContrast", "Equalize", "Invert", "Rotate", "SolarizeAdd", "ShearX", "ShearY",
    "TranslateXRel", "TranslateYRel",
)  # fmt: skip
_GRADED_OPS = ("Posterize", "Solarize", "Color", "Contrast", "Brightness", "Sharpness")
_RULES = {
    tuple(sorted([*_PLAIN_OPS, *(name + ending for name in _GRADED_OPS)])): rule
    for rule, ending in [("timm", ""), ("timm_increasing", "Increasing")]
}
_MAX_MAGNITUDE = 10


def _to_unscaled_tensor(step: Any, chain: Chain) -> None:
    chain.to_tensor()
    chain.cast(step, step.dtype, scale=False)


def _resize_keep_ratio(step: Any, chain: Chain) -> None:
    for name in ("random_scale_prob", "random_aspect_prob"):
        if getattr(step, name) > 0:
            refuse(step, "no stage draws its size in this way", **{name: getattr(step, name)})
    if step.longest not in (0, 1):
        refuse(step, "an image either fits into a size or covers it", longest=step.longest)
    fit = "contain" if step.longest else "cover"
    chain.add_resize(step, "resize", size=step.size, fit=fit, rule="round_both")


def _center_crop_or_pad(step: Any, chain: Chain) -> None:
    if step.padding_mode != "constant":
        refuse(step, "center_crop pads with a constant", padding_mode=step.padding_mode)
    chain.add(step, "center_crop", size=one_or_list(step.size), fill=chain.fill(step, step.fill))


def _random_erasing(step: Any, chain: Chain) -> None:
    if step.max_count != 1 or step.min_count != 1:
        refuse(step, "erase draws one box", max_count=step.max_count)
    if step.rand_color:
        refuse(step, "erase fills with a constant, or with noise for each pixel", mode=step.mode)
    chain.erase(
        step,
        None if step.per_pixel else 0,
        p=step.probability,
        scale=[step.min_area, step.max_area],
        ratio=[round(math.exp(limit), 12) for limit in step.log_aspect_ratio],
    )


def _settings(op: Any) -> dict[str, Any]:
    look_up(op, {"AugmentOp": None}, "timm")
    return {
        "prob": op.prob,
        "magnitude": op.magnitude,
        "magnitude_std": op.magnitude_std,
        "magnitude_max": op.magnitude_max or _MAX_MAGNITUDE,
        "translate_pct": op.hparams.get("translate_pct", 0.45),
        **op.kwargs,
    }


def _rand_augment(step: Any, chain: Chain) -> None:
    rule = _RULES.get(tuple(sorted(op.name for op in step.ops)))
    first, *others = map(_settings, step.ops)
    if rule is None or step.choice_weights is not None or any(each != first for each in others):
        refuse(step, "rand_augment has only timm's usual operations, all alike and equally likely")
    for name, value in [("prob", 0.5), ("magnitude_max", _MAX_MAGNITUDE), ("translate_pct", 0.45)]:
        if first[name] != value:
            refuse(step, f"rand_augment always has {value}", **{name: first[name]})
    magnitude, deviation = first["magnitude"], first["magnitude_std"]
    if math.isinf(deviation):
        refuse(step, "rand_augment does not draw magnitudes uniformly", magnitude_std=deviation)
    if magnitude > _MAX_MAGNITUDE and deviation:
        refuse(step, f"rand_augment's goes up to {_MAX_MAGNITUDE}", magnitude=magnitude)
    filters = (
        first["resample"] if isinstance(first["resample"], (list, tuple)) else [first["resample"]]
    )
    modes = [chain.warp_mode(step, each) for each in filters]
    chain.add_color(
        step,
        "rand_augment",
        rule=rule,
        magnitude=min(magnitude, _MAX_MAGNITUDE),
        magnitude_std=deviation or None,
        num_ops=unless(step.num_layers, 2),
        mode=modes if len(modes) > 1 else modes[0],
        fill=chain.fill(step, first["fillcolor"]),
    )


STEPS: dict[str, Converter] = {
    "MaybeToTensor": lambda step, chain: chain.to_floats(step),
    "MaybePILToTensor": lambda step, chain: chain.to_tensor(),
    "ToNumpy": lambda step, chain: chain.to_tensor(),
    "ToTensor": _to_unscaled_tensor,
    "RandomResizedCropAndInterpolation": lambda step, chain: chain.add_resized_crop(step),
    "ResizeKeepRatio": _resize_keep_ratio,
    "CenterCropOrPad": _center_crop_or_pad,
    "RandomErasing": _random_erasing,
    "RandAugment": _rand_augment,
}
