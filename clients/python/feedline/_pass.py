"""One epoch of a Loader. Unlike a generator it survives an error, so next() can try again."""

from __future__ import annotations

import os
import threading
from collections import deque
from ctypes import byref
from typing import Any

from feedline import _library as c
from feedline._connection import Connection
from feedline._output import Batch, Output, Task
from feedline._samples.workers import Workers

_END = object()


class Pass(c.Owner):
    """The position advances only when the trainer gets a batch, so a failure can be retried."""

    def __init__(self, loader: object, connection: Connection, output: Output) -> None:
        super().__init__(c.pass_end)
        self._loader = loader  # a subclass may own what the daemon needs, such as a folder of keys
        self._connection = connection
        self._output = output
        self._latest_call: object = None
        self._reset_for_process()

    def __iter__(self) -> Pass:
        return self

    def __next__(self) -> Any:
        # A signal's exception can come after any call, also after the pass has moved and after the
        # lock is released. So all of it lies in one `try`, and the handler moves the pass back.
        before = None
        try:
            if self._process != os.getpid():
                self._reset_for_process()
            with self._lock:
                if not self.handle:
                    connection = self._connection
                    connection.call_as_rank(c.pass_begin, connection.handle, byref(self.handle))
                before = self._latest_call = (c.pass_position(self.handle), self._output.address)
                result = self._take()
            if result is not _END:
                return result
        except BaseException:
            if before is not None and before is self._latest_call:
                self._undo(before)
            raise
        raise StopIteration

    def _reset_for_process(self) -> None:
        """Create the lock and the queue afresh, since a fork copies no thread."""
        # Reentrant, since in Python 3.10 a signal can keep `with` from releasing it.
        self._lock = threading.RLock()
        self._started: deque[Task] = deque()
        self._workers: Workers | None = None
        self._process = os.getpid()

    def _take(self) -> Any:
        started, self._started = self._started, deque()  # a failure drops them all
        if not started and not self._start_next(started, wait=True):
            self._stop_workers()
            self._connection.call_as_rank(c.pass_skip, self.handle)
            return _END
        task = started.popleft()
        result = self._output.finish(task)
        self._connection.call_as_rank(c.pass_skip, self.handle)
        self._output.address, self._output.rows = task.address, task.rows
        self._start_ahead(started)
        self._started = started
        return result

    def _start_ahead(self, started: deque[Task]) -> None:
        try:
            ahead = self._output.batches_ahead()
            while len(started) < ahead and self._start_next(started, wait=False):
                pass
        except c.Error:
            pass  # that batch fails again when its turn comes
        if started:
            self._output.start_upload(started[0])

    def _start_next(self, started: deque[Task], *, wait: bool) -> bool:
        batch = Batch()
        self._output.choose_gpu()
        call = self._connection.call_as_rank if wait else self._connection.call_once
        if call(c.pass_peek, self.handle, len(started), wait, byref(batch.handle)) != c.OK:
            return False
        self._workers = self._workers or self._output.new_workers()
        started.append(self._output.start(batch, self._workers))
        return True

    def _stop_workers(self) -> None:
        workers, self._workers = self._workers, None
        if workers:
            workers.stop()

    def _undo(self, before: tuple[int, str | None]) -> None:
        with self._lock:
            if before is self._latest_call:  # or else another thread has taken a later batch
                self._started = deque()
                self._stop_workers()  # one may be dead or stuck, so the next try has new ones
                self._connection.call_if_open(c.pass_rewind, self.handle, before[0])
                self._output.address = before[1]
