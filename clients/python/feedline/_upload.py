"""Moves a batch's torch tensors to the trainer's device."""

import importlib
from collections.abc import Callable
from typing import Any

from feedline._library import Error


def uploader(to_device: object) -> Callable[[Any], Any]:
    torch = importlib.import_module("torch")
    try:
        device = torch.device(to_device)
    except (RuntimeError, TypeError) as error:
        raise Error(f"to_device is {to_device!r}, which names no device: {error}") from None
    if device.type != "cuda":
        return lambda tensor: tensor.to(device)
    if (device.index or 0) >= (count := torch.cuda.device_count()):
        raise Error(f"to_device is {to_device!r}, but PyTorch sees {count} GPUs")
    return _CudaUploader(torch.cuda, device)


class _CudaUploader:
    """Copies on a stream of its own, beside the steps that the trainer has already queued."""

    def __init__(self, cuda: Any, device: Any) -> None:
        self._cuda = cuda
        self._device = device
        self._streams: dict[Any, Any] = {}  # a plain "cuda" is whichever device is current

    def __call__(self, tensor: Any) -> Any:
        trainer = self._cuda.current_stream(self._device)
        if trainer.device not in self._streams:
            self._streams[trainer.device] = self._cuda.Stream(trainer.device)
        copier = self._streams[trainer.device]
        with self._cuda.stream(copier):
            # The daemon may refill the batch's memory once we return. PyTorch reuses a pinned
            # block only after the copies that read it have run.
            uploaded = tensor.pin_memory().to(trainer.device, non_blocking=True)
        trainer.wait_stream(copier)
        uploaded.record_stream(trainer)  # or a later upload could overwrite it during the step
        return uploaded
