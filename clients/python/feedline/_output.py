"""From a batch of libfeedline's to what the loop gets: fields, the transform and the device."""

import functools
import itertools
from collections.abc import Callable, Mapping, Sequence
from ctypes import byref
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from feedline import _library as c
from feedline._arguments import text
from feedline._background import Call
from feedline._connection import Connection, log_notice
from feedline._devices import Device, Uploaded, choose_device
from feedline._frameworks import Converter, converter
from feedline._gpu_tensor import GpuTensor
from feedline._samples.rows import RASTER_TYPES, Schema
from feedline._samples.transform import EXTRA_FIELDS, Job, SampleTransform
from feedline._samples.workers import Workers
from feedline._styles import Style
from feedline._transform import Function, Transform

_TRANSFORMED_AHEAD = 2
_PROBED_POSITIONS = 64
_TRANSFORM_NEEDS_HOST = (
    "a transform or sample_transform works in the host's memory; call it in the loop instead"
)


class Batch(c.Owner):
    """Owns a feedline_batch until the last array over it is gone."""

    def __init__(self) -> None:
        super().__init__(c.batch_release)

    @property
    def address(self) -> str:
        return str(c.batch_address(self.handle).decode())

    def rows(self) -> tuple[NDArray[np.int64], NDArray[np.bool_]]:
        """`indices` and `valid`, which every batch has."""
        return self._view("indices")[0].copy(), self._view("valid")[0].copy()

    def unpack(
        self, fields: Sequence[tuple[str, str]], convert: Converter, device: Device | None = None
    ) -> list[Any]:
        """The value of each field, given as its name and its type.

        `device` receives the tensors that lie on its GPU.
        """
        tensors: list[str] = []
        while name := c.batch_name(self.handle, len(tensors)):
            tensors.append(name.decode())

        def array(name: str, kind: str) -> Any:
            if device and (gpu := c.batch_gpu(self.handle, name.encode())) >= 0:
                return device.receive(GpuTensor(self, name, self._tensor(name), gpu))
            # Only rasters are views of the batch, so that collecting labels keeps no image alive.
            view, dtype = self._view(name)
            return convert(view if kind in RASTER_TYPES else view.copy(), dtype)

        def field(name: str, kind: str) -> Any:
            if f"{name}.offsets" in tensors and name not in tensors:
                return self._rows(name, kind, convert)
            return array(name, kind)  # which raises the library's error if there is none

        return [
            [field(view, kind) for view in views]
            if (views := _views_of(name, tensors))
            else field(name, kind)
            for name, kind in fields
        ]

    def _rows(self, name: str, kind: str, convert: Converter) -> list[Any]:
        values, dtype = self._view(f"{name}.values")
        offsets = self._view(f"{name}.offsets")[0].tolist()
        rows = [values[start:end] for start, end in itertools.pairwise(offsets)]
        if kind == "text":  # Declared text is valid UTF-8, but a path need not be.
            return [row.tobytes().decode(errors="surrogateescape") for row in rows]
        if kind == "bytes":
            return [row.tobytes() for row in rows]
        return [convert(row if kind in RASTER_TYPES else row.copy(), dtype) for row in rows]

    def _tensor(self, name: str) -> c.Tensor:
        tensor = c.Tensor()
        c.call(c.batch_tensor, self.handle, name.encode(), byref(tensor))
        return tensor

    def _view(self, name: str) -> tuple[NDArray[Any], str]:
        tensor = self._tensor(name)
        return np.asarray(_Memory(self, tensor)), c.DTYPE_NAMES[tensor.dtype]


def _views_of(name: str, tensors: list[str]) -> list[str]:
    """A recipe with views has NAME.0, NAME.1 and so on in place of NAME."""
    if name in tensors or f"{name}.offsets" in tensors:
        return []
    own = (tensor for tensor in tensors if tensor.startswith(f"{name}."))
    return list(dict.fromkeys(t.removesuffix(".offsets").removesuffix(".values") for t in own))


class _Memory:
    """The base of an array, which keeps the batch alive for as long as the array is."""

    def __init__(self, batch: Batch, tensor: c.Tensor) -> None:
        self._batch = batch
        self.__array_interface__ = tensor.array_interface()


def _for_samples(array: NDArray[Any], dtype: str) -> NDArray[Any]:
    if dtype == "bfloat16":
        raise c.Error(
            "sample_transform gets NumPy arrays, which have no bfloat16; give `batch` another "
            "dtype, and return a torch tensor of bfloat16"
        )
    return array


def _sample_fields(batch: Batch, fields: Mapping[str, str]) -> dict[str, Any]:
    return dict(zip(fields, batch.unpack(list(fields.items()), _for_samples), strict=True))


def fetch(connection: Connection, address: str) -> Batch:
    batch = Batch()
    connection.call(c.loader_batch, connection.handle, text(address), byref(batch.handle))
    return batch


def fetch_valid_sample(connection: Connection, address: str) -> Batch:
    """A batch of one row, for when the one at the address has none that is valid."""
    seed, epoch, *_ = address.split("-")
    for position in range(min(connection.info().length, _PROBED_POSITIONS)):
        batch = fetch(connection, f"{seed}-{epoch}-p{position}-n1")
        if batch.rows()[1][0]:
            return batch
    raise c.Error(
        f"every row is blank at {address}, and so are the epoch's first; `feedline check --files` "
        "says why",
        "bad_sample",
    )


@dataclass
class Task:
    """One batch on its way to the loop. Dropping the task cancels what has not begun."""

    address: str
    rows: Any  # see Batch.rows
    fields: Callable[[], Any] | None  # which waits for the job; None once a call has taken it
    job: Job | None = None  # of the sample_transform
    transformed: Call | None = None
    uploaded: Call | None = None

    def take_fields(self) -> Callable[[], Any]:
        fields, self.fields = self.fields, None
        assert fields
        return fields


class Output:
    """Shared by a Loader and its passes. `address` and `rows` are of the last batch of a pass."""

    def __init__(
        self,
        connection: Connection,
        fields: Sequence[str] | Mapping[str, str],
        framework: str,
        to_device: object,
        transform: Function | None,
        timeout: float,
        samples: SampleTransform | None,
    ) -> None:
        self._connection = connection
        self._keys = list(fields) if isinstance(fields, Mapping) else None
        names = fields.values() if isinstance(fields, Mapping) else fields
        self.field_names = [fields] if isinstance(fields, str) else list(names)
        self._fields: list[tuple[str, str]] = []
        self._convert = converter(framework)
        self._device: Device | None = None
        if to_device is not None:
            self._device = choose_device(framework, to_device, connection)
        self._timeout = timeout
        self.transform = None if transform is None else Transform(transform)
        self.samples = samples
        self.address: str | None = None
        self.rows: Any = None
        self._style: Style | None = None
        self._may_say_why_no_gpu = True

    def use_style(self, style: Style) -> list[str]:
        """Return the classes that it puts before the dataset's. The connection must be open."""
        try:
            self._style, self.field_names = style, style.open(self._connection)
        except BaseException:
            self._connection.close()  # at once, as when opening fails
            raise
        self._keys = self.field_names
        return style.added_classes

    def read_schema(self) -> None:
        """Look up the type of each field. The connection must be open."""
        schema = self._connection.schema()
        self._fields = [(name, schema[name]) for name in self.field_names]
        if self.samples:
            self._open_samples(self.samples, schema)

    def _open_samples(self, samples: SampleTransform, schema: dict[str, str]) -> None:
        names = dict(zip(self._keys or self.field_names, self.field_names, strict=True))
        wanted = (*self.field_names, *EXTRA_FIELDS)
        self._sample_fields = {name: schema[name] for name in wanted if name in schema}
        with self._connection.lock:
            info = self._connection.info()
            if info.coordinates == b"padded_shares" and {"boxes", "keypoints"} & {*names.values()}:
                raise c.Error(
                    "sample_transform sees images without their padding, which padded_shares would "
                    "not fit; set the recipe's batch.coordinates to shares or pixels"
                )
            samples.open(Schema(names, schema, info.layout == b"nhwc", bool(info.pads_images)))

    def choose_gpu(self) -> None:
        """Call before asking for a batch, since the current GPU may have changed."""
        needs_host = self.transform or self.samples
        gpu = self._device.gpu() if self._device and not needs_host else None
        if self._device:
            self._connection.use_gpu(gpu)
        if gpu is None and self._may_say_why_no_gpu:
            self._may_say_why_no_gpu = False
            if self._connection.info().runs_in_trainer:
                why = _TRANSFORM_NEEDS_HOST if needs_host else (self._device or Device).why_no_gpu
                log_notice(f"the daemon's CPU makes the batches despite device: trainer, as {why}")

    def batches_ahead(self) -> int:
        """How many a pass should start before their turn."""
        if self.samples:
            return self.samples.ahead(self._connection.info().batch_size)
        if self.transform:
            return _TRANSFORMED_AHEAD
        return 1 if self._device and self._device.background else 0

    def new_workers(self) -> Workers | None:
        return (
            self.samples.new_workers(self._connection.info().batch_size) if self.samples else None
        )

    def start(self, batch: Batch, workers: Workers | None = None) -> Task:
        """Hand the batch to the sample_transform and the transform, if there are any."""
        if self._device:
            self._connection.log_gpu_notice()
        task = Task(batch.address, batch.rows(), functools.partial(self._unpacked, batch))
        if self.samples:
            job = Job(self.samples, _sample_fields(batch, self._sample_fields), batch.address)
            if not task.rows[1].any():
                other = fetch_valid_sample(self._connection, batch.address)
                job.take_shapes_from(_sample_fields(other, self._sample_fields), other.address)
            self.samples.submit(job, workers)
            task.job, task.fields = job, functools.partial(self._stacked, job)
        elif self.transform:
            fields = self._unpacked(batch)  # here, under the settings of the loop's thread
            task.fields = lambda: fields
        if self.transform:
            task.transformed = self.transform.submit(task.take_fields(), task.address)
        return task

    def _unpacked(self, batch: Batch) -> Any:
        return self._arrange(batch.unpack(self._fields, self._convert, self._device), self._keys)

    def _arrange(self, values: Sequence[Any], keys: Sequence[Any] | None) -> Any:
        fields: Any = tuple(values) if keys is None else dict(zip(keys, values, strict=True))
        return self._style(fields) if self._style else fields

    def _stacked(self, job: Job) -> Any:
        """A tuple has the order of `fields`, and then the keys that the function added."""
        result = job.result(self._convert)
        is_free = self._keys is not None and not self._style
        if not is_free and (lost := [name for name in self.field_names if name not in result]):
            raise c.Error(
                f"sample_transform returned no {lost[0]!r}; return every key of the sample, as in "
                "{**sample, 'images': ...}, or make `fields` a dict, whose keys it may change"
            )
        if self._keys is not None:
            return self._arrange(list(result.values()), list(result))
        added = [key for key in result if key not in self.field_names]
        return self._arrange([result[key] for key in (*self.field_names, *added)], None)

    def close(self) -> None:
        if self._device:
            self._device.close()
        self._connection.close()
        if self.samples:
            self.samples.close()

    def start_upload(self, task: Task) -> None:
        """If the device has a thread for it, and that would not wait for a transform."""
        step = task.transformed or task.job
        if self._device and self._device.background and (not step or step.is_done()):
            upload = self._device.prepare(self._take_host_result(task))
            task.uploaded = self._device.background.submit(upload)

    def _take_host_result(self, task: Task) -> Callable[[], Any]:
        if not (call := task.transformed):
            return task.take_fields()
        return functools.partial(call.result, self._timeout, "the transform", task.address)

    def _wait_for_transforms(self, task: Task) -> None:
        if task.job:
            self._connection.timed(c.WAIT_SAMPLE_TRANSFORM, task.job.wait)
        if task.transformed:
            result = self._connection.timed(c.WAIT_TRANSFORM, self._take_host_result(task))
            task.fields, task.transformed = lambda: result, None

    def finish(self, task: Task) -> Any:
        if not task.uploaded:
            self._wait_for_transforms(task)
            # On the thread even now, so that the loop's own settings, such as inference mode, do
            # not affect just the batches that are late.
            self.start_upload(task)
        upload: Callable[[], Uploaded]
        if call := task.uploaded:
            upload = functools.partial(call.result, self._timeout, "to_device", task.address)
        elif self._device:
            upload = self._device.prepare(task.take_fields())
        else:
            return task.take_fields()()
        return self._connection.timed(c.WAIT_UPLOAD, upload)()
