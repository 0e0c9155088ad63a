"""The image processors of Hugging Face's transformers, with either backend.

Most of them only set the parameters of their backend's class, and so are converted as that class.
One that has code of its own needs an entry in `_PROCESSORS`.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from feedline._convert import pillow, torchvision
from feedline._convert.conversion import Conversion, ConversionError, look_up, refuse, stage

_CONVNEXT_SQUASHES_FROM = 384


def convert(source: Any, conversion: Conversion) -> None:
    name = type(source).__name__
    if hasattr(source, "image_processor"):
        raise ConversionError(f"a {name} also handles text; convert its .image_processor")
    if hasattr(source, "val_transforms"):
        look_up(source, {"TimmWrapperImageProcessor": None}, "transformers")
        torchvision.convert(source.val_transforms, conversion)
        return
    if not hasattr(source, "image_mean") and not hasattr(source, "backend"):
        raise ConversionError(f"a {name} is not an image processor")
    if getattr(source, "backend", None) not in ("pil", "torchvision"):
        refuse(source, "it has neither the Pillow nor the torchvision backend of transformers 5")
    add_stages = look_up(source, _PROCESSORS, "transformers")
    pillow.follow_installed_pillow(conversion)
    conversion.note("Images are turned as their EXIF says, as datasets and load_image do.")
    if _option(source, "do_convert_rgb"):
        conversion.decode["background"] = 255
    add_stages(source, conversion)
    if source.backend == "torchvision":
        conversion.warn(
            source,
            "its torchvision backend rounds differently from Pillow, by a level or more in some"
            " pixels; the recipe follows Pillow, as from_pretrained(..., backend='pil') does",
        )


def _option(processor: Any, name: str) -> Any:
    return getattr(processor, name, None)


def _sides(size: Any) -> dict[str, int]:
    """Of a SizeDict, or of a dict that was assigned in its place."""
    return {key: value for key, value in dict(size or {}).items() if value}


def _height_and_width(processor: Any, name: str) -> list[int]:
    size = _sides(_option(processor, name))
    if not {"height", "width"} <= set(size):
        refuse(processor, "it needs a height and a width", **{name: size})
    return [size["height"], size["width"]]


def _mode(processor: Any, conversion: Conversion) -> str | None:
    resample = _option(processor, "resample")
    return pillow.resize_mode(processor, "bilinear" if resample is None else resample, conversion)


def _add_resize(processor: Any, conversion: Conversion) -> None:
    size = _sides(processor.size)
    options: dict[str, Any]
    if "shortest_edge" in size and "longest_edge" in size:
        shorter, limit = size["shortest_edge"], size["longest_edge"]
        if limit <= shorter:
            refuse(processor, "longest_edge must exceed shortest_edge", size=size)
        options = {"size": shorter, "max_size": limit, "rule": "round_shorter_capped"}
    elif "shortest_edge" in size:
        options = {"size": size["shortest_edge"]}
    elif "max_height" in size and "max_width" in size:
        frame = [size["max_height"], size["max_width"]]
        options = {"size": frame, "fit": "contain", "rule": "truncate_both"}
    else:
        options = {"size": _height_and_width(processor, "size")}
    conversion.add("resize", **options, mode=_mode(processor, conversion))


def _add_center_crop(processor: Any, conversion: Conversion, size: Any) -> None:
    """The backends differ in where they put an odd pixel of padding."""
    rule = "floor" if processor.backend == "pil" else "truncate"
    conversion.add("center_crop", size=pillow.one_or_list(size), rule=rule)


def _add_crop_if_asked(processor: Any, conversion: Conversion) -> None:
    if _option(processor, "do_center_crop"):
        _add_center_crop(processor, conversion, _height_and_width(processor, "crop_size"))


def _add_scaling(processor: Any, conversion: Conversion) -> None:
    rescales, normalizes = _option(processor, "do_rescale"), _option(processor, "do_normalize")
    if not (rescales or normalizes):
        return
    mean, std = (processor.image_mean, processor.image_std) if normalizes else (0, 1)
    factor = processor.rescale_factor if rescales else 1
    if factor != 1 / 255:
        conversion.warn(processor, pillow.LAST_BITS)
        mean, std = np.divide(mean, 255 * factor), np.divide(std, 255 * factor)
    pillow.add_normalize(conversion, mean, std)


def _add_padding(processor: Any, conversion: Conversion) -> None:
    if _option(processor, "do_pad"):
        has_size = _sides(_option(processor, "pad_size"))
        size = _height_and_width(processor, "pad_size") if has_size else "largest"
        conversion.batch["pad_to"] = size


def _plain(processor: Any, conversion: Conversion) -> None:
    if _option(processor, "do_resize"):
        _add_resize(processor, conversion)
    _add_crop_if_asked(processor, conversion)
    _add_scaling(processor, conversion)
    _add_padding(processor, conversion)


def _convnext(processor: Any, conversion: Conversion) -> None:
    if processor.do_resize:
        side, mode = _sides(processor.size).get("shortest_edge"), _mode(processor, conversion)
        if side is None:
            refuse(processor, "it needs a shortest_edge", size=_sides(processor.size))
        if side < _CONVNEXT_SQUASHES_FROM:
            conversion.add("resize", size=int(side / processor.crop_pct), mode=mode)
            _add_center_crop(processor, conversion, side)
        else:
            conversion.add("resize", size=[side, side], mode=mode)
    _add_crop_if_asked(processor, conversion)
    _add_scaling(processor, conversion)


def _detr(processor: Any, conversion: Conversion) -> None:
    if getattr(processor.format, "value", processor.format) != "coco_detection":
        refuse(processor, "a recipe reads boxes and their own masks", format=processor.format)
    if processor.do_resize:
        _add_resize(processor, conversion)
    _add_scaling(processor, conversion)
    conversion.batch["size"] = 2
    _add_padding(processor, conversion)
    if processor.do_convert_annotations:
        coordinates = "padded_shares" if processor.do_pad else "shares"
        conversion.batch.update(box_format="cxcywh", coordinates=coordinates)
    conversion.sections["source"] = {"keep_class_ids": True}
    conversion.note("Labels are the annotations' own category ids, as the processor gives them.")


def _qwen2_vl(processor: Any, conversion: Conversion) -> None:
    patch, merge, size = processor.patch_size, processor.merge_size, _sides(processor.size)
    for name, key in [("min_pixels", "shortest_edge"), ("max_pixels", "longest_edge")]:
        size[key] = _option(processor, name) or size[key]
    if processor.do_resize:
        conversion.add(
            "smart_resize",
            factor=patch * merge,
            min_pixels=size["shortest_edge"],
            max_pixels=size["longest_edge"],
            mode=pillow.unless(_mode(processor, conversion) or "bilinear", "bicubic"),
        )
    _add_scaling(processor, conversion)
    conversion.batch["size"] = 8
    if not (processor.do_rescale or processor.do_normalize):
        conversion.batch["dtype"] = "float32"
    frames = processor.temporal_patch_size
    conversion.after_batch.append(stage("patchify", size=patch, merge=merge, frames=frames))
    conversion.note('The processor\'s "image_grid_thw" is the field patch_grid_thw.')


def _siglip2(processor: Any, conversion: Conversion) -> None:
    patch, count = processor.patch_size, processor.max_num_patches
    if processor.do_resize:
        mode = _mode(processor, conversion)
        conversion.add("resize_to_patches", max_patches=count, patch_size=patch, mode=mode)
    _add_scaling(processor, conversion)
    conversion.batch["layout"] = "nhwc"
    conversion.after_batch.append(stage("patchify", size=patch, pad_to=count))
    conversion.note(
        'The processor\'s "pixel_attention_mask" and "spatial_shapes" are the fields patch_mask and'
        " patch_grid."
    )


_MODELS: dict[str, Callable[[Any, Conversion], None]] = {
    "ConvNext": _convnext,
    "Detr": _detr,
    "ConditionalDetr": _detr,
    "DeformableDetr": _detr,
    "RTDetr": _detr,
    "Qwen2VL": _qwen2_vl,
    "Siglip2": _siglip2,
}
_PROCESSORS = {"PilBackend": _plain, "TorchvisionBackend": _plain} | {
    f"{model}ImageProcessor{backend}": add_stages
    for model, add_stages in _MODELS.items()
    for backend in ("", "Pil")
}
