"""The files of a dataset, fetched from the daemon as they are looked up."""

from __future__ import annotations

import operator
import os
from collections.abc import Sequence
from ctypes import byref, c_char_p
from typing import SupportsIndex, overload

from feedline import _library as c
from feedline._connection import Connection


class Paths(Sequence[str]):
    """By the index that a batch delivers. A negative index is refused, as -1 marks padding."""

    def __init__(self, loader: object, connection: Connection) -> None:
        self._loader = loader  # kept alive, as a pass keeps it
        self._connection = connection

    def __len__(self) -> int:
        return int(self._connection.info().samples)

    @overload
    def __getitem__(self, index: SupportsIndex) -> str: ...
    @overload
    def __getitem__(self, index: slice) -> list[str]: ...

    def __getitem__(self, index: SupportsIndex | slice) -> str | list[str]:
        if isinstance(index, slice):
            return [self[each] for each in range(len(self))[index]]
        number = operator.index(index)
        if not 0 <= number < len(self):
            remark = "; it marks padding, which has no file" if number == -1 else ""
            raise IndexError(f"index {number} is outside 0 to {len(self) - 1}{remark}")
        path, connection = c_char_p(), self._connection
        with connection.lock:
            connection.call(c.loader_path, connection.handle, number, byref(path))
            return os.fsdecode(path.value or b"")
