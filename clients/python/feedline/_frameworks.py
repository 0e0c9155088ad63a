"""Makes the arrays of NumPy, PyTorch, JAX and Paddle from a batch's host memory."""

import functools
import importlib
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from feedline._library import Error

# Takes the array and the tensor's dtype; bfloat16, which NumPy lacks, comes as int16.
Converter = Callable[[NDArray[Any], str], Any]


@functools.cache
def _bfloat16() -> Any:
    try:
        return importlib.import_module("ml_dtypes").bfloat16
    except ImportError:
        raise Error("NumPy has no bfloat16; use framework='torch', or install ml_dtypes") from None


def _to_numpy(_: Any, array: NDArray[Any], dtype: str) -> Any:
    return array.view(_bfloat16()) if dtype == "bfloat16" else array


def _to_torch(torch: Any, array: NDArray[Any], dtype: str) -> Any:
    return torch.from_numpy(array).view(getattr(torch, dtype))


def _to_jax(jax: Any, array: NDArray[Any], dtype: str) -> Any:
    # Only a mask has more axes, and its values are small.
    is_narrowed = dtype == "int64" and array.ndim < 3 and not jax.config.jax_enable_x64
    if is_narrowed and (wrong := array[array != array.astype(np.int32)]).size:
        raise Error(f"JAX would cut {wrong[0]} down to 32 bits; enable jax_enable_x64")
    return jax.device_put(_to_numpy(np, array, dtype))


def check_paddle_dtype(dtype: str) -> None:
    if dtype == "uint16":
        raise Error("Paddle has no uint16; give `batch` the dtype float32, or add `normalize`")


def _to_paddle(paddle: Any, array: NDArray[Any], dtype: str) -> Any:
    check_paddle_dtype(dtype)
    tensor = paddle.from_dlpack(array)
    return tensor.view(paddle.bfloat16) if dtype == "bfloat16" else tensor


_CONVERTERS = {"numpy": _to_numpy, "torch": _to_torch, "jax": _to_jax, "paddle": _to_paddle}


def converter(framework: str) -> Converter:
    if framework not in _CONVERTERS:
        raise Error(f"framework must be one of {', '.join(_CONVERTERS)}, not {framework!r}")
    return functools.partial(_CONVERTERS[framework], importlib.import_module(framework))
