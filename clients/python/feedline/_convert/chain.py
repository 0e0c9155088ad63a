"""A chain of torchvision's and timm's transforms, and what an image is at each point of it.

There, an image changes from Pillow's to a tensor and is scaled wherever the user likes. In a recipe
all pixel stages work on bytes, and `normalize` and `erase` come last. So the chain only keeps count
of the scaling, converts the values that later steps name (fills, thresholds) back to bytes, and
adds `normalize` and `erase` at its end. A step that cannot move in front of them is refused.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from feedline._convert import pillow
from feedline._convert.conversion import Conversion, Stage, look_up, refuse

Converter = Callable[[Any, "Chain"], None]

_FLOATS = ("float32", "float16", "bfloat16")
_ON_TENSORS = "it runs on tensors, whose arithmetic is close to that of Pillow images but not equal"


@dataclass(frozen=True)
class Form:
    """A byte v stands in the image as (v / 255 - mean) / std if it is scaled, or else as v."""

    is_tensor: bool = False
    dtype: str = "uint8"
    is_scaled: bool = False
    is_normalized: bool = False
    mean: Any = 0.0
    std: Any = 1.0


class Chain:
    def __init__(self, conversion: Conversion, tables: Mapping[str, Mapping[str, Converter]]):
        """`tables` has the converters of each package, by the name of the class."""
        self.conversion = conversion
        self.form = Form()
        self.has_objects = False
        self._tables = tables
        self._erases: list[dict[str, Any]] = []
        self._last_step: str | None = None  # the name of a step that no pixel stage may follow
        self._depth = 0  # of branches

    def convert(self, step: Any) -> None:
        if getattr(step, "_forward_hooks", None) or getattr(step, "_forward_pre_hooks", None):
            refuse(step, "it has forward hooks")
        packages = (kind.__module__.partition(".")[0] for kind in type(step).__mro__)
        package = next((name for name in packages if name in self._tables), None)
        if package is None:
            refuse(step, "it is not a transform of torchvision or timm")
        look_up(step, self._tables[package], package)(step, self)

    def branch(self, owner: Any, steps: Iterable[Any]) -> list[Stage]:
        form, self._depth = self.form, self._depth + 1
        with self.conversion.branch() as stages:
            for step in steps:
                self.convert(step)
        self._depth -= 1
        if self.form != form:
            refuse(owner, "it changes the type or the scale of only some images")
        return stages

    def finish(self) -> None:
        if self.form.is_scaled:
            pillow.add_normalize(self.conversion, self.form.mean, self.form.std)
        for options in self._erases:
            value = pillow.unless(pillow.shortest_floats(options["value"]), 0)
            self.conversion.add("erase", **{**options, "value": value})
        if self.form.dtype != ("float32" if self.form.is_scaled else "uint8"):
            self.conversion.batch["dtype"] = self.form.dtype

    # Pixel stages

    def add(self, step: Any, name: str, /, **options: Any) -> None:
        """Adds a stage that gives the same pixels whatever the image's form, such as a flip."""
        if self._last_step:
            refuse(step, f"only a change of type or scale can follow {self._last_step}")
        self.conversion.add(name, **options)

    def add_last(self, step: Any, name: str, /, **options: Any) -> None:
        self.check_is_certain(step)
        self.add(step, name, **options)
        self._last_step = type(step).__name__

    def add_color(self, step: Any, name: str, /, **options: Any) -> None:
        if self.form.is_normalized or (self.form.dtype != "uint8" and not self.form.is_scaled):
            refuse(step, "a recipe changes colors before it scales the values")
        self.add_filter(step, name, **options)

    def add_filter(self, step: Any, name: str, /, **options: Any) -> None:
        """Adds a stage that takes weighted means of pixels, which scaling does not disturb."""
        if self.form.is_tensor:
            self.conversion.warn(step, _ON_TENSORS)
        self.add(step, name, **options)

    def add_resize(self, step: Any, name: str, /, **options: Any) -> None:
        """Adds a resizing stage with the step's `interpolation` and `antialias`."""
        drawn = step.interpolation if isinstance(step.interpolation, (list, tuple)) else None
        kind = None if drawn else pillow.filter_name(step.interpolation)
        if self.form.is_tensor and kind in ("nearest", "nearest_exact"):
            self.add(step, name, **options, mode=kind)
            return
        mode: Any
        if drawn:
            mode = [pillow.resize_mode(step, each, self.conversion) or "bilinear" for each in drawn]
        else:
            mode = pillow.resize_mode(step, kind, self.conversion)
        # Pillow filters whatever `antialias` says.
        is_aliased = self.form.is_tensor and not getattr(step, "antialias", True)
        self.add_filter(step, name, **options, mode=mode, antialias=False if is_aliased else None)

    def add_resized_crop(self, step: Any) -> None:
        self.add_resize(
            step,
            "random_resized_crop",
            size=pillow.one_or_list(step.size),
            scale=pillow.unless(step.scale, [0.08, 1]),
            ratio=pillow.unless(step.ratio, [3 / 4, 4 / 3]),
        )

    def warp_mode(self, step: Any, interpolation: Any) -> str:
        name = pillow.filter_name(interpolation)
        if name not in ("nearest", "bilinear", "bicubic"):
            refuse(step, "no warp has this filter", interpolation=name)
        self.conversion.warn(
            step,
            "its warps are sampled as by PyTorch's grid_sample, so pixels differ a little, most of"
            " all at the image's edge",
        )
        return name

    def check_is_certain(self, step: Any) -> None:
        if self._depth:
            refuse(step, "it cannot be applied to only some images")

    def levels(self, value: Any) -> Any:
        """The bytes, not yet rounded, that stand for a value of the image as it is now."""
        value, form = np.asarray(value, float), self.form
        return (255 * (value * form.std + form.mean) if form.is_scaled else value).round(4)

    def fill(self, step: Any, fill: Any) -> Any:
        """The option `fill`, or None for black."""
        if isinstance(fill, Mapping):
            fill = for_type(fill, "Image", "Tensor")
        levels = self.levels(0 if fill is None else fill)
        if levels.min() < 0 or levels.max() > 255:
            refuse(step, "a recipe fills with a color, from black to white", fill=fill)
        if (levels != levels.round()).any():
            self.conversion.warn(step, "what it fills with is rounded to the nearest 8-bit color")
        return pillow.unless(pillow.one_or_list(levels.round().astype(int)), 0)

    # Types and scales

    def to_tensor(self) -> None:
        self.form = replace(self.form, is_tensor=True)

    def to_floats(self, step: Any) -> None:
        """As ToTensor, which passes a tensor on as it is where it takes one at all."""
        if not self.form.is_tensor:
            self.to_tensor()
            self.cast(step, "float32", scale=True)

    def to_pillow(self, step: Any) -> None:
        self.cast(step, "uint8", scale=True)
        self.form = Form()

    def cast(self, step: Any, dtype: Any, *, scale: bool) -> None:
        """With `scale`, 255 among bytes corresponds to 1 among floats."""
        name, form = str(dtype).removeprefix("torch."), self.form
        if name not in ("uint8", *_FLOATS):
            refuse(step, f"batches are uint8, {', '.join(_FLOATS)}", dtype=dtype)
        if name == "uint8" and form.dtype != "uint8":
            if form.is_normalized or self._erases or form.is_scaled != scale:
                refuse(step, "a recipe cannot turn these values back into bytes")
            form = Form(is_tensor=True)
        elif form.dtype == "uint8" and name != "uint8" and scale:
            self._rescale_erases(step, 0, 255)
            form = replace(form, is_scaled=True)
        elif form.dtype in _FLOATS[1:] and name != form.dtype:
            self.conversion.warn(step, f"the values are not rounded to {form.dtype} before it")
        self.form = replace(form, dtype=name)

    def normalize(self, step: Any, mean: Any, std: Any) -> None:
        form = self.form
        if form.dtype == "uint8":
            refuse(step, "nothing before it makes floats of the image; put ToTensor in front")
        mean, std = np.asarray(pillow.one_or_list(mean)), np.asarray(pillow.one_or_list(std))
        if (std <= 0).any():
            refuse(step, "std must be positive", std=std.tolist())
        if form.is_normalized or not form.is_scaled or form.dtype != "float32":
            self.conversion.warn(step, pillow.LAST_BITS)
        self._rescale_erases(step, mean, std)
        unit = np.asarray(form.std if form.is_scaled else 1 / 255)
        mean, std = (form.mean + mean * unit).tolist(), (std * unit).tolist()
        self.form = replace(form, is_scaled=True, is_normalized=True, mean=mean, std=std)

    def erase(self, step: Any, value: Any, **options: Any) -> None:
        """A `value` of None stands for noise."""
        self.check_is_certain(step)
        if self._last_step and not self._erases:
            refuse(step, f"only a change of type or scale can follow {self._last_step}")
        if value is None:
            if not self.form.is_scaled:
                refuse(step, "a recipe erases with noise only after it scales the values")
            self.conversion.warn(step, "its noise is a close approximation of normal noise")
            options["noise"] = True
        self._erases.append({**options, "value": 0 if value is None else value})
        self._last_step = type(step).__name__

    def _rescale_erases(self, step: Any, mean: Any, std: Any) -> None:
        for options in self._erases:
            if options.get("noise"):
                refuse(step, "a recipe erases with noise after it normalizes, and not before")
            value = np.asarray(options["value"], np.float32)
            options["value"] = (value - np.asarray(mean, np.float32)) / np.asarray(std, np.float32)


def for_type(by_type: Mapping[Any, Any], *names: str) -> Any:
    """What a dict such as {tv_tensors.Image: 0, "others": 1} has for the first of these types."""
    named = {getattr(kind, "__name__", kind): value for kind, value in by_type.items()}
    return next((named[name] for name in (*names, "others") if name in named), None)
