"""Real PyTorch on the stand-in for CUDA, so that to_device="cuda" runs without a GPU.

A tensor "on the GPU" is a CPU tensor in the stand-in's pinned memory. It starts as garbage, the
stand-in's streams copy to it as late as they may, and an operation on it first runs the current
stream. So a stream that fails to wait for another reads garbage.
"""

import collections
import contextlib
import ctypes
import functools
import math
import os
import threading
import weakref
from ctypes import byref, c_int, c_size_t, c_void_p
from unittest import mock

import numpy as np
import torch

from support import digest

NON_BLOCKING, DEFAULT_KIND = 1, 4
_current = threading.local()
_free_blocks = collections.defaultdict(list)
_runtime = None


def library_path(build):
    return build / "tests/cuda/libfeedline_cuda_stand_in.so"


def _call(name, *arguments):
    if result := getattr(_runtime, name)(*arguments):
        raise RuntimeError(f"{name} gave the error {result}")


def _current_device():
    _call("cudaGetDevice", byref(index := c_int()))
    return index.value


@contextlib.contextmanager
def _use_device(device):
    before = _current_device()
    _call("cudaSetDevice", device if isinstance(device, int) else device.index)
    try:
        yield
    finally:
        _call("cudaSetDevice", before)


class Stream:
    def __init__(self, index):
        self.device, self.handle = torch.device("cuda", index), c_void_p()
        with _use_device(index):
            _call("cudaStreamCreateWithFlags", byref(self.handle), NON_BLOCKING)
        self.cuda_stream = self.handle.value

    def record_event(self):
        with _use_device(self.device):
            _call("cudaEventCreate", byref(event := c_void_p()))
            _call("cudaEventRecord", event, self.handle)
        return event

    def wait_event(self, event):
        with _use_device(self.device):
            _call("cudaStreamWaitEvent", self.handle, event, 0)

    def synchronize(self):
        _call("cudaStreamSynchronize", self.handle)


_default_stream = functools.cache(Stream)


def _current_stream(device=None):
    index = _current_device() if device is None else device.index
    chosen = getattr(_current, "stream", None)
    return chosen if chosen and chosen.device.index == index else _default_stream(index)


@contextlib.contextmanager
def _use_stream(stream):
    before, _current.stream = getattr(_current, "stream", None), stream
    try:
        yield
    finally:
        _current.stream = before


class _Block:
    """Pinned memory that returns to its stream's cache, as in PyTorch's allocator."""

    def __init__(self, size, stream):
        free = _free_blocks[stream, size]
        try:
            self.address = free.pop()
        except IndexError:
            _call("cudaMallocHost", byref(address := c_void_p()), c_size_t(size))
            self.address = address.value
        ctypes.memset(self.address, 0xA5, size)
        self.stream, self.users = stream, set()
        self.__array_interface__ = {
            "version": 3,
            "data": (self.address, False),
            "shape": (size,),
            "typestr": "|u1",
        }
        weakref.finalize(self, free.append, self.address)


def _allocate(shape, dtype, stream):
    count = math.prod(shape)
    block = _Block(1 << (max(count, 1) * dtype.itemsize - 1).bit_length(), stream)
    return torch.from_numpy(np.asarray(block)).view(dtype)[:count].view(shape), block


class GpuTensor(torch.Tensor):
    """`block` is that of the tensor that it was made from."""

    is_cpu, is_cuda = False, True
    _NEED_NO_DATA = ("__get__", "data_ptr", "permute", "__len__")

    @classmethod
    def of(cls, tensor, block):
        made = tensor.as_subclass(cls)
        made.block = block
        return made

    @classmethod
    def __torch_function__(cls, function, types, args=(), kwargs=None):
        block = next((each.block for each in args if isinstance(each, cls)), None)
        is_view = function.__name__ == "__getitem__" and isinstance(args[1], int | slice | tuple)
        if function.__name__ not in cls._NEED_NO_DATA and not is_view:
            _current_stream(block and block.stream.device).synchronize()
        with torch._C.DisableTorchFunctionSubclass():
            result = function(*args, **kwargs or {})
        return cls.of(result, block) if isinstance(result, torch.Tensor) else result

    def __iter__(self):
        return (self[row] for row in range(len(self)))

    @property
    def device(self):
        return self.block.stream.device

    def to(self, device, non_blocking=False):
        assert device == self.device
        return self

    def cpu(self):
        return self.clone().as_subclass(torch.Tensor)

    def record_stream(self, stream):
        self.block.users.add(stream)


def _empty(real, *shape, device=None, **options):
    if device is None or torch.device(device).type != "cuda":
        return real(*shape, device=device, **options)
    return GpuTensor.of(*_allocate(*shape, options["dtype"], _current_stream(device)))


def _pin_memory(tensor):
    return _allocate(tensor.shape, tensor.dtype, None)[0].copy_(tensor)


def _to(real, tensor, *arguments, **options):
    device = arguments[0] if arguments else None
    if not isinstance(device, torch.device) or device.type != "cuda":
        return real(tensor, *arguments, **options)
    assert tensor.is_contiguous()
    moved = torch.empty(tensor.shape, dtype=tensor.dtype, device=device)
    moved.block.source = tensor  # the copy reads it later
    addresses = c_void_p(moved.data_ptr()), c_void_p(tensor.data_ptr())
    stream = _current_stream(device).handle
    _call("cudaMemcpyAsync", *addresses, c_size_t(tensor.nbytes), DEFAULT_KIND, stream)
    return moved


def on_host(value):
    """A batch of any nesting, all of whose tensors must be on a GPU."""
    if isinstance(value, dict):
        return {key: on_host(item) for key, item in value.items()}
    if isinstance(value, tuple | list):
        return type(value)(map(on_host, value))
    if not isinstance(value, torch.Tensor):
        return value
    assert value.is_cuda
    return value.cpu()


def digest_on_gpu(batch):
    return digest(on_host(batch))


@contextlib.contextmanager
def torch_on_stand_in(build):
    """Within it, PyTorch has two GPUs, and libfeedline opens that build's stand-in library."""
    global _runtime
    _runtime = ctypes.CDLL(str(library_path(build)))
    cuda = {
        "device_count": lambda: 2,
        "current_device": _current_device,
        "device": _use_device,
        "Stream": Stream,
        "stream": _use_stream,
        "current_stream": _current_stream,
    }
    real_to = torch.Tensor.to
    with (
        mock.patch.dict(os.environ, FEEDLINE_CUDA_LIBRARY=str(library_path(build))),
        mock.patch.multiple(torch.cuda, **cuda),
        mock.patch.object(torch, "empty", functools.partial(_empty, torch.empty)),
        mock.patch.object(torch.Tensor, "pin_memory", _pin_memory),
        mock.patch.object(torch.Tensor, "to", lambda *a, **k: _to(real_to, *a, **k)),
    ):
        yield
