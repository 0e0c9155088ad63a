/* Cuts a rectangle out of an image of any format, padding where it overhangs. */
#pragma once

#include <string.h>

#include "kernels/base/image.h"

/* Pixel (y, x) of `dst` becomes pixel (y + top, x + left) of `src`, or the pixel `fill` where that
 * lies outside `src->rect`. An empty `src` needs no data. */
void fl_crop_run(const fl_patch *src, int top, int left, const uint8_t *fill, const fl_patch *dst);

/* The same without a shift, from a `src` that holds all of `dst`'s rectangle. */
void fl_patch_copy(const fl_patch *src, const fl_patch *dst);

/* Writes the pixel `fill`, which has that many bytes, `count` times. */
void fl_fill_pixels(uint8_t *dst, size_t count, const uint8_t *fill, int bytes);

/* memcpy for a size that is small and the same all through a loop, but is not a constant. Two moves
 * that may overlap cover each range of sizes. */
static inline void fl_copy_pixel(uint8_t *restrict dst, const uint8_t *src, size_t bytes)
{
    if (bytes > 32) {
        memcpy(dst, src, bytes);
        return;
    }
#pragma GCC unroll 5
    for (size_t move = 16; move > 0; move /= 2) {
        if (bytes >= move) {
            memcpy(dst, src, move);
            memcpy(dst + bytes - move, src + bytes - move, move);
            return;
        }
    }
}

/* Copies `count` pixels that lie `step` bytes apart, which may be negative, into a row. */
void fl_gather_pixels(const uint8_t *src, ptrdiff_t step, int count, size_t bytes, uint8_t *dst);
