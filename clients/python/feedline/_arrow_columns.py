"""Arrow's columns as those of a column file: small values as text, and bytes by their place."""

import ctypes
import json
import os
import re
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from feedline._column_file import Cells, Column, File, Integers, Writer

# A column that passes both limits would fill the listing, which lies in memory.
_LARGE_BYTES = 64 << 20
_LARGE_BYTES_PER_ROW = 1 << 10

_BINARY = ("binary", "large_binary", "binary_view", "fixed_size_binary")
_STRING = ("string", "large_string", "string_view")
_LIST = ("list", "large_list", "fixed_size_list", "list_view", "large_list_view")

# The first address, the end, the offset and the path of a part of a file that lies in memory.
MappedFile = tuple[int, int, int, str]


def _is(kind: Any, names: Sequence[str]) -> bool:
    return any(getattr(pa.types, f"is_{name}")(kind) for name in names)


def _plain_type(kind: Any) -> Any:
    if isinstance(kind, pa.BaseExtensionType):
        return _plain_type(kind.storage_type)
    return kind.value_type if pa.types.is_dictionary(kind) else kind


def _holds_bytes(kind: Any) -> bool:
    kind = _plain_type(kind)
    return _is(kind, _BINARY) or any(
        _holds_bytes(kind.field(i).type) for i in range(kind.num_fields)
    )


def _is_image(kind: Any) -> bool:
    if not pa.types.is_struct(kind) or sorted(part.name for part in kind) != ["bytes", "path"]:
        return False
    return _is(_plain_type(kind.field("bytes").type), [*_BINARY, "null"])


def _cell_type(kind: Any) -> str:
    kind = _plain_type(kind)
    if _is(kind, _LIST):
        lists = {"boolean": "integers", "integer": "integers", "real": "reals", "text": "texts"}
        return lists.get(_cell_type(kind.value_type), "json")
    for cell_type, names in (
        ("null", ["null"]),
        ("boolean", ["boolean"]),
        ("integer", ["integer"]),
        ("real", ["floating", "decimal"]),
        ("text", [*_STRING, "timestamp", "date", "time", "duration"]),
        ("bytes", _BINARY),
    ):
        if _is(kind, names):
            return cell_type
    return "bytes" if _is_image(kind) else "json"


def _class_names(feature: Any) -> list[str]:
    """Of Hugging Face's ClassLabel, or of a list of them."""
    if isinstance(feature, list) and len(feature) == 1:
        return _class_names(feature[0])
    if not isinstance(feature, dict):
        return []
    if feature.get("_type") == "ClassLabel":
        return [str(name) for name in feature.get("names") or []]
    return _class_names(feature.get("feature")) if "_type" in feature else []


def _keyed_class_names(feature: Any) -> dict[str, list[str]]:
    """Of the ClassLabels in a struct, or in a list of structs."""
    if isinstance(feature, list) and len(feature) == 1:
        return _keyed_class_names(feature[0])
    if not isinstance(feature, dict):
        return {}
    if "_type" in feature:
        return _keyed_class_names(feature.get("feature"))
    return {key: names for key, member in feature.items() if (names := _class_names(member))}


def _has_categories(kind: Any, is_categorical: bool) -> bool:
    """Other dictionaries are a mere encoding, and hold the names that occur in any order."""
    kind = kind.value_type if _is(kind, _LIST) else kind
    is_names = pa.types.is_dictionary(kind) and _is(kind.value_type, _STRING)
    return bool(is_names and (kind.ordered or is_categorical))


def _categories(values: Any) -> list[str]:
    """Unlike the names that occur, they are the same in every part of a frame."""
    if values is None:
        return []
    values = pc.list_flatten(values) if _is(values.type, _LIST) else values
    found = [array.dictionary for array in values.chunks]
    are_alike = found and all(map(found[0].equals, found)) and not found[0].null_count
    return found[0].to_pylist() if are_alike else []


def describe(schema: Any, read: Callable[[str], Any]) -> list[Column]:
    """`read` gives a column of categories by its name, or None if they have been lost."""
    about = json.loads((schema.metadata or {}).get(b"huggingface", b"{}"))
    features = about.get("info", {}).get("features") or {}
    series = (schema.pandas_metadata or {}).get("columns", [])
    categorical = {s.get("field_name") for s in series if s.get("pandas_type") == "categorical"}
    columns, counts = [], Counter(schema.names)
    for part in schema:
        column = Column(part.name, _cell_type(part.type), _class_names(features.get(part.name)))
        column.is_image = _is_image(_plain_type(part.type))
        column.keyed_classes = _keyed_class_names(features.get(part.name))
        if column.type != "bytes" and _holds_bytes(part.type):
            column.omission = f"it is of type {part.type}, and a row has one value of bytes at most"
        elif counts[part.name] > 1:
            column.omission = "several columns have that name"
        elif _has_categories(part.type, part.name in categorical):
            column.classes = _categories(read(part.name))
        columns.append(column)
    return columns


def set_aside_if_large(column: Column, size: int, rows: int, wanted: str) -> None:
    """`wanted` is a text in which the names of the columns that the user asks for occur."""
    if size <= max(_LARGE_BYTES, _LARGE_BYTES_PER_ROW * rows):
        return
    if re.search(
        rf"(?<!\w){re.escape(column.name)}(?!\w)", f"label labels {wanted}", re.IGNORECASE
    ):
        return
    column.is_large = True
    if column.type != "bytes" and not column.omission:
        column.omission = (
            f"it has {size >> 20} MiB, so it is read only if source.fields or source.columns has "
            "its name"
        )


# Small values


def _plain(array: Any) -> Any:
    if isinstance(array, pa.ExtensionArray):
        return _plain(array.storage)
    if pa.types.is_dictionary(array.type):
        return _as_strings(array.dictionary).take(array.indices)
    return array


def _as_strings(array: Any) -> Any:
    array, string = _plain(array), pa.large_string()
    cell_type = _cell_type(array.type)
    if cell_type in ("integers", "reals"):
        items = pc.list_flatten(array)
        items = items.cast(pa.int8()) if pa.types.is_boolean(items.type) else items
        counts = pc.list_value_length(array).fill_null(0).to_numpy()
        offsets = np.concatenate([[0], np.cumsum(counts, dtype=np.int64)])
        lists = pa.LargeListArray.from_arrays(
            offsets, _as_strings(items).fill_null("nan"), mask=array.is_null()
        )
        opening, comma, closing, nothing = (pa.scalar(text, string) for text in [*"[,]", ""])
        return pc.binary_join_element_wise(opening, pc.binary_join(lists, comma), closing, nothing)
    if cell_type in ("texts", "json"):
        values = array.to_pylist()
        texts = [v if v is None else json.dumps(v, ensure_ascii=False, default=str) for v in values]
        return pa.array(texts, string)
    return (array.cast(pa.float32()) if pa.types.is_float16(array.type) else array).cast(string)


def text_cells(arrays: Sequence[Any], rows: Integers | None = None) -> Cells:
    strings = pa.chunked_array(map(_as_strings, arrays), pa.large_string()).combine_chunks()
    strings = strings if rows is None else strings.take(rows)
    sizes = pc.binary_length(strings).fill_null(-1).to_numpy()
    whole = pa.LargeListArray.from_arrays([0, len(sizes) - strings.null_count], strings.drop_null())
    joined = pc.binary_join(whole, pa.scalar("", pa.large_string()))[0]
    return Cells(sizes, memoryview(joined.as_buffer()))


def image_part(arrays: Sequence[Any], name: str) -> list[Any]:
    return [pc.struct_field(_plain(array), name) for array in arrays]


# Bytes


def _words(buffer: Any, dtype: str, first: int, count: int) -> Integers:
    return np.frombuffer(buffer, dtype, first + count)[first:].astype(np.int64)


def _find_in_memory(array: Any) -> Integers:
    """The address and the size of each value. A null has the size -1."""
    if isinstance(array, pa.ExtensionArray):
        return _find_in_memory(array.storage)
    kind, count, first = array.type, len(array), array.offset
    if array.null_count == count:
        return np.tile(np.array([0, -1]), (count, 1))
    buffers = array.buffers()
    if pa.types.is_dictionary(kind):
        places = _find_in_memory(array.dictionary)[array.indices.fill_null(0).to_numpy()]
        addresses, sizes = places.T
    elif pa.types.is_fixed_size_binary(kind):
        addresses = buffers[1].address + kind.byte_width * np.arange(first, first + count)
        sizes = np.full(count, kind.byte_width)
    elif pa.types.is_binary_view(kind):
        sizes, _, which, offsets = _words(buffers[1], "<i4", 4 * first, 4 * count).reshape(-1, 4).T
        starts = np.array([buffer.address for buffer in buffers[2:]] or [0])
        inline = buffers[1].address + 16 * np.arange(first, first + count) + 4
        addresses = np.where(sizes <= 12, inline, starts.take(which, mode="clip") + offsets)
    else:
        dtype = "<i8" if pa.types.is_large_binary(kind) else "<i4"
        offsets = _words(buffers[1], dtype, first, count + 1)
        addresses, sizes = (
            (buffers[2].address if buffers[2] else 0) + offsets[:-1],
            np.diff(offsets),
        )
    is_null = array.is_null().to_numpy(zero_copy_only=False)
    return np.stack([addresses, np.where(is_null, -1, sizes)], axis=1)


def mapped_files() -> list[MappedFile]:
    """Those that this process only reads."""
    found = []
    with open("/proc/self/maps", "rb") as maps:
        for line in maps:
            span, access, offset, _, _, *path = line.rstrip(b"\n").split(maxsplit=5)
            # The name of a file that has been removed or replaced ends in "(deleted)".
            if path and b"w" not in access and os.path.isfile(path[0]):
                start, end = (int(address, 16) for address in span.split(b"-"))
                found.append((start, end, int(offset, 16), os.fsdecode(path[0])))
    return found


def _merge(extents: Integers) -> list[tuple[int, int]]:
    starts, sizes = extents[np.argsort(extents[:, 1])][:, 1:].T
    ends = np.maximum.accumulate(starts + sizes)
    is_gap = starts[1:] > ends[:-1]
    starts, ends = starts[np.r_[True, is_gap]], ends[np.r_[is_gap, True]]
    return list(zip(starts.tolist(), (ends - starts).tolist(), strict=True))


def _file_number(writer: Writer, path: str) -> int:
    if path not in writer.file_numbers:
        writer.file_numbers[path] = len(writer.files)
        about = os.stat(path) if path else None
        size, modified = (about.st_size, about.st_mtime_ns) if about else (0, 0)
        writer.files.append(File(path, "Arrow", size, modified))
    return writer.file_numbers[path]


def locate(
    writer: Writer, column: Column, arrays: Sequence[Any], mapped: Sequence[MappedFile]
) -> Integers:
    """The file, offset and size of each value.

    pyarrow maps an uncompressed file, and slicing, renaming or joining tables copies no value. So a
    value's address says where it is stored. One that lies in no file has the file -1, and keeps its
    address.
    """
    arrays = image_part(arrays, "bytes") if column.is_image else arrays
    places = np.concatenate([np.empty((0, 2), np.int64), *map(_find_in_memory, arrays)])
    extents = np.column_stack([np.full(len(places), -1), places])
    order = np.flatnonzero(places[:, 1] > 0)
    order = order[np.argsort(places[order, 0])]
    addresses = places[order, 0]
    for start, end, offset, path in mapped:
        rows = order[slice(*np.searchsorted(addresses, [start, end]))]
        rows = rows[places[rows].sum(axis=1) <= end]
        if len(rows):
            extents[rows, 0] = number = _file_number(writer, path)
            extents[rows, 1] += offset - start
            writer.files[number].bulk = sorted(writer.files[number].bulk + _merge(extents[rows]))
    return extents


def outside_files(extents: Integers) -> Integers:
    return np.flatnonzero((extents[:, 0] < 0) & (extents[:, 2] > 0))


def _copy_values(writer: Writer, extents: Integers) -> None:
    rows = outside_files(extents)
    for row, (_, address, size) in zip(rows, extents[rows].tolist(), strict=True):
        extents[row, 1] = writer.append(ctypes.string_at(address, size))
    if len(rows):
        extents[rows, 0] = number = _file_number(writer, "")
        writer.files[number].bulk += _merge(extents[rows])
    extents[extents[:, 2] <= 0, 1] = 0  # no address may stay, since ranks compare their files


def cells(
    writer: Writer,
    column: Column,
    arrays: Sequence[Any],
    mapped: Sequence[MappedFile],
    rows: Integers | None = None,
) -> Cells:
    """Of those rows, in their order, or else of all."""
    if column.omission:
        return Cells()
    if column.type != "bytes":
        return text_cells(arrays, rows)
    result = text_cells(image_part(arrays, "path"), rows) if column.is_image else Cells()
    extents = locate(writer, column, arrays, mapped)
    result.extents = extents if rows is None else extents[rows]
    _copy_values(writer, result.extents)
    return result
