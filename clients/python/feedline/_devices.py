"""Loader(to_device=...): how each framework puts a batch on a device.

An upload has three steps, so that the middle one can run a batch ahead of the loop:

    Device.prepare    on the loop's thread: notes what is local to it, such as the current GPU
    the upload        on either thread: makes the batch's tensors, and moves them
    the hand-over     on the loop's thread, when the batch is due: orders its stream after the move
"""

import contextlib
import ctypes
import functools
import importlib
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np

from feedline._background import Background
from feedline._connection import Connection
from feedline._library import Error

Uploaded = Callable[[], Any]  # the hand-over, which returns the batch

_RELAXED_CAPTURE_MODE = 2  # of cuda.h


def _relax_capture_mode() -> None:
    """Or an allocation on the calling thread would break a CUDA graph that the loop captures."""
    with contextlib.suppress(OSError):  # the device is not NVIDIA's
        mode = ctypes.c_int(_RELAXED_CAPTURE_MODE)
        ctypes.CDLL("libcuda.so.1").cuThreadExchangeStreamCaptureMode(ctypes.byref(mode))


def _each_tensor(value: Any, kind: type, change: Callable[[Any], Any]) -> Any:
    """A transform may return any nesting of tuples, lists and dicts."""
    if isinstance(value, np.ndarray):
        raise Error("to_device cannot move the NumPy array that the transform returned")
    if isinstance(value, Mapping):
        return {key: _each_tensor(item, kind, change) for key, item in value.items()}
    if isinstance(value, tuple | list):
        items = [_each_tensor(item, kind, change) for item in value]
        return getattr(value, "_make", type(value))(items)  # a named tuple has _make
    return change(value) if isinstance(value, kind) else value


class Device:
    """Any device that a tensor's `to` takes. Without a `background`, batches move when due."""

    def __init__(self, tensor_type: type, device: object, *, is_ahead: bool = False) -> None:
        self._tensor_type = tensor_type
        self._device = device
        self.background = Background("feedline-upload", _relax_capture_mode) if is_ahead else None

    def prepare(self, make: Callable[[], Any]) -> Callable[[], Uploaded]:
        """Return the upload of the batch that `make` gives."""
        return functools.partial(self._upload, make)

    def _upload(self, make: Callable[[], Any]) -> Uploaded:
        batch = _each_tensor(make(), self._tensor_type, self._move)
        return lambda: batch

    def _move(self, tensor: Any) -> Any:
        return tensor.to(self._device)


class _TorchGpu(Device):
    """Copies on a stream of its own, beside the steps that the trainer has already queued."""

    def __init__(self, torch: Any, device: Any) -> None:
        super().__init__(torch.Tensor, device, is_ahead=True)
        self._cuda = torch.cuda
        self._index: int | None = device.index
        self._streams: dict[int, Any] = {}

    def prepare(self, make: Callable[[], Any]) -> Callable[[], Uploaded]:
        # A plain "cuda" is whichever GPU is current.
        index = self._cuda.current_device() if self._index is None else self._index
        if index not in self._streams:
            self._streams[index] = self._cuda.Stream(index)
        return functools.partial(self._upload_on, self._streams[index], make)

    def _upload_on(self, stream: Any, make: Callable[[], Any]) -> Uploaded:
        tensors = []

        def move(tensor: Any) -> Any:
            # The daemon may refill the batch's memory once we return. PyTorch reuses a pinned
            # block only after the copies that read it have run.
            source = tensor.pin_memory() if tensor.is_cpu else tensor
            tensors.append(source.to(stream.device, non_blocking=True))
            return tensors[-1]

        # Leaving `stream` alone would make a context on GPU 0, which is a new thread's current one.
        with self._cuda.device(stream.device), self._cuda.stream(stream):
            batch = _each_tensor(make(), self._tensor_type, move)
            moved = stream.record_event()

        def hand_over() -> Any:
            trainer = self._cuda.current_stream(stream.device)
            trainer.wait_event(moved)
            for tensor in tensors:  # or a later upload could overwrite one during the step
                tensor.record_stream(trainer)
            return batch

        return hand_over


def _torch_device(torch: Any, to_device: object) -> Device:
    try:
        device = torch.device(to_device)
    except (RuntimeError, TypeError) as error:
        raise Error(f"to_device is {to_device!r}, which names no device: {error}") from None
    if device.type != "cuda":
        return Device(torch.Tensor, device)
    if (device.index or 0) >= (count := torch.cuda.device_count()):
        raise Error(f"to_device is {to_device!r}, but PyTorch sees {count} GPUs")
    return _TorchGpu(torch, device)


class _JaxDevice(Device):
    """A jax.Device or a sharding."""

    def __init__(self, jax: Any, device: object, connection: Connection) -> None:
        if isinstance(device, str):
            raise Error(f"to_device is {device!r}, but JAX needs a jax.Device or a sharding")
        super().__init__(jax.Array, device, is_ahead=True)
        self._jax, self._connection = jax, connection
        self._is_global = (
            isinstance(device, jax.sharding.Sharding) and not device.is_fully_addressable
        )

    def prepare(self, make: Callable[[], Any]) -> Callable[[], Uploaded]:
        has_x64 = self._jax.config.jax_enable_x64  # which a `with` can set for one thread

        def upload() -> Uploaded:
            with self._with_x64(has_x64):
                return self._upload(make)

        return upload

    @contextlib.contextmanager
    def _with_x64(self, wanted: bool) -> Iterator[None]:
        is_set = self._jax.config.jax_enable_x64 == wanted
        with contextlib.nullcontext() if is_set else self._jax.enable_x64(wanted):
            yield

    def _move(self, tensor: Any) -> Any:
        return self._join(tensor) if self._is_global else self._jax.device_put(tensor, self._device)

    def _join(self, rows: Any) -> Any:
        """Join this process's rows with the other processes' into one array."""
        with self._connection.lock:
            info = self._connection.info()
            step = info.batch_size * info.world_size or 1
            uneven = info.last_batch == b"partial" and (
                info.length % step or info.length != info.samples  # buckets end in short runs
            )
        if uneven and info.world_size > 1:
            raise Error(
                "a sharding over several processes needs as many rows from each, but last_batch is "
                "'partial'; use 'drop' or 'pad'"
            )
        joined = self._jax.make_array_from_process_local_data(self._device, np.asarray(rows))
        # JAX trusts processes to give equal values for a part that the sharding replicates.
        if info.world_size and rows.ndim and joined.shape[0] != rows.shape[0] * info.world_size:
            raise Error(
                f"the sharding divides the batch among {joined.shape[0] // rows.shape[0]} of the "
                f"processes, but the loader among {info.world_size} ranks; shard the first axis, "
                "or give the processes that must get the same rows the same rank"
            )
        return joined


def choose_device(framework: str, to_device: object, connection: Connection) -> Device:
    if framework == "numpy":
        raise Error("to_device needs framework='torch', 'jax' or 'paddle', not 'numpy'")
    module = importlib.import_module(framework)
    if framework == "torch":
        return _torch_device(module, to_device)
    if framework == "jax":
        return _JaxDevice(module, to_device, connection)
    return Device(module.Tensor, to_device, is_ahead=True)
