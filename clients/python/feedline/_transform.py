"""A user's function on whole batches, run on a thread beside the trainer."""

import inspect
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

from feedline._background import Background, Call
from feedline._library import Error

Function = Callable[[Any, np.random.Generator], Any]

_EXAMPLES = {
    "torchvision": 't(torch.from_numpy(s["images"]))}',
    "timm": 't(Image.fromarray(s["images"]))}, and give `batch` the layout nhwc',
    "albumentations": 't(image=s["images"])["image"]}, and give `batch` the layout nhwc',
}


def library_of(function: object) -> str | None:
    """The library, if the function is one of its transforms and so made for a single image."""
    library = type(function).__module__.partition(".")[0]
    return library if library in _EXAMPLES else None


def sample_transform_example(library: str) -> str:
    return f'sample_transform=lambda s, rng: {{**s, "images": {_EXAMPLES[library]}'


def _misuse(function: object) -> str | None:
    if not (library := library_of(function)):
        return None
    return (
        f"transform is called with (batch, rng) on whole batches, but it is {library}'s "
        f"{type(function).__name__}; to run that on each image, pass it to feedline.recipe_from, "
        f"or write {sample_transform_example(library)}"
    )


def _check_library_transform(function: Function) -> None:
    """Refuse one that cannot be called with two arguments. torchvision's v2 can, and may work."""
    if not (misuse := _misuse(function)):
        return
    try:
        inspect.signature(getattr(function, "forward", function)).bind("batch", "rng")
    except TypeError:
        raise Error(misuse) from None
    if library_of(function) == "albumentations":  # which takes keywords alone
        raise Error(misuse)
    if type(function).__name__ not in ("MixUp", "CutMix"):  # which are made for batches
        warnings.warn(f"all rows of a batch will share one random draw: {misuse}", stacklevel=5)


def _generator(address: str) -> np.random.Generator:
    """Seeded by the address less its fingerprints, so that editing the recipe keeps the draws."""
    place = address.rpartition("-")[0]
    return np.random.Generator(np.random.PCG64(list(place.encode())))


def _apply(function: Function, fields: Any, address: str) -> Any:
    try:
        result = function(fields, _generator(address))
    except StopIteration as error:  # which the loop would take for the epoch's end
        raise RuntimeError(f"the transform raised StopIteration at {address}") from error
    except Exception as error:
        if misuse := _misuse(function):
            raise Error(misuse) from error
        raise
    if result is None:
        raise Error("the transform returned None; it must return the batch")
    return result


class Transform:
    """On one thread, so that the function sees batches in order and need not be thread-safe."""

    def __init__(self, function: Function) -> None:
        if not callable(function):
            raise Error(f"transform must be a function of (batch, rng), not {function!r}")
        _check_library_transform(function)
        self._function = function
        self._background = Background("feedline-transform")

    def submit(self, fields: Callable[[], Any], address: str) -> Call:
        return self._background.submit(lambda: _apply(self._function, fields(), address))
