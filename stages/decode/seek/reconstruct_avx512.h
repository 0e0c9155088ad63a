/* A faster way to fl_reconstruct's pixels, for YCbCr at 4:4:4, 4:2:2 and 4:2:0, which nearly all
 * photos are. It needs AVX-512 with BW and VBMI. */
#pragma once

#include "stages/decode/seek/blocks.h"

/* libjpeg does not smooth the chroma of an image that is narrower. */
enum { FL_MIN_SMOOTH_WIDTH = 5 };

/* Takes `blocks` as an image of the size of `pixels`, with the tables and settings of `model`.
 * False for what it cannot match exactly, and when out of memory; `blocks` may then be used up. */
bool fl_reconstruct_avx512(j_decompress_ptr model, fl_blocks *blocks, fl_buffer *scratch,
                           const fl_patch *pixels);
