/* Values that depend on their neighbours: one pass of a blur, and sharpening. */
#pragma once

#include "kernels/base/image.h"
#include "kernels/formulas/coloring.h"

/* Pillow's precision. With it, a weighted sum of bytes just fits 32 bits. */
enum { FL_BLUR_BITS = 24 };

enum { FL_MAX_BLUR_RADIUS = 63 };

/* A symmetric filter along one axis. The weights of its taps sum to at most 2^FL_BLUR_BITS. */
typedef struct {
    bool vertical;
    bool reflect; /* about the outermost pixel, instead of repeating that */
    int radius;
    uint32_t weights[FL_MAX_BLUR_RADIUS + 1]; /* by distance from the centre */
} fl_blur;

/* The pixel that stands at `index`, which may lie outside a line of `length`. */
FL_FORMULA int fl_border_index(bool reflect, int index, int length)
{
    if (!reflect || length == 1)
        return fl_clamp(index, 0, length - 1);
    while (index < 0 || index >= length)
        index = index < 0 ? -index : length - 1 - (index - (length - 1));
    return index;
}

FL_FORMULA int fl_blur_tap(const fl_blur *blur, int index, int length)
{
    return fl_border_index(blur->reflect, index, length);
}

FL_FORMULA uint8_t fl_blur_round(uint32_t sum)
{
    return (uint8_t)((sum + (1u << (FL_BLUR_BITS - 1))) >> FL_BLUR_BITS);
}

/* Blends the value at `at` with Pillow's SMOOTH filter of it. Its neighbours lie `down` and
 * `across` bytes away. */
FL_FORMULA uint8_t fl_sharpen(const uint8_t *at, ptrdiff_t down, ptrdiff_t across, float factor)
{
    const uint8_t *above = at - down, *below = at + down;
    uint16_t sum = (uint16_t)(above[-across] + above[0] + above[across] + at[-across] + 5 * at[0] +
                              at[across] + below[-across] + below[0] + below[across] + 13 / 2);
    return (uint8_t)fl_enhance(sum / 13, at[0], factor);
}

/* The pixels that sharpening changes: all but the outermost. */
FL_FORMULA fl_rect fl_sharpen_interior(fl_size size)
{
    fl_rect interior = {1, 1, size.height - 2, size.width - 2};
    return interior;
}
