"""One epoch of a Loader. Unlike a generator it survives an error, so next() can try again."""

from __future__ import annotations

import contextlib
import os
import threading
from collections import deque
from concurrent.futures import Future
from ctypes import byref, c_void_p
from typing import TYPE_CHECKING, Any, NoReturn

from feedline import _library as c
from feedline._batch import Batch
from feedline._transform import Transform

if TYPE_CHECKING:
    from feedline._loader import Loader

_TRANSFORMED_AHEAD = 2


class Pass:
    """It moves on only as the trainer gets a batch, so whatever fails can be tried again."""

    def __init__(self, loader: Loader) -> None:
        self._loader = loader
        self._connection = loader._connection
        self._handle = c_void_p()
        self._end = c.pass_end  # the module may be gone when the interpreter ends
        self._adopt()

    def __del__(self) -> None:
        self._end(self._handle)

    def __iter__(self) -> Pass:
        return self

    def __next__(self) -> Any:
        if self._process != os.getpid():
            self._adopt()
        with self._turn:
            if not self._handle:
                connection = self._connection
                connection.call_as_rank(c.pass_begin, connection.handle, byref(self._handle))
            return self._take()

    def _adopt(self) -> None:
        """Makes anew what depends on threads, since a fork copies none."""
        self._process = os.getpid()
        self._turn = threading.Lock()

    def _take(self) -> Any:
        if not (batch := self._peek(0, wait=True)):
            self._finish()
        return self._hand_over(self._loader._unpack(batch), batch.address)

    def _peek(self, ahead: int, *, wait: bool) -> Batch | None:
        batch = Batch()
        call = self._connection.call_as_rank if wait else self._connection.call_once
        status = call(c.pass_peek, self._handle, ahead, wait, byref(batch.handle))
        return batch if status == c.OK else None

    def _hand_over(self, result: Any, address: str) -> Any:
        moved = self._loader._move(result)
        self._connection.call_as_rank(c.pass_skip, self._handle)
        self._loader._address = address
        return moved

    def _finish(self) -> NoReturn:
        self._connection.call_as_rank(c.pass_skip, self._handle)
        raise StopIteration


class TransformedPass(Pass):
    """Works on batches ahead of their turn."""

    def __init__(self, loader: Loader, transform: Transform) -> None:
        super().__init__(loader)
        self._transform = transform

    def __del__(self) -> None:
        if self._process == os.getpid():
            self._cancel()
        super().__del__()

    def _adopt(self) -> None:
        super()._adopt()
        self._started: deque[tuple[str, Future[Any]]] = deque()

    def _take(self) -> Any:
        try:
            return self._take_started()
        except BaseException:
            self._cancel()
            raise

    def _take_started(self) -> Any:
        if not self._started and not self._start_next(wait=True):
            self._finish()
        address, future = self._started[0]
        result = self._hand_over(self._transform.finish(future, address), address)
        self._started.popleft()
        with contextlib.suppress(c.Error):  # a later batch fails again when its turn comes
            while len(self._started) < _TRANSFORMED_AHEAD and self._start_next(wait=False):
                pass
        return result

    def _start_next(self, *, wait: bool) -> bool:
        if batch := self._peek(len(self._started), wait=wait):
            future = self._transform.start(self._loader._unpack(batch), batch.address)
            self._started.append((batch.address, future))
        return batch is not None

    def _cancel(self) -> None:
        while self._started:
            self._started.pop()[1].cancel()
