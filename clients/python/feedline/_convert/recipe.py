"""A recipe that prints as the YAML file that a person would write."""

from __future__ import annotations

import re
import textwrap
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from feedline._arguments import as_json

_WIDTH = 100
_WORD = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")
_RESERVED_WORDS = {"true", "false", "yes", "no", "on", "off", "y", "n", "null"}


class Recipe(dict[str, Any]):
    """A dict that prints as YAML, with `notes` as comments at its top."""

    def __init__(self, contents: Mapping[str, Any], notes: Iterable[str] = ()) -> None:
        super().__init__(contents)
        self.notes = list(notes)

    def __repr__(self) -> str:
        comments = [
            f"# {line}"
            for note in self.notes
            for line in textwrap.wrap(note, _WIDTH - 2, subsequent_indent="  ")
        ]
        return "\n".join([*comments, *_block(self, 0)])


def _block(value: Any, indent: int) -> Iterator[str]:
    """The lines of a map or a list, with one entry after another."""
    margin = " " * indent
    if isinstance(value, Mapping):
        for key, item in value.items():
            line = f"{margin}{_flow(key)}: {_flow(item)}"
            if _is_container(item) and item and (key == "stages" or not _fits(line, item)):
                yield f"{margin}{_flow(key)}:"
                yield from _block(item, indent + 2)
            else:
                yield line
        return
    for item in value:
        is_stage = isinstance(item, Mapping) and len(item) == 1
        line = f"{margin}- {_flow(item)}"
        if _is_container(item) and item and (is_stage or not _fits(line, item)):
            first, *rest = _block(item, indent + 2)
            yield f"{margin}- {first.lstrip()}"
            yield from rest
        else:
            yield line


def _is_container(value: Any) -> bool:
    return isinstance(value, (Mapping, list, tuple))


def _fits(line: str, value: Any) -> bool:
    """Whether a container is best written on this one line. One that holds stages never is."""
    if isinstance(value, Mapping):
        return len(line) <= _WIDTH and not {"stages", "branches"} & set(value)
    return not any(isinstance(item, Mapping) for item in value)


def _flow(value: Any) -> str:
    if isinstance(value, Mapping):
        return "{" + ", ".join(f"{_flow(key)}: {_flow(item)}" for key, item in value.items()) + "}"
    if isinstance(value, (list, tuple)):
        return "[" + ", ".join(map(_flow, value)) + "]"
    if isinstance(value, str) and _WORD.fullmatch(value) and value.lower() not in _RESERVED_WORDS:
        return value
    if isinstance(value, float):  # YAML 1.1 takes 1e-06 for text, and 1.0e-06 for a number
        return re.sub(r"^(-?\d+)e", r"\1.0e", repr(float(value)))
    return as_json(value)
