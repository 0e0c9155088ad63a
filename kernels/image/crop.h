/* Cuts a rectangle out of an image of any format, padding where it overhangs. */
#pragma once

#include "kernels/base/image.h"

/* Pixel (y, x) of `dst` becomes pixel (y + top, x + left) of `src`, or the pixel `fill` where that
 * lies outside `src->rect`. An empty `src` needs no data. */
void fl_crop_run(const fl_patch *src, int top, int left, const uint8_t *fill, const fl_patch *dst);

/* The same without a shift, from a `src` that holds all of `dst`'s rectangle. */
void fl_patch_copy(const fl_patch *src, const fl_patch *dst);

/* Writes the pixel `fill`, which has that many bytes, `count` times. */
void fl_fill_pixels(uint8_t *dst, size_t count, const uint8_t *fill, int bytes);

/* Copies `count` pixels of that many bytes into a row. Pixel i lies `picks[i]` steps from `src`, or
 * i steps if `picks` is NULL. A step counts in bytes, and may be negative. */
void fl_gather_pixels(const uint8_t *src, ptrdiff_t step, const int *picks, int count, size_t bytes,
                      uint8_t *dst);
