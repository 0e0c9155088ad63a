/* Cuts a rectangle out of an image, padding where it overhangs. */
#pragma once

#include "kernels/base/image.h"

/* Pixel (y, x) of `dst` becomes pixel (y + top, x + left) of `src`, or `fill` where that lies
 * outside `src->rect`. An empty `src` needs no data. */
void fl_crop_run(const fl_patch *src, int top, int left, const uint8_t fill[FL_COLOR_CHANNELS],
                 const fl_patch *dst);

/* Sets `count` pixels in a row to one color. */
void fl_fill_pixels(uint8_t *dst, size_t count, const uint8_t fill[FL_COLOR_CHANNELS],
                    int channels);
