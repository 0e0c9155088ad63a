"""Loader(style=...): a batch of objects in the structure that a library's models take.

The daemon says in its handshake how the recipe writes pixels and boxes. A style converts boxes,
which is cheap and loses nothing, and refuses pixels of the wrong range, which only the recipe can
put right. Rows that are not valid are left out, since a model would learn from them that a black
image has no objects. All the libraries are PyTorch's, so every array here is a torch tensor.
"""

import importlib
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

from feedline._connection import Connection
from feedline._library import Error
from feedline._samples.rows import ends_in_channels

Fields = dict[str, Any]

_IMAGE_FIELDS = ("images", "valid", "sizes", "source_sizes", "matrices")
_BOX_FIELDS = ("boxes", "box_labels", "image_ids")
_SHAPE_FIELDS = ("keypoints", "instance_masks")

_UNUSED_CLASS = b"N/A"  # what source.keep_class_ids calls a number that no category has


class Style:
    """`required` and `optional` are the fields to ask the daemon for."""

    name: ClassVar[str]
    own_fields: ClassVar[tuple[str, ...]] = ()
    default_shapes: ClassVar[tuple[str, ...]] = _SHAPE_FIELDS
    pixel_ranges: ClassVar[tuple[str, ...]]
    pixel_advice: ClassVar[str]

    def __init__(self, fields: Sequence[str] | None) -> None:
        self._torch = importlib.import_module("torch")
        own = (*_IMAGE_FIELDS, *self.own_fields)
        named = [name for name in dict.fromkeys(fields or ()) if name not in own + _BOX_FIELDS]
        self._extras = [name for name in named if name not in _SHAPE_FIELDS]
        self.required = [*own, *named]
        # Boxes are optional so that a dataset without them gets the message of `open`.
        self.optional = [*_BOX_FIELDS, *(self.default_shapes if fields is None else ())]
        self.added_classes: list[str] = []  # they come before the dataset's

    def open(self, connection: Connection) -> list[str]:
        """Refuse a recipe that does not suit the style, or return the fields that will arrive."""
        schema = connection.schema()
        if "boxes" not in schema:
            raise Error(
                f"style={self.name!r} is for batches of objects, but the dataset has no "
                "annotations; give `data` a COCO file, a data.yaml, VOC or a table of boxes"
            )
        with connection.lock:
            info = connection.info()
            self._layout, self._box_format, self._coordinates, pixel_range = (
                (text or b"").decode()
                for text in (info.layout, info.box_format, info.coordinates, info.pixel_range)
            )
            self._uses_label_0 = info.class_count > 0 and info.classes[0] != _UNUSED_CLASS
        knows_format = self._box_format in ("xyxy", "xywh", "cxcywh")
        if not knows_format or self._coordinates not in ("pixels", "shares", "padded_shares"):
            raise Error("a style cannot read this daemon's boxes; run the same release on both")
        if pixel_range not in self.pixel_ranges:
            raise Error(
                f"the recipe's pixel values are {pixel_range}, but for style={self.name!r} "
                f"{self.pixel_advice}"
            )
        return [*self.required, *(name for name in self.optional if name in schema)]

    def __call__(self, fields: Fields) -> Any:
        images = fields["images"]
        if isinstance(images, list) or images.ndim != 4:
            raise Error(
                f"style={self.name!r} needs one whole image in each row; remove the recipe's "
                "views, `flatten` or `patchify`"
            )
        shape = images.shape[1:]
        channels = 3 if 3 in (shape[0], shape[2]) else 1
        if ends_in_channels(shape, channels, self._layout == "nhwc"):
            fields["images"] = images.permute(0, 3, 1, 2)
        if not fields["valid"].all():
            rows = fields["valid"].nonzero()[:, 0].tolist()
            fields = {
                name: [value[row] for row in rows] if isinstance(value, list) else value[rows]
                for name, value in fields.items()
            }
        return self._arrange(fields)

    def _arrange(self, fields: Fields) -> Any:
        raise NotImplementedError

    def _rows(self, fields: Fields, box_format: str, coordinates: str) -> list[Fields]:
        """The fields of each row, with its boxes and keypoints written as asked."""
        rows = [
            dict(zip(fields, values, strict=True)) for values in zip(*fields.values(), strict=True)
        ]
        for row in rows:
            units = {
                "pixels": (1, 1),
                "shares": row["sizes"].tolist(),
                "padded_shares": row["images"].shape[1:],
            }
            given, wanted = units[self._coordinates], units[coordinates]
            boxes = self._reformat(row["boxes"].double(), box_format)
            scale = boxes.new_tensor([given[1] / wanted[1], given[0] / wanted[0]])
            row["boxes"] = (boxes * scale.repeat(2)).float()
            if "keypoints" in row:
                row["keypoints"][..., :2] *= scale
        return rows

    def _reformat(self, boxes: Any, wanted: str) -> Any:
        if wanted == self._box_format:
            return boxes
        first, second = boxes[:, :2], boxes[:, 2:]
        size = second - first if self._box_format == "xyxy" else second
        corner = first - size / 2 if self._box_format == "cxcywh" else first
        halves = (corner, corner + size) if wanted == "xyxy" else (corner + size / 2, size)
        return self._torch.cat(halves, 1)

    def _with_extras(self, result: Fields, fields: Fields) -> Fields:
        for name in self._extras:
            if name in result:
                raise Error(f"style={self.name!r} has its own {name!r}; take that out of `fields`")
            result[name] = fields[name]
        return result


def _plain_id(image_id: Any) -> int | str:
    return image_id if isinstance(image_id, str) else int(image_id)


class _Torchvision(Style):
    name = "torchvision"
    pixel_ranges = ("0-1",)
    pixel_advice = (
        "they must be 0-1, because its detectors apply a mean and std themselves; end the recipe "
        "with a `normalize` that has no options, and then `batch`"
    )

    def open(self, connection: Connection) -> list[str]:
        fields = super().open(connection)
        self.added_classes = ["__background__"] if self._uses_label_0 else []
        return fields

    def _arrange(self, fields: Fields) -> Any:
        images, targets = [], []
        for row in self._rows(fields, "xyxy", "pixels"):
            height, width = row["sizes"].tolist()
            boxes = row["boxes"].clamp_(min=0)  # the conversion may have rounded past an edge
            boxes[:, 0::2].clamp_(max=width)
            boxes[:, 1::2].clamp_(max=height)
            target = {
                "boxes": boxes,
                "labels": row["box_labels"] + len(self.added_classes),
                "image_id": _plain_id(row["image_ids"]),
                "orig_size": row["source_sizes"],
                "matrix": row["matrices"],
            }
            if not target["labels"].all():
                raise Error(
                    "the class 'N/A' has the label 0, which is torchvision's background; rename "
                    "it, or put another class first in source.classes"
                )
            if "instance_masks" in row:
                target["masks"] = row["instance_masks"][:, :height, :width]
            if "keypoints" in row:
                target["keypoints"] = row["keypoints"]
            images.append(row["images"][:, :height, :width])
            targets.append(self._with_extras(target, row))
        return images, targets


class _HuggingFace(Style):
    name = "huggingface"
    own_fields = ("pixel_mask",)
    default_shapes = ()  # its processors give masks only when asked to
    pixel_ranges = ("0-1", "standardized")
    pixel_advice = (
        "they must be as the model's image processor gives them; add `normalize` before `batch`, "
        "with the processor's image_mean and image_std if its do_normalize is true"
    )

    def _arrange(self, fields: Fields) -> Any:
        # Both kinds of share are in use among its models, so the recipe may choose.
        is_padded = self._coordinates == "padded_shares"
        labels = []
        for row in self._rows(fields, "cxcywh", "padded_shares" if is_padded else "shares"):
            image_id, size = row["image_ids"], row["sizes"]
            label = {
                "class_labels": row["box_labels"],
                "boxes": row["boxes"],
                "image_id": image_id if isinstance(image_id, str) else image_id[None],
                "size": size.new_tensor(row["images"].shape[1:]) if is_padded else size,
                "unpadded_size": size,
                "orig_size": row["source_sizes"],
                "matrix": row["matrices"],
            }
            if "instance_masks" in row:
                label["masks"] = row["instance_masks"]
            if "keypoints" in row:
                label["keypoints"] = row["keypoints"]
            labels.append(self._with_extras(label, row))
        pixel_mask = fields["pixel_mask"].long()
        return {"pixel_values": fields["images"], "pixel_mask": pixel_mask, "labels": labels}


class _Ultralytics(Style):
    name = "ultralytics"
    own_fields = ("paths",)
    pixel_ranges = ("0-255",)
    pixel_advice = (
        "they must be 0-255, because its trainer and validator divide by 255; remove `normalize`"
    )

    def _arrange(self, fields: Fields) -> Any:
        torch, images = self._torch, fields["images"]
        rows = self._rows(fields, "cxcywh", "padded_shares")
        batch = {"img": images}
        if "instance_masks" in fields:
            batch["masks"], batch["sem_masks"] = self._overlay_masks(rows, fields)

        def joined(name: str, *shape: int) -> Any:
            return torch.cat([row[name] for row in rows]) if rows else torch.zeros(0, *shape)

        counts = torch.tensor([len(row["boxes"]) for row in rows], dtype=torch.int64)
        batch["cls"] = joined("box_labels").float()[:, None]
        batch["bboxes"] = joined("boxes", 4)
        batch["batch_idx"] = torch.arange(len(rows)).repeat_interleave(counts).float()
        if "keypoints" in fields:
            batch["keypoints"] = joined("keypoints", 0, 3)
        batch["im_file"] = fields["paths"]
        batch["ori_shape"] = [tuple(size) for size in fields["source_sizes"].tolist()]
        batch["ratio_pad"] = [
            ((y[1], x[0]), (x[2], y[2])) for x, y, _ in fields["matrices"].tolist()
        ]
        batch["image_id"] = [_plain_id(image_id) for image_id in fields["image_ids"]]
        batch["matrix"] = fields["matrices"]
        if isinstance(fields.get("crowds"), list):  # in the objects' new order
            fields["crowds"] = [row["crowds"] for row in rows]
        return self._with_extras(batch, fields)

    def _overlay_masks(self, rows: list[Fields], fields: Fields) -> tuple[Any, Any]:
        """At a quarter of the size, each pixel's object number from 1, and its class.

        Sorts each row's objects, largest first, so that a small one lies on top of a large one.
        """
        torch, (height, width) = self._torch, fields["images"].shape[2:]
        numbers = torch.zeros(len(rows), height // 4, width // 4, dtype=torch.int32)
        classes = torch.zeros(numbers.shape)
        for row, row_numbers, row_classes in zip(rows, numbers, classes, strict=True):
            masks = row.pop("instance_masks")[:, : height // 4 * 4, : width // 4 * 4]
            if not len(masks):
                continue
            # The four pixels around the center of a cell vote, so that nothing shifts.
            lines = masks[:, 1::4] + masks[:, 2::4]
            small = lines[..., 1::4] + lines[..., 2::4] >= 2
            order = small.sum((1, 2)).argsort(descending=True, stable=True)
            for name in ("boxes", "box_labels", "keypoints", "crowds"):
                if isinstance(fields.get(name), list):  # a table's own "crowds" is a tensor
                    row[name] = row[name][order]
            for number, index in enumerate(order.tolist(), 1):
                row_numbers.masked_fill_(small[index], number)
            labels = row["box_labels"]
            row_classes.copy_(torch.cat([labels.new_zeros(1), labels])[row_numbers])
        fits_bytes = all(len(row["boxes"]) <= 255 for row in rows)
        return numbers.byte() if fits_bytes else numbers, classes


_STYLES = {style.name: style for style in (_Torchvision, _HuggingFace, _Ultralytics)}


def choose_style(
    name: str, fields: Sequence[str] | Mapping[str, str] | None, framework: str | None
) -> Style:
    """`fields` and `framework` are the Loader's, or None if they were left out."""
    if not isinstance(name, str) or name not in _STYLES:
        raise Error(f"style must be one of {', '.join(_STYLES)}, not {name!r}")
    if framework not in (None, "torch"):
        raise Error(f"style={name!r} gives torch tensors, so leave out framework={framework!r}")
    if isinstance(fields, Mapping):
        raise Error(f"style={name!r} names the keys itself, so `fields` must be a list of names")
    return _STYLES[name]([fields] if isinstance(fields, str) else fields)
