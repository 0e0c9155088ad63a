"""A recipe in the making, and the ways in which a converter refuses or warns."""

from __future__ import annotations

import contextlib
import enum
import inspect
import json
import sys
import warnings
from collections.abc import Iterator, Mapping
from types import FrameType
from typing import Any, NoReturn, TypeVar

from feedline._arguments import as_json
from feedline._convert.recipe import Recipe
from feedline._library import Error

Stage = str | dict[str, Any]
_Entry = TypeVar("_Entry")

# A subclass may define these and still do what its base does.
_HARMLESS = {"__init__", "__repr__", "__str__", "extra_repr", "__annotate_func__"}


class ConversionError(Error):
    """A step or a parameter has no equal in a recipe. The text names it."""


class ConversionWarning(UserWarning):
    """A recipe is close to what it was converted from, but not equal. The text says how."""


class Conversion:
    """Collects the stages between `decode` and `batch`, and the options of those two."""

    def __init__(self, *, training: bool = False) -> None:
        self.training = training
        self.decode: dict[str, Any] = {}
        self.stages: list[Stage] = []
        self.batch: dict[str, Any] = {}
        self.after_batch: list[Stage] = []
        self.sections: dict[str, Any] = {}  # the recipe's other top-level keys
        self._notes: list[str] = []
        self._warnings: list[str] = []

    def add(self, name: str, /, **options: Any) -> None:
        self.stages.append(stage(name, **options))

    @contextlib.contextmanager
    def branch(self) -> Iterator[list[Stage]]:
        """Within it, added stages go to the list that it gives, and not to the recipe."""
        outer, self.stages = self.stages, []
        try:
            yield self.stages
        finally:
            self.stages = outer

    def add_by_chance(self, stages: list[Stage], p: float) -> None:
        """Adds stages that are applied all together with probability `p`."""
        if p >= 1:
            self.stages += stages
        elif p > 0 and stages:
            self.add("one_of", p=p, branches=[{"stages": stages}])

    def note(self, text: str) -> None:
        """Something that the reader of the recipe should know. It is printed as a comment."""
        if text not in self._notes:
            self._notes.append(text)

    def warn(self, step: Any, difference: str) -> None:
        """The step is converted, but not exactly. `difference` is a clause without a full stop."""
        text = f"{name_of(step)}: {difference}"
        if text not in self._warnings:
            self._warnings.append(text)
            self.note(text + ".")

    def finish(self, *, shuffle: bool) -> Recipe:
        """Warnings come only now, so that a conversion that is refused gives none."""
        contents = dict(self.sections)
        if shuffle:
            contents["sampler"] = {**contents.get("sampler", {}), "shuffle": True}
        else:
            self.note("Not shuffled. For training, give recipe_from shuffle=True.")
        first, last = stage("decode", **self.decode), stage("batch", **self.batch)
        contents["stages"] = [first, *self.stages, last, *self.after_batch]
        for text in self._warnings:
            warnings.warn(text, ConversionWarning, stacklevel=_depth_of_caller())
        return Recipe(json.loads(as_json(contents)), self._notes)


def stage(name: str, /, **options: Any) -> Stage:
    """An option that is None is left out."""
    given = {key: value for key, value in options.items() if value is not None}
    return {name: given} if given else name


def parts_of(item: Stage) -> tuple[str, dict[str, Any]]:
    """The name and the options of a stage."""
    return (item, {}) if isinstance(item, str) else next(iter(item.items()))


def name_of(step: Any) -> str:
    """A step is given as the object, or as its name."""
    if isinstance(step, str):
        return step
    return step.__name__ if inspect.isroutine(step) else type(step).__name__


def refuse(step: Any, why: str = "no stage does this", **parameters: Any) -> NoReturn:
    """`parameters` are those at fault. `why` is a clause without a full stop."""
    shown = ", ".join(
        f"{key}={value.name if isinstance(value, enum.Enum) else repr(value)}"
        for key, value in parameters.items()
    )
    raise ConversionError(
        f"{name_of(step)}{f'({shown})' if shown else ''} has no equal in a recipe: {why}. To keep"
        " it, convert only the steps before it, and run it and the rest in"
        " Loader(..., sample_transform=fn), where fn(sample, rng) returns the dict `sample` with"
        ' new "images"'
    )


def look_up(step: Any, table: Mapping[str, _Entry], *packages: str) -> _Entry:
    """The entry for the step's class, which is one that `packages` define, or else a refusal.

    A subclass gets the entry of its base if it only sets other parameters.
    """
    overridden = [name for name, value in _attributes(step) if _replaces_method(step, name, value)]
    for kind in type(step).__mro__:
        if kind.__module__.partition(".")[0] in packages and kind.__name__ in table:
            overridden = [name for name in overridden if hasattr(kind, name)]
            if overridden:
                refuse(step, f"it overrides {kind.__name__}'s {', '.join(overridden)}")
            return table[kind.__name__]
        if kind.__module__ not in ("builtins", "abc", "typing"):
            overridden += [name for name, value in vars(kind).items() if _is_behavior(name, value)]
    refuse(step)


def _attributes(step: Any) -> list[tuple[str, Any]]:
    return list(getattr(step, "__dict__", {}).items())


def _replaces_method(step: Any, name: str, value: Any) -> bool:
    return callable(value) and inspect.isroutine(getattr(type(step), name, None))


def _is_behavior(name: str, value: Any) -> bool:
    is_code = inspect.isroutine(value) or isinstance(value, (property, staticmethod, classmethod))
    return is_code and name not in _HARMLESS


def _depth_of_caller() -> int:
    """The `stacklevel` at which this function's caller names the first frame outside Feedline."""
    depth = 1
    frame: FrameType | None = sys._getframe(1)
    while frame and frame.f_globals.get("__name__", "").partition(".")[0] == "feedline":
        depth, frame = depth + 1, frame.f_back
    return depth
