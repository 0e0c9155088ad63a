"""A detector's predictions, mapped back through `matrices` to the files, in COCO's format."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from feedline._library import Error


class UnfitClassIds(list[int | str | None]):
    """The `class_ids` of a loader for which coco_results would be wrong, with the reason."""

    def __init__(self, ids: Sequence[int | str | None], reason: str) -> None:
        super().__init__(ids)
        self.reason = reason


def coco_results(
    predictions: Sequence[Any], batch: Any, class_ids: Sequence[int | str | None]
) -> list[dict[str, Any]]:
    """The results of one batch, as pycocotools' `loadRes` and COCO's servers take them.

    `predictions` has an entry for each image: a dict of `boxes`, `scores` and `labels`, and maybe
    of `keypoints` and `masks`, or an (n, 6) array of a box, a score and a label. Boxes are x1, y1,
    x2, y2 in pixels of the delivered image. `batch` is a batch of any style, or a dict of the
    fields `image_ids`, `matrices` and `source_sizes`. `class_ids` is the loader's.
    """
    if isinstance(class_ids, UnfitClassIds):
        raise Error(
            f"the results would not be in the annotations' coordinates, since {class_ids.reason}; "
            "to get them in pixels of the decoded files anyway, pass list(loader.class_ids)"
        )
    images = _describe_images(batch)
    if len(predictions) != len(images):
        raise Error(f"there are predictions for {len(predictions)} images, not {len(images)}")
    results: list[dict[str, Any]] = []
    for prediction, (image_id, matrix, size) in zip(predictions, images, strict=True):
        if _array(size).any():  # a row that is not valid has no size
            image = {"image_id": image_id.item() if hasattr(image_id, "item") else image_id}
            objects = _objects(_as_dict(prediction), _array(matrix), _array(size), class_ids)
            results += [image | each for each in objects]
    return results


def _array(value: Any) -> NDArray[np.float64]:
    if hasattr(value, "is_cuda"):  # torch's tensors do not convert from a GPU, or with a gradient
        value = value.detach().cpu().double()
    return np.asarray(value, np.float64)


def _describe_images(batch: Any) -> list[tuple[Any, Any, Any]]:
    """The id, the matrix and the file's size of each image."""
    try:
        if isinstance(batch, Mapping) and "matrices" in batch:
            columns = batch["image_ids"], batch["matrices"], batch["source_sizes"]
        elif isinstance(batch, Mapping) and "matrix" in batch:
            columns = batch["image_id"], batch["matrix"], batch["ori_shape"]
        else:
            targets = batch["labels"] if isinstance(batch, Mapping) else batch[1]
            return [(each["image_id"], each["matrix"], each["orig_size"]) for each in targets]
        return list(zip(*columns, strict=True))
    except (KeyError, IndexError, TypeError):
        raise Error(
            "coco_results needs the whole batch of a loader with a `style`, or a dict that has the "
            "fields image_ids, matrices and source_sizes under those names"
        ) from None


def _as_dict(prediction: Any) -> Mapping[str, Any]:
    if isinstance(prediction, Mapping):
        return prediction
    rows = _array(prediction)
    if rows.ndim != 2 or rows.shape[1] != 6:
        raise Error(
            "an image's predictions are a dict of boxes, scores and labels, or an (n, 6) array, "
            f"not an array of shape {rows.shape}"
        )
    return {"boxes": rows[:, :4], "scores": rows[:, 4], "labels": rows[:, 5]}


def _objects(
    prediction: Mapping[str, Any],
    matrix: NDArray[Any],
    size: NDArray[Any],
    class_ids: Sequence[int | str | None],
) -> list[dict[str, Any]]:
    if np.isnan(matrix).any():
        raise Error(
            "sample_transform has moved an image's pixels or changed its size but not its "
            "`matrices`, so nothing leads back to the file; flip, resize, crop and pad in the "
            "recipe, or update `matrices` too"
        )
    inverse = np.linalg.inv(matrix)
    boxes = _array(prediction["boxes"]).reshape(-1, 4)
    corners = _map_points(inverse, boxes[:, [[0, 1], [2, 1], [2, 3], [0, 3]]])
    low, high = corners.min(1), corners.max(1)
    columns: dict[str, list[Any]] = {
        "category_id": [_class_id(label, class_ids) for label in _array(prediction["labels"])],
        "bbox": np.hstack([low, high - low]).tolist(),
        "score": _array(prediction["scores"]).tolist(),
    }
    if "keypoints" in prediction and len(boxes):
        if np.linalg.det(matrix) < 0:
            raise Error("a flip has swapped left and right keypoints; evaluate without `flip`")
        points = _array(prediction["keypoints"])
        points = np.concatenate([_map_points(inverse, points[..., :2]), points[..., 2:]], -1)
        columns["keypoints"] = points.reshape(len(boxes), -1).tolist()
    if "masks" in prediction and len(boxes):
        columns["segmentation"] = _run_lengths(prediction["masks"], matrix, *map(int, size))
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def _class_id(label: float, class_ids: Sequence[int | str | None]) -> int | str:
    class_id = class_ids[int(label)] if 0 <= label < len(class_ids) else None
    if class_id is None:
        raise Error(
            f"class_ids has no id for the predicted label {label:g}; the model must number the "
            "classes as the loader does (see source.keep_class_ids), and for classes without ids "
            "give a list of your own"
        )
    return class_id


def _map_points(matrix: NDArray[Any], points: NDArray[Any]) -> NDArray[Any]:
    mapped = points @ matrix[:, :2].T + matrix[:, 2]
    return np.asarray(mapped[..., :2] / mapped[..., 2:])


def _run_lengths(masks: Any, matrix: NDArray[Any], height: int, width: int) -> list[Any]:
    """Each pixel of the file takes the value under its center. COCO's runs go down the columns."""
    centers = np.indices((width, height)).reshape(2, -1).T + 0.5
    points = np.floor(_map_points(matrix, centers)).astype(np.int64)
    sides = np.array(masks[0].shape[-2:][::-1])
    is_inside = ((points >= 0) & (points < sides)).all(1)
    positions = (points[:, 1] * sides[0] + points[:, 0]) * is_inside
    results = []
    for mask in masks:
        values = (_array(mask).ravel() > 0.5)[positions] & is_inside
        changes = np.flatnonzero(np.diff(values, prepend=False))
        counts = np.diff(changes, prepend=0, append=len(values))
        results.append({"size": [height, width], "counts": counts.tolist()})
    return results
