/* Where a pixel's values lie among the flat patches that a vision transformer reads. */
#pragma once

#include "kernels/formulas/packing.h"

/* Qwen2-VL has {14, 2, 2, FL_NCHW}, and SigLIP 2 NaFlex has {16, 1, 1, FL_NHWC}. */
typedef struct {
    int side;         /* of a patch, in pixels; 0 for an image that is packed whole */
    int merge;        /* patches go by blocks of merge x merge; both are in row order */
    int frames;       /* copies of the image, for a model that takes it as a video */
    fl_layout layout; /* of a patch: channel, frame, y, x for NCHW, or else frame, y, x, channel */
} fl_patchify;

/* How many values one patch has. */
FL_FORMULA int64_t fl_patchify_length(const fl_patchify *patchify, int channels)
{
    return (int64_t)channels * patchify->frames * patchify->side * patchify->side;
}

/* Channel c of frame f is the value `first + c * channel + f * frame`. */
typedef struct {
    int64_t first, channel, frame;
    int frames;
} fl_pixel_place;

/* Of the pixel (y, x) in an image of that size, whether it is cut into patches or not. */
FL_FORMULA fl_pixel_place fl_pixel_place_of(const fl_patchify *patchify, fl_layout layout,
                                            fl_size size, int channels, int y, int x)
{
    int side = patchify->side, merge = patchify->merge, frames = patchify->frames;
    if (side == 0) {
        fl_pack_steps steps = fl_pack_steps_for(layout, size.height, size.width, channels);
        fl_pixel_place whole = {fl_pack_place(steps, y, x, 0), steps.channel, 0, 1};
        return whole;
    }
    int row = y / side, column = x / side;
    int64_t block = (int64_t)(row / merge) * (size.width / side / merge) + column / merge;
    int64_t patch = (block * merge + row % merge) * merge + column % merge;
    /* A patch is a packed image whose frames stand below each other. */
    fl_pack_steps steps = fl_pack_steps_for(layout, frames * side, side, channels);
    fl_pixel_place place = {patch * fl_patchify_length(patchify, channels) +
                                fl_pack_place(steps, y % side, x % side, 0),
                            steps.channel, side * steps.row, frames};
    return place;
}
