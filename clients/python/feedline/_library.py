"""libfeedline through ctypes: the declarations of feedline.h, and its statuses as exceptions."""

import ctypes
import functools
import importlib.util
import itertools
import os
from collections.abc import Callable
from ctypes import POINTER, byref, c_bool, c_char, c_char_p, c_double, c_int, c_int64, c_void_p
from pathlib import Path
from typing import Any

import numpy as np

# Not resolved: in a build folder the sources are links, and the binaries stand beside the links.
_FOLDER = Path(__file__).absolute().parent
PROGRAM = _FOLDER / "feedline"
library = ctypes.CDLL(str(_FOLDER / "libfeedline.so"))
_libc = ctypes.CDLL(None, use_errno=True)
_MFD_CLOEXEC = 1

AGAIN, END, OK, INVALID_VALUE, INVALID_TYPE = range(-2, 3)
WAIT_NONE, WAIT_TRANSFORM, WAIT_UPLOAD, WAIT_SAMPLE_TRANSFORM = range(4)


class Error(Exception):
    """A recipe, a dataset, a daemon or a checkpoint is not as it should be.

    `status` names the kind, as docs/reference/protocol.md lists them, such as "timeout".
    """

    def __init__(self, message: str, status: str = "invalid_value") -> None:
        super().__init__(message)
        self.status = status


def need_pyarrow(purpose: str) -> None:
    if not importlib.util.find_spec("pyarrow"):
        raise Error(f"reading {purpose} needs pyarrow; run `pip install 'feedline[tables]'`")


def memory_file(name: str) -> int:
    """The descriptor of a file that lies in no folder, and so vanishes with its last user."""
    # Python has os.memfd_create only if it was built on a recent system, and conda's is not.
    descriptor: int = _libc.memfd_create(name.encode(), _MFD_CLOEXEC)
    if descriptor < 0:
        raise Error(f"cannot create {name} in memory: {os.strerror(ctypes.get_errno())}", "io")
    return descriptor


class DatasetWarning(UserWarning):
    """A dataset can be read, but probably not as it was meant. The text names the option to use."""


class Finalized:
    """An object whose destructor runs no Python code.

    Python runs signal handlers between its own instructions, and discards an exception that is
    raised in a destructor. A `__del__` or `weakref.finalize` written in Python can therefore
    swallow a Ctrl-C. Here `__del__` is a slot, and holds a function that is written in C.
    """

    __slots__ = ("__del__", "__dict__", "__weakref__")

    def __init__(self, function: Callable[..., object], *arguments: object) -> None:
        self.__del__ = functools.partial(function, *arguments)


class Owner(Finalized):
    """Owns the object of libfeedline's that a call stores in `handle`, even an interrupted call."""

    def __init__(self, release: Callable[[c_void_p], None]) -> None:
        self.handle = c_void_p()
        super().__init__(release, self.handle)


class ErrorText(ctypes.Structure):
    _fields_ = (("message", c_char * 1024),)


class Tensor(ctypes.Structure):
    _fields_ = (("data", c_void_p), ("dtype", c_int), ("rank", c_int), ("shape", POINTER(c_int64)))

    def array_interface(self) -> dict[str, Any]:
        """For NumPy, which lacks bfloat16 and gets int16 in its place."""
        dtype = DTYPE_NAMES[self.dtype]
        return {
            "version": 3,
            "data": (self.data, False),
            "shape": tuple(self.shape[: self.rank]),
            "typestr": np.dtype("int16" if dtype == "bfloat16" else dtype).str,
        }


class LoaderOptions(ctypes.Structure):
    _fields_ = (
        ("struct_size", ctypes.c_size_t),
        ("recipe", c_char_p),
        ("endpoints", POINTER(c_char_p)),
        ("keys", c_char_p),
        ("recipe_text", c_char_p),
        ("data", c_char_p),
        ("overrides", POINTER(c_char_p)),
        ("memory", c_char_p),
        ("program", c_char_p),
        ("threads", c_int64),
        ("batch_size", c_int64),
        ("seed", c_int64),
        ("last_batch", c_char_p),
        ("rank", c_int64),
        ("world_size", c_int64),
        ("prefetch", c_int64),
        ("timeout", c_double),
        ("poll_interval", c_double),
        ("shared", c_int64),
        ("fields", POINTER(c_char_p)),
        ("python", c_char_p),
        ("table_descriptor", c_int64),
        ("annotated_fields", POINTER(c_char_p)),
        ("optional_fields", POINTER(c_char_p)),
        ("own_sizes", c_int64),
    )


class LoaderInfo(ctypes.Structure):
    _fields_ = (
        ("samples", c_int64),
        ("batch_size", c_int64),
        ("seed", c_int64),
        ("epoch", c_int64),
        ("class_count", c_int64),
        ("classes", POINTER(c_char_p)),
        ("length", c_int64),
        ("last_batch", c_char_p),
        ("field_count", c_int64),
        ("field_names", POINTER(c_char_p)),
        ("field_types", POINTER(c_char_p)),
        ("rank", c_int64),
        ("world_size", c_int64),
        ("rank_notice", c_char_p),
        ("shuffle_notice", c_char_p),
        ("warning_count", c_int64),
        ("warnings", POINTER(c_char_p)),
        ("class_ids", POINTER(c_char_p)),
        ("has_text_class_ids", c_int64),
        ("layout", c_char_p),
        ("box_format", c_char_p),
        ("coordinates", c_char_p),
        ("pixel_range", c_char_p),
        ("pads_images", c_int64),
        ("runs_in_trainer", c_int64),
        ("coordinate_mismatch", c_char_p),
        ("has_short_batches", c_int64),
    )


class SupervisorOptions(ctypes.Structure):
    _fields_ = (
        ("struct_size", ctypes.c_size_t),
        ("endpoint", c_char_p),
        ("keys", c_char_p),
        ("arguments", POINTER(c_char_p)),
        ("recipe_text", c_char_p),
        ("program", c_char_p),
        ("python", c_char_p),
    )


def declare(name: str, result: Any, *arguments: Any) -> Any:
    """Return the function feedline_NAME, with its types."""
    return ctypes.CFUNCTYPE(result, *arguments)((f"feedline_{name}", library))


def declare_fallible(name: str, *arguments: Any) -> Any:
    """Declare a function that returns a status and takes an error last."""
    return declare(name, c_int, *arguments, POINTER(ErrorText))


def call(function: Any, *arguments: Any, error: ErrorText | None = None) -> int:
    """Call a fallible function; return OK, END or AGAIN, and raise Error for a failure."""
    error = error or ErrorText()
    status: int = function(*arguments, byref(error))
    if status > OK:
        raise Error(error.message.decode(), _status_name(status).decode())
    return status


_status_name = declare("status_name", c_char_p, c_int)
Handle = POINTER(c_void_p)
batch_tensor = declare_fallible("batch_tensor", c_void_p, c_char_p, POINTER(Tensor))
batch_name = declare("batch_name", c_char_p, c_void_p, c_int)
batch_address = declare("batch_address", c_char_p, c_void_p)
batch_gpu = declare("batch_gpu", c_int, c_void_p, c_char_p)
batch_copy = declare_fallible("batch_copy", c_void_p, c_char_p, c_void_p, ctypes.c_size_t, c_void_p)
batch_record_stream = declare_fallible("batch_record_stream", c_void_p, c_void_p)
batch_release = declare("batch_release", None, Handle)
loader_open = declare_fallible("loader_open", POINTER(LoaderOptions), Handle)
loader_close = declare("loader_close", None, Handle)
loader_describe = declare_fallible("loader_describe", c_void_p, POINTER(POINTER(LoaderInfo)))
loader_suggest_rank = declare("loader_suggest_rank", None, c_void_p, c_int64, c_int64)
loader_use_gpu = declare("loader_use_gpu", None, c_void_p, c_int)
loader_gpu_notice = declare("loader_gpu_notice", c_char_p, c_void_p)
loader_report_wait = declare("loader_report_wait", None, c_void_p, c_int)
loader_steps = declare_fallible("loader_steps", c_void_p, POINTER(c_int64))
loader_steps_left = declare_fallible("loader_steps_left", c_void_p, POINTER(c_int64))
loader_set_batching = declare_fallible("loader_set_batching", c_void_p, c_int64, c_char_p)
loader_set_epoch = declare_fallible("loader_set_epoch", c_void_p, c_int64)
loader_save = declare_fallible("loader_save", c_void_p, POINTER(c_char_p))
loader_restore = declare_fallible("loader_restore", c_void_p, c_char_p, c_bool)
loader_stats = declare_fallible("loader_stats", c_void_p, POINTER(c_char_p))
loader_path = declare_fallible("loader_path", c_void_p, c_int64, POINTER(c_char_p))
loader_batch = declare_fallible("loader_batch", c_void_p, c_char_p, Handle)
loader_labels = declare_fallible("loader_labels", c_void_p, POINTER(Tensor))
loader_next_address = declare_fallible("loader_next_address", c_void_p, c_void_p, POINTER(c_char_p))
loader_start_preview = declare_fallible(
    "loader_start_preview", c_void_p, POINTER(c_char_p), c_int, POINTER(c_int)
)
pass_begin = declare_fallible("pass_begin", c_void_p, Handle)
pass_peek = declare_fallible("pass_peek", c_void_p, c_int64, c_bool, Handle)
pass_skip = declare_fallible("pass_skip", c_void_p)
pass_position = declare("pass_position", c_int64, c_void_p)
pass_rewind = declare("pass_rewind", None, c_void_p, c_int64)
pass_end = declare("pass_end", None, Handle)
supervisor_start = declare_fallible("supervisor_start", POINTER(SupervisorOptions), Handle)
supervisor_check = declare_fallible("supervisor_check", c_void_p)
supervisor_stop = declare("supervisor_stop", None, Handle)

_dtype_names = map(declare("dtype_name", c_char_p, c_int), itertools.count())
DTYPE_NAMES: list[str] = [name.decode() for name in itertools.takewhile(bool, _dtype_names)]


def version() -> str:
    return str(declare("version", c_char_p)().decode())
