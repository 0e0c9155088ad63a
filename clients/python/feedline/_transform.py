"""A user's function on whole batches, run on a thread beside the trainer."""

import inspect
import os
import threading
import time
import warnings
import weakref
from collections.abc import Callable
from queue import Empty, SimpleQueue
from typing import Any

import numpy as np

from feedline._library import Error, Finalized

Function = Callable[[Any, np.random.Generator], Any]

_STOP_SECONDS = 5

_EXAMPLES = {
    "torchvision": 't(torch.from_numpy(s["images"]))}',
    "timm": 't(Image.fromarray(s["images"]))}, and give `batch` the layout nhwc',
    "albumentations": 't(image=s["images"])["image"]}, and give `batch` the layout nhwc',
}


def library_of(function: object) -> str | None:
    """The library, if the function is one of its transforms and so made for a single image."""
    library = type(function).__module__.partition(".")[0]
    return library if library in _EXAMPLES else None


def sample_transform_example(library: str) -> str:
    return f'sample_transform=lambda s, rng: {{**s, "images": {_EXAMPLES[library]}'


def _misuse(function: object) -> str | None:
    if not (library := library_of(function)):
        return None
    return (
        f"transform is called with (batch, rng) on whole batches, but it is {library}'s "
        f"{type(function).__name__}; to run that on each image, pass it to feedline.recipe_from, "
        f"or write {sample_transform_example(library)}"
    )


def _check_library_transform(function: Function) -> None:
    """Refuse one that cannot be called with two arguments. torchvision's v2 can, and may work."""
    if not (misuse := _misuse(function)):
        return
    try:
        inspect.signature(getattr(function, "forward", function)).bind("batch", "rng")
    except TypeError:
        raise Error(misuse) from None
    if library_of(function) == "albumentations":  # which takes keywords alone
        raise Error(misuse)
    if type(function).__name__ not in ("MixUp", "CutMix"):  # which are made for batches
        warnings.warn(f"all rows of a batch will share one random draw: {misuse}", stacklevel=5)


class Task:
    """One batch on its way to the loop. Dropping the task cancels its transform.

    It is not a Future, whose lock is taken in Python code, so that Ctrl-C can leave it held.
    """

    def __init__(self, fields: Callable[[], Any], address: str, rows: Any, job: Any) -> None:
        self.fields: Callable[[], Any] | None = fields  # which waits for the job
        self.address = address
        self.rows = rows  # see Batch.rows
        self.job = job  # of the sample_transform, or None
        self.outcome: SimpleQueue[tuple[Any, BaseException | None]] = SimpleQueue()


_Tasks = SimpleQueue[weakref.ref[Task] | None]


def _generator(address: str) -> np.random.Generator:
    """Seeded by the address less its fingerprints, so that editing the recipe keeps the draws."""
    place = address.rpartition("-")[0]
    return np.random.Generator(np.random.PCG64(list(place.encode())))


def _apply(function: Function, fields: Any, address: str) -> Any:
    try:
        result = function(fields, _generator(address))
    except StopIteration as error:  # which the loop would take for the epoch's end
        raise RuntimeError(f"the transform raised StopIteration at {address}") from error
    except Exception as error:
        if misuse := _misuse(function):
            raise Error(misuse) from error
        raise
    if result is None:
        raise Error("the transform returned None; it must return the batch")
    return result


def _run(function: Function, task: Task | None) -> None:
    if not task or not task.fields:
        return
    fields, task.fields = task.fields, None  # so that the batch is released as soon as it can be
    try:
        task.outcome.put((_apply(function, fields(), task.address), None))
    except BaseException as error:
        task.outcome.put((None, error))


class _Worker(threading.Thread):
    """Unlike a ThreadPoolExecutor's, it does not let a stuck function keep Python from ending."""

    def __init__(self, function: Function) -> None:
        super().__init__(name="feedline-transform", daemon=True)
        self._function = function
        self.tasks: _Tasks = SimpleQueue()

    def run(self) -> None:
        while task := self.tasks.get():
            _run(self._function, task())


def _stop_workers() -> None:
    """A thread that is inside a framework's C++ while Python ends would abort the process."""
    workers = [thread for thread in threading.enumerate() if isinstance(thread, _Worker)]
    for worker in workers:
        worker.tasks.put(None)
    deadline = time.monotonic() + _STOP_SECONDS
    for worker in workers:
        if worker.is_alive():
            worker.join(max(deadline - time.monotonic(), 0))


weakref.finalize(_Worker, _stop_workers)  # at exit


class Transform:
    """One thread, so that the function sees batches in order and need not be thread-safe."""

    def __init__(self, function: Function, timeout: float) -> None:
        if not callable(function):
            raise Error(f"transform must be a function of (batch, rng), not {function!r}")
        _check_library_transform(function)
        self._function = function
        self._timeout = min(timeout, threading.TIMEOUT_MAX)
        # By process, since a fork copies no thread. The second member stops the worker.
        self._workers: dict[int, tuple[_Tasks, Finalized]] = {}

    def submit(self, task: Task) -> None:
        if os.getpid() not in self._workers:
            worker = _Worker(self._function)
            stopper = Finalized(worker.tasks.put, None)
            worker.start()
            self._workers[os.getpid()] = worker.tasks, stopper
        self._workers[os.getpid()][0].put(weakref.ref(task))

    def result(self, task: Task) -> Any:
        """Return the function's result, or raise the very exception that it raised."""
        try:
            result, error = task.outcome.get(timeout=self._timeout)
        except Empty:
            message = f"the transform took over {self._timeout:g} s at {task.address}"
            raise Error(message, "timeout") from None
        if error is not None:
            raise error
        return result
