"""A user's function on whole batches, run on a thread beside the trainer."""

import os
import threading
import weakref
from collections.abc import Callable
from concurrent.futures import Future, wait
from queue import SimpleQueue
from typing import Any

import numpy as np

from feedline._library import Error

Function = Callable[[Any, np.random.Generator], Any]
_Jobs = SimpleQueue[tuple[Future[Any], tuple[Any, ...], str] | None]

_STOP_SECONDS = 5


def _generator(address: str) -> np.random.Generator:
    """Without the fingerprints, so that a change to the recipe leaves these draws alone."""
    place = address.rpartition("-")[0]
    return np.random.Generator(np.random.PCG64(list(place.encode())))


def _apply(function: Function, fields: tuple[Any, ...], address: str) -> Any:
    try:
        result = function(fields, _generator(address))
    except StopIteration as error:  # which would pass for the epoch's end
        raise RuntimeError(f"the transform raised StopIteration at {address}") from error
    if result is None:
        raise Error("the transform returned None; it must return the batch")
    return result


def _run(function: Function, future: Future[Any], fields: tuple[Any, ...], address: str) -> None:
    if future.set_running_or_notify_cancel():
        try:
            future.set_result(_apply(function, fields, address))
        except BaseException as error:
            future.set_exception(error)


def _work(function: Function, jobs: _Jobs) -> None:
    while job := jobs.get():
        _run(function, *job)
        del job  # or its batch would stay leased while this waits


def _stop(worker: threading.Thread, jobs: _Jobs) -> None:
    """Unlike a ThreadPoolExecutor, which would let a stuck function keep Python from ending."""
    jobs.put(None)
    if worker is not threading.current_thread():
        worker.join(_STOP_SECONDS)


class Transform:
    """One thread, so that the function sees batches in order and need not be thread-safe."""

    def __init__(self, function: Function, timeout: float) -> None:
        if not callable(function):
            raise Error(f"transform must be a function of (batch, rng), not {function!r}")
        self._function = function
        self._timeout = min(timeout, threading.TIMEOUT_MAX)
        self._jobs: dict[int, _Jobs] = {}  # by process: a fork copies no thread

    def start(self, fields: tuple[Any, ...], address: str) -> Future[Any]:
        if os.getpid() not in self._jobs:
            jobs = self._jobs[os.getpid()] = SimpleQueue()
            worker = threading.Thread(target=_work, args=(self._function, jobs), daemon=True)
            worker.start()
            weakref.finalize(self, _stop, worker, jobs)
        future: Future[Any] = Future()
        self._jobs[os.getpid()].put((future, fields, address))
        return future

    def finish(self, started: Future[Any], address: str) -> Any:
        """Return the function's result, or raise the very exception that it raised."""
        if not wait([started], self._timeout).done:
            raise Error(f"the transform took over {self._timeout:g} s at {address}", "timeout")
        return started.result()
