/* Draws another image over an image. */
#pragma once

#include "kernels/base/image.h"

/* A layer's weight counts in these steps, so that a blend is exact in 16 bits. */
enum { FL_OPAQUE = 256 };

typedef struct {
    int top, left; /* where the corner of the layer's image lies in the image below */
    fl_rect area;  /* the part of the image below that it covers, which its own image holds */
    int weight;    /* of its own pixels, from 0 to FL_OPAQUE */
    /* NULL, or a byte for each pixel of `area`. The layer is drawn only where that is not 0. */
    const uint8_t *mask;
} fl_layer;

/* `y` and `x` lie in the area of a layer that has a mask. */
FL_FORMULA const uint8_t *fl_layer_mask_at(const fl_layer *layer, int y, int x)
{
    return layer->mask + (ptrdiff_t)(y - layer->area.top) * layer->area.width +
           (x - layer->area.left);
}

/* Truncates, as NumPy's cast to uint8 does. */
FL_FORMULA uint8_t fl_blend(uint8_t below, uint8_t above, int weight)
{
    return (uint8_t)((uint16_t)(above * weight + below * (FL_OPAQUE - weight)) / FL_OPAQUE);
}
