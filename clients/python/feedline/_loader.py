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
import functools
import json
import os
import sys
import weakref
from collections.abc import Iterator, Mapping, Sequence
from ctypes import byref, c_char_p, c_int64
from pathlib import Path
from types import SimpleNamespace
from typing import Any, NoReturn

from numpy.typing import NDArray

from feedline import _library as c
from feedline._arguments import PathLike, as_json, assignments, number, text, texts
from feedline._connection import Connection
from feedline._convert import as_recipe
from feedline._dataloader import refuse_arguments
from feedline._dataset import DatasetOfLoader, Paths, fetch_labels
from feedline._memory_table import MemoryTable, is_path
from feedline._notebook import Sheet, describe, draw_sheet
from feedline._output import Output, fetch
from feedline._pass import Pass
from feedline._results import UnfitClassIds
from feedline._samples.transform import EXTRA_FIELDS, SampleFunction, SampleTransform
from feedline._styles import choose_style
from feedline._transform import Function

# How often a wait comes back to Python, which is when Ctrl-C can be raised.
_POLL_SECONDS = 0.1


class _DefaultFields(tuple[str, ...]):
    """Tells `fields` that was left out from the same names given by the caller."""


class _DefaultFramework(str):
    """Likewise for `framework`."""

    __slots__ = ()


_DEFAULT_FRAMEWORK = _DefaultFramework("numpy")
_DEFAULT_FIELDS = _DefaultFields(("images", "labels"))
_ANNOTATED_FIELDS = ("images", "boxes", "box_labels")  # the default for a dataset that has them


class Loader:
    """Loads augmented batches, like PyTorch's DataLoader.

    A background process, the daemon, makes the batches. The loader starts its own unless you pass
    `endpoint`. Each `for` loop over the loader is one epoch. An argument that you leave out comes
    from the recipe, or is chosen automatically.

        loader = feedline.Loader("imagenet-train", data="photos", framework="torch")
        for images, labels in loader:
            ...

    What to load:
        recipe: A preset's name (`feedline presets` lists them), a YAML file, a dict, or a
            transform of torchvision, timm, Hugging Face or Albumentations, which
            feedline.recipe_from converts. With `endpoint`, the name of a recipe on that daemon.
        data: A folder, an annotation file, a table, shards or a URL; or a list of paths or of
            (path, label) pairs, a DataFrame, an Arrow table or a Hugging Face Dataset.
        overrides: Changes to the recipe, such as {"sampler.shuffle": False, "flip.p": 0}.
        batch_size: The batch size of each rank.
        seed: The seed for shuffling and augmentation.
        last_batch: What to do with an incomplete last batch: "drop", "partial" or "pad".

    What the loop gets:
        fields: Which of the fields in `schema` each batch holds. A sequence gives tuples,
            and a dict such as {"pixel_values": "images"} gives dicts. By default images and
            labels, or for an annotated dataset images, boxes and box_labels.
        style: "torchvision", "huggingface" or "ultralytics" gives detection batches in the form
            that that library's models take.
        framework: The type of the arrays: "numpy" (the default), "torch", "jax" or "paddle".
        to_device: A device to put every field on, such as "cuda". If the recipe has
            `device: trainer`, that GPU also decodes and augments the images.
        sample_transform: fn(sample, rng) runs on each sample, which is a dict of its fields. It
            runs in worker processes, before the samples are stacked.
        sample_workers: How many processes run `sample_transform`.
        transform: fn(batch, rng) runs on each batch in a background thread, like a collate_fn.

    Where the work is done:
        threads: The number of worker threads in the loader's own daemon; by default one per core.
        memory: That daemon's memory budget, such as "8G"; by default a quarter of the RAM.
        shared: Whether the ranks of a host share that daemon, as they do by default.
        endpoint: One or more daemons of `feedline serve` to use instead, such as "local" or
            "tcp://HOST:PORT".
        keys: The folder from `feedline keygen`, if those daemons have keys.
        rank: This process's rank. It is detected from the launcher or the process group, unless
            you give it together with `world_size`.
        world_size: The number of processes that divide each epoch.
        prefetch: How many batches to request in advance, at most 64.
        timeout: The longest that any call may wait, in seconds.

    Passing a DataLoader argument, such as num_workers, raises an error that names its equivalent.
    """

    batch_sampler = None  # Lightning reads it of any validation loader that has a `sampler`
    dataset = DatasetOfLoader()
    _latest_pass: weakref.ref[Pass] | None = None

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
        framework: str = _DEFAULT_FRAMEWORK,
        to_device: object = None,
        transform: Function | None = None,
        sample_transform: SampleFunction | None = None,
        sample_workers: int | None = None,
        style: str | None = None,
        **unknown: NoReturn,
    ) -> None:
        recipe = as_recipe(recipe)
        # Any iterable will do, and the caller may change it later.
        if not isinstance(fields, (str, _DefaultFields)):
            fields = dict(fields) if isinstance(fields, Mapping) else tuple(fields)
        self._arguments = {name: value for name, value in locals().items() if name != "self"}
        refuse_arguments(self._arguments.pop("unknown"), self._arguments)
        for name in ("recipe", "overrides"):  # the caller may change these before a pickling
            if isinstance(self._arguments[name], Mapping):
                self._arguments[name] = json.loads(as_json(self._arguments[name]))
        if not timeout > 0:
            raise c.Error(f"timeout must be a positive number of seconds, not {timeout}")
        self._connection = Connection()
        styled = None
        if style is not None:
            given = None if isinstance(fields, _DefaultFields) else fields
            asked = None if isinstance(framework, _DefaultFramework) else framework
            styled = choose_style(style, given, asked)
            fields, framework = styled.required, "torch"
        samples = None
        if sample_transform is not None:
            samples = SampleTransform(sample_transform, sample_workers, timeout)
        elif sample_workers is not None:
            raise c.Error("sample_workers is for a sample_transform; the daemon's are `threads`")
        self._output = Output(
            self._connection, fields, framework, to_device, transform, timeout, samples
        )
        optional = [*(styled.optional if styled else ()), *(EXTRA_FIELDS if samples else ())]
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
            optional_fields=texts(optional or None),
            own_sizes=samples is not None,
        )
        self._connection.open(options)
        if is_default and "boxes" in self.schema:
            self._output.field_names = list(_ANNOTATED_FIELDS)
        self._added_classes = self._output.use_style(styled) if styled else []
        self._output.read_schema()

    def __iter__(self) -> Iterator[Any]:
        batches = Pass(self, self._connection, self._output)
        self._latest_pass = weakref.ref(batches)
        return batches

    def __repr__(self) -> str:
        if not hasattr(self, "_output"):  # a debugger asks while the constructor runs
            return super().__repr__()
        about = describe(self._arguments, self._connection, self._output.field_names)
        return f"<feedline.Loader {about}>"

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
            names = info.classes[: info.class_count]
            return [*self._added_classes, *map(os.fsdecode, names)]

    @property
    def class_ids(self) -> list[int | str | None]:
        """By label, the id that the annotations give each class, or None if it has none."""
        with self._connection.lock:
            info = self._connection.info()
            read = os.fsdecode if info.has_text_class_ids else int
            count = info.class_count
            given = info.class_ids[:count] if info.class_ids else [b""] * count
            ids: list[int | str | None] = [None] * len(self._added_classes)
            ids += [read(text) if text else None for text in given]
            mismatch = info.coordinate_mismatch
        return UnfitClassIds(ids, mismatch.decode()) if mismatch else ids

    @property
    def schema(self) -> dict[str, str]:
        """The type of each field that `fields` may name."""
        return self._connection.schema()

    @property
    def paths(self) -> Paths:
        """The file of each index that the `indices` field delivers."""
        return Paths(self, self._connection)

    @functools.cached_property
    def labels(self) -> NDArray[Any]:
        """The label of every sample, by index, or -1 if it has none. No image is read."""
        return fetch_labels(self._connection)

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
        self._output.choose_gpu()
        return self._output.finish(self._output.start(fetch(self._connection, address)))

    def peek(self) -> Any:
        """The next batch of the pass in progress, or else the first of the next. No pass moves."""
        return self.batch(self._next_address())

    def preview(
        self,
        address: str | None = None,
        *,
        count: int | None = None,
        draws: int | None = None,
        size: int | None = None,
        view: int | None = None,
        captions: Sequence[str] | None = None,
        bands: Sequence[int] | None = None,
        file: PathLike | None = None,
    ) -> Sheet:
        """Draw the contact sheet of `feedline preview`, which a notebook shows. No pass moves.

        It needs a daemon of the loader's own, and so refuses a loader with an `endpoint`.

        address: The batch to show, as `loader.address` named it; by default that of peek().
        count: How many samples; by default 12, or 4 with `draws`, or the batch of `address`.
        draws: Gives each sample a row, as it comes in that many epochs.
        size: The longest side that an image shows at, in pixels.
        view: Which of the recipe's views to show.
        captions: The fields of text to show; by default the captions.
        bands: The channels to show as red, green and blue, or one as gray.
        file: A .png or .jpg file to save the sheet in as well.
        """
        if count is None and address is None:
            count = 4 if draws and draws > 1 else 12
        flags = {"count": count, "draws": draws, "size": size, "view": view}
        names = captions if captions is None or isinstance(captions, str) else ",".join(captions)
        shown = None if bands is None else ",".join(map(str, bands))
        return draw_sheet(
            self._connection,
            {**flags, "at": address or self._next_address(), "captions": names, "bands": shown},
            file,
            any(self._arguments.get(name) for name in ("transform", "sample_transform")),
        )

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
        """What the daemon, and with `device: trainer` this process's GPU, have done so far."""
        return self._json(c.loader_stats)

    def close(self) -> None:
        """Disconnect, and stop the loader's own daemon unless shared. Batches stay valid."""
        self._output.close()

    def _next_address(self) -> str:
        batches = self._latest_pass() if self._latest_pass else None
        return self._connection.next_address(batches.handle if batches else None)

    def _json(self, function: Any) -> dict[str, Any]:
        result = c_char_p()
        with self._connection.lock:
            self._connection.call(function, self._connection.handle, byref(result))
            return dict(json.loads(result.value or b""))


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
