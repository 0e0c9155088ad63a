/* Has libjpeg turn our coefficients into pixels. It takes every JPEG that can have a seek index, at
 * every scale, and its vector code is faster than ours on most processors. */
#pragma once

#include "kernels/jpeg/blocks.h"
#include "stages/decode/jpeg/rows.h"

typedef struct fl_reconstructor fl_reconstructor;

/* NULL when out of memory. */
fl_reconstructor *fl_reconstructor_new(void);
void fl_reconstructor_destroy(fl_reconstructor **reconstructor);

/* Takes newly started `blocks` as an image of `size` pixels, and fills `pixels` with its first
 * rows. The color spaces and the scale are those of `model`, a decompressor of the real
 * file. False when out of memory. */
bool fl_reconstructor_run(fl_reconstructor *reconstructor, j_decompress_ptr model,
                          fl_blocks *blocks, fl_size size, const fl_patch *pixels);
