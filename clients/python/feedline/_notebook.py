"""What a Loader shows to a person: a line about itself, and the command's contact sheet."""

from __future__ import annotations

import base64
import contextlib
import html
import os
import re
import signal
import tempfile
from collections.abc import Mapping
from ctypes import byref, c_int
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from feedline import _library as c
from feedline._arguments import PathLike, texts
from feedline._connection import Connection
from feedline._memory_table import is_path

_EXIT_BAD_INPUT = 2
_SHOWN_CLASSES = 3


def _count(number: int, one: str, many: str) -> str:
    return f"{number:,} {one if number == 1 else many}"


def _without_secrets(location: PathLike) -> str:
    """A URL may hold a password before its host, and a signature in its query."""
    return re.sub(r"^(\w+://)(?:[^/]*@)?([^?]*).*", r"\1\2", os.fsdecode(location), flags=re.S)


def _origin(arguments: Mapping[str, Any]) -> str:
    recipe, data, endpoint = arguments["recipe"], arguments["data"], arguments["endpoint"]
    name = repr(os.fsdecode(recipe)) if is_path(recipe) else "of its own recipe"
    if endpoint:
        endpoints = [endpoint] if isinstance(endpoint, str) else list(endpoint)
        others = f" and {len(endpoints) - 1} more" if len(endpoints) > 1 else ""
        return f"{name} from {endpoints[0]!r}{others}"
    if data is None:
        return name
    return f"{name} on {repr(_without_secrets(data)) if is_path(data) else 'data in memory'}"


def describe(arguments: Mapping[str, Any], connection: Connection, fields: list[str]) -> str:
    """It asks nothing of the daemon, and leaves the rank open, so it is safe at any time."""
    with connection.lock:
        if not connection.handle:
            return f"{_origin(arguments)}, closed"
        info = connection.info()
        names = info.classes[: min(info.class_count, _SHOWN_CLASSES)]
    samples = _count(info.samples, "sample", "samples")
    if names:
        shown = [repr(os.fsdecode(name)) for name in names]
        shown += ["..."] * (info.class_count > len(names))
        samples += f" in {_count(info.class_count, 'class', 'classes')} ({', '.join(shown)})"
    parts = [samples, f"batches of {info.batch_size:,} with ({', '.join(fields)})"]
    if info.world_size > 1:
        parts.append(f"rank {info.rank} of {info.world_size}")
    return f"{_origin(arguments)}: {', '.join(parts)}, seed {info.seed}, epoch {info.epoch}"


@dataclass(frozen=True, repr=False)
class Sheet:
    """A contact sheet, which a notebook shows inline.

    `data` is the bytes of its file. `notes` has the texts that it cannot show whole.
    """

    data: bytes
    notes: str

    @property
    def _media_type(self) -> str:
        return "image/png" if self.data.startswith(b"\x89PNG") else "image/jpeg"

    def __repr__(self) -> str:
        line = "<a contact sheet, which a notebook shows; preview(file='sheet.png') saves it>"
        return f"{line}\n{self.notes}".strip()

    def _repr_mimebundle_(self, include: object = None, exclude: object = None) -> dict[str, str]:
        encoded = base64.b64encode(self.data).decode()
        bundle = {self._media_type: encoded}
        if self.notes:  # the browser may have the fonts that the kernel's machine lacks
            image = f'<img alt="contact sheet" src="data:{self._media_type};base64,{encoded}">'
            # In a <pre>, dollar signs are not taken for formulas.
            notes = f'<pre style="white-space: pre-wrap">{html.escape(self.notes)}</pre>'
            bundle["text/html"] = image + notes
        return bundle


def _run_preview(connection: Connection, flags: list[str]) -> tuple[int, str]:
    """Gives the command's exit status and its messages."""
    process = c_int()
    with tempfile.TemporaryFile() as messages:
        try:
            start = c.loader_start_preview
            connection.call(
                start, connection.handle, texts(flags), messages.fileno(), byref(process)
            )
            status = os.waitstatus_to_exitcode(os.waitpid(process.value, 0)[1])
        except ChildProcessError:  # the program reaps its children itself
            status = 0
        except BaseException:
            with contextlib.suppress(ChildProcessError):
                if process.value and os.waitpid(process.value, os.WNOHANG)[0] == 0:
                    os.kill(process.value, signal.SIGKILL)
                    os.waitpid(process.value, 0)
            raise
        messages.seek(0)
        lines = messages.read().decode(errors="replace").splitlines()
    return status, "\n".join(line.removeprefix("feedline: ") for line in lines)


def draw_sheet(
    connection: Connection, flags: Mapping[str, object], file: PathLike | None, has_transform: bool
) -> Sheet:
    """A flag whose value is None is left out."""
    with tempfile.TemporaryDirectory() as folder:
        # Not straight to `file`, where an old sheet could pass for the new one.
        path = Path(folder, "sheet" + (".png" if file is None else Path(file).suffix))
        given = {**flags, "output": path.absolute()}
        words = [f"--{name}={value}" for name, value in given.items() if value is not None]
        status, messages = _run_preview(connection, words)
        if status != 0 or not path.exists():
            kind = "invalid_value" if status == _EXIT_BAD_INPUT else "io"
            raise c.Error(messages or f"the preview was stopped, with status {status}", kind)
        data = path.read_bytes()
    if file is not None:
        Path(file).write_bytes(data)
    remark = "the sheet shows the recipe's batches, before any transform of your own"
    return Sheet(data, "\n".join(filter(None, [messages, remark * has_transform])))
