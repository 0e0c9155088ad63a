"""What differs between NumPy, PyTorch, JAX and Paddle: their arrays, and their devices."""

import importlib
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from feedline._library import Error
from feedline._upload import uploader

# Takes the array and the tensor's dtype; bfloat16, which NumPy lacks, comes as int16.
Converter = Callable[[NDArray[Any], str], Any]
Mover = Callable[[Any], Any]


def _to_numpy(array: NDArray[Any], dtype: str) -> Any:
    if dtype != "bfloat16":
        return array
    try:
        return array.view(importlib.import_module("ml_dtypes").bfloat16)
    except ImportError:
        raise Error("NumPy has no bfloat16; use framework='torch', or install ml_dtypes") from None


def _to_torch(array: NDArray[Any], dtype: str) -> Any:
    torch = importlib.import_module("torch")
    return torch.from_numpy(array).view(getattr(torch, dtype))


def _to_jax(array: NDArray[Any], dtype: str) -> Any:
    return importlib.import_module("jax").device_put(_to_numpy(array, dtype))


def _to_paddle(array: NDArray[Any], dtype: str) -> Any:
    paddle = importlib.import_module("paddle")
    tensor = paddle.from_dlpack(array)
    return tensor.view(paddle.bfloat16) if dtype == "bfloat16" else tensor


_CONVERTERS = {"numpy": _to_numpy, "torch": _to_torch, "jax": _to_jax, "paddle": _to_paddle}


def converter(framework: str) -> Converter:
    if framework not in _CONVERTERS:
        raise Error(f"framework must be one of {', '.join(_CONVERTERS)}, not {framework!r}")
    importlib.import_module(framework)  # so that a missing one fails before the daemon starts
    return _CONVERTERS[framework]


def _each_tensor(value: Any, kind: type, move: Mover) -> Any:
    """A transform may return any nesting of tuples, lists and dicts."""
    if isinstance(value, np.ndarray):
        raise Error("to_device cannot move the NumPy array that the transform returned")
    if isinstance(value, Mapping):
        return {key: _each_tensor(item, kind, move) for key, item in value.items()}
    if isinstance(value, tuple | list):
        items = [_each_tensor(item, kind, move) for item in value]
        return getattr(value, "_make", type(value))(items)  # a named tuple has _make
    return move(value) if isinstance(value, kind) else value


def mover(framework: str, device: object) -> Mover:
    """Return what puts a whole batch on the device."""
    if device is None:
        return lambda batch: batch
    if framework == "numpy":
        raise Error("to_device needs framework='torch', 'jax' or 'paddle', not 'numpy'")
    module = importlib.import_module(framework)
    if framework == "jax":
        if isinstance(device, str):
            raise Error(f"to_device is {device!r}, but JAX needs a jax.Device or a sharding")
        return lambda batch: _each_tensor(
            batch, module.Array, lambda x: module.device_put(x, device)
        )
    move = uploader(device) if framework == "torch" else lambda tensor: tensor.to(device)
    return lambda batch: _each_tensor(batch, module.Tensor, move)
