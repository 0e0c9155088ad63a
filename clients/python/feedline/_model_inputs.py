"""A Loader's batches as the keyword arguments of a Hugging Face model, for its Trainer."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Mapping
from ctypes import byref, c_int64
from typing import Any

import numpy as np
import torch
from accelerate.utils import gather_object
from numpy.typing import NDArray

from feedline import _library as c
from feedline._loader import Loader
from feedline._output import fetch_valid_sample
from feedline._samples.rows import map_arrays

Inputs = dict[str, Any]


class StandIn(dict[str, Any]):
    """A real batch, for a rank that has no row in this step. It must count for nothing."""


def select_rows(value: Any, rows: NDArray[Any], count: int) -> Any:
    """Of every array or list within `value` that has `count` rows."""
    if isinstance(value, Mapping):
        return {key: select_rows(item, rows, count) for key, item in value.items()}
    if isinstance(value, tuple):
        return tuple(select_rows(item, rows, count) for item in value)
    if _length(value) != count:
        return value
    return [value[row] for row in rows] if isinstance(value, list) else value[rows]


def _length(value: Any) -> int | None:
    return len(value) if isinstance(value, list) or getattr(value, "ndim", 0) > 0 else None


class _Batches:
    """It has what Trainer uses of a DataLoader. `accepted` are the model's arguments, or None."""

    def __init__(
        self, loader: Loader, accepted: list[str] | None, batch_size: int, last_batch: str | None
    ) -> None:
        self.loader, self.batch_size, self._accepted = loader, batch_size, accepted
        self.dataset = range(loader.num_samples)
        self._connection = connection = loader._connection
        if loader._arguments["framework"] not in (None, "numpy", "torch"):
            raise c.Error("Trainer needs a Loader whose framework is 'torch' or 'numpy'")
        policy = last_batch.encode() if last_batch else connection.info().last_batch
        connection.call(c.loader_set_batching, connection.handle, batch_size, policy)

    def __len__(self) -> int:
        return len(self.loader)

    def rewind(self, seed: int) -> None:
        start = {"seed": seed, "epoch": 0, "position": 0, "ended": False}
        self.loader.load_state_dict(self.loader.state_dict() | start)

    def _as_inputs(self, batch: Any) -> Inputs:
        names = self.loader._output.field_names
        if not isinstance(batch, Mapping):
            if not isinstance(batch, tuple | list) or len(batch) != len(names):
                raise c.Error(
                    "Trainer needs the name of everything in a batch; make the loader's `fields` a "
                    "dict, such as {'pixel_values': 'images', 'labels': 'labels'}"
                )
            batch = dict(zip(names, batch, strict=True))
        inputs = dict(batch)
        if self.loader._arguments["framework"] != "torch" and not self.loader._arguments["style"]:
            inputs = map_arrays(inputs, torch.from_numpy)
        accepted = self._accepted or ()
        for ours, theirs in (("images", "pixel_values"), ("masks", "labels")):
            if ours in inputs and ours not in accepted and theirs not in inputs:
                inputs[theirs] = inputs.pop(ours)
        return {key: value for key, value in inputs.items() if not accepted or key in accepted}

    def _keep(self, batch: Any, keep: NDArray[np.bool_]) -> Inputs:
        """`keep` is for the rows of the batch that the loader last gave, and only valid ones."""
        if not keep.any():
            return self._stand_in()
        inputs = self._as_inputs(batch)
        lengths = set(map(_length, inputs.values())) - {None}
        if keep.all():
            return inputs
        if lengths == {int((valid := self.loader._output.rows[1]).sum())}:
            keep = keep[valid]  # a style or a transform has left out the others already
        elif lengths != {len(keep)}:
            raise c.Error(
                f"the batch {self.loader.address} has rows that must be left out, but its values "
                "do not all have one row for each sample; remove the dataset's bad samples, which "
                "`feedline check --files` lists"
            )
        return dict(select_rows(inputs, np.flatnonzero(keep), len(keep)))

    def _stand_in(self) -> StandIn:
        """Of one valid sample, since a model may make NaN of a blank row, and 0 * NaN is NaN."""
        output = self.loader._output
        batch = fetch_valid_sample(self._connection, str(self.loader.address))
        return StandIn(self._as_inputs(output.finish(output.start(batch))))


class TrainingBatches(_Batches):
    @property
    def world_size(self) -> int:
        len(self.loader)  # the first use fixes the rank and the world size
        return int(self._connection.info().world_size)

    def steps_left(self) -> int:
        steps = c_int64()
        self._connection.call_as_rank(c.loader_steps_left, self._connection.handle, byref(steps))
        return steps.value

    def set_epoch(self, epoch: int) -> None:
        self.loader.set_epoch(epoch)

    def __iter__(self) -> Iterator[Inputs]:
        """It must not read ahead, because the loader's state counts what it has given."""
        for batch in self.loader:
            yield self._keep(batch, self.loader._output.rows[1])


class EvaluationBatches(_Batches):
    """Gives each sample to one rank, once, even if it also replaces a bad one.

    `indices` are those of all ranks so far, in the order of their gathered rows. `rows` is how many
    of them this rank has in the current step.
    """

    rows = 0
    end_of_dataloader = False  # Accelerate reads these two of the DataLoader in use
    remainder = -1

    @contextlib.contextmanager
    def registered(self, gradient_state: Any) -> Iterator[None]:
        gradient_state._add_dataloader(self)
        try:
            yield
        finally:
            gradient_state._remove_dataloader(self)

    def __iter__(self) -> Iterator[Inputs]:
        self.indices: list[int] = []
        steps = self._steps()
        step = next(steps, None)
        while step:
            (inputs, self.rows), step = step, next(steps, None)
            self.end_of_dataloader = step is None
            yield inputs

    def _steps(self) -> Iterator[tuple[Inputs, int]]:
        seen = np.zeros(self.loader.num_samples, bool)
        self.loader.set_epoch(0)
        len(self.loader)  # the first use fixes the rank
        rank = self._connection.info().rank
        # Processes with one rank, such as those that share a model, all run the first one's rows.
        first = gather_object([rank]).index(rank)
        is_first = first == (torch.distributed.get_rank() if _is_distributed() else 0)
        for batch in self.loader:
            before = len(self.indices)
            delivered, valid = self.loader._output.rows
            own = np.where(valid, delivered, -1).tolist()
            keeps = [self._note_new(indices, seen) for indices in gather_object([own])]
            if len(self.indices) > before:
                yield self._keep(batch, keeps[first]), int(keeps[first].sum()) if is_first else 0

    def _note_new(self, indices: list[int], seen: NDArray[np.bool_]) -> NDArray[np.bool_]:
        keep = np.zeros(len(indices), bool)
        for row, index in enumerate(indices):
            if index >= 0 and not seen[index]:
                keep[row] = seen[index] = True
                self.indices.append(index)
        return keep


def _is_distributed() -> bool:
    return torch.distributed.is_available() and torch.distributed.is_initialized()
