"""A user's function on whole batches, run on a thread beside the trainer."""

import os
import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from typing import Any

import numpy as np

from feedline._library import Error

Function = Callable[[Any, np.random.Generator], Any]


def _generator(address: str) -> np.random.Generator:
    """Without the fingerprints, so that a change to the recipe leaves these draws alone."""
    place = address.rpartition("-")[0]
    return np.random.Generator(np.random.PCG64(list(place.encode())))


class Transform:
    """One thread, so that the function sees batches in order and need not be thread-safe."""

    def __init__(self, function: Function, timeout: float) -> None:
        if not callable(function):
            raise Error(f"transform must be a function of (batch, rng), not {function!r}")
        self._function = function
        self._timeout = min(timeout, threading.TIMEOUT_MAX)
        self._workers: dict[int, ThreadPoolExecutor] = {}  # by process: a fork copies no thread

    def start(self, fields: tuple[Any, ...], address: str) -> Future[Any]:
        if os.getpid() not in self._workers:
            self._workers[os.getpid()] = ThreadPoolExecutor(1, "feedline-transform")
        return self._workers[os.getpid()].submit(self._run, fields, address)

    def finish(self, started: Future[Any], address: str) -> Any:
        """Return the function's result, or raise the very exception that it raised."""
        if not wait([started], self._timeout).done:
            raise Error(f"the transform took over {self._timeout:g} s at {address}", "timeout")
        return started.result()

    def _run(self, fields: tuple[Any, ...], address: str) -> Any:
        try:
            result = self._function(fields, _generator(address))
        except StopIteration as error:  # which would pass for the epoch's end
            raise RuntimeError(f"the transform raised StopIteration at {address}") from error
        if result is None:
            raise Error("the transform returned None; it must return the batch")
        return result
