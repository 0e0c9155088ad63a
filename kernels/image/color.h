/* Changes the color of each pixel of an RGB image, by that pixel alone. */
#pragma once

#include "kernels/base/image.h"
#include "kernels/formulas/coloring.h"
#include "kernels/kernels.h"

/* Fills `dst`. `src` holds at least the same rectangle, and does not overlap it. */
void fl_color_run(const fl_kernels *kernels, const fl_color *color, const fl_patch *src,
                  const fl_patch *dst);
