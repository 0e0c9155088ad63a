"""Writes a column file, in which Python hands a table to the daemon.

docs/internals/tables.md gives the format. It needs nothing but NumPy.
"""

import json
import struct
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

_MAGIC = b"\x89FLCOLS1"

Integers = NDArray[np.int64]


@dataclass
class Column:
    name: str
    type: str
    classes: list[str] = field(default_factory=list)
    is_image: bool = False  # Hugging Face's pair of bytes and a path
    is_large: bool = False  # it is a field only if it is asked for
    omission: str = ""  # why it has no cells
    keyed_classes: dict[str, list[str]] = field(default_factory=dict)  # of its structs' members


@dataclass
class File:
    """A file that holds the values of binary columns. An empty path is the column file itself."""

    path: str
    format: str
    size: int = 0
    modified: int = 0
    bulk: list[tuple[int, int]] = field(default_factory=list)


@dataclass
class Cells:
    """One column of a batch of rows."""

    sizes: Integers | None = None  # of each text, or -1 for a null
    texts: bytes | memoryview = b""
    extents: Integers | None = None  # for each row a file, an offset and a size, or -1 for a null
    chunks: list[tuple[int, int, int, str, int]] | None = None  # of Parquet, in place of extents

    @staticmethod
    def of(texts: Sequence[bytes | None]) -> "Cells":
        sizes = (-1 if text is None else len(text) for text in texts)
        return Cells(np.fromiter(sizes, np.int64, len(texts)), b"".join(filter(None, texts)))


class Writer:
    def __init__(self, output: BinaryIO) -> None:
        self.columns: list[Column] = []
        self.files: list[File] = []
        self.file_numbers: dict[str, int] = {}  # by path, of the Arrow files
        self._batches: list[dict[str, Any]] = []
        self._output = output
        output.write(_MAGIC)

    def append(self, data: bytes | memoryview) -> int:
        """Returns the offset of the bytes."""
        offset = self._output.tell()
        self._output.write(data)
        return offset

    def add_batch(self, rows: int, cells: Sequence[Cells], file: int = -1) -> None:
        """`file` is the one that Parquet's chunks lie in."""
        self._batches.append({"rows": rows, "file": file, "cells": list(map(self._store, cells))})

    def finish(self, error: str = "") -> None:
        footer = {
            "error": error,
            "columns": list(map(asdict, self.columns)),
            "files": list(map(asdict, self.files)),
            "batches": self._batches,
        }
        # A name may hold bytes that are no UTF-8, which JSON cannot carry.
        text = json.dumps(footer, ensure_ascii=False).encode(errors="replace")
        self._output.write(text + struct.pack("<q", len(text)))
        self._output.flush()

    def _store(self, cells: Cells) -> dict[str, Any]:
        places: dict[str, Any] = {} if cells.chunks is None else {"chunks": cells.chunks}
        if cells.sizes is not None:
            places["sizes"] = self.append(cells.sizes.astype("<i8").tobytes())
            places["texts"] = self.append(cells.texts)
        if cells.extents is not None:
            places["extents"] = self.append(cells.extents.astype("<i8").tobytes())
        return places
