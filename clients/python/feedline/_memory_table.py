"""Datasets that are Python objects: lists, ImageFolder, DataFrames and Hugging Face's Dataset.

Each is written once to a column file in memory, which every daemon of the loader reads.
"""

from __future__ import annotations

import ctypes
import numbers
import os
import sys
import warnings
from collections.abc import Collection, Iterable, Mapping, Sequence, Set
from typing import Any, BinaryIO

import numpy as np

from feedline._arguments import as_json
from feedline._column_file import Cells, Column, Integers, Writer
from feedline._library import Error, Finalized, need_pyarrow

_KINDS = (
    "a path, a list of paths or of (path, label) pairs, an ImageFolder, a pandas, Polars or Arrow "
    "table, or a Hugging Face Dataset"
)


def is_path(value: object) -> bool:
    return isinstance(value, str | bytes | os.PathLike)


class MemoryTable(Finalized):
    """A snapshot, so that changing the object later changes neither the loader nor its copies."""

    def __init__(self, data: object, wanted: Collection[str]) -> None:
        self.file = _create_file()
        super().__init__(self.file.close)
        self._data = data  # Hugging Face deletes a Dataset's temporary files with it
        writer = Writer(self.file)
        _write(writer, data, None, wanted)
        writer.finish()

    def __getstate__(self) -> bytes:
        self.file.seek(0)
        return self.file.read()

    def __setstate__(self, content: bytes) -> None:
        self.file = _create_file()
        super().__init__(self.file.close)
        self.file.write(content)
        self.file.flush()


def _create_file() -> BinaryIO:
    # Not os.memfd_create, which conda's Python lacks.
    descriptor = ctypes.CDLL(None, use_errno=True).memfd_create(b"feedline-table", 1)
    if descriptor < 0:
        raise Error(f"cannot keep the data in memory: {os.strerror(ctypes.get_errno())}", "io")
    return open(descriptor, "w+b")


def _is_instance(data: object, module: str, name: str) -> bool:
    """Imports nothing, since an object's own library is loaded already."""
    return isinstance(data, getattr(sys.modules.get(module), name, ()))


def _write(writer: Writer, data: Any, rows: Integers | None, wanted: Collection[str]) -> None:
    """`rows` picks some of the samples."""
    if _is_instance(data, "torch.utils.data", "Subset"):
        _write(writer, data.dataset, _pick(np.asarray(data.indices, np.int64), rows), wanted)
    elif _is_instance(data, "torchvision.datasets", "DatasetFolder"):
        _write_samples(writer, data.samples, rows, _folder_classes(data))
    elif _is_instance(data, "datasets", "Dataset"):
        _write_dataset(writer, data, rows, wanted)
    elif _is_instance(data, "datasets", "DatasetDict"):
        splits = ", ".join(map(repr, data))
        raise Error(f"data is a DatasetDict; give one of its splits, which are {splits}")
    elif _is_instance(data, "pandas", "DataFrame"):
        _write_frame(writer, data, rows, wanted)
    elif _is_instance(data, "polars", "DataFrame"):
        need_pyarrow("a Polars DataFrame")
        _write_table(writer, data.to_arrow(), rows, wanted)
    elif _is_instance(data, "pyarrow", "Table") or _is_instance(data, "pyarrow", "RecordBatch"):
        _write_table(writer, sys.modules["pyarrow"].table(data), rows, wanted)
    elif _is_instance(data, "datasets", "IterableDataset"):
        raise Error("data is a stream, which cannot be read at random; load it without streaming")
    elif isinstance(data, Set):
        raise Error("data is a set, whose order differs between processes; give sorted(data)")
    elif isinstance(data, Iterable) and not isinstance(data, Mapping):
        _write_samples(writer, data.tolist() if hasattr(data, "tolist") else list(data), rows, [])
    else:
        raise Error(f"data must be {_KINDS}, not {type(data).__name__}")


def _pick(values: Integers, rows: Integers | None) -> Integers:
    return values if rows is None else values[rows]


def _warn_of_transform(kind: str) -> None:
    warnings.warn(f"the {kind}'s transform is not applied; the recipe's stages are", stacklevel=2)


# Lists


def _folder_classes(folder: Any) -> list[str]:
    plain = sys.modules["torchvision.datasets"].DatasetFolder
    if folder.target_transform or type(folder).__getitem__ is not plain.__getitem__:
        raise Error(
            "the ImageFolder has a target_transform or a __getitem__ of its own, so its labels may "
            "not be those of its `samples`; give a list of (path, label) pairs"
        )
    if folder.transform:
        _warn_of_transform("ImageFolder")
    names = {label: name for name, label in folder.class_to_idx.items()}
    is_numbered = sorted(names) == list(range(len(folder.class_to_idx)))
    return [str(names[label]) for label in sorted(names)] if is_numbered else []


def _label_type(label: Any) -> str:
    if isinstance(label, list | tuple):
        types = set(map(_label_type, label)) - {"null"}
        return f"{_common_type(types)}s" if types else "null"
    for kind, name in ((numbers.Integral, "integer"), (numbers.Real, "real"), (str, "text")):
        if isinstance(label, kind):
            return name
    if label is None:
        return "null"
    raise Error(f"a label is a number, a name or a list of them, not {type(label).__name__}")


def _common_type(types: set[str]) -> str:
    for narrow, wide in (("integer", "real"), ("integers", "reals")):
        if types == {narrow, wide}:
            return wide
    if len(types) > 1:
        raise Error(f"the labels are of several types: {', '.join(sorted(types))}")
    return next(iter(types), "null")


def _label_text(label: Any) -> bytes | None:
    if isinstance(label, list | tuple):
        return as_json([+item if isinstance(item, bool) else item for item in label]).encode()
    return None if label is None else os.fsencode(label if isinstance(label, str) else str(+label))


def _write_samples(
    writer: Writer, samples: Sequence[Any], rows: Integers | None, classes: list[str]
) -> None:
    samples = samples if rows is None else [samples[row] for row in rows]
    has_labels = bool(samples) and not is_path(samples[0])
    for number, sample in enumerate(samples):
        is_pair = isinstance(sample, list | tuple) and len(sample) == 2 and is_path(sample[0])
        if not (is_pair if has_labels else is_path(sample)):
            raise Error(
                f"item {number} of data is {sample!r:.80}, but the items must all be paths, or all "
                "be (path, label) pairs"
            )
    paths = [sample[0] for sample in samples] if has_labels else samples
    writer.columns = [Column("image", "text")]
    cells = [Cells.of(list(map(os.fsencode, paths)))]
    if has_labels:
        labels = [label.tolist() if hasattr(label, "tolist") else label for _, label in samples]
        kind = _common_type(set(map(_label_type, labels)) - {"null"})
        writer.columns.append(Column("label", kind, classes))
        cells.append(Cells.of(list(map(_label_text, labels))))
    writer.add_batch(len(samples), cells)


# Tables


def _write_table(
    writer: Writer,
    table: Any,
    rows: Integers | None,
    wanted: Collection[str],
    classes: Mapping[str, list[str]] | None = None,
) -> None:
    from feedline._arrow_columns import cells, describe, set_aside_if_large

    columns, batch = describe(table.schema), []
    for column, values in zip(columns, table.columns, strict=True):
        column.classes = (classes or {}).get(column.name, column.classes)
        set_aside_if_large(column, values.nbytes, table.num_rows, wanted)
        batch.append(cells(writer, column, values.chunks, rows))
    batch += [Cells()] * len(writer.columns)
    writer.columns = columns + writer.columns
    writer.add_batch(table.num_rows if rows is None else len(rows), batch)


def _write_dataset(
    writer: Writer, dataset: Any, rows: Integers | None, wanted: Collection[str]
) -> None:
    if dataset.format["type"] == "custom":
        _warn_of_transform("Dataset")
    # select, filter and shuffle leave the table as it is, and no public method gives their result.
    if dataset._indices is not None:
        rows = _pick(dataset._indices.column(0).to_numpy().astype(np.int64), rows)
    table = dataset.data.table.replace_schema_metadata(dataset.features.arrow_schema.metadata)
    _write_table(writer, table, rows, wanted)


def _write_frame(
    writer: Writer, frame: Any, rows: Integers | None, wanted: Collection[str]
) -> None:
    """Column by column, so that one of arbitrary objects does not cost the others."""
    need_pyarrow("a pandas DataFrame")
    import pyarrow as pa

    if any(name is not None and name not in frame for name in frame.index.names):
        frame = frame.reset_index()
    names, arrays, classes = [], [], {}
    for name, series in frame.items():
        if series.dtype == "category" and all(isinstance(c, str) for c in series.cat.categories):
            # Unlike the names that occur, the categories are the same in every part of a frame.
            classes[str(name)] = list(series.cat.categories)
        if series.dtype == object:
            series = series.map(lambda v: os.fspath(v) if isinstance(v, os.PathLike) else v)
        try:
            arrays.append(pa.array(series, from_pandas=True))
            names.append(str(name))
        except (pa.ArrowException, OverflowError) as error:
            writer.columns.append(Column(str(name), "null", omission=f"pyarrow says: {error}"))
    _write_table(writer, pa.table(arrays, names), rows, wanted, classes)
