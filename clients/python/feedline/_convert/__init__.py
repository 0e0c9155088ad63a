"""Other libraries' preprocessing as recipes. docs/reference/conversion.md is the manual.

Each library has a module with `convert(source, conversion)`, which adds the stages that equal
`source`. The modules keep three rules:

- What has no equal is refused by name, and what is only close to its equal is warned about.
  Nothing is dropped in silence: a step is known by its exact class, and a subclass is taken only
  if it overrides no behavior.
- Objects are recognized by the names of their classes, so that no library has to be imported.
- The result holds only plain data, and no reference to the source.
"""

from __future__ import annotations

import importlib
from collections.abc import Mapping
from typing import Any

from feedline._convert.conversion import Conversion, ConversionError, ConversionWarning
from feedline._convert.recipe import Recipe

__all__ = ["ConversionError", "ConversionWarning", "Recipe", "as_recipe", "recipe_from"]

# The package that defines an object's class or one of its bases, and the module that converts it.
_MODULES = {
    "albumentations": "albumentations",
    "timm": "torchvision",  # its transforms stand in torchvision's Compose
    "torch": "torchvision",  # for nn.Sequential
    "torchvision": "torchvision",
    "transformers": "huggingface",
}


def recipe_from(source: Any, *, shuffle: bool | None = None, training: bool = False) -> Recipe:
    """The recipe that does what `source` does: a dict that Loader takes, and that prints as YAML.

    `source` is a torchvision transform or weights, a timm transform or data config, a Hugging Face
    image processor, or an Albumentations Compose. A step that has no equal raises ConversionError,
    and one whose equal is not exact gives a ConversionWarning.

    `shuffle=True` gives each epoch its own order. `training=True` turns a timm data config into
    timm's training transform instead of its evaluation, and shuffles unless `shuffle` is False.
    """
    module = _module_for(source)
    if module is None:
        raise ConversionError(
            "recipe_from takes a torchvision transform or weights, a timm transform or data config,"
            " a Hugging Face image processor or an Albumentations Compose,"
            f" not a {type(source).__name__}"
        )
    if training and module != "timm":
        raise ConversionError(
            "training=True is for a timm data config, which describes two transforms;"
            f" a {type(source).__name__} is converted as it is, and shuffle=True shuffles it"
        )
    conversion = Conversion(training=training)
    importlib.import_module(f"{__name__}.{module}").convert(source, conversion)
    return conversion.finish(shuffle=training if shuffle is None else shuffle)


def as_recipe(source: Any) -> Any:
    """A name, a path or a recipe as it is, and anything else converted."""
    is_recipe = isinstance(source, (str, bytes, Mapping)) or hasattr(source, "__fspath__")
    if source is None or (is_recipe and not _is_timm_config(source)):
        return source
    return recipe_from(source)


def _module_for(source: Any) -> str | None:
    if _is_timm_config(source):
        return "timm"
    packages = (kind.__module__.partition(".")[0] for kind in type(source).__mro__)
    return next((_MODULES[package] for package in packages if package in _MODULES), None)


def _is_timm_config(source: Any) -> bool:
    return isinstance(source, Mapping) and "input_size" in source and "stages" not in source
