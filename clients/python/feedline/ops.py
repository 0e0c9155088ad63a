"""The operators, on arrays. docs/reference/operators.md has the formulas.

They take anything that `numpy.asarray` takes, in any memory layout, and return NumPy arrays. A bad
attribute or shape raises ValueError, and a bad dtype TypeError. They run on the calling thread,
without holding the GIL.
"""

from collections.abc import Sequence
from ctypes import byref, c_int, c_int64, pointer, sizeof
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from feedline import _ops_library as c
from feedline._library import ErrorText

__all__ = ["flatten", "flatten_grad", "flatten_xshape", "grid_sample", "resize"]

_ImagesShape = c_int64 * 4


def resize(
    x: ArrayLike,
    size: Sequence[int] | None = None,
    *,
    out_size: Sequence[int] | None = None,
    scale_input: float | None = None,
    scale: float | None = None,
    out_h: int | None = None,
    out_w: int | None = None,
    mode: Literal[
        "nearest", "nearest_exact", "bilinear", "bicubic", "lanczos", "area"
    ] = "bilinear",
    align_corners: bool = False,
    align_mode: int = 0,
    antialias: bool = False,
    pillow: Literal[12, 13] | None = None,
) -> NDArray[Any]:
    """Resize [N, C, H, W] of uint8, int32 or float32.

    The first that is given sets the size: `size` or `out_size` as [height, width], a positive
    `scale_input` or else `scale`, or `out_h` and `out_w`. The defaults are OpenCV's INTER_LINEAR;
    `antialias=True` is Pillow's filter. With it, `pillow` orders the two passes as that version
    does, which can change how uint8 rounds; None always filters horizontally first. "lanczos" is
    Pillow's LANCZOS and "area" is OpenCV's INTER_AREA; both antialias whether asked to or not.
    """
    images = c.dense("x", x)
    attributes = (
        mode,
        align_corners,
        antialias,
        align_mode,
        scale_input,
        scale,
        out_h,
        out_w,
        pillow,
    )
    options = _resize_options(size, out_size, *attributes)
    return _run(c.resize_shape, c.resize, images.dtype, c.tensor(images), options)


@c.cache_plain_calls
def _resize_options(
    size: Any,
    out_size: Any,
    mode: Any,
    align_corners: Any,
    antialias: Any,
    align_mode: Any,
    scale_input: Any,
    scale: Any,
    out_h: Any,
    out_w: Any,
    pillow: Any,
) -> c.ResizeOptions:
    options = c.ResizeOptions(
        struct_size=sizeof(c.ResizeOptions),
        mode=c.choice("mode", mode),
        align_corners=c.flag("align_corners", align_corners),
        antialias=c.flag("antialias", antialias),
        align_mode=c.integer("align_mode", align_mode),
        scale_input=None if scale_input is None else pointer(c.real("scale_input", scale_input)),
        scale=0 if scale is None else c.real("scale", scale),
        out_h=0 if out_h is None else c.integer("out_h", out_h, 64),
        out_w=0 if out_w is None else c.integer("out_w", out_w, 64),
        pillow=0 if pillow is None else c.integer("pillow", pillow, 64),
    )
    if size is not None:
        options.size, options.size_count = c.integers("size", size), len(size)
    if out_size is not None:
        options.out_size, options.out_size_count = c.integers("out_size", out_size), len(out_size)
    return options


def grid_sample(
    x: ArrayLike,
    grid: ArrayLike,
    *,
    mode: Literal["bilinear", "nearest", "bicubic"] = "bilinear",
    padding_mode: Literal["zeros", "border", "reflection"] = "zeros",
    align_corners: bool = True,
) -> NDArray[Any]:
    """Read `x` [N, C, H, W] at the (x, y) of `grid` [N, Ho, Wo, 2], giving [N, C, Ho, Wo].

    Both are float32 or both float64, and the image spans -1 to 1. `align_corners` is true by
    default, as in Paddle and unlike PyTorch.
    """
    images, points = c.dense("x", x), c.dense("grid", grid)
    options = c.GridSampleOptions(
        struct_size=sizeof(c.GridSampleOptions),
        align_corners=c.flag("align_corners", align_corners),
        mode=c.choice("mode", mode),
        padding_mode=c.choice("padding_mode", padding_mode),
    )
    inputs = c.tensor(images), c.tensor(points), options
    return _run(c.grid_sample_shape, c.grid_sample, images.dtype, *inputs)


def flatten(
    x: ArrayLike, start_axis: int = 0, stop_axis: int = -1, *, in_place: bool = False
) -> NDArray[Any]:
    """Merge axes `start_axis` through `stop_axis` into one.

    The result is a copy, or with `in_place` a view of the memory of `x`.
    """
    values = c.array("x", x) if c.flag("in_place", in_place) else c.dense("x", x)
    inputs = (
        c.tensor(values),
        c.integer("start_axis", start_axis),
        c.integer("stop_axis", stop_axis),
    )
    dims, rank = (c_int64 * max(values.ndim, 1))(), c_int()
    c.call(c.flatten_shape, *inputs, dims, byref(rank))
    shape = tuple(dims)[: rank.value]
    if in_place:
        view = values.reshape(shape)
        if view.size > 0 and not np.may_share_memory(view, values):
            raise ValueError(f"x has strides {values.strides}, so it cannot be flattened in place")
        return view
    out = np.empty(shape, values.dtype)
    c.call(c.flatten, *inputs, c.tensor(out))
    return out


def flatten_xshape(x: ArrayLike) -> tuple[int, ...]:
    """What `flatten_grad` needs to remember of `x`: 0, then its dimensions."""
    values = c.array("x", x)
    xshape = (c_int64 * (values.ndim + 1))()
    c.call(c.flatten_xshape, c.tensor(values), xshape)
    return tuple(xshape)


def flatten_grad(out_grad: ArrayLike, xshape: Sequence[int]) -> NDArray[Any]:
    """The gradient for the input of `flatten`, from that for its result."""
    values, dims = c.dense("out_grad", out_grad), c.integers("xshape", xshape)
    grad, shape = np.empty_like(values), tuple(dims)[1:]
    c.call(c.flatten_grad, c.tensor(values), dims, len(dims), c.tensor(grad, shape))
    return grad.reshape(shape)


def _run(find_shape: Any, compute: Any, dtype: np.dtype[Any], *inputs: Any) -> NDArray[Any]:
    shape, error = _ImagesShape(), ErrorText()
    if status := find_shape(*inputs, shape, error):
        raise c.exception(status, error)
    out = np.empty(shape[:], dtype)
    if status := compute(*inputs, c.tensor(out), error):
        raise c.exception(status, error)
    return out
