"""A Trainer of Hugging Face's that takes Loaders. docs/reference/huggingface.md is the manual.

A Loader already divides its epochs among ranks and can start anywhere, so Accelerate never gets it.
Its state is saved in each checkpoint, and decides where a resumed run stands. Rows that are not
valid never reach the model. A rank that is left with no row still has to take part in the step, so
it gets a stand-in batch, whose loss and predictions count for nothing.
"""

from __future__ import annotations

import contextlib
import functools
import json
import math
import warnings
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from accelerate.utils import gather_object, send_to_device
from transformers.trainer_pt_utils import nested_concat

from feedline._library import Error
from feedline._loader import Loader
from feedline._model_inputs import EvaluationBatches, StandIn, TrainingBatches, select_rows

__all__ = ["Trainer"]

_STATE_FILE = "feedline_state.json"
_TRAINER_STATE_FILE = "trainer_state.json"  # the last that Trainer writes to a checkpoint

if not hasattr(transformers.Trainer, "get_resumed_dataloader"):
    raise ImportError(f"transformers {transformers.__version__} is too old; install 5.27 or later")


class Trainer(transformers.Trainer):  # type: ignore[misc]
    """transformers.Trainer, whose datasets may also be feedline.Loaders.

    After evaluate() or predict(), `sample_indices` has the index of the sample in each row.
    """

    sample_indices: Any = None
    _checkpoint: Path | None = None  # that this run resumes from
    _start = (0, 0)  # the epoch in which it starts, and the batches of it that are done
    _twin: tuple[Loader, Loader] | None = None  # a training loader, and its copy for evaluation

    # Training

    def train(self, resume_from_checkpoint: Any = None, *arguments: Any, **options: Any) -> Any:
        if isinstance(self.train_dataset, Loader) and resume_from_checkpoint is True:
            resume_from_checkpoint = _last_whole_checkpoint(self.args.output_dir)
        is_path = resume_from_checkpoint not in (None, False, True)
        self._checkpoint = Path(resume_from_checkpoint) if is_path else None
        named = (
            self.eval_dataset if isinstance(self.eval_dataset, dict) else {"": self.eval_dataset}
        )
        for dataset in named.values():
            if isinstance(dataset, Loader) and self.args.eval_strategy != "no":
                self._evaluation_batches(dataset)  # so that a disagreement shows before training
        return super().train(resume_from_checkpoint, *arguments, **options)

    def get_train_dataloader(self) -> Any:
        loader, args = self.train_dataset, self.args
        if not isinstance(loader, Loader):
            return super().get_train_dataloader()
        self._warn_of_collator()
        seed_name = "seed" if args.data_seed is None else "data_seed"
        seed = _agreed(loader, "seed", seed_name, getattr(args, seed_name))
        size = _agreed(loader, "batch_size", "per_device_train_batch_size", self._train_batch_size)
        last_batch = None
        if args.dataloader_drop_last:
            last_batch = _agreed(loader, "last_batch", "dataloader_drop_last", "drop")
        batches = TrainingBatches(loader, self._model_arguments(), size, last_batch)
        batches.rewind(seed)
        ranks = self.get_total_train_batch_size(args) // size // args.gradient_accumulation_steps
        if batches.world_size != ranks:
            raise Error(
                f"the loader divides each step among {batches.world_size} ranks, but the Trainer "
                f"among {ranks}; leave out the loader's rank and world_size or, if processes share "
                "one model, give those processes the same rank"
            )
        return batches

    def set_initial_training_values(self, args: Any, dataloader: Any) -> Any:
        """Trainer finds its place from the step count, which is wrong if a step's size changed."""
        values = super().set_initial_training_values(args, dataloader)
        if not (isinstance(dataloader, TrainingBatches) and self._checkpoint):
            self._start = (0, 0)
            return values
        epochs, updates, *unchanged, max_steps = values
        steps_taken = json.loads((self._checkpoint / _TRAINER_STATE_FILE).read_text())[
            "global_step"
        ]
        if args.ignore_data_skip:
            self._start = (steps_taken // updates, 0)
            return values
        epoch, left = self._restore(dataloader)
        accumulation = args.gradient_accumulation_steps
        updates_left = math.ceil(left / accumulation)
        # Trainer's windows of accumulation start at multiples of their size.
        self._start = epoch, (len(dataloader) - left) // accumulation * accumulation
        if args.max_steps > 0:
            epochs = epoch + 1 + math.ceil(max(max_steps - steps_taken - updates_left, 0) / updates)
        else:
            max_steps = steps_taken + max(max_steps - (epoch + 1) * updates + updates_left, 0)
        return (epochs if steps_taken < max_steps else epoch, updates, *unchanged, max_steps)

    def _restore(self, batches: TrainingBatches) -> tuple[int, int]:
        """Return the epoch, and the batches that are left of it."""
        assert self._checkpoint
        loader, path = batches.loader, self._checkpoint / _STATE_FILE
        way_out = "to start its epoch again, set ignore_data_skip=True"
        try:
            state = json.loads(path.read_text())
        except (OSError, ValueError) as error:
            raise Error(f"{self._checkpoint} has no loader's state ({error}); {way_out}") from None
        seed = loader.seed
        try:
            loader.load_state_dict(state)
        except Error as error:
            cause = str(error).partition("; to resume anyway")[0]
            raise Error(f"{path}: {cause}; {way_out}", error.status) from None
        if loader.seed != seed:
            raise Error(
                f"{self._checkpoint} was saved with the seed {loader.seed}, but TrainingArguments "
                f"give {seed}; set data_seed={loader.seed} or, {way_out}",
                "mismatch",
            )
        if batches.steps_left() == 0:
            loader.set_epoch(loader.epoch + 1)
        return loader.epoch, batches.steps_left()

    def _init_training_state(self, *arguments: Any, **options: Any) -> Any:
        start = super()._init_training_state(*arguments, **options)
        return self._start if isinstance(self.train_dataset, Loader) else start

    def get_resumed_dataloader(self, dataloader: Any, num_batches: int) -> Any:
        if isinstance(dataloader, TrainingBatches):
            return dataloader
        return super().get_resumed_dataloader(dataloader, num_batches)

    def _save_checkpoint(self, model: Any, trial: Any, *arguments: Any, **options: Any) -> None:
        if isinstance(self.train_dataset, Loader) and self.args.should_save:
            state = self.train_dataset.state_dict()
            state["ended"] |= self.control.should_epoch_stop
            folder = Path(self._get_output_dir(trial=trial), f"checkpoint-{self.state.global_step}")
            folder.mkdir(parents=True, exist_ok=True)
            (folder / _STATE_FILE).write_text(json.dumps(state))
        # save_pretrained gives some models' weights their older names, such as a ViT's. Trainer
        # does not translate those back, and would resume with these weights as they began.
        saved, replacements = (
            self.accelerator.unwrap_model(self.model, keep_torch_compile=False),
            {},
        )
        if isinstance(saved, transformers.PreTrainedModel):
            save = functools.partial(saved.save_pretrained, save_original_format=False)
            replacements["save_pretrained"] = save
        with _replaced(saved, **replacements):
            super()._save_checkpoint(model, trial, *arguments, **options)

    def training_step(self, model: Any, inputs: Any, *arguments: Any, **options: Any) -> Any:
        if not isinstance(inputs, StandIn):
            return super().training_step(model, inputs, *arguments, **options)
        compute_loss = self.compute_loss  # which a subclass may have replaced
        with _replaced(self, compute_loss=lambda *a, **o: 0 * compute_loss(*a, **o)):
            return super().training_step(model, inputs, *arguments, **options)

    def _get_num_items_in_batch(self, batch_samples: list[Any], device: Any) -> Any:
        counted = [
            {**batch, "labels": torch.full_like(batch["labels"], -100)}
            if isinstance(batch, StandIn)
            and torch.is_tensor(batch.get("labels"))
            and self.model.training
            else batch
            for batch in batch_samples
        ]
        return super()._get_num_items_in_batch(counted, device)

    # Evaluation and prediction

    def get_eval_dataloader(self, eval_dataset: Any = None) -> Any:
        dataset = self.eval_dataset if eval_dataset is None else eval_dataset
        if isinstance(dataset, str):
            dataset = self.eval_dataset[dataset]
        if isinstance(dataset, Loader):
            return self._evaluation_batches(dataset)
        return super().get_eval_dataloader(eval_dataset)

    def get_test_dataloader(self, test_dataset: Any) -> Any:
        if isinstance(test_dataset, Loader):
            return self._evaluation_batches(test_dataset)
        return super().get_test_dataloader(test_dataset)

    def _evaluation_batches(self, loader: Loader) -> EvaluationBatches:
        self._warn_of_collator()
        size = self.args.eval_batch_size
        if loader is self.train_dataset:  # whose place in the epoch must not be disturbed
            if not self._twin or self._twin[0] is not loader:
                self._twin = loader, Loader(**loader._arguments)
            loader = self._twin[1]
        else:
            _agreed(loader, "batch_size", "per_device_eval_batch_size", size)
        batches = EvaluationBatches(loader, self._model_arguments(), size, "partial")
        batches.rewind(loader.seed)
        return batches

    def evaluation_loop(self, dataloader: Any, *arguments: Any, **options: Any) -> Any:
        if not isinstance(dataloader, EvaluationBatches):
            return super().evaluation_loop(dataloader, *arguments, **options)
        with (
            dataloader.registered(self.accelerator.gradient_state),
            _replaced(self, gather_function=lambda value: self._gather(value, dataloader)),
            # It takes every rank's lists to be equally long. _gather pads instead.
            _replaced(self.accelerator, pad_across_processes=lambda value, **_: value),
            # Each rank's loss is the mean of its own rows, and is then weighted by their number.
            _replaced(self.args, average_tokens_across_devices=False),
        ):
            output = super().evaluation_loop(dataloader, *arguments, **options)
        indices = np.array(dataloader.indices, np.int64)
        if (lost := dataloader.loader.num_samples - len(indices)) > 0:
            warnings.warn(
                f"{lost} of {dataloader.loader.num_samples} samples are bad or not in the epoch, "
                "and were left out; trainer.sample_indices says which sample each row is",
                stacklevel=3,
            )
        output = output._replace(num_samples=len(indices))
        if self.args.eval_do_concat_batches:  # into the dataset's order, even if it is shuffled
            order = np.argsort(indices)
            indices = indices[order]
            output = output._replace(
                predictions=select_rows(output.predictions, order, len(order)),
                label_ids=select_rows(output.label_ids, order, len(order)),
            )
        self.sample_indices = indices
        return output

    def _gather(self, value: Any, batches: EvaluationBatches) -> Any:
        """Unlike Accelerate's, it lets the ranks have different numbers of rows."""
        is_loss = torch.is_tensor(value) and value.shape == (self.args.eval_batch_size,)
        if is_loss:  # which Trainer has repeated for a whole batch
            value = value[: batches.rows]
        if self.args.world_size == 1:
            return value
        parts = gather_object([send_to_device(value, "cpu")] if batches.rows else [])
        return send_to_device(_joined(parts), self.args.device)

    # Both

    def _model_arguments(self) -> list[str] | None:
        """The keys that a batch keeps, or None for all."""
        self._set_signature_columns_if_needed()
        return list(self._signature_columns) if self.args.remove_unused_columns else None

    def _warn_of_collator(self) -> None:
        collator = self.data_collator
        stock = transformers.DefaultDataCollator | transformers.DataCollatorWithPadding
        if collator is not transformers.default_data_collator and not isinstance(collator, stock):
            warnings.warn(
                "a Loader's batches do not pass through data_collator; give that work to the "
                "loader's `transform` or `sample_transform`",
                stacklevel=2,
            )


def _agreed(loader: Loader, ours: str, theirs: str, value: Any) -> Any:
    """The Trainer's value replaces a recipe's, but not one that the Loader was given."""
    given = loader._arguments[ours]
    if given is not None and given != value:
        raise Error(
            f"the Loader has {ours}={given!r}, but the {theirs} of TrainingArguments makes it "
            f"{value!r}; make them agree, or leave out the Loader's",
            "mismatch",
        )
    return value


def _last_whole_checkpoint(folder: str) -> str:
    """A run that was killed while it saved leaves a part of one."""
    steps = (path.name.removeprefix("checkpoint-") for path in Path(folder).glob("checkpoint-*"))
    for step in sorted(filter(str.isdecimal, steps), key=int, reverse=True):
        checkpoint = Path(folder, f"checkpoint-{step}")
        with contextlib.suppress(OSError, ValueError):
            json.loads((checkpoint / _TRAINER_STATE_FILE).read_text())
            return str(checkpoint)
    raise ValueError(f"No valid checkpoint found in output directory ({folder})")  # as Trainer does


def _joined(parts: list[Any]) -> Any:
    """The ranks' rows, one after another. A list has an item for each row, and a tuple has not."""
    first = parts[0]
    if isinstance(first, Mapping):
        return {key: _joined([part[key] for part in parts]) for key in first}
    if isinstance(first, tuple):
        return tuple(_joined(list(each)) for each in zip(*parts, strict=True))
    if isinstance(first, list):
        return [item for part in parts for item in part]
    if not torch.is_tensor(first):
        return first
    joined = first if first.ndim else first[None]
    for part in parts[1:]:
        joined = nested_concat(joined, part)  # which pads the second axis with -100
    return joined


@contextlib.contextmanager
def _replaced(owner: Any, **attributes: Any) -> Iterator[None]:
    before = {name: vars(owner)[name] for name in attributes if name in vars(owner)}
    vars(owner).update(attributes)
    try:
        yield
    finally:
        for name in attributes:
            del vars(owner)[name]
        vars(owner).update(before)
