"""Keeps `sizes`, `pixel_mask` and `matrices` true of the image that the function returned.

The first two follow from its shape. The matrix cannot be worked out, since nothing tells a crop
from a resize. So if there is evidence that the pixels have moved, and the function has left the
matrix as it was, it becomes NaN. A change of colors alone must keep it.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from feedline._samples.rows import BFLOAT16, Listed, Row, Schema, Slot, ends_in_channels

_GRID = 32  # images are compared at this many points along each side

# An image counts as unchanged while its correlation with the given one is this close to 1.
_TOLERANCE = 1e-4


def follow_geometry(schema: Schema, result: Row, given: Row) -> None:
    """Update the fields of `result` that the function has left as they were `given`."""
    for slot, value in given.items():
        if schema.names[slot[0]] != "images" or value.ndim != 3:
            continue
        before = value if schema.channels_last else value.transpose(1, 2, 0)
        after = _returned_image(slot, result, given, before.shape[2], schema.channels_last)
        if after is None:
            continue
        size, view = after.shape[:2], slot[1]
        for other in _untouched(schema, "sizes", view, result, given):
            result[other] = np.array(size)
        for other in _untouched(schema, "pixel_mask", view, result, given):
            result[other] = np.ones(size, bool)
        matrices = _untouched(schema, "matrices", view, result, given)
        if matrices and _has_moved(before, after, _has_new_points(schema, view, result, given)):
            result.update({other: np.full_like(given[other], np.nan) for other in matrices})


def _returned_image(
    slot: Slot, result: Row, given: Row, channels: int, channels_last: bool
) -> NDArray[Any] | None:
    """As (H, W, C). If its key is gone, it is the first new array that has three axes."""
    renamed = (
        value
        for other, value in result.items()
        if other not in given and other[1] == slot[1] and getattr(value, "ndim", 0) == 3
    )
    image = result[slot] if slot in result else next(renamed, None)
    if not isinstance(image, np.ndarray) or image.ndim not in (2, 3):
        return None
    if image.ndim == 2:
        return image[..., None]
    is_last = ends_in_channels(image.shape, channels, channels_last)
    return image if is_last else image.transpose(1, 2, 0)


def _slots(schema: Schema, field: str, view: int | None, result: Row) -> Iterator[Slot]:
    return ((key, view) for key in schema.keys_of(field) if (key, view) in result)


def _untouched(schema: Schema, field: str, view: int | None, result: Row, given: Row) -> list[Slot]:
    slots = _slots(schema, field, view, result)
    return [slot for slot in slots if np.array_equal(result[slot], given.get(slot, ()))]


def _has_new_points(schema: Schema, view: int | None, result: Row, given: Row) -> bool:
    """Whether a box or a keypoint lies where none was given. Dropping one moves nothing."""
    for field, width in ("boxes", 4), ("keypoints", 2):
        for slot in _slots(schema, field, view, result):
            item, old = result[slot], given.get(slot)
            new = item.value if isinstance(item, Listed) else item
            if not (isinstance(new, np.ndarray) and isinstance(old, np.ndarray)):
                continue
            if new.shape[1:] != old.shape[1:] or np.array_equal(new, old):
                continue
            # One coordinate at a time, so that a thousand keypoints take no million comparisons.
            pairs = ((new[..., i], old[..., i]) for i in range(width))
            if not all(_are_among(*pair) for pair in pairs):
                return True
    return False


def _are_among(values: NDArray[Any], known: NDArray[Any]) -> bool:
    """To a hundredth, since Albumentations rounds boxes even if it only changes colors."""
    hundredths = np.round(known * 100.0)
    return bool(np.isin(np.round(values * 100.0), [hundredths + i for i in (-1, 0, 1)]).all())


def _has_moved(before: NDArray[Any], after: NDArray[Any], has_new_points: bool) -> bool:
    if before.shape[:2] != after.shape[:2]:
        return True
    old, new = _brightness(before), _brightness(after)
    distance = 1 - abs(np.vdot(old, new))
    if distance < _TOLERANCE:
        return False
    turned = [old[::-1], old[:, ::-1], old[::-1, ::-1]]
    if before.shape[0] == before.shape[1]:
        turned += [each.T for each in (old, *turned)]
    # By a clear margin, or new colors could make a nearly symmetric image seem flipped.
    return has_new_points or any(1 - np.vdot(each, new) < distance / 2 for each in turned)


def _brightness(image: NDArray[Any]) -> NDArray[np.float64]:
    """On a grid that a flip maps onto itself, scaled so that a dot product is a correlation."""
    rows, columns = (_grid_lines(side) for side in image.shape[:2])
    points = image[rows[:, None], columns]
    if points.dtype == BFLOAT16:
        points = (points.view(np.int16).astype(np.int32) << 16).view(np.float32)
    gray = np.where(np.isfinite(points), points.real, 0).sum(2, dtype=np.float64)
    gray -= gray.mean()
    return np.asarray(gray / (np.linalg.norm(gray) or 1))


def _grid_lines(side: int) -> NDArray[np.int64]:
    half = (2 * np.arange(_GRID // 2) + 1) * side // (2 * _GRID)
    return np.concatenate([half, side - 1 - half[::-1]])
