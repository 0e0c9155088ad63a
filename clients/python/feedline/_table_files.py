"""The process in which the daemon has pyarrow open Parquet and Arrow files.

It reads every column but the binary ones, of which it only finds the place, and writes a column
file. docs/internals/tables.md describes the exchange.
"""

import contextlib
import io
import itertools
import json
import os
import queue
import socket
import struct
import sys
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import unquote

from feedline._column_file import Cells, Column, File, Writer
from feedline._library import Error, need_pyarrow

_OUTPUT_DESCRIPTOR = 3
_FIRST_SOCKET_DESCRIPTOR = 4
_END_OF_STREAM = b"\xff\xff\xff\xff\0\0\0\0"


class _StoredFile(io.RawIOBase):
    """Reads through the daemon, which alone knows the storage and its credentials."""

    def __init__(self, sockets: "queue.Queue[socket.socket]", number: int, size: int) -> None:
        self._sockets, self._number, self._size, self._position = sockets, number, size, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._position = offset + (0, self._position, self._size)[whence]
        return self._position

    def readinto(self, buffer: Any) -> int:
        view = memoryview(buffer).cast("B")[: max(self._size - self._position, 0)]
        connection = self._sockets.get()
        try:
            connection.sendall(struct.pack("<3q", self._number, self._position, len(view)))
            done = 0
            while done < len(view):
                if not (got := connection.recv_into(view[done:])):
                    raise OSError("the daemon could not read it")
                done += got
        finally:
            self._sockets.put(connection)
        self._position += done
        return done


@dataclass
class _Table:
    """One file of the dataset."""

    path: str
    rows: int
    columns: dict[str, Column]
    sizes: dict[str, int]
    content: Any  # pyarrow's ParquetFile or Table
    leaves: dict[str, list[int]] = field(default_factory=dict)  # of Parquet
    mapped: list[tuple[int, int, int, str]] = field(default_factory=list)  # of Arrow


@contextlib.contextmanager
def _naming(path: str, format: str) -> Iterator[None]:
    import pyarrow as pa

    try:
        yield
    except (pa.ArrowException, OSError, ValueError) as error:
        raise Error(f"{path} is truncated, corrupt or no {format} file ({error})") from error


# Parquet


def _leaves(schema: Any) -> dict[str, list[int]]:
    """The positions of the columns in which Parquet stores the table's column of each name."""

    def count(kind: Any) -> int:
        kind = getattr(kind, "storage_type", kind)
        return sum(count(kind.field(i).type) for i in range(kind.num_fields)) or 1

    positions = itertools.count()
    return {part.name: list(itertools.islice(positions, count(part.type))) for part in schema}


def _chunks(file: Any, leaf: int) -> list[tuple[int, int, int, str, int]]:
    level = file.schema.column(leaf).max_definition_level
    found = []
    for group in map(file.metadata.row_group, range(file.metadata.num_row_groups)):
        if group.num_rows > 0:
            chunk = group.column(leaf)
            start = min(filter(None, [chunk.dictionary_page_offset, chunk.data_page_offset]))
            found.append(
                (start, chunk.total_compressed_size, group.num_rows, chunk.compression, level)
            )
    return found


def _open_parquet(path: str, stored: _StoredFile) -> _Table:
    import pyarrow.parquet as pq

    from feedline._arrow_columns import describe

    with _naming(path, "Parquet"):
        file = pq.ParquetFile(stored, pre_buffer=True, page_checksum_verification=True)
        about = file.metadata
        groups = list(map(about.row_group, range(about.num_row_groups)))
        # Writers differ in which of the two places keeps Hugging Face's features.
        schema = file.schema_arrow
        schema = schema.with_metadata((about.metadata or {}) | (schema.metadata or {}))
        leaves = _leaves(schema)

        def read_categorical(name: str) -> Any:
            """Without a stored dictionary, pyarrow makes one up in the order of the rows."""
            is_stored = all(group.column(leaves[name][0]).has_dictionary_page for group in groups)
            return file.read([name], use_threads=False)[name] if is_stored else None

        columns = describe(schema, read_categorical)
        sizes = {
            name: sum(group.column(i).total_uncompressed_size for i in own for group in groups)
            for name, own in leaves.items()
        }
        rows = sum(group.num_rows for group in groups)
        return _Table(path, rows, {c.name: c for c in columns}, sizes, file, leaves=leaves)


def _bytes_leaf(table: _Table, column: Column) -> int:
    leaves, schema = table.leaves[column.name], table.content.schema
    return next(i for i in leaves if len(leaves) == 1 or schema.column(i).name == "bytes")


def _read_parquet(table: _Table, columns: Sequence[Column]) -> dict[str, Cells]:
    from feedline._arrow_columns import image_part, text_cells

    file = table.content
    inline = [column for column in columns if column.type != "bytes" or column.is_image]
    with _naming(table.path, "Parquet"):
        names = [f"{column.name}.path" if column.is_image else column.name for column in inline]
        read = file.read(columns=names, use_threads=False)
        if names and read.num_rows != table.rows:
            raise ValueError("its columns differ in length")
        cells = {column.name: Cells() for column in columns}
        for column in inline:
            arrays = read[column.name].chunks
            cells[column.name] = text_cells(
                image_part(arrays, "path") if column.is_image else arrays
            )
        for column in columns:
            if column.type == "bytes":
                cells[column.name].chunks = _chunks(file, _bytes_leaf(table, column))
        return cells


def _parquet_bulk(table: _Table, columns: dict[str, Column]) -> list[tuple[int, int]]:
    """The chunks that were not read, since hashing them would take as long as reading them."""
    file, leaves = table.content, []
    for name, own in table.columns.items():
        if columns[name].omission:
            leaves += table.leaves[name]
        elif own.type == "bytes":
            leaves.append(_bytes_leaf(table, own))
    with _naming(table.path, "Parquet"):
        return sorted(chunk[:2] for leaf in leaves for chunk in _chunks(file, leaf))


# Arrow


def _refuse_compressed(path: str, batch: Any, mapped: list[tuple[int, int, int, str]]) -> None:
    """By the first batch, before the whole file has been inflated."""
    import pyarrow as pa

    from feedline._arrow_columns import describe, locate, outside_files

    columns = describe(batch.schema, pa.table(batch).column)
    for column, array in zip(columns, batch.columns, strict=True):
        if column.type != "bytes":
            continue
        if len(outside_files(locate(Writer(io.BytesIO()), column, [array], mapped))):
            raise Error(
                f"{path} is compressed, so its column '{column.name}' cannot be read at random; "
                "write it with compression='uncompressed', or as Parquet"
            )


def _open_arrow(path: str) -> _Table:
    import pyarrow as pa

    from feedline._arrow_columns import describe

    if not os.path.isfile(path):
        raise Error(f"{path}: an Arrow file has to lie on a local disk; copy it, or use Parquet")
    with _naming(path, "Arrow"):
        data = pa.memory_map(path).read_buffer()
        if data[: min(6, data.size)].to_pybytes() == b"ARROW1":
            reader = pa.ipc.open_file(data)
            stored = map(reader.get_batch, range(reader.num_record_batches))
        else:
            stored = reader = pa.ipc.open_stream(data)
            # pyarrow takes a cut between two batches for the end.
            if data[-len(_END_OF_STREAM) :].to_pybytes() != _END_OF_STREAM:
                raise ValueError("it lacks the mark that ends a stream")
        mapped = [(data.address, data.address + data.size, 0, os.path.realpath(path))]
        batches: list[Any] = []
        for batch in stored:
            batch.validate(full=True)
            if not batches:
                _refuse_compressed(path, batch, mapped)
            batches += [batch] if batch.num_rows else []
        table = pa.Table.from_batches(batches, reader.schema)
        columns = {column.name: column for column in describe(table.schema, table.column)}
        sizes = {name: table.column(i).nbytes for i, name in enumerate(table.column_names)}
        return _Table(path, table.num_rows, columns, sizes, table, mapped=mapped)


# The files together


def _unite(tables: Sequence[_Table], wanted: str) -> dict[str, Column]:
    from feedline._arrow_columns import set_aside_if_large

    united: dict[str, Column] = {}
    for table in tables:
        for name, own in table.columns.items():
            column = united.setdefault(
                name, Column(name, "null", own.classes, keyed_classes=own.keyed_classes)
            )
            types = {column.type, own.type} - {"null"}
            if column.type == "null":
                column.type, column.is_image = own.type, own.is_image
            if types in ({"integer", "real"}, {"integers", "reals"}):
                column.type = max(types)
            elif len(types) > 1 or (own.type == "bytes" and own.is_image != column.is_image):
                column.omission = f"it has another type in {table.path} than in the files before"
            if own.classes != column.classes and column.type in ("text", "texts"):
                column.classes = []  # the cells are names, whatever each file's categories are
            elif (own.classes, own.keyed_classes) != (column.classes, column.keyed_classes):
                column.omission = (
                    f"it has other class names in {table.path} than in the files before; "
                    "source.parts unites classes by name"
                )
            column.omission = column.omission or own.omission
    rows = sum(table.rows for table in tables)
    for name, column in united.items():
        set_aside_if_large(column, sum(table.sizes.get(name, 0) for table in tables), rows, wanted)
    return united


def _partition(name: str) -> dict[str, str | None]:
    """The columns that Hive's folders, such as label=cat, stand for."""
    pairs = [unquote(folder).partition("=") for folder in name.split("/")[:-1] if "=" in folder]
    nulls = ("__HIVE_DEFAULT_PARTITION__", "NULL")
    return {key: None if value in nulls else value for key, _, value in pairs}


def _add_partition_columns(columns: dict[str, Column], names: Sequence[str]) -> None:
    partitions = list(map(_partition, names))
    for key in dict.fromkeys(key for partition in partitions for key in partition):
        values = [partition.get(key) or "0" for partition in partitions]
        is_integer = all(value.isdecimal() and value == str(int(value)) for value in values)
        columns.setdefault(key, Column(key, "integer" if is_integer else "text"))


def _write(writer: Writer, request: dict[str, Any]) -> None:
    need_pyarrow(f"{request['format']} files")
    from feedline._arrow_columns import cells

    files, is_parquet = request["files"], request["format"] == "Parquet"
    paths = [bytes.fromhex(file["path"]) for file in files]
    names = [os.fsdecode(path[request["root_length"] :]) for path in paths]
    sockets: queue.Queue[socket.socket] = queue.Queue()
    for number in range(request["sockets"]):
        sockets.put(socket.socket(fileno=_FIRST_SOCKET_DESCRIPTOR + number))

    def open_table(number: int) -> _Table:
        path = os.fsdecode(paths[number])
        if is_parquet:
            table = _open_parquet(path, _StoredFile(sockets, number, files[number]["size"]))
        else:
            table = _open_arrow(path)
        if table.rows == 0:
            table.columns = {}  # its writer had no values to tell their types by
        return table

    def read_table(table: _Table) -> dict[str, Cells]:
        own = [
            columns[name]
            for name, column in table.columns.items()
            if column.type != "null" and not columns[name].omission
        ]
        if is_parquet:
            return _read_parquet(table, own)
        return {c.name: cells(writer, c, table.content[c.name].chunks, table.mapped) for c in own}

    with ThreadPoolExecutor(request["sockets"]) as pool:
        tables = list(pool.map(open_table, range(len(files))))
        columns = _unite(tables, " ".join(request["wanted"]))
        _add_partition_columns(columns, names)
        writer.columns = list(columns.values())
        if is_parquet:
            writer.files = [File("", "Parquet", bulk=_parquet_bulk(t, columns)) for t in tables]
        results = (pool.map if is_parquet else map)(read_table, tables)
        for number, (table, read) in enumerate(zip(tables, results, strict=True)):
            for key, value in _partition(names[number]).items():
                if value is not None and key not in table.columns:
                    read[key] = Cells.of([os.fsencode(value)] * table.rows)
            writer.add_batch(table.rows, [read.get(name, Cells()) for name in columns], number)


def main() -> None:
    with open(_OUTPUT_DESCRIPTOR, "wb") as output:
        writer = Writer(output)
        try:
            _write(writer, json.load(sys.stdin.buffer))
        except Error as error:
            writer.finish(str(error))
        else:
            writer.finish()
