"""What the libraries that work on Pillow images have in common."""

from __future__ import annotations

import sys
from typing import Any

import numpy as np

from feedline._convert.conversion import Conversion, refuse

LAST_BITS = "it scales the values in another order, so their last bits may differ"

_FILTERS = ("nearest", "lanczos", "bilinear", "bicubic", "box", "hamming")  # by Pillow's number


def follow_installed_pillow(conversion: Conversion) -> None:
    version = getattr(sys.modules.get("PIL"), "__version__", None)
    if version and int(version.partition(".")[0]) < 13:
        conversion.sections["pillow"] = 12


def ignore_exif(conversion: Conversion) -> None:
    conversion.decode["exif"] = False
    conversion.note("The EXIF orientation is ignored, as torchvision's and timm's datasets do.")


def filter_name(interpolation: Any) -> str:
    """Of Pillow's number, torchvision's InterpolationMode or a name."""
    value = getattr(interpolation, "value", interpolation)
    if isinstance(value, int) and 0 <= value < len(_FILTERS):
        return _FILTERS[value]
    return str(value).lower().replace("-", "_")


def resize_mode(step: Any, interpolation: Any, conversion: Conversion) -> str | None:
    """The `mode` that resizes as Pillow does, or None for the default of `resize`."""
    name = filter_name(interpolation)
    if name in ("nearest", "nearest_exact"):
        conversion.warn(step, "nearest may take the other of two pixels that are equally near")
        return "nearest_exact"
    if name not in ("bilinear", "bicubic", "lanczos"):
        refuse(step, "no stage has this filter", interpolation=name)
    return None if name == "bilinear" else name


def unless(value: Any, default: Any) -> Any:
    """None for an option's default, so that the recipe leaves it out."""
    value = list(value) if isinstance(value, tuple) else value
    return None if value == default else value


def one_or_list(values: Any) -> Any:
    """A number or a sequence of them, as one number if they are all the same."""
    listed = np.ravel(values.tolist() if hasattr(values, "tolist") else values).tolist()
    return listed[0] if len(set(listed)) == 1 else listed


def shortest_floats(values: Any) -> Any:
    """As one_or_list. A number that nobody typed gets the fewest digits of the same float32."""
    listed = np.ravel(one_or_list(values)).astype(float).tolist()
    return one_or_list([x if x == round(x, 9) else float(str(np.float32(x))) for x in listed])


def add_normalize(conversion: Conversion, mean: Any, std: Any) -> None:
    mean, std = shortest_floats(mean), shortest_floats(std)
    conversion.add("normalize", mean=unless(mean, 0), std=unless(std, 1))
