"""One epoch of a Loader. Unlike a generator it survives an error, so next() can try again."""

from __future__ import annotations

import contextlib
import threading
from collections import deque
from concurrent.futures import Future
from ctypes import byref, c_void_p
from typing import TYPE_CHECKING, Any

from feedline import _library as c
from feedline._batch import Batch
from feedline._transform import Transform

if TYPE_CHECKING:
    from feedline._loader import Loader

_TRANSFORMED_AHEAD = 2


class Pass:
    def __init__(self, loader: Loader) -> None:
        self._loader = loader
        self._connection = loader._connection
        self._handle = c_void_p()
        self._end = c.pass_end  # the module may be gone when the interpreter ends

    def __del__(self) -> None:
        self._end(self._handle)

    def __iter__(self) -> Pass:
        return self

    def __next__(self) -> Any:
        self._begin()
        batch = Batch()
        if self._connection.call_as_rank(c.pass_next, self._handle, byref(batch.handle)) == c.END:
            raise StopIteration
        self._loader._address = batch.address
        return self._loader._move(self._loader._unpack(batch))

    def _begin(self) -> None:
        with self._connection.lock:
            if not self._handle:
                connection = self._connection
                connection.call_as_rank(c.pass_begin, connection.handle, byref(self._handle))


class TransformedPass(Pass):
    """Works on batches ahead of their turn, but moves on only as the trainer gets them."""

    def __init__(self, loader: Loader, transform: Transform) -> None:
        super().__init__(loader)
        self._transform = transform
        self._started: deque[tuple[str, Future[Any]]] = deque()
        self._turn = threading.Lock()

    def __del__(self) -> None:
        self._cancel()
        super().__del__()

    def __next__(self) -> Any:
        with self._turn:
            self._begin()
            try:
                return self._take()
            except BaseException:
                self._cancel()
                raise

    def _take(self) -> Any:
        if not self._started and not self._start_next(wait=True):
            self._connection.call_as_rank(c.pass_skip, self._handle)
            raise StopIteration
        address, future = self._started[0]
        result = self._loader._move(self._transform.finish(future, address))
        self._connection.call_as_rank(c.pass_skip, self._handle)
        self._started.popleft()
        self._loader._address = address
        with contextlib.suppress(c.Error):  # a later batch fails again when its turn comes
            while len(self._started) < _TRANSFORMED_AHEAD and self._start_next(wait=False):
                pass
        return result

    def _start_next(self, *, wait: bool) -> bool:
        batch = Batch()
        call = self._connection.call_as_rank if wait else self._connection.call_once
        if call(c.pass_peek, self._handle, len(self._started), wait, byref(batch.handle)) != c.OK:
            return False
        future = self._transform.start(self._loader._unpack(batch), batch.address)
        self._started.append((batch.address, future))
        return True

    def _cancel(self) -> None:
        while self._started:
            self._started.pop()[1].cancel()
