/* Has libjpeg turn our coefficients into pixels, so that they are exactly its own. */
#pragma once

#include "stages/decode/seek/blocks.h"

typedef struct fl_renderer fl_renderer;

/* NULL when out of memory. */
fl_renderer *fl_renderer_new(void);
void fl_renderer_destroy(fl_renderer **renderer);

/* Treats `blocks` as a picture of `size` pixels with the tables and settings of `model`, a started
 * decompressor, and fills `pixels` with its first rows, which are as wide as the model's scale
 * makes them. False when out of memory. */
bool fl_render(fl_renderer *renderer, j_decompress_ptr model, fl_blocks *blocks, fl_size size,
               const fl_patch *pixels);
