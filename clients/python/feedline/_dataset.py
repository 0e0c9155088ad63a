"""What a Loader tells of its samples outside a pass: their files, their labels and their number."""

from __future__ import annotations

import ctypes
import math
import operator
import os
import sys
from collections.abc import Sequence
from ctypes import byref, c_char_p
from typing import TYPE_CHECKING, Any, NoReturn, SupportsIndex, overload

import numpy as np
from numpy.typing import NDArray

from feedline import _library as c
from feedline._connection import Connection

if TYPE_CHECKING:
    from feedline._loader import Loader


class Paths(Sequence[str]):
    """The file of each index that a batch delivers, fetched from the daemon as it is looked up.

    An array, a tensor or a list of indices gives a list, and so does a mask of all the samples.
    A negative index is refused, as -1 marks padding.
    """

    def __init__(self, loader: Loader, connection: Connection) -> None:
        self._loader = loader  # kept alive, for the same reason as in Pass
        self._connection = connection

    def __len__(self) -> int:
        return int(self._connection.info().samples)

    def __repr__(self) -> str:
        first = ", ".join(map(repr, self[:3]))
        return f"<the paths of {len(self):,} samples: {first}{', ...' * (len(self) > 3)}>"

    @overload
    def __getitem__(self, index: int | np.integer[Any]) -> str: ...
    @overload
    def __getitem__(self, index: slice | list[int] | range) -> list[str]: ...
    @overload
    def __getitem__(
        self, index: SupportsIndex
    ) -> Any: ...  # an array's type does not tell its rank

    def __getitem__(self, index: Any) -> str | list[str]:
        if isinstance(index, slice):
            return [self._fetch(each) for each in range(len(self))[index]]
        plain = index.tolist() if hasattr(index, "tolist") else index
        if not isinstance(plain, list | range):
            return self._fetch(operator.index(plain))
        paths = self._fetch_all(np.asarray(plain))
        return _OnePath(paths) if _is_one_index(index) else paths

    def _fetch_all(self, indices: NDArray[Any]) -> list[str]:
        if indices.dtype == bool:
            if indices.shape != (len(self),):
                raise IndexError(
                    f"a mask of shape {indices.shape} does not fit the {len(self)} samples; "
                    "to pick rows of a batch, write paths[indices[mask]]"
                )
            indices = np.flatnonzero(indices)
        if indices.size > 0 and indices.dtype.kind not in "iu":
            raise IndexError(f"indices are whole numbers, not {indices.dtype}")
        # In order, since neighbors come from the daemon together.
        unique, places = np.unique(indices, return_inverse=True)
        paths = np.array([self._fetch(each) for each in unique.tolist()], dtype=object)
        return list(paths[places.reshape(indices.shape)].tolist())

    def _fetch(self, index: int) -> str:
        if not 0 <= index < len(self):
            remark = "; it marks padding, which has no file" if index == -1 else ""
            raise IndexError(f"index {index} is outside 0 to {len(self) - 1}{remark}")
        path, connection = c_char_p(), self._connection
        with connection.lock:
            connection.call(c.loader_path, connection.handle, index, byref(path))
            return os.fsdecode(path.value or b"")


def _is_one_index(array: Any) -> bool:
    """PyTorch and Paddle let a tensor with one element pass for an integer."""
    try:
        operator.index(array)
    except (TypeError, ValueError, AssertionError):  # the last two are Paddle's
        return False
    return True


class _OnePath(list[str]):
    """The list for a tensor of one index.

    Release 0.1.0 gave the path itself for such a tensor, so this also opens, prints and compares
    as that path.
    """

    def __fspath__(self) -> str:
        return self[0]

    def __str__(self) -> str:
        return str(self[0])

    def __eq__(self, other: object) -> bool:
        return self[0] == other if isinstance(other, str) else super().__eq__(other)

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __hash__(self) -> int:  # type: ignore[override]
        return hash(self[0])

    def __getattr__(self, name: str) -> Any:
        return super().__getattribute__(name) if name.startswith("_") else getattr(self[0], name)


def fetch_labels(connection: Connection) -> NDArray[Any]:
    tensor = c.Tensor()
    with connection.lock:
        connection.call(c.loader_labels, connection.handle, byref(tensor))
        labels = np.empty(tensor.shape[: tensor.rank], c.DTYPE_NAMES[tensor.dtype])
        ctypes.memmove(labels.ctypes.data, tensor.data, math.prod(labels.shape) * labels.itemsize)
    labels.flags.writeable = False  # writing could not change what the batches hold
    return labels


class Dataset:
    """What code that was written for a DataLoader asks of its `dataset`. It makes no samples."""

    def __init__(self, loader: Loader) -> None:
        self._loader = loader

    def __len__(self) -> int:
        return self._loader.num_samples

    def __repr__(self) -> str:
        return f"<the dataset of {self._loader!r}>"

    def __getitem__(self, index: object) -> NoReturn:
        raise TypeError(
            "a Loader makes whole batches, so its dataset gives no samples; use loader.peek() for "
            "a batch, loader.paths[i] and loader.labels[i] for a sample, or source.split and "
            "source.where for a subset"
        )

    @property
    def classes(self) -> list[str]:
        return self._loader.classes

    @property
    def targets(self) -> NDArray[Any]:
        return self._loader.labels


class DatasetOfLoader:
    """The dataset's length, `classes` and `targets`, where a DataLoader has them."""

    # Unlike a property, this lets a program set a `dataset` of its own, and unlike a cached one it
    # makes no cycle, which would keep a dropped loader's daemon running.
    def __get__(self, loader: Loader | None, owner: object = None) -> Any:
        if loader is None:
            return self
        # For `overfit_batches`, Lightning rebuilds whatever has a `dataset` as a DataLoader.
        if sys._getframe(1).f_globals.get("__name__", "").endswith(".connectors.data_connector"):
            raise AttributeError("dataset")
        return Dataset(loader)
