/* Filters an image of `size` along one axis. A blur is two or more such passes. */
#pragma once

#include "kernels/formulas/filtering.h"
#include "kernels/kernels.h"

/* The part of the input that `window` of the output reads. */
fl_rect fl_blur_source(const fl_blur *blur, fl_size size, fl_rect window);

size_t fl_blur_scratch(const fl_blur *blur, fl_rect window, int channels);

/* Fills `dst`. `src` holds at least the source of its rectangle, and does not overlap it. */
void fl_blur_run(const fl_kernels *kernels, const fl_blur *blur, fl_size size, const fl_patch *src,
                 const fl_patch *dst, void *scratch);
