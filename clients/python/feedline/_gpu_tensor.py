"""A tensor that libfeedline has finished on a GPU, on its way into a framework's memory."""

import ctypes
from ctypes import c_char_p, c_int32, c_uint8, c_void_p
from types import SimpleNamespace
from typing import Any

import numpy as np

from feedline import _library as c

_DLPACK_CUDA, _DLPACK_BFLOAT = 2, 4

_capsule_pointer = ctypes.PYFUNCTYPE(c_void_p, ctypes.py_object, c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


class _DLTensor(ctypes.Structure):
    """The first members of DLPack's."""

    _fields_ = (
        ("data", c_void_p),
        ("device_type", c_int32),
        ("device_id", c_int32),
        ("ndim", c_int32),
        ("type_code", c_uint8),
    )


class GpuTensor:
    """It holds one of the loader's two buffers, so copy it and drop it."""

    def __init__(self, batch: c.Owner, name: str, tensor: c.Tensor, gpu: int) -> None:
        self._batch, self._name, self._tensor = batch, name, tensor
        self._consumer_stream: int | None = None
        self._gpu = gpu
        self.shape = tuple(tensor.shape[: tensor.rank])
        self.dtype = c.DTYPE_NAMES[tensor.dtype]

    def copy_to(self, address: int, size: int, stream: int) -> None:
        c.call(c.batch_copy, self._batch.handle, self._name.encode(), address, size, stream)

    def record_consumer(self) -> None:
        """Keep the buffer until the stream that `__dlpack__` was given has run its present work."""
        c.call(c.batch_record_stream, self._batch.handle, self._consumer_stream)

    def __dlpack_device__(self) -> tuple[int, int]:
        return _DLPACK_CUDA, self._gpu

    def __dlpack__(self, *, stream: int | None = None, **_: object) -> Any:
        """The data is complete, so no stream need wait. The capsule does not keep the batch.

        NumPy makes it without reading the data, and we correct what NumPy cannot know.
        """
        self._consumer_stream = stream
        interface = self._tensor.array_interface()
        capsule = np.asarray(SimpleNamespace(__array_interface__=interface)).__dlpack__()
        described = _DLTensor.from_address(_capsule_pointer(capsule, b"dltensor"))
        described.device_type, described.device_id = self.__dlpack_device__()
        if self.dtype == "bfloat16":
            described.type_code = _DLPACK_BFLOAT
        return capsule
