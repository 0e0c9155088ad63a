"""timm's data configs. One for evaluation is converted without importing timm."""

from __future__ import annotations

import importlib
import importlib.util
import inspect
import math
import sys
from collections.abc import Mapping
from typing import Any

from feedline._convert import pillow, torchvision
from feedline._convert.conversion import Conversion, ConversionError, refuse

_NAME = "timm's data config"
# What resolve_data_config gives beside input_size, with the defaults of create_transform.
_DEFAULTS = {
    "interpolation": "bilinear",
    "mean": (0.485, 0.456, 0.406),
    "std": (0.229, 0.224, 0.225),
    "crop_pct": 0.875,
    "crop_mode": "center",
}


def convert(source: Mapping[str, Any], conversion: Conversion) -> None:
    config = dict(source)
    if "classifier" in config or "num_classes" in config:
        config = _from_pretrained_cfg(config, conversion.training)
    sides = _read_input_size(config["input_size"], conversion)
    if conversion.training or set(config) - {"input_size", *_DEFAULTS}:
        torchvision.convert(_create_transform(config, conversion.training), conversion)
    else:
        _add_evaluation(
            {key: config.get(key) or value for key, value in _DEFAULTS.items()}, sides, conversion
        )


def _from_pretrained_cfg(cfg: Mapping[str, Any], training: bool) -> dict[str, Any]:
    """As resolve_data_config does. Keys that create_transform lacks describe the model."""
    given = {key: cfg[key] for key in ("input_size", *_DEFAULTS) if cfg.get(key)}
    if "timm" in sys.modules or training:
        further = set(inspect.signature(_timms_factory()).parameters) - {"input_size", *_DEFAULTS}
        given |= {key: value for key, value in cfg.items() if key in further}
    return {"input_size": (3, 224, 224), "interpolation": "bicubic", **given}


def _read_input_size(size: Any, conversion: Conversion) -> list[int]:
    numbers = list(size) if isinstance(size, (list, tuple)) else [size, size]
    if len(numbers) not in (2, 3) or not all(hasattr(each, "__index__") for each in numbers):
        raise ConversionError(f"{_NAME} needs an input_size such as (3, 224, 224), not {size!r}")
    channels = numbers[0] if len(numbers) == 3 else 3
    if channels not in (1, 3):
        refuse(_NAME, "images have one channel or three", input_size=size)
    if channels == 1:
        conversion.decode["channels"] = 1
    return numbers[-2:]


def _timms_factory() -> Any:
    if not importlib.util.find_spec("timm"):
        raise ConversionError(f"converting {_NAME} for training, or with further keys, needs timm")
    return importlib.import_module("timm.data").create_transform


def _create_transform(config: dict[str, Any], training: bool) -> Any:
    create = _timms_factory()
    unknown = [str(key) for key in config if key not in inspect.signature(create).parameters]
    if unknown:
        raise ConversionError(f"timm's create_transform has no argument {', '.join(unknown)}")
    for name in ("separate", "tf_preprocessing"):
        if config.get(name):
            refuse(_NAME, "it does not make one Compose", **{name: config[name]})
    return create(**{**config, "is_training": training or config.get("is_training", False)})


def _add_evaluation(config: Mapping[str, Any], sides: list[int], conversion: Conversion) -> None:
    pillow.follow_installed_pillow(conversion)
    pillow.ignore_exif(conversion)
    scaled = [math.floor(side / config["crop_pct"]) for side in sides]
    crop_mode, fill = config["crop_mode"], None
    size: dict[str, Any]
    if crop_mode == "squash":
        size = {"size": scaled}
    elif crop_mode == "border":
        size = {"size": scaled, "fit": "contain", "rule": "round_both"}
        fill = pillow.unless(pillow.one_or_list([round(255 * each) for each in config["mean"]]), 0)
    elif crop_mode != "center":
        refuse(_NAME, "the modes are center, squash and border", crop_mode=crop_mode)
    elif scaled[0] == scaled[1]:
        size = {"size": scaled[0]}
    else:
        size = {"size": scaled, "fit": "cover", "rule": "round_both"}
    conversion.add(
        "resize", **size, mode=pillow.resize_mode(_NAME, config["interpolation"], conversion)
    )
    conversion.add("center_crop", size=pillow.one_or_list(sides), fill=fill)
    pillow.add_normalize(conversion, config["mean"], config["std"])
