"""From a batch to its samples, and from the function's results back to a batch."""

from __future__ import annotations

import numbers
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from feedline._library import Error

# A key of the sample and, if its value is a list with an array for each view, the view.
Slot = tuple[Any, int | None]
Row = dict[Slot, Any]
Size = tuple[int, ...]

BFLOAT16 = np.dtype([("bfloat16", np.int16)])  # NumPy has none, but can stack this
_NO_LABEL = -100
RASTER_TYPES = ("image", "mask")
_OBJECT_FIELDS = ("boxes", "box_labels", "keypoints", "instance_masks", "crowds")


class Listed(NamedTuple):
    """A result that is not stacked: the batch has a list of them."""

    value: Any


@dataclass(frozen=True)
class Schema:
    names: dict[Any, str]  # the field of each key of a sample
    types: dict[str, str]  # of each field
    channels_last: bool
    pads_images: bool  # the recipe does, so the results are padded again

    def is_raster(self, key: Any) -> bool:
        name = self.names.get(key)
        return name is not None and (self.types[name] in RASTER_TYPES or name == "pixel_mask")

    def has_channels_last(self, key: Any) -> bool:
        return self.channels_last and self.types[self.names[key]] == "image"

    def keys_of(self, field: str) -> list[Any]:
        return [key for key, name in self.names.items() if name == field]


def nest(row: Row) -> dict[Any, Any]:
    nested: dict[Any, Any] = {}
    for (key, view), value in row.items():
        if view is None:
            nested[key] = value
        else:
            nested.setdefault(key, []).append(value)
    return nested


def _size_of(array: NDArray[Any], channels_last: bool) -> Size:
    return tuple(array.shape[-3:-1] if channels_last else array.shape[-2:])


def ends_in_channels(shape: Size, channels: int, expected: bool) -> bool:
    """Of an image that the function returned, perhaps in the other layout, as ToTensorV2 does."""
    is_turned = shape[-expected] != channels and shape[expected - 1] == channels
    return expected != is_turned


def _corner(size: Size, channels_last: bool) -> tuple[Any, ...]:
    return (..., *map(slice, size), *[slice(None)] * channels_last)


def _separate(pixels: NDArray[Any], sizes: NDArray[Any], channels_last: bool) -> list[Any]:
    """Images of differing sizes arrive one after another, unless the recipe pads them."""
    ends = np.cumsum(sizes.prod(1))
    parts = np.split(pixels, ends[:-1] * (len(pixels) // ends[-1]))
    return [
        part.reshape((*size, -1) if channels_last else (-1, *size))
        for part, size in zip(parts, sizes.tolist(), strict=True)
    ]


class Samples:
    """A batch as the daemon sent it, by field. It has `images`, `valid`, and perhaps `sizes`."""

    def __init__(self, schema: Schema, fields: Mapping[str, Any]) -> None:
        self._schema = schema
        self.valid: NDArray[np.bool_] = fields["valid"]
        has_views = isinstance(fields["images"], list)
        self.columns: Row = {}
        for key, name in schema.names.items():
            value = fields[name]
            if has_views and isinstance(value, list) and isinstance(value[0], list | np.ndarray):
                self.columns.update({(key, view): each for view, each in enumerate(value)})
            else:
                self.columns[key, None] = value
        self.listed = {key for (key, _), each in self.columns.items() if isinstance(each, list)}
        # By view: the padded size and each row's own. There are none after `flatten` or `patchify`.
        self._sizes: list[tuple[Size, list[Size]]] = []
        views = fields["images"] if has_views else [fields["images"]]
        if "sizes" in fields and views[0].ndim in (1, 4):
            own = fields["sizes"] if has_views else [fields["sizes"]]
            for view, (images, sizes) in enumerate(zip(views, own, strict=True)):
                if images.ndim == 4:
                    padded = _size_of(images, schema.channels_last)
                else:
                    padded = tuple(sizes.max(0).tolist())
                    apart = _separate(images, np.maximum(sizes, 1), schema.channels_last)
                    for key in schema.keys_of("images"):
                        self.columns[key, view if has_views else None] = apart
                self._sizes.append((padded, list(map(tuple, sizes.tolist()))))

    def _sizes_of(self, slot: Slot, row: int) -> tuple[Size, Size] | None:
        """The padded size and the row's own of a raster field, or else of the main image."""
        if not self._sizes:
            return None
        padded, own = self._sizes[(slot[1] or 0) % len(self._sizes)]
        if not self._schema.is_raster(slot[0]) or slot not in self.columns:
            return padded, own[row]
        size = _size_of(self.columns[slot][row], self._schema.has_channels_last(slot[0]))
        scale = size[0] // max(padded[0], 1)  # of a larger partner
        if size != (scale * padded[0], scale * padded[1]):
            return None  # a mask that keeps the size of its file
        return size, (scale * own[row][0], scale * own[row][1])

    def row(self, row: int) -> Row:
        """Without the batch's padding."""
        values = {slot: column[row] for slot, column in self.columns.items()}
        for slot, value in values.items():
            if self._schema.is_raster(slot[0]) and (sizes := self._sizes_of(slot, row)):
                values[slot] = value[_corner(sizes[1], self._schema.has_channels_last(slot[0]))]
        return values

    def stack(
        self,
        results: dict[int, Row],
        placed: Mapping[Slot, NDArray[Any]],
        describe: Callable[[int], str],
    ) -> Row:
        """`results` are by row, and a result of None lies in `placed` already. If no row is valid,
        there is one result all the same, which only gives the shapes."""
        (first, model), *others = sorted(results.items())
        for row, result in others:
            if result.keys() != model.keys():
                raise Error(
                    f"sample_transform returned {_outline(result)} for {describe(row)}, but "
                    f"{_outline(model)} for {describe(first)}; every row needs the same keys"
                )
        batch: Row = {}
        for slot in model:
            values = {row: result[slot] for row, result in sorted(results.items())}
            is_placed = all(value is None for value in values.values())
            values = {r: placed[slot][r] if v is None else v for r, v in values.items()}
            if any(isinstance(value, Listed) for value in values.values()):
                batch[slot] = self._list(slot, values)
                continue
            values = self._pad_again(slot, values) or values
            _check_alike(slot, values, describe)
            if is_placed and placed[slot].shape[1:] == values[first].shape:
                stacked = placed[slot]
            else:
                dtype = np.result_type(*{value.dtype for value in values.values()})
                stacked = np.empty((len(self.valid), *values[first].shape), dtype)
                for row, value in values.items():
                    stacked[row] = value
            for row in np.flatnonzero(~self.valid).tolist():
                stacked[row] = self._blank(slot, row, stacked)
            batch[slot] = stacked
        return batch

    def _list(self, slot: Slot, values: dict[int, Any]) -> list[Any]:
        items = {row: v.value if isinstance(v, Listed) else v for row, v in values.items()}
        if self._schema.is_raster(slot[0]):
            items = self._pad_again(slot, items) or items
        model = next(iter(items.values()))
        blank: Any = model[:0] if isinstance(model, str | bytes | list) else None
        if isinstance(model, np.ndarray) and model.ndim:
            blank = model[:0].copy()
        given = self.columns.get(slot)
        is_text = isinstance(model, str | bytes) and isinstance(given, list)  # a path stays
        return [
            items[row] if is_valid else given[row] if is_text and given else blank
            for row, is_valid in enumerate(self.valid)
        ]

    def _pad_again(self, slot: Slot, values: dict[int, Any]) -> dict[int, Any] | None:
        """As the recipe padded them, if it did and they have kept their sizes."""
        if not self._schema.pads_images or not self.valid.any():
            return None
        sizes = {row: self._sizes_of(slot, row) for row in values}
        for channels_last in (self._schema.channels_last, not self._schema.channels_last):
            if all(
                isinstance(values[row], np.ndarray)
                and pair
                and _size_of(values[row], channels_last) == pair[1]
                for row, pair in sizes.items()
            ):
                return {
                    row: self._padded(slot, row, values[row], pair, channels_last)
                    for row, pair in sizes.items()
                    if pair
                }
        return None

    def _padded(
        self, slot: Slot, row: int, value: Any, sizes: tuple[Size, Size], channels_last: bool
    ) -> Any:
        if sizes[0] == sizes[1]:
            return value
        start = value.ndim - 2 - channels_last
        shape = (*value.shape[:start], *sizes[0], *value.shape[start + 2 :])
        padded = np.full(shape, self._fill(slot, row, value), value.dtype)
        padded[_corner(sizes[1], channels_last)] = value
        return padded

    def _fill(self, slot: Slot, row: int, value: NDArray[Any]) -> Any:
        """For a row that is blank or padded, whose last pixel therefore has the daemon's fill."""
        masks = [(key, slot[1]) for key in self._schema.keys_of("masks")]
        is_raster = self._schema.is_raster(slot[0])
        if not is_raster and masks and value.ndim == 2 and value.dtype.kind in "iu":
            slot, is_raster = masks[0], True  # the masks under another key
        given = self.columns[slot][row] if is_raster and slot in self.columns else None
        return given.flat[-1] if given is not None and given.size else 0

    def _blank(self, slot: Slot, row: int, stacked: NDArray[Any]) -> Any:
        given = self.columns.get(slot)
        is_dense = isinstance(given, np.ndarray) and not self._schema.is_raster(slot[0])
        if is_dense and given is not None and given.shape == stacked.shape:
            return given[row]
        if stacked.ndim == 1 and stacked.dtype.kind == "i":
            return _NO_LABEL  # it may be the label under another key, for which 0 would be a class
        return self._fill(slot, row, stacked[row])


def _outline(row: Row) -> str:
    return ", ".join(
        f"{len(value)} of {key!r}" if (key, 0) in row else repr(key)
        for key, value in nest(row).items()
    )


def _check_alike(slot: Slot, values: dict[int, Any], describe: Callable[[int], str]) -> None:
    first, model = next(iter(values.items()))
    for row, value in values.items():
        # A number may be an int in one row and a float in the next, but pixels may not.
        if value.shape != model.shape or (value.ndim > 1 and value.dtype != model.dtype):
            advice = (
                "crop or resize every image to one size, or keep their sizes and give `batch` "
                "`pad_to: largest`; values within a dict are not stacked"
                if value.shape != model.shape
                else "return one dtype"
            )
            raise Error(
                f"sample_transform's results cannot be stacked: {slot[0]!r} is {value.dtype} "
                f"{value.shape} for {describe(row)}, but {model.dtype} {model.shape} for "
                f"{describe(first)}; {advice}"
            )


# The rest runs in a worker.


def _as_array(value: Any) -> NDArray[Any] | None:
    """Of an array, a torch tensor or a Pillow image."""
    torch = sys.modules.get("torch")
    if torch and isinstance(value, torch.Tensor):
        tensor = value.detach().as_subclass(torch.Tensor)
        if tensor.dtype == torch.bfloat16:
            return np.asarray(tensor.view(torch.int16).numpy().view(BFLOAT16))
        return np.asarray(tensor.numpy())
    is_array = hasattr(value, "__array__") or hasattr(value, "__array_interface__")
    return np.asarray(value) if is_array and not isinstance(value, np.generic) else None


def _as_numbers(value: Any) -> NDArray[Any] | None:
    """Also of a number, or of nested lists of them."""
    array = _as_array(value)
    if array is None and isinstance(value, numbers.Number | np.generic | list | tuple):
        try:
            array = np.asarray(value)
        except ValueError:  # lists of different lengths
            return None
    return (
        array
        if array is not None and (array.dtype.kind in "biufc" or array.dtype == BFLOAT16)
        else None
    )


def map_arrays(value: Any, function: Callable[[NDArray[Any]], Any]) -> Any:
    if isinstance(value, Mapping):
        return {key: map_arrays(item, function) for key, item in value.items()}
    if type(value) in (list, tuple):
        return type(value)(map_arrays(item, function) for item in value)
    return value if (array := _as_array(value)) is None else function(array)


def _like(value: Any, given: Any) -> Any:
    """Albumentations gives boxes and their labels back as lists, which have lost their dtype."""
    if not (isinstance(given, np.ndarray) and isinstance(value, list | tuple)):
        return value
    if not value:
        return given[:0]
    if (array := _as_numbers(value)) is None:
        return value
    cast = array.astype(given.dtype)
    return cast if given.dtype.kind == "f" or np.array_equal(cast, array) else array


def flatten(result: Mapping[Any, Any], given: Row, listed: set[Any]) -> Row:
    """Each value becomes an array to stack or a Listed. The arrays may be the function's own."""
    row: Row = {}
    for key, value in result.items():
        has_views = isinstance(value, list | tuple) and (
            (key, 0) in given
            if key in listed or not value
            else all(getattr(_as_array(item), "ndim", 0) for item in value)
        )
        for view, item in enumerate(value) if has_views else [(None, value)]:
            if key not in listed and (array := _as_numbers(item)) is not None:
                row[key, view] = array
            else:
                row[key, view] = Listed(map_arrays(_like(item, given.get((key, view))), np.array))
    return row


def uneven_objects(schema: Schema, result: Row) -> str | None:
    """The counts, if the fields of objects disagree, which would pair boxes with others' labels."""
    by_view: dict[int | None, dict[Any, int]] = {}
    for (key, view), item in result.items():
        is_listed = isinstance(item, Listed) and getattr(item.value, "ndim", 0) > 0
        if is_listed and schema.names.get(key) in _OBJECT_FIELDS:
            by_view.setdefault(view, {})[key] = len(item.value)
    for counts in by_view.values():
        if len(set(counts.values())) > 1:
            return ", ".join(f"{count} {key!r}" for key, count in counts.items())
    return None
