"""Memory that a process shares with its forked children. It has no name, so it cannot be left."""

import io
import math
import mmap
import os
import pickle
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from feedline._library import Finalized, memory_file

Bytes = NDArray[np.uint8]

LARGE_BYTES = 8192  # a smaller array travels faster within a pickle
_ALIGNMENT = 64


def aligned(size: int) -> int:
    return -(-size // _ALIGNMENT) * _ALIGNMENT


def array_at(memory: Bytes, offset: int, shape: tuple[int, ...], dtype: Any) -> NDArray[Any]:
    end = offset + math.prod(shape) * np.dtype(dtype).itemsize
    return np.reshape(memory[offset:end].view(dtype), shape)


class SharedMemory:
    """It grows on demand. Only one process at a time may ask for more than it has."""

    def __init__(self) -> None:
        self._descriptor = memory_file("feedline-samples")
        self._closer = Finalized(os.close, self._descriptor)
        self._mapped: Bytes = np.empty(0, np.uint8)

    def at_least(self, size: int) -> Bytes:
        """What an earlier call gave stays valid."""
        if size > len(self._mapped):
            if os.fstat(self._descriptor).st_size < size:
                os.ftruncate(self._descriptor, 2 * size)  # pages cost nothing until they are used
            self._mapped = np.frombuffer(mmap.mmap(self._descriptor, 0), np.uint8)
        return self._mapped


class Lease(Finalized):
    """The base of arrays over `memory`. When the last is gone, it calls `release(number)`."""

    def __init__(self, memory: Bytes, release: Callable[[int], None], number: int) -> None:
        super().__init__(release, number)
        self._memory = memory
        self.__array_interface__ = memory.__array_interface__


class Mailbox(SharedMemory):
    """Holds one object at a time. Its large arrays lie beside its pickle, and are not parsed."""

    def __init__(self) -> None:
        super().__init__()
        # The pickle's start and end, and the row that the worker has reached.
        self._header = array_at(self.at_least(_ALIGNMENT), 0, (3,), np.int64)

    @property
    def row(self) -> int:
        return int(self._header[2])

    @row.setter
    def row(self, row: int) -> None:
        self._header[2] = row

    def write(self, message: Any) -> None:
        writer = _Writer(self, file := io.BytesIO())
        writer.dump(message)
        start, end = writer.end, writer.end + file.tell()
        self.at_least(end)[start:end] = np.frombuffer(file.getbuffer(), np.uint8)
        self._header[:2] = start, end

    def read(self, *, copy: bool) -> Any:
        """Without `copy`, the large arrays last until the next write."""
        start, end = self._header[:2].tolist()
        return _Reader(self.at_least(end), start, end, copy).load()


class _Writer(pickle.Pickler):
    def __init__(self, memory: SharedMemory, file: io.BytesIO) -> None:
        super().__init__(file, pickle.HIGHEST_PROTOCOL)
        self._memory = memory
        self.end = _ALIGNMENT

    def persistent_id(self, value: Any) -> Any:
        if type(value) is not np.ndarray or value.nbytes < LARGE_BYTES or value.dtype.hasobject:
            return None
        place = self.end, value.shape, value.dtype
        self.end += aligned(value.nbytes)
        array_at(self._memory.at_least(self.end), *place)[...] = value
        return place


class _Reader(pickle.Unpickler):
    def __init__(self, memory: Bytes, start: int, end: int, copy: bool) -> None:
        super().__init__(io.BytesIO(memory[start:end].tobytes()))
        self._memory = memory
        self._copy = copy

    def persistent_load(self, place: Any) -> Any:
        array = array_at(self._memory, *place)
        return array.copy() if self._copy else array
