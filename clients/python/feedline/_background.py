"""Work on a batch ahead of its turn, on a thread beside the training loop."""

import os
import threading
import time
import weakref
from collections.abc import Callable
from queue import Empty, SimpleQueue
from typing import Any

from feedline._library import Error, Finalized

_STOP_SECONDS = 5


class Call:
    """A function that a Background runs. Dropping the call before then cancels it.

    It is not a Future, whose lock is taken in Python code, so that Ctrl-C can leave it held.
    """

    def __init__(self, function: Callable[[], Any]) -> None:
        self._function = function
        self._outcome: SimpleQueue[tuple[Any, BaseException | None]] = SimpleQueue()

    def run(self) -> None:
        function = self._function
        del self._function  # so that the batch is released as soon as it can be
        try:
            self._outcome.put((function(), None))
        except BaseException as error:
            self._outcome.put((None, error))

    def is_done(self) -> bool:
        return not self._outcome.empty()

    def result(self, timeout: float, what: str, address: str) -> Any:
        """Return the function's result, or raise the very exception that it raised. Call once."""
        try:
            result, error = self._outcome.get(timeout=min(timeout, threading.TIMEOUT_MAX))
        except Empty:
            raise Error(f"{what} took over {timeout:g} s at {address}", "timeout") from None
        if error is not None:
            raise error
        return result


_Calls = SimpleQueue[weakref.ref[Call] | None]


class _Worker(threading.Thread):
    """Unlike a ThreadPoolExecutor's, it does not let a stuck function keep Python from ending."""

    def __init__(self, name: str, prepare: Callable[[], None] | None) -> None:
        super().__init__(name=name, daemon=True)
        self._prepare = prepare
        self.calls: _Calls = SimpleQueue()

    def run(self) -> None:
        if self._prepare:
            self._prepare()
        while reference := self.calls.get():
            if call := reference():
                call.run()
            del call


def _stop_workers() -> None:
    """A thread that is inside a framework's C++ while Python ends would abort the process."""
    workers = [thread for thread in threading.enumerate() if isinstance(thread, _Worker)]
    for worker in workers:
        worker.calls.put(None)
    deadline = time.monotonic() + _STOP_SECONDS
    for worker in workers:
        if worker.is_alive():
            worker.join(max(deadline - time.monotonic(), 0))


weakref.finalize(_Worker, _stop_workers)  # at exit


class Background:
    """One thread, so that calls run in order. It begins with `prepare`, and ends with this."""

    def __init__(self, name: str, prepare: Callable[[], None] | None = None) -> None:
        self._name, self._prepare = name, prepare
        # By process, since a fork copies no thread. The second member stops the worker.
        self._workers: dict[int, tuple[_Calls, Finalized]] = {}

    def submit(self, function: Callable[[], Any]) -> Call:
        if os.getpid() not in self._workers:
            worker = _Worker(self._name, self._prepare)
            stopper = Finalized(worker.calls.put, None)
            worker.start()
            self._workers[os.getpid()] = worker.calls, stopper
        call = Call(function)
        self._workers[os.getpid()][0].put(weakref.ref(call))
        return call
