"""From a batch of libfeedline's to what the loop gets: fields, the transform and the device."""

import itertools
from collections.abc import Mapping, Sequence
from ctypes import byref
from typing import Any

import numpy as np
from numpy.typing import NDArray

from feedline import _library as c
from feedline._connection import Connection
from feedline._frameworks import Converter, converter, mover
from feedline._styles import Style
from feedline._transform import Function, Task, Transform

# Arrays of these types are views of the batch. The others are copies, so that a trainer which
# collects labels does not keep every image alive.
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
        """A recipe with views has NAME.0, NAME.1 and so on in place of NAME."""
        if name in tensors:
            return self._array(name, kind, convert)
        if f"{name}.offsets" in tensors:
            return self._rows(name, kind, convert)
        own = (tensor for tensor in tensors if tensor.startswith(f"{name}."))
        views = dict.fromkeys(t.removesuffix(".offsets").removesuffix(".values") for t in own)
        if not views:
            return self._array(name, kind, convert)  # which raises the library's error
        return [self._field(view, kind, tensors, convert) for view in views]

    def _array(self, name: str, kind: str, convert: Converter) -> Any:
        view, dtype = self._view(name)
        return convert(view if kind in _RASTER_TYPES else view.copy(), dtype)

    def _rows(self, name: str, kind: str, convert: Converter) -> list[Any]:
        values, dtype = self._view(f"{name}.values")
        offsets = self._view(f"{name}.offsets")[0].tolist()
        rows = [values[start:end] for start, end in itertools.pairwise(offsets)]
        if kind == "text":  # Declared text is valid UTF-8, but a path need not be.
            return [row.tobytes().decode(errors="surrogateescape") for row in rows]
        if kind == "bytes":
            return [row.tobytes() for row in rows]
        return [convert(row if kind in _RASTER_TYPES else row.copy(), dtype) for row in rows]

    def _view(self, name: str) -> tuple[NDArray[Any], str]:
        tensor = c.Tensor()
        c.call(c.batch_tensor, self.handle, name.encode(), byref(tensor))
        dtype = c.DTYPE_NAMES[tensor.dtype]
        return np.asarray(_Memory(self, tensor, "int16" if dtype == "bfloat16" else dtype)), dtype


class _Memory:
    """The base of an array, which keeps the batch alive for as long as the array is."""

    def __init__(self, batch: Batch, tensor: c.Tensor, dtype: str) -> None:
        self._batch = batch
        self.__array_interface__ = {
            "version": 3,
            "data": (tensor.data, False),
            "shape": tuple(tensor.shape[: tensor.rank]),
            "typestr": np.dtype(dtype).str,
        }


class Output:
    """Shared by a Loader and its passes. `address` is that of the batch which a pass last gave."""

    def __init__(
        self,
        connection: Connection,
        fields: Sequence[str] | Mapping[str, str],
        framework: str,
        to_device: object,
        transform: Function | None,
        timeout: float,
    ) -> None:
        self._connection = connection
        self._keys = list(fields) if isinstance(fields, Mapping) else None
        names = fields.values() if isinstance(fields, Mapping) else fields
        self.field_names = [fields] if isinstance(fields, str) else list(names)
        self._fields: list[tuple[str, str]] = []
        self._convert = converter(framework)
        self._move = None if to_device is None else mover(framework, to_device, connection)
        self.transform = None if transform is None else Transform(transform, timeout)
        self.address: str | None = None
        self._style: Style | None = None

    def use_style(self, style: Style) -> list[str]:
        """Return the classes that it puts before the dataset's. The connection must be open."""
        try:
            self._style, self.field_names = style, style.open(self._connection)
        except BaseException:
            self._connection.close()  # at once, as when opening fails
            raise
        self._keys = self.field_names
        return style.added_classes

    def read_schema(self) -> None:
        """Look up the type of each field. The connection must be open."""
        schema = self._connection.schema()
        self._fields = [(name, schema[name]) for name in self.field_names]

    def start(self, batch: Batch) -> Task:
        """Unpack the batch, and hand it to the transform if there is one."""
        values = batch.unpack(self._fields, self._convert)
        keys = self._keys
        fields: Any = tuple(values) if keys is None else dict(zip(keys, values, strict=True))
        task = Task(self._style(fields) if self._style else fields, batch.address)
        if self.transform:
            self.transform.submit(task)
        return task

    def finish(self, task: Task) -> Any:
        result = task.fields
        if self.transform:
            result = self._connection.timed(c.WAIT_TRANSFORM, self.transform.result, task)
        return self._connection.timed(c.WAIT_UPLOAD, self._move, result) if self._move else result
