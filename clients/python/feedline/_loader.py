"""The Loader: libfeedline's loader as a Python iterable. The logic is in C.

    Loader       the arguments, the properties and checkpoints
    Pass         one epoch, as an iterator
    Output       a batch's arrays, the transform, and the move to a device
    Connection   the lock around every call that uses libfeedline's loader

Each imports only those below it. Ctrl-C may be raised after any call, so every C object has a
Python owner before it is created, and no destructor runs Python code (see Finalized).
"""

from __future__ import annotations

import ctypes
import json
import operator
import os
import sys
from collections.abc import Iterator, Mapping, Sequence
from ctypes import byref, c_char_p, c_int64
from pathlib import Path
from types import SimpleNamespace
from typing import Any, SupportsIndex, overload

from feedline import _library as c
from feedline._arguments import PathLike, as_json, assignments, number, text, texts
from feedline._connection import Connection
from feedline._convert import as_recipe
from feedline._memory_table import MemoryTable, is_path
from feedline._output import Batch, Output
from feedline._pass import Pass
from feedline._transform import Function

# How often a wait comes back to Python, which is when Ctrl-C can be raised.
_POLL_SECONDS = 0.1


class _DefaultFields(tuple[str, ...]):
    """Tells `fields` that was left out from the same names given by the caller."""


_DEFAULT_FIELDS = _DefaultFields(("images", "labels"))
_ANNOTATED_FIELDS = ("images", "boxes", "box_labels")  # the default for a dataset that has them


class Loader:
    """Batches of a recipe, from a daemon of the loader's own or from running ones.

    Each pass over the loader is one epoch, and yields tuples of `fields`, or dicts if that is one.
    An argument left as None is the recipe's, or is chosen.
    docs/reference/python.md describes them all.
    """

    batch_sampler = None  # Lightning reads it of any validation loader that has a `sampler`

    def __init__(
        self,
        recipe: PathLike | Mapping[str, Any] | Any,
        *,
        data: Any = None,
        overrides: Mapping[str, Any] | None = None,
        threads: int | None = None,
        memory: int | str | None = None,
        shared: bool | None = None,
        endpoint: str | Sequence[str] | None = None,
        keys: PathLike | None = None,
        batch_size: int | None = None,
        seed: int | None = None,
        last_batch: str | None = None,
        rank: int | None = None,
        world_size: int | None = None,
        prefetch: int | None = None,
        timeout: float = 300.0,
        fields: Sequence[str] | Mapping[str, str] = _DEFAULT_FIELDS,
        framework: str = "numpy",
        to_device: object = None,
        transform: Function | None = None,
    ) -> None:
        recipe = as_recipe(recipe)
        # Any iterable will do, and the caller may change it later.
        if not isinstance(fields, (str, _DefaultFields)):
            fields = dict(fields) if isinstance(fields, Mapping) else tuple(fields)
        self._arguments = {name: value for name, value in locals().items() if name != "self"}
        for name in ("recipe", "overrides"):  # the caller may change these before a pickling
            if isinstance(self._arguments[name], Mapping):
                self._arguments[name] = json.loads(as_json(self._arguments[name]))
        if not timeout > 0:
            raise c.Error(f"timeout must be a positive number of seconds, not {timeout}")
        self._connection = Connection()
        self._output = Output(self._connection, fields, framework, to_device, transform, timeout)
        table = data if isinstance(data, MemoryTable) else None
        if not (table or data is None or is_path(data)):
            wanted = _recipe_text(recipe) + as_json(
                [assignments(overrides), self._output.field_names]
            )
            table = self._arguments["data"] = MemoryTable(data, wanted)
        is_default = isinstance(fields, _DefaultFields)
        options = c.LoaderOptions(
            struct_size=ctypes.sizeof(c.LoaderOptions),
            recipe=None if isinstance(recipe, Mapping) else text(recipe),
            recipe_text=text(as_json(recipe)) if isinstance(recipe, Mapping) else None,
            endpoints=texts([endpoint] if isinstance(endpoint, str) else endpoint),
            keys=text(keys),
            data=None if table else text(data),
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
            shared=-1 if shared is None else bool(shared),
            fields=texts(self._output.field_names),
            python=text(sys.executable or None),
            table_descriptor=table.file.fileno() if table else 0,
            annotated_fields=texts(_ANNOTATED_FIELDS if is_default else None),
        )
        self._connection.open(options)
        if is_default and "boxes" in self.schema:
            self._output.field_names = list(_ANNOTATED_FIELDS)
        self._output.read_schema()

    def __iter__(self) -> Iterator[Any]:
        return Pass(self, self._connection, self._output)

    def __len__(self) -> int:
        """The batches of a whole epoch, which is the same number on every rank."""
        steps = c_int64()
        self._connection.call_as_rank(c.loader_steps, self._connection.handle, byref(steps))
        return steps.value

    def __bool__(self) -> bool:
        return True  # without this, `if loader:` would take len() and so fix the rank too early

    def __reduce__(self) -> tuple[Any, ...]:
        """For a launcher that spawns: the copy connects afresh, and goes on from this state."""
        return reopen, (Loader, self._arguments, self.state_dict())

    def __enter__(self) -> Loader:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    @property
    def num_samples(self) -> int:
        """The samples in the dataset, over all ranks."""
        return int(self._connection.info().samples)

    @property
    def batch_size(self) -> int:
        return int(self._connection.info().batch_size)

    @property
    def seed(self) -> int:
        return int(self._connection.info().seed)

    @property
    def epoch(self) -> int:
        """The epoch of the pass in progress, or else of the next one."""
        return int(self._connection.info().epoch)

    @property
    def classes(self) -> list[str]:
        """The class names, by label."""
        with self._connection.lock:
            info = self._connection.info()
            return [os.fsdecode(name) for name in info.classes[: info.class_count]]

    @property
    def class_ids(self) -> list[int | str | None]:
        """By label, the id that the annotations give each class, or None if it has none."""
        with self._connection.lock:
            info = self._connection.info()
            if not info.class_ids:
                return [None] * int(info.class_count)
            read = os.fsdecode if info.has_text_class_ids else int
            return [read(text) if text else None for text in info.class_ids[: info.class_count]]

    @property
    def schema(self) -> dict[str, str]:
        """The type of each field that `fields` may name."""
        return self._connection.schema()

    @property
    def paths(self) -> Paths:
        """The file of each index that the `indices` field delivers."""
        return Paths(self, self._connection)

    @property
    def address(self) -> str | None:
        """The address of the batch that a pass last gave, for batch() and the command's --at."""
        return self._output.address

    @property
    def sampler(self) -> SimpleNamespace:
        """Frameworks look for set_epoch here, where a DataLoader has it."""
        return SimpleNamespace(set_epoch=self.set_epoch)

    def batch(self, address: str) -> Any:
        """Make the batch at an address again, as any rank got it. No pass moves."""
        if not isinstance(address, str):
            raise c.Error(f"an address is text such as loader.address gives, not {address!r}")
        batch, connection = Batch(), self._connection
        connection.call(c.loader_batch, connection.handle, text(address), byref(batch.handle))
        return self._output.finish(self._output.start(batch))

    def set_epoch(self, epoch: int) -> None:
        """Choose the epoch of the next pass. A loaded state's epoch keeps its position."""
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
        """Disconnect, and stop the loader's own daemon unless shared. Batches stay valid."""
        self._connection.close()

    def _json(self, function: Any) -> dict[str, Any]:
        result = c_char_p()
        with self._connection.lock:
            self._connection.call(function, self._connection.handle, byref(result))
            return dict(json.loads(result.value or b""))


class Paths(Sequence[str]):
    """The file of each index that a batch delivers, fetched from the daemon as it is looked up.

    A negative index is refused, as -1 marks padding.
    """

    def __init__(self, loader: Loader, connection: Connection) -> None:
        self._loader = loader  # kept alive, for the same reason as in Pass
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


def _recipe_text(recipe: PathLike | Mapping[str, Any]) -> str:
    """Empty for a built-in recipe, and for a file whose failure libfeedline will report."""
    if isinstance(recipe, Mapping):
        return as_json(recipe)
    if not (os.path.isfile(recipe) and os.access(recipe, os.R_OK)):
        return ""
    return Path(recipe).read_text("utf-8", errors="replace")


def reopen(kind: type[Loader], arguments: dict[str, Any], state: dict[str, Any]) -> Loader:
    loader = kind(**arguments)
    loader.load_state_dict(state)
    return loader
