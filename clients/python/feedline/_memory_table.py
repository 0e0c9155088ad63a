"""Datasets that are Python objects: lists, ImageFolder, DataFrames and Hugging Face's Dataset.

Each is written once to a column file in memory, which every daemon of the loader reads.
"""

from __future__ import annotations

import math
import numbers
import os
import re
import sys
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence, Set
from typing import Any, BinaryIO

import numpy as np

from feedline._arguments import as_json
from feedline._column_file import Cells, Column, Integers, Writer
from feedline._library import Error, Finalized, memory_file, need_pyarrow

_KINDS = (
    "a path, a list of paths or of (path, label) pairs, an ImageFolder, a pandas, Polars or Arrow "
    "table, or a Hugging Face Dataset"
)


def is_path(value: object) -> bool:
    return isinstance(value, str | bytes | os.PathLike)


class MemoryTable(Finalized):
    """A snapshot, so that changing the object later changes neither the loader nor its copies."""

    def __init__(self, data: object, wanted: str) -> None:
        """A large column is left out unless its name occurs in the text `wanted`."""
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
    return open(memory_file("feedline-table"), "w+b")


def _is_instance(data: object, module: str, *names: str) -> bool:
    """Imports nothing, since an object's own library is loaded already."""
    return any(isinstance(data, getattr(sys.modules.get(module), name, ())) for name in names)


def _write(writer: Writer, data: Any, rows: Integers | None, wanted: str) -> None:
    """`rows` picks some of the samples."""
    if _is_instance(data, "torch.utils.data", "Subset"):
        _write(writer, data.dataset, _pick(_subset_rows(data), rows), wanted)
    elif _is_instance(data, "torchvision.datasets", "DatasetFolder"):
        _write_samples(writer, data.samples, rows, _folder_classes(data))
    elif _is_instance(data, "datasets", "Dataset"):
        _write_dataset(writer, data, rows, wanted)
    elif _is_instance(data, "datasets", "DatasetDict"):
        splits = ", ".join(map(repr, data))
        raise Error(f"data is a DatasetDict; give one of its splits, which are {splits}")
    elif _is_instance(data, "pandas", "DataFrame"):
        need_pyarrow("a pandas DataFrame")
        _write_frame(writer, _pandas_columns(data), _from_pandas, rows, wanted)
    elif _is_instance(data, "polars", "DataFrame"):
        need_pyarrow("a Polars DataFrame")
        _write_frame(writer, [(series.name, series) for series in data], _from_polars, rows, wanted)
    elif _is_instance(data, "polars", "LazyFrame"):
        raise Error("data is a LazyFrame, which has no rows yet; give data.collect()")
    elif _is_instance(data, "pyarrow", "Table", "RecordBatch", "RecordBatchReader"):
        _write_table(writer, sys.modules["pyarrow"].table(data), rows, wanted)
    elif _is_instance(data, "datasets", "IterableDataset"):
        raise Error("data is a stream, which cannot be read at random; load it without streaming")
    elif isinstance(data, Set):
        raise Error("data is a set, whose order differs between processes; give sorted(data)")
    elif isinstance(data, Iterable) and not isinstance(data, Mapping):
        _write_samples(writer, data.tolist() if hasattr(data, "tolist") else data, rows, [])
    else:
        raise Error(f"data must be {_KINDS}, not {type(data).__name__}")


def _pick(values: Integers, rows: Integers | None) -> Integers:
    return values if rows is None else values[rows]


def _subset_rows(subset: Any) -> Integers:
    if type(subset).__getitem__ is not sys.modules["torch.utils.data"].Subset.__getitem__:
        raise Error(
            "the Subset has a __getitem__ of its own, so its labels may not be those of its "
            "dataset; give a plain Subset, or a list of (path, label) pairs"
        )
    return np.arange(len(subset.dataset))[np.asarray(subset.indices, np.int64)]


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


def _plain_label(label: Any) -> Any:
    label = label.tolist() if hasattr(label, "tolist") else label
    if isinstance(label, list | tuple):
        return list(map(_plain_label, label))
    if isinstance(label, float) and math.isnan(label):
        return None  # as pandas means it, also among names
    return +label if isinstance(label, bool) else label


def _label_type(label: Any) -> str:
    if isinstance(label, list):
        if any(isinstance(item, list) for item in label):
            raise Error("a label is a number, a name or a list of them, not a list of lists")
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
    if isinstance(label, list):
        return as_json(label).encode()
    return None if label is None else os.fsencode(label if isinstance(label, str) else str(+label))


def _check_samples(items: Iterable[Any]) -> list[Any]:
    """One by one, since an iterable of something else may be a DataLoader, or have no end."""
    samples: list[Any] = []
    for item in items:
        samples.append(item)
        is_pair = isinstance(item, list | tuple) and len(item) == 2 and is_path(item[0])
        if not (is_path(item) if is_path(samples[0]) else is_pair):
            raise Error(
                f"item {len(samples) - 1} of data is {item!r:.80}, but the items must all be "
                "paths, or all be (path, label) pairs"
            )
    return samples


def _write_samples(
    writer: Writer, items: Iterable[Any], rows: Integers | None, classes: list[str]
) -> None:
    samples = _check_samples(items)
    samples = samples if rows is None else [samples[row] for row in rows]
    has_labels = bool(samples) and not is_path(samples[0])
    paths = [sample[0] for sample in samples] if has_labels else samples
    writer.columns = [Column("image", "text")]
    cells = [Cells.of(list(map(os.fsencode, paths)))]
    if has_labels:
        labels = [_plain_label(label) for _, label in samples]
        kind = _common_type(set(map(_label_type, labels)) - {"null"})
        writer.columns.append(Column("label", kind, classes))
        cells.append(Cells.of(list(map(_label_text, labels))))
    writer.add_batch(len(samples), cells)


# Tables


def _write_table(
    writer: Writer,
    table: Any,
    rows: Integers | None,
    wanted: str,
    omissions: Mapping[str, str] | None = None,
) -> None:
    from feedline._arrow_columns import cells, describe, mapped_files, set_aside_if_large

    writer.columns, mapped, batch = describe(table.schema, table.column), mapped_files(), []
    for column, values in zip(writer.columns, table.columns, strict=True):
        column.omission = (omissions or {}).get(column.name, column.omission)
        set_aside_if_large(column, values.nbytes, table.num_rows, wanted)
        batch.append(cells(writer, column, values.chunks, mapped, rows))
    writer.add_batch(table.num_rows if rows is None else len(rows), batch)


def _write_dataset(writer: Writer, dataset: Any, rows: Integers | None, wanted: str) -> None:
    if dataset.format["type"] == "custom":
        _warn_of_transform("Dataset")
    # select, filter and shuffle leave the table as it is, and no public method gives their result.
    if dataset._indices is not None:
        rows = _pick(dataset._indices.column(0).to_numpy().astype(np.int64), rows)
    table = dataset.data.table.replace_schema_metadata(dataset.features.arrow_schema.metadata)
    _write_table(writer, table, rows, wanted)


# Data frames


def _pandas_columns(frame: Any) -> list[tuple[Any, Any]]:
    """Named levels of the index come last, so that the columns keep their numbers."""
    levels = [
        (name, frame.index.get_level_values(level).to_series())
        for level, name in enumerate(frame.index.names)
        if name is not None and name not in frame
    ]
    return [*frame.items(), *levels]


def _from_objects(values: Iterable[Any]) -> Any:
    plain = [os.fspath(value) if isinstance(value, os.PathLike) else value for value in values]
    return sys.modules["pyarrow"].array(plain, from_pandas=True)


def _from_pandas(series: Any) -> Any:
    if series.dtype == "category":
        categories = series.cat.categories
        if all(isinstance(name, str) for name in categories):
            series = series.cat.as_ordered()  # an ordered dictionary gives the classes
        elif categories.dtype == object:
            series = series.astype(object)
    if series.dtype == object:
        return _from_objects(series)
    return sys.modules["pyarrow"].array(series, from_pandas=True)


def _from_polars(series: Any) -> Any:
    # to_arrow would give the objects' addresses.
    return _from_objects(series) if series.dtype.is_object() else series.to_arrow()


def _write_frame(
    writer: Writer,
    columns: Sequence[tuple[Any, Any]],
    convert: Callable[[Any], Any],
    rows: Integers | None,
    wanted: str,
) -> None:
    """Column by column, so that one of arbitrary objects does not cost the others."""
    import pyarrow as pa

    arrays, omissions = [], {}
    for name, series in columns:
        try:
            arrays.append(convert(series))
        except (pa.ArrowException, OverflowError, TypeError, ValueError) as error:
            arrays.append(pa.nulls(len(series)))
            # No object's address may stay, since ranks compare their files.
            omissions[str(name)] = "pyarrow says: " + re.sub(r" at 0x\w+", "", str(error))[:200]
    table = pa.table(arrays, [str(name) for name, _ in columns])
    _write_table(writer, table, rows, wanted, omissions)
