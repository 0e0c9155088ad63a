"""From a batch of libfeedline's to what the loop gets: fields, the transform and the device."""

from collections.abc import Mapping, Sequence
from typing import Any

from feedline import _library as c
from feedline._batch import Batch
from feedline._connection import Connection
from feedline._frameworks import converter, mover
from feedline._transform import Function, Task, Transform


class Output:
    """A Loader and its passes share one. `address` is of the batch that a pass last gave."""

    def __init__(
        self,
        connection: Connection,
        fields: Sequence[str] | Mapping[str, str],
        framework: str,
        to_device: object,
        transform: Function | None,
        timeout: float,
    ) -> None:
        self._connection = connection
        self._keys = list(fields) if isinstance(fields, Mapping) else None
        names = fields.values() if isinstance(fields, Mapping) else fields
        self.field_names = [fields] if isinstance(fields, str) else list(names)
        self._fields: list[tuple[str, str]] = []
        self._convert = converter(framework)
        self._move = None if to_device is None else mover(framework, to_device, connection)
        self.transform = None if transform is None else Transform(transform, timeout)
        self.address: str | None = None

    def read_schema(self) -> None:
        """Once the connection is open."""
        schema = self._connection.schema()
        self._fields = [(name, schema[name]) for name in self.field_names]

    def start(self, batch: Batch) -> Task:
        """The transform, if there is one, begins its work."""
        values = batch.unpack(self._fields, self._convert)
        fields = tuple(values) if self._keys is None else dict(zip(self._keys, values, strict=True))
        task = Task(fields, batch.address)
        if self.transform:
            self.transform.submit(task)
        return task

    def finish(self, task: Task) -> Any:
        result = task.fields
        if self.transform:
            result = self._connection.timed(c.WAIT_TRANSFORM, self.transform.result, task)
        return self._connection.timed(c.WAIT_UPLOAD, self._move, result) if self._move else result
