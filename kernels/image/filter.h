/* The ops in which a pixel depends on its neighbours: blurring and sharpening. For each, `size` is
 * that of the whole image, and `source` gives the part of the input that a window of the output
 * reads. `run` fills `dst` from `src`, which holds at least that part and does not overlap `dst`.
 */
#pragma once

#include "kernels/formulas/filtering.h"
#include "kernels/kernels.h"

/* One pass along one axis. A blur is two or more such passes. */
fl_rect fl_blur_source(const fl_blur *blur, fl_size size, fl_rect window);
size_t fl_blur_scratch(const fl_blur *blur, fl_rect window, int channels);
void fl_blur_run(const fl_kernels *kernels, const fl_blur *blur, fl_size size, const fl_patch *src,
                 const fl_patch *dst, void *scratch);

/* Sharpens or softens, as Pillow's ImageEnhance.Sharpness does. */
fl_rect fl_sharpen_source(fl_size size, fl_rect window);
void fl_sharpen_run(const fl_kernels *kernels, float factor, fl_size size, const fl_patch *src,
                    const fl_patch *dst);

/* Fills `line`, which may overhang the image at both ends, from row `y`. */
void fl_extend_row(bool reflect, const fl_patch *src, int y, int width, const fl_patch *line);
