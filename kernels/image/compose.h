/* Draws layers over an image, for mosaic, mixup and copy-paste. */
#pragma once

#include "kernels/formulas/composing.h"

/* The part of the layer's own image that shows in `window` of the image below. It may be empty. */
fl_rect fl_layer_source(const fl_layer *layer, fl_rect window);

/* Changes `dst` in place. `src` holds the layer's source for its rectangle. */
void fl_layer_draw(const fl_layer *layer, const fl_patch *src, const fl_patch *dst);
