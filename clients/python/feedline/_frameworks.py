"""What differs between NumPy, PyTorch, JAX and Paddle: their arrays, and their devices."""

import functools
import importlib
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from feedline._connection import Connection
from feedline._library import Error
from feedline._upload import uploader

# Takes the array and the tensor's dtype; bfloat16, which NumPy lacks, comes as int16.
Converter = Callable[[NDArray[Any], str], Any]
Mover = Callable[[Any], Any]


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


def _to_paddle(paddle: Any, array: NDArray[Any], dtype: str) -> Any:
    tensor = paddle.from_dlpack(array)
    return tensor.view(paddle.bfloat16) if dtype == "bfloat16" else tensor


_CONVERTERS = {"numpy": _to_numpy, "torch": _to_torch, "jax": _to_jax, "paddle": _to_paddle}


def converter(framework: str) -> Converter:
    if framework not in _CONVERTERS:
        raise Error(f"framework must be one of {', '.join(_CONVERTERS)}, not {framework!r}")
    return functools.partial(_CONVERTERS[framework], importlib.import_module(framework))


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


def _to_global_array(jax: Any, sharding: Any, connection: Connection, rows: Any) -> Any:
    """Join this process's rows with the other processes' into one array."""
    with connection.lock:
        info = connection.info()
        step = info.batch_size * info.world_size or 1
        uneven = info.last_batch == b"partial" and (
            info.length % step or info.length != info.samples  # buckets end in short runs
        )
    if uneven and info.world_size > 1:
        raise Error(
            "a sharding over several processes needs as many rows from each, but last_batch is "
            "'partial'; use 'drop' or 'pad'"
        )
    joined = jax.make_array_from_process_local_data(sharding, np.asarray(rows))
    # JAX trusts processes to give equal values for a part that the sharding replicates.
    if info.world_size and rows.ndim and joined.shape[0] != rows.shape[0] * info.world_size:
        raise Error(
            f"the sharding divides the batch among {joined.shape[0] // rows.shape[0]} of the "
            f"processes, but the loader among {info.world_size} ranks; shard the first axis, or "
            "give the processes that must get the same rows the same rank"
        )
    return joined


def _jax_mover(jax: Any, device: object, connection: Connection) -> Mover:
    if isinstance(device, str):
        raise Error(f"to_device is {device!r}, but JAX needs a jax.Device or a sharding")
    if isinstance(device, jax.sharding.Sharding) and not device.is_fully_addressable:
        return functools.partial(_to_global_array, jax, device, connection)
    return lambda array: jax.device_put(array, device)


def mover(framework: str, device: object, connection: Connection) -> Mover:
    """Return what puts a whole batch on the device."""
    if framework == "numpy":
        raise Error("to_device needs framework='torch', 'jax' or 'paddle', not 'numpy'")
    module = importlib.import_module(framework)
    if framework == "jax":
        kind, move = module.Array, _jax_mover(module, device, connection)
    elif framework == "torch":
        kind, move = module.Tensor, uploader(device)
    else:
        kind, move = module.Tensor, lambda tensor: tensor.to(device)
    return lambda batch: _each_tensor(batch, kind, move)
