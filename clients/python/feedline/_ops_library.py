"""The operators of feedline.h through ctypes, and Python values as their arguments."""

import ctypes
import functools
import operator
from collections.abc import Callable, Sequence
from ctypes import POINTER, Array, c_bool, c_char_p, c_float, c_int, c_int64, c_size_t
from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from feedline import _library
from feedline._library import Tensor, declare_fallible

_T = TypeVar("_T")

Dims = POINTER(c_int64)


class ResizeOptions(ctypes.Structure):
    _fields_ = (
        ("struct_size", c_size_t),
        ("mode", c_char_p),
        ("align_corners", c_bool),
        ("antialias", c_bool),
        ("align_mode", c_int),
        ("size", Dims),
        ("size_count", c_int),
        ("out_size", Dims),
        ("out_size_count", c_int),
        ("scale_input", POINTER(c_float)),
        ("scale", c_float),
        ("out_h", c_int64),
        ("out_w", c_int64),
        ("pillow", c_int64),
    )


class GridSampleOptions(ctypes.Structure):
    _fields_ = (
        ("struct_size", c_size_t),
        ("align_corners", c_bool),
        ("mode", c_char_p),
        ("padding_mode", c_char_p),
    )


_Tensor = POINTER(Tensor)
_resize_inputs = _Tensor, POINTER(ResizeOptions)
_grid_sample_inputs = _Tensor, _Tensor, POINTER(GridSampleOptions)
resize_shape = declare_fallible("resize_shape", *_resize_inputs, Dims)
resize = declare_fallible("resize", *_resize_inputs, _Tensor)
grid_sample_shape = declare_fallible("grid_sample_shape", *_grid_sample_inputs, Dims)
grid_sample = declare_fallible("grid_sample", *_grid_sample_inputs, _Tensor)
flatten_shape = declare_fallible("flatten_shape", _Tensor, c_int, c_int, Dims, POINTER(c_int))
flatten = declare_fallible("flatten", _Tensor, c_int, c_int, _Tensor)
flatten_xshape = declare_fallible("flatten_xshape", _Tensor, Dims)
flatten_grad = declare_fallible("flatten_grad", _Tensor, Dims, c_int, _Tensor)

_copy_tensor = Tensor.from_buffer_copy
_first_byte: Callable[[Any], ctypes.c_char] = ctypes.c_char.from_buffer

_FLAG_TYPES = int, np.integer, np.bool_
_PLAIN_TYPES = frozenset((type(None), bool, int, float, str))
_CACHED_CALLS = 256
_EXCEPTIONS = {_library.INVALID_VALUE: ValueError, _library.INVALID_TYPE: TypeError}


def exception(status: int, error: _library.ErrorText) -> Exception:
    return _EXCEPTIONS.get(status, _library.Error)(error.message.decode())


def call(function: Any, *arguments: Any) -> None:
    error = _library.ErrorText()
    if status := function(*arguments, error):
        raise exception(status, error)


def cache_plain_calls(convert: Callable[..., _T]) -> Callable[..., _T]:
    """For a function that checks and converts attributes, the first of which is a size.

    That takes a tenth as long as resizing a photo. Only built-in values that cannot change are
    cached, and by their types too, since 224.0 equals 224 but is no size.
    """

    @functools.lru_cache(_CACHED_CALLS, typed=True)
    def cached(height: Any, width: Any, *others: Any) -> _T:
        return convert((height, width), *others)

    def choose(size: Any, *others: Any) -> _T:
        if type(size) in (tuple, list) and len(size) == 2:
            values = (*size, *others)
            if _PLAIN_TYPES.issuperset(map(type, values)):
                return cached(*values)
        return convert(size, *others)

    return choose


@functools.cache  # dtype.name takes as long as resizing a small image
def _dtype_code(dtype: np.dtype[Any]) -> int | None:
    return _library.DTYPE_NAMES.index(dtype.name) if dtype.name in _library.DTYPE_NAMES else None


def array(name: str, value: ArrayLike | None) -> NDArray[Any]:
    if value is None:
        raise ValueError(f"{name} is missing")
    result = np.asarray(value)
    if _dtype_code(result.dtype) is None:
        raise TypeError(f"{name} is {result.dtype}, which no operator takes")
    return result


def dense(name: str, value: ArrayLike | None) -> NDArray[Any]:
    """The array as C reads it; a copy only if its layout demands one."""
    result = array(name, value)
    if result.flags.c_contiguous and result.flags.aligned and result.dtype.isnative:
        return result
    return result.astype(result.dtype.newbyteorder("="), order="C")


def _dims(values: Sequence[int]) -> "Array[c_int64]":
    return (c_int64 * len(values))(*values)


@functools.lru_cache(_CACHED_CALLS)
def _empty_tensor(shape: tuple[int, ...], dtype: np.dtype[Any]) -> Tensor:
    return Tensor(None, _dtype_code(dtype), len(shape), _dims(shape))


def tensor(values: NDArray[Any], shape: tuple[int, ...] | None = None) -> Tensor:
    """Borrows the array's memory. A copy of a struct takes a fraction of the time of a new one."""
    model = _empty_tensor(values.shape if shape is None else shape, values.dtype)
    result = _copy_tensor(model)
    result.model = model  # which owns the shape
    try:
        result.data = ctypes.addressof(_first_byte(values))
    except (TypeError, ValueError):  # it is read-only, empty or strided
        result.data = values.ctypes.data  # which is slower
    return result


# ctypes would silently wrap an integer, cut a string short or take anything as true.


def integer(name: str, value: Any, bits: int = 32) -> int:
    try:
        number = operator.index(value)
    except TypeError:
        raise ValueError(f"{name} is {value!r}; it must be an integer") from None
    if number >> (bits - 1) not in (0, -1):
        raise ValueError(f"{name} is {number}, which is out of range")
    return number


def integers(name: str, values: Any) -> "Array[c_int64]":
    is_plain = type(values) in (tuple, list) and all(type(item) is int for item in values)
    if not is_plain and np.ndim(values) != 1:
        raise ValueError(f"{name} is {values!r}; it must be a list of integers")
    return _dims([integer(f"an item of {name}", item, 64) for item in values])


def real(name: str, value: Any) -> c_float:
    """Also takes an array of one number, as Paddle's Scale is."""
    number = np.asarray(value)
    if number.size != 1 or number.dtype.kind not in "fiu":
        raise ValueError(f"{name} is {value!r}; it must be a number")
    return c_float(number.item())


def flag(name: str, value: Any) -> bool:
    if not isinstance(value, _FLAG_TYPES) or value not in (0, 1):
        raise ValueError(f"{name} is {value!r}; it must be True or False")
    return bool(value)


def choice(name: str, value: Any) -> bytes:
    if not isinstance(value, str) or not value.isprintable():
        raise ValueError(f"{name} is {value!r}; it must be the name of a mode")
    return value.encode()
