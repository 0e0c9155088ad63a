"""The Loader: libfeedline's loader as a Python iterable."""

from __future__ import annotations

import ctypes
import json
import os
import weakref
from collections.abc import Iterator, Mapping, Sequence
from ctypes import byref, c_char_p, c_int64, c_void_p
from typing import Any

from feedline import _library as c
from feedline._arguments import PathLike, as_json, assignments, number, text, texts
from feedline._batch import FIELDS, Batch, converter
from feedline._connection import Connection

# How often a wait comes back to Python, which is when Ctrl-C can be raised.
_POLL_SECONDS = 0.1


class Loader:
    """Batches of a recipe, from a daemon of the loader's own or from running ones.

    Each pass over the loader is one epoch, and yields tuples of `fields`. An argument left as
    None is the recipe's, or is chosen. docs/python.md describes them all.
    """

    def __init__(
        self,
        recipe: PathLike | Mapping[str, Any],
        *,
        data: PathLike | None = None,
        overrides: Mapping[str, Any] | None = None,
        threads: int | None = None,
        memory: int | str | None = None,
        endpoint: str | Sequence[str] | None = None,
        keys: PathLike | None = None,
        batch_size: int | None = None,
        seed: int | None = None,
        last_batch: str | None = None,
        rank: int | None = None,
        world_size: int | None = None,
        prefetch: int | None = None,
        timeout: float = 300.0,
        fields: Sequence[str] = ("images", "labels"),
        framework: str = "numpy",
        to_device: object = None,
    ) -> None:
        if not timeout > 0:
            raise c.Error(f"timeout must be a positive number of seconds, not {timeout}")
        self._fields = (fields,) if isinstance(fields, str) else tuple(fields)
        for name in self._fields:
            if name not in FIELDS:
                raise c.Error(f"there is no field {name!r}; the choices are {', '.join(FIELDS)}")
        self._convert = converter(framework, to_device)
        options = c.LoaderOptions(
            struct_size=ctypes.sizeof(c.LoaderOptions),
            recipe=None if isinstance(recipe, Mapping) else text(recipe),
            recipe_text=text(as_json(recipe)) if isinstance(recipe, Mapping) else None,
            endpoints=texts([endpoint] if isinstance(endpoint, str) else endpoint),
            keys=text(keys),
            data=text(data),
            overrides=texts(assignments(overrides)),
            memory=None if memory is None else text(str(memory)),
            program=text(c.PROGRAM),
            threads=number("threads", threads, least=1),
            batch_size=number("batch_size", batch_size, least=1),
            seed=number("seed", seed, least=0),
            last_batch=text(last_batch),
            rank=number("rank", rank, least=0),
            world_size=number("world_size", world_size, least=1),
            prefetch=number("prefetch", prefetch, least=1),
            timeout=timeout,
            poll_interval=_POLL_SECONDS,
        )
        self._connection = Connection(options)
        weakref.finalize(self, self._connection.close)
        try:
            self._info()
        except BaseException:
            self.close()
            raise

    def __iter__(self) -> Iterator[tuple[Any, ...]]:
        return _Pass(self)

    def __len__(self) -> int:
        """The batches of a whole epoch, which is the same number on every rank."""
        steps = c_int64()
        self._connection.call_as_rank(c.loader_steps, self._connection.handle, byref(steps))
        return steps.value

    def __bool__(self) -> bool:
        return True  # without this, `if loader:` would take len() and so settle the rank

    def __enter__(self) -> Loader:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    @property
    def num_samples(self) -> int:
        """The samples in the dataset, over all ranks."""
        return int(self._info().samples)

    @property
    def batch_size(self) -> int:
        return int(self._info().batch_size)

    @property
    def seed(self) -> int:
        return int(self._info().seed)

    @property
    def epoch(self) -> int:
        """The epoch of the pass in progress, or else of the next one."""
        return int(self._info().epoch)

    @property
    def classes(self) -> list[str]:
        """The class names, by label."""
        with self._connection.lock:
            info = self._info()
            return [os.fsdecode(name) for name in info.classes[: info.class_count]]

    def set_epoch(self, epoch: int) -> None:
        """Choose the epoch of the next pass. That of a loaded state keeps its position."""
        connection = self._connection
        connection.call(c.loader_set_epoch, connection.handle, number("epoch", epoch, least=0))

    def state_dict(self) -> dict[str, Any]:
        """What all ranks have consumed. Any rank's state restores every rank."""
        return self._json(c.loader_save)

    def load_state_dict(self, state: Mapping[str, Any], *, strict: bool = True) -> None:
        """Make the next pass continue from `state`. `strict` refuses another dataset or recipe."""
        connection = self._connection
        connection.call(c.loader_restore, connection.handle, text(as_json(state)), strict)

    def stats(self) -> dict[str, Any]:
        """What the daemon has done so far."""
        return self._json(c.loader_stats)

    def close(self) -> None:
        """Disconnect, and stop the loader's own daemon. Batches stay valid."""
        self._connection.close()

    def _info(self) -> c.LoaderInfo:
        info = ctypes.POINTER(c.LoaderInfo)()
        with self._connection.lock:
            self._connection.call(c.loader_describe, self._connection.handle, byref(info))
            return c.LoaderInfo.from_buffer_copy(info.contents)

    def _json(self, function: Any) -> dict[str, Any]:
        result = c_char_p()
        with self._connection.lock:
            self._connection.call(function, self._connection.handle, byref(result))
            return dict(json.loads(result.value or b""))


class _Pass:
    """One epoch. Unlike a generator it survives an error, so next() can try the batch again."""

    def __init__(self, loader: Loader) -> None:
        self._loader = loader
        self._handle = c_void_p()
        self._end = c.pass_end  # the module may be gone when the interpreter ends

    def __del__(self) -> None:
        self._end(self._handle)

    def __iter__(self) -> _Pass:
        return self

    def __next__(self) -> tuple[Any, ...]:
        loader, connection = self._loader, self._loader._connection
        with connection.lock:
            if not self._handle:
                connection.call_as_rank(c.pass_begin, connection.handle, byref(self._handle))
        batch = Batch()
        if connection.call_as_rank(c.pass_next, self._handle, byref(batch.handle)) == c.END:
            raise StopIteration
        return tuple(batch.field(name, loader._convert) for name in loader._fields)
