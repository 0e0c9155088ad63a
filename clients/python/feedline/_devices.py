"""Loader(to_device=...): how each framework puts a batch on a device.

A batch's tensors are in the host's memory, but with `device: trainer` its images are already on the
GPU, in a buffer that the loader needs back. `Device.receive` copies those into the framework's.

An upload has three steps, so that the middle one can run a batch ahead of the loop:

    Device.prepare    on the loop's thread: notes what is local to it, such as the current GPU
    the upload        on a thread of its own: makes the batch's tensors, and moves them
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
from feedline._frameworks import check_paddle_dtype
from feedline._gpu_tensor import GpuTensor
from feedline._library import Error, Finalized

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
    """Any device that a tensor's `to` takes. Without a `background`, the loop uploads."""

    why_no_gpu = "to_device names no GPU"

    def __init__(self, tensor_type: type, device: object, *, is_ahead: bool = False) -> None:
        self._tensor_type = tensor_type
        self._device = device
        self.background = Background("feedline-upload", _relax_capture_mode) if is_ahead else None

    def gpu(self) -> int | None:
        """The number of the CUDA device, if it is one that can `receive`."""
        return None

    def receive(self, tensor: GpuTensor) -> Any:
        raise NotImplementedError

    def close(self) -> None:
        """Let go of the loader's buffers."""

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
        self._torch, self._cuda = torch, torch.cuda
        self._index: int | None = device.index
        self._streams: dict[int, Any] = {}

    def gpu(self) -> int:
        """A plain "cuda" is whichever GPU is current."""
        return int(self._cuda.current_device()) if self._index is None else self._index

    def receive(self, tensor: GpuTensor) -> Any:
        stream = self._cuda.current_stream()  # ours
        dtype = getattr(self._torch, tensor.dtype)
        own = self._torch.empty(tensor.shape, dtype=dtype, device=stream.device)
        tensor.copy_to(own.data_ptr(), own.nbytes, stream.cuda_stream)
        return own

    def prepare(self, make: Callable[[], Any]) -> Callable[[], Uploaded]:
        if (index := self.gpu()) not in self._streams:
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


class _PendingCopy(Finalized):
    """Keeps the loader's buffer until JAX has copied from it. Dropping it waits for that."""

    def __init__(self, source: GpuTensor, marker: Any) -> None:
        super().__init__(marker.block_until_ready)
        self._source = source


def _copy_with_marker(array: Any) -> tuple[Any, Any]:
    """Both are ready together. The user may delete or donate the copy, but never sees the other."""
    return array.copy(), array.ravel()[:1]


class _JaxDevice(Device):
    """A jax.Device or a sharding."""

    def __init__(self, jax: Any, device: Any, connection: Connection) -> None:
        if isinstance(device, str):
            raise Error(f"to_device is {device!r}, but JAX needs a jax.Device or a sharding")
        super().__init__(jax.Array, device, is_ahead=True)
        self._jax, self._connection = jax, connection
        is_sharding = isinstance(device, jax.sharding.Sharding)
        self._is_global = is_sharding and not device.is_fully_addressable
        own = device.addressable_devices if is_sharding else {device}
        gpus = [each for each in own if getattr(each, "platform", None) == "gpu"]
        self._gpu: int | None = min((each.local_hardware_id for each in gpus), default=None)
        self._copy = jax.jit(_copy_with_marker)
        self._pending: list[_PendingCopy] = []

    def gpu(self) -> int | None:
        return self._gpu

    def receive(self, tensor: GpuTensor) -> Any:
        own, marker = self._copy(self._jax.numpy.from_dlpack(tensor))
        self._pending.append(_PendingCopy(tensor, marker))
        return own

    def close(self) -> None:
        self._pending = []

    def prepare(self, make: Callable[[], Any]) -> Callable[[], Uploaded]:
        has_x64 = self._jax.config.jax_enable_x64  # which a `with` can set for one thread

        def upload() -> Uploaded:
            earlier = len(self._pending)
            try:
                with self._with_x64(has_x64):
                    return self._upload(make)
            finally:
                del self._pending[:earlier]  # so the next batch can have their buffer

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
        info = self._connection.info()
        if info.has_short_batches and info.world_size > 1:
            raise Error(
                "a sharding over several processes needs as many rows from each, but this epoch "
                "has a short batch; for last_batch, use 'drop' or 'pad'"
            )
        joined = self._jax.make_array_from_process_local_data(self._device, rows)
        # JAX trusts processes to give equal values for a part that the sharding replicates.
        if info.world_size and rows.ndim and joined.shape[0] != rows.shape[0] * info.world_size:
            raise Error(
                f"the sharding divides the batch among {joined.shape[0] // rows.shape[0]} of the "
                f"processes, but the loader among {info.world_size} ranks; shard the first axis, "
                "or give the processes that must get the same rows the same rank"
            )
        return joined


class _PaddleDevice(Device):
    """It has no thread, since Paddle copies on the stream of the trainer's steps."""

    why_no_gpu = "to_device is not the GPU that paddle.set_device chose"

    def __init__(self, paddle: Any, device: object) -> None:
        super().__init__(paddle.Tensor, device)
        self._paddle = paddle

    @functools.cached_property
    def _place(self) -> Any:
        return self._move(self._paddle.from_dlpack(np.zeros(1))).place

    def gpu(self) -> int | None:
        """Paddle runs `clone` on its current GPU, wherever the tensor lies."""
        if not self._place.is_gpu_place():
            return None
        gpu = int(self._place.gpu_device_id())
        return gpu if self._paddle.get_device() == f"gpu:{gpu}" else None

    def receive(self, tensor: GpuTensor) -> Any:
        check_paddle_dtype(tensor.dtype)
        own = self._paddle.from_dlpack(tensor).clone()
        tensor.record_consumer()
        return own


def choose_device(framework: str, to_device: object, connection: Connection) -> Device:
    if framework == "numpy":
        raise Error("to_device needs framework='torch', 'jax' or 'paddle', not 'numpy'")
    module = importlib.import_module(framework)
    if framework == "torch":
        return _torch_device(module, to_device)
    if framework == "jax":
        return _JaxDevice(module, to_device, connection)
    return _PaddleDevice(module, to_device)
