"""SampleTransform, and the job that takes one batch through the workers."""

from __future__ import annotations

import contextlib
import functools
import math
import os
import pickle
import threading
import traceback
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from queue import Empty, SimpleQueue
from typing import Any

import numpy as np
from numpy.typing import NDArray

from feedline._arguments import number
from feedline._frameworks import Converter
from feedline._library import Error
from feedline._samples import rows
from feedline._samples.generators import find_generators, seed_all
from feedline._samples.geometry import follow_geometry
from feedline._samples.memory import LARGE_BYTES, Mailbox, SharedMemory, aligned, array_at
from feedline._samples.rows import Row, Samples, Schema, Slot
from feedline._samples.workers import POLL_SECONDS, Feeder, Workers
from feedline._transform import library_of, sample_transform_example

SampleFunction = Callable[[dict[Any, Any], np.random.Generator], Mapping[Any, Any]]
Fields = Mapping[str, Any]

# Asked of the daemon beside the user's, as far as it has them.
EXTRA_FIELDS = ("images", "valid", "indices", "sizes", "paths")

_MAX_DEFAULT_WORKERS = 16
_MAX_WORKERS = 128
_MAX_CHUNK_ROWS = 8
_MAX_AHEAD = 32
_HELD_BATCHES = 6  # a trainer that keeps more gets the others in ordinary memory

# Where a result lies in a batch's buffer: the offset, and the shape and dtype of all its rows.
_Places = dict[Slot, tuple[int, tuple[int, ...], np.dtype[Any]]]


def _default_workers() -> int:
    ranks = os.environ.get("LOCAL_WORLD_SIZE", "")
    share = len(os.sched_getaffinity(0)) // max(int(ranks) if ranks.isdecimal() else 1, 1)
    return min(max(share, 1), _MAX_DEFAULT_WORKERS)


class SampleTransform:
    def __init__(self, function: SampleFunction, workers: int | None, timeout: float) -> None:
        if not callable(function):
            raise Error(f"sample_transform must be a function of (sample, rng), not {function!r}")
        if library := library_of(function):
            raise Error(
                f"sample_transform is a function of (sample, rng), but this is {library}'s "
                f"{type(function).__name__}; write {sample_transform_example(library)}"
            )
        self.function = function
        self.timeout = timeout
        self._count = number("sample_workers", workers, least=1) or _default_workers()
        if self._count > _MAX_WORKERS:
            raise Error(f"sample_workers must be from 1 to {_MAX_WORKERS}, not {workers}")
        self._feeders: list[Feeder] = []
        # A row of each large result of the last batch. The next batch will probably have the same,
        # so its workers can write them straight to their places.
        self.usual: dict[Slot, tuple[tuple[int, ...], np.dtype[Any]]] = {}

    def open(self, schema: Schema) -> None:
        has_patches = "patch_grid" in schema.types and "patch_mask" not in schema.types
        if has_patches and schema.keys_of("images"):
            raise Error("sample_transform needs a row for each sample; give patchify a `pad_to`")
        self.schema = schema

    def ahead(self, batch_size: int) -> int:
        """How many batches must be under way to keep every worker busy."""
        return min(max(math.ceil(2 * self._count / batch_size), 2), _MAX_AHEAD)

    def new_workers(self, batch_size: int) -> Workers:
        return Workers(self._count, self.ahead(batch_size) + _HELD_BATCHES)

    def submit(self, job: Job, workers: Workers | None) -> None:
        """Without `workers`, the job gets its own."""
        if not workers:
            workers = job.own_workers = Workers(min(self._count, len(job.samples)), buffers=0)
        if not workers.feeders:
            generators = find_generators(self.function)
            workers.start(functools.partial(_serve, self.function, generators, self.schema))
            self._feeders = [*filter(Feeder.is_alive, self._feeders), *workers.feeders]
        job.start(workers)

    def close(self) -> None:
        """End the workers of every pass."""
        for feeder in self._feeders:
            feeder.stopping.put(None)
        for feeder in self._feeders:
            if feeder.is_alive():
                feeder.join()


@dataclass
class _Sample:
    values: Row
    key: tuple[int, ...]  # the seed, the epoch and the position
    name: str

    @staticmethod
    def of(samples: Samples, fields: Fields, address: str, row: int) -> _Sample:
        parts = address.split("-")
        seed, epoch, start = (int(part[1:]) for part in parts[:3])
        at = "-".join([*parts[:2], f"p{start + row}", "n1", *parts[4:]])
        path = fields["paths"][row] if "paths" in fields else ""
        name = f"{path or 'sample ' + str(fields['indices'][row])} at {at}"
        return _Sample(samples.row(row), (seed, epoch, start + row), name)


class Job:
    """One batch. The thread that collects its last chunk stacks it. Two threads may wait for it."""

    def __init__(self, transform: SampleTransform, fields: Fields, address: str) -> None:
        self._transform, self._address = transform, address
        self._batch: Samples | None = Samples(transform.schema, fields)
        self.samples = {
            row: _Sample.of(self._batch, fields, address, row)
            for row in np.flatnonzero(fields["valid"]).tolist()
        }
        self.own_workers: Workers | None = None
        self._lock = threading.Lock()  # for the feeding threads alone
        self._results: dict[int, Row] = {}
        self._placed: dict[Slot, NDArray[Any]] = {}
        self._names: dict[int, str] = {}
        self._sent: list[tuple[Mailbox, list[int]]] = []
        self._outcome: Row | BaseException | None = None
        self._signal: SimpleQueue[None] = SimpleQueue()

    def take_shapes_from(self, fields: Fields, address: str) -> None:
        """If no row is valid, the function's result for another batch's first gives the shapes."""
        self.samples = {0: _Sample.of(Samples(self._transform.schema, fields), fields, address, 0)}

    def start(self, workers: Workers) -> None:
        assert self._batch
        batch, samples, self.samples = self._batch, self.samples, {}
        self._stopping = workers.stopping
        self._names = {row: sample.name for row, sample in samples.items()}
        places: _Places = {}
        size = buffer = 0
        for slot, (shape, dtype) in self._transform.usual.items():
            places[slot] = size, (len(batch.valid), *shape), dtype
            size += aligned(len(batch.valid) * math.prod(shape) * dtype.itemsize)
        if places and (lease := workers.lease(size)):
            buffer, memory = lease
            self._placed = {slot: array_at(memory, *place) for slot, place in places.items()}
        step = min(math.ceil(len(samples) / (2 * workers.count)), _MAX_CHUNK_ROWS)
        items = list(samples.items())
        for first in range(0, len(items), step):
            part = dict(items[first : first + step])
            request = _Request(part, batch.listed, places if self._placed else {}, buffer, size)
            workers.submit(_Chunk(self, request))

    def note_sent(self, mailbox: Mailbox, sent: list[int]) -> None:
        self._sent.append((mailbox, sent))

    def collect(self, results: dict[int, Row]) -> None:
        with self._lock:
            self._results.update(results)
            if len(self._results) < len(self._names) or not self._batch:
                return
            samples, self._batch = self._batch, None  # the daemon gets its memory back soon
        try:
            batch = samples.stack(self._results, self._placed, self._names.__getitem__)
        except Exception as error:
            self.end(error)
            return
        self._transform.usual = {
            slot: (value.shape[1:], value.dtype)
            for slot, value in batch.items()
            if isinstance(value, np.ndarray) and value[0].nbytes >= LARGE_BYTES
        }
        self._placed, self._results, self._sent = {}, {}, []
        self.end(batch)

    def end(self, outcome: Row | BaseException) -> None:
        """After a failure the job keeps its buffer, since other workers may still write to it."""
        with self._lock:
            if self._outcome is None:
                self._outcome = outcome
        self._signal.put(None)
        self._signal.put(None)

    def is_done(self) -> bool:
        return self._outcome is not None

    def wait(self) -> Row:
        try:
            # Counted in turns, so that time spent suspended is not held against the function.
            waited = 0.0
            while self._outcome is None:
                if not self._stopping.empty():
                    raise Error("the loader is closed")
                if waited >= self._transform.timeout:
                    message = f"sample_transform took over {self._transform.timeout:g} s"
                    raise Error(f"{message} on {self._slowest()}", "timeout")
                with contextlib.suppress(Empty):
                    self._signal.get(timeout=POLL_SECONDS)
                waited += POLL_SECONDS
        finally:
            if self.own_workers:
                self.own_workers.stop()
        if isinstance(self._outcome, BaseException):
            raise self._outcome
        return self._outcome

    def result(self, convert: Converter) -> dict[Any, Any]:
        def converted(array: NDArray[Any]) -> Any:
            if array.dtype == rows.BFLOAT16:
                return convert(array.view(np.int16), "bfloat16")
            return convert(array, array.dtype.name) if array.dtype.kind in "biufc" else array

        return dict(rows.map_arrays(rows.nest(self.wait()), converted))

    def _slowest(self) -> str:
        for mailbox, sent in self._sent:
            if sent[0] not in self._results and mailbox.row in sent:
                return self._names[mailbox.row]
        return f"the batch {self._address}"


@dataclass
class _Request:
    samples: dict[int, _Sample]  # by row
    listed: set[Any]  # the keys whose rows are not stacked
    places: _Places
    buffer: int
    size: int


@dataclass
class _Failure:
    message: str
    exception: bytes | None  # pickled, if it can be

    def as_error(self) -> Error:
        error = Error(self.message)
        with contextlib.suppress(Exception):  # many exceptions cannot be made from their arguments
            error.__cause__ = pickle.loads(self.exception or b"")
        return error


class _Chunk:
    def __init__(self, job: Job, request: _Request) -> None:
        self._job, self._request = job, request
        self._mailbox: Mailbox | None = None

    def send(self, mailbox: Mailbox) -> None:
        self._mailbox, sent = mailbox, list(self._request.samples)
        mailbox.row = sent[0]
        mailbox.write(self._request)
        self._job.note_sent(mailbox, sent)

    def receive(self, mailbox: Mailbox) -> None:
        answer = mailbox.read(copy=True)
        if isinstance(answer, _Failure):
            self.fail(answer.as_error())
        else:
            self._job.collect(answer)

    def fail(self, error: BaseException) -> None:
        self._job.end(error)

    def describe(self) -> str:
        assert self._mailbox
        return self._request.samples[self._mailbox.row].name


# The rest runs in a worker.


def _serve(
    function: SampleFunction,
    generators: list[Any],
    schema: Schema,
    mailbox: Mailbox,
    buffers: list[SharedMemory],
) -> None:
    request: _Request = mailbox.read(copy=False)
    placed = {
        slot: array_at(buffers[request.buffer].at_least(request.size), *place)
        for slot, place in request.places.items()
    }
    results = {}
    try:
        for row, sample in request.samples.items():
            mailbox.row = row
            # The function may change its arrays, or keep them.
            values = {
                slot: value.copy() if isinstance(value, np.ndarray) else value
                for slot, value in sample.values.items()
            }
            returned = function(rows.nest(values), seed_all(generators, *sample.key))
            if not isinstance(returned, Mapping):
                kind = "None" if returned is None else f"a {type(returned).__name__}"
                message = f"sample_transform returned {kind} for {sample.name}"
                mailbox.write(_Failure(f"{message}; it must return the sample's dict", None))
                return
            result = results[row] = rows.flatten(returned, sample.values, request.listed)
            if counts := rows.uneven_objects(schema, result):
                message = f"sample_transform returned {counts} for {sample.name}"
                advice = "keep or drop each object in all of these, or leave some out of `fields`"
                mailbox.write(_Failure(f"{message}; {advice}", None))
                return
            follow_geometry(schema, result, sample.values)
            _place(result, placed, row)
        mailbox.write(results)
    except BaseException as error:
        mailbox.write(_describe_failure(error, request.samples[mailbox.row].name))


def _place(result: Row, placed: dict[Slot, NDArray[Any]], row: int) -> None:
    """Copy each array, as the function may use its memory again: to its place, if it fits there."""
    for slot, value in result.items():
        if not isinstance(value, np.ndarray):
            continue
        place = placed.get(slot)
        if place is not None and (place.shape[1:], place.dtype) == (value.shape, value.dtype):
            place[row], result[slot] = value, None
        else:
            result[slot] = value.copy()


def _describe_failure(error: BaseException, name: str) -> _Failure:
    frames = error.__traceback__ and error.__traceback__.tb_next  # from the function on
    lines = "".join(traceback.format_exception(type(error), error, frames)).rstrip()
    message = f"sample_transform raised {type(error).__name__} on {name}:\n{lines}"
    try:
        return _Failure(message, pickle.dumps(error))
    except Exception:
        return _Failure(message, None)
