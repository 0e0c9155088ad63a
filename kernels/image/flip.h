/* Mirrors an image of `size`. */
#pragma once

#include "kernels/base/image.h"
#include "kernels/kernels.h"

typedef enum { FL_HORIZONTAL, FL_VERTICAL } fl_axis;

/* The part of the input that `window` of the output reads. */
fl_rect fl_flip_source(fl_axis axis, fl_size size, fl_rect window);

/* Fills `dst`. `src` holds at least the source of its rectangle, and does not overlap it. */
void fl_flip_run(const fl_kernels *kernels, fl_axis axis, fl_size size, const fl_patch *src,
                 const fl_patch *dst);

/* Fills a row of `dst`, counted from its first, with the pixels at `src` in the other order. */
void fl_mirror_pixels(const fl_kernels *kernels, const uint8_t *src, const fl_patch *dst, int row);
