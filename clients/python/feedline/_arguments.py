"""Python values as the members of feedline_loader_options."""

import json
import operator
import os
from collections.abc import Mapping, Sequence
from ctypes import Array, c_char_p
from typing import Any

from feedline._library import Error

PathLike = str | os.PathLike[str]


def text(value: PathLike | None) -> bytes | None:
    if value is None:
        return None
    encoded = os.fsencode(value)
    if b"\0" in encoded:
        raise Error(f"{value!r} holds a NUL character")
    return encoded


def texts(values: Sequence[str] | None) -> "Array[c_char_p] | None":
    """A list that ends in NULL."""
    return None if values is None else (c_char_p * (len(values) + 1))(*map(text, values))


def number(name: str, value: int | None, *, least: int) -> int:
    """None becomes `least - 1`, which libfeedline takes as not given."""
    if value is None:
        return least - 1
    if not least <= operator.index(value) < 2**63:
        raise Error(f"{name} must be from {least} to 2**63 - 1, not {value}")
    return operator.index(value)


def _plain(value: Any) -> Any:
    if isinstance(value, os.PathLike):
        return os.fsdecode(value)
    if hasattr(value, "tolist"):  # NumPy's and torch's arrays and scalars
        return value.tolist()
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, Sequence) and not isinstance(value, bytes):
        return list(value)
    raise Error(f"a {type(value).__name__} cannot be written as JSON: {value!r}")


def _with_plain_keys(value: Any) -> Any:
    """JSON has no keys like those of a table of masks: (r, g, b) tuples and NumPy's integers."""
    if not isinstance(value, Mapping):
        return value
    return {_key(key): _with_plain_keys(item) for key, item in value.items()}


def _key(key: Any) -> Any:
    if isinstance(key, tuple):
        return ",".join(map(str, key))
    return key.tolist() if hasattr(key, "tolist") else key


def as_json(value: Any) -> str:
    """JSON is also YAML, so this is how recipes and overrides travel."""
    return json.dumps(_with_plain_keys(value), ensure_ascii=False, default=_plain)


def assignments(overrides: Mapping[str, Any] | None) -> list[str] | None:
    return [f"{key}={as_json(value)}" for key, value in overrides.items()] if overrides else None
