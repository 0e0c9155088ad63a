"""A batch's tensors as a framework's arrays, without copying the pixels."""

from ctypes import byref
from typing import Any

import numpy as np

from feedline import _library as c
from feedline._frameworks import Converter

FIELDS = ("images", "labels", "indices", "valid", "masks")

# Copied, so that a trainer which collects them over an epoch does not keep every picture alive.
_SMALL_FIELDS = ("labels", "indices", "valid")


class Batch(c.Owner):
    """Owns a feedline_batch until the last array over it is gone."""

    def __init__(self) -> None:
        super().__init__(c.batch_release)

    @property
    def address(self) -> str:
        return str(c.batch_address(self.handle).decode())

    def unpack(self, fields: tuple[str, ...], convert: Converter) -> tuple[Any, ...]:
        """For each field an array or, in a recipe with views, a list of one for each view."""
        names: list[str] = []
        while name := c.batch_name(self.handle, len(names)):
            names.append(name.decode())
        return tuple([self._field(field, names, convert) for field in fields])

    def _field(self, name: str, names: list[str], convert: Converter) -> Any:
        views = [view for view in names if view.startswith(f"{name}.")]
        return [self._array(view, convert) for view in views] or self._array(name, convert)

    def _array(self, name: str, convert: Converter) -> Any:
        tensor = c.Tensor()
        c.call(c.batch_tensor, self.handle, name.encode(), byref(tensor))
        dtype = c.DTYPE_NAMES[tensor.dtype]
        array = np.asarray(_Memory(self, tensor, "int16" if dtype == "bfloat16" else dtype))
        return convert(array.copy() if name in _SMALL_FIELDS else array, dtype)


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
