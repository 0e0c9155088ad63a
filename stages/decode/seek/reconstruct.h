/* Has libjpeg turn our coefficients into pixels, so that they are exactly its own. */
#pragma once

#include "stages/decode/seek/blocks.h"

typedef struct fl_reconstructor fl_reconstructor;

/* NULL when out of memory. */
fl_reconstructor *fl_reconstructor_new(void);
void fl_reconstructor_destroy(fl_reconstructor **reconstructor);

/* Treats `blocks` as an image of `size` pixels with the tables and settings of `model`, a started
 * decompressor, and fills `pixels` with its first rows, which are as wide as the model's scale
 * makes them. False when out of memory. */
bool fl_reconstruct(fl_reconstructor *reconstructor, j_decompress_ptr model, fl_blocks *blocks,
                    fl_size size, const fl_patch *pixels);
