"""A batch's tensors as a framework's arrays, without copying the pixels."""

import itertools
from collections.abc import Sequence
from ctypes import byref
from typing import Any

import numpy as np
from numpy.typing import NDArray

from feedline import _library as c
from feedline._frameworks import Converter

# The others are copied, so that a trainer which collects them does not keep every image alive.
_RASTER_TYPES = ("image", "mask")


class Batch(c.Owner):
    """Owns a feedline_batch until the last array over it is gone."""

    def __init__(self) -> None:
        super().__init__(c.batch_release)

    @property
    def address(self) -> str:
        return str(c.batch_address(self.handle).decode())

    def unpack(self, fields: Sequence[tuple[str, str]], convert: Converter) -> list[Any]:
        """The value of each field, given as its name and its type."""
        tensors: list[str] = []
        while name := c.batch_name(self.handle, len(tensors)):
            tensors.append(name.decode())
        return [self._field(name, kind, tensors, convert) for name, kind in fields]

    def _field(self, name: str, kind: str, tensors: list[str], convert: Converter) -> Any:
        if f"{name}.offsets" in tensors:
            return self._ragged(name, is_text=kind == "text")

        def array(tensor: str) -> Any:
            view, dtype = self._view(tensor)
            return convert(view if kind in _RASTER_TYPES else view.copy(), dtype)

        return [array(view) for view in tensors if view.startswith(f"{name}.")] or array(name)

    def _ragged(self, name: str, *, is_text: bool) -> list[bytes] | list[str]:
        values, offsets = self._view(f"{name}.values")[0], self._view(f"{name}.offsets")[0]
        rows = [values[start:end].tobytes() for start, end in itertools.pairwise(offsets.tolist())]
        # Declared text is valid UTF-8, but a path need not be.
        return [row.decode(errors="surrogateescape") for row in rows] if is_text else rows

    def _view(self, name: str) -> tuple[NDArray[Any], str]:
        tensor = c.Tensor()
        c.call(c.batch_tensor, self.handle, name.encode(), byref(tensor))
        dtype = c.DTYPE_NAMES[tensor.dtype]
        return np.asarray(_Memory(self, tensor, "int16" if dtype == "bfloat16" else dtype)), dtype


class _Memory:
    """What an array has as its base."""

    def __init__(self, batch: Batch, tensor: c.Tensor, dtype: str) -> None:
        self._batch = batch
        self.__array_interface__ = {
            "version": 3,
            "data": (tensor.data, False),
            "shape": tuple(tensor.shape[: tensor.rank]),
            "typestr": np.dtype(dtype).str,
        }
