/* Sharpens or softens an image of `size`, as Pillow's ImageEnhance.Sharpness does. */
#pragma once

#include "kernels/formulas/filtering.h"
#include "kernels/kernels.h"

/* The part of the input that `window` of the output reads. */
fl_rect fl_sharpen_source(fl_size size, fl_rect window);

/* Fills `dst`. `src` holds at least the source of its rectangle, and does not overlap it. */
void fl_sharpen_run(const fl_kernels *kernels, float factor, fl_size size, const fl_patch *src,
                    const fl_patch *dst);
