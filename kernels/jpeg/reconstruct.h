/* From coefficients to RGB: dequantising, the inverse DCT, upsampling the chroma and converting the
 * colors. The bytes are those of libjpeg-turbo's defaults, which are its accurate integer DCT and
 * its smooth ("fancy") upsampling. This covers YCbCr at 4:4:4, 4:2:2 and 4:2:0, which nearly all
 * photos are. */
#pragma once

#include "kernels/jpeg/blocks.h"

/* libjpeg does not smooth the chroma of an image that is narrower. */
enum { FL_MIN_SMOOTH_WIDTH = 5 };

/* Whether fl_reconstruct takes `width` columns of this JPEG. */
bool fl_reconstruct_covers(const fl_jpeg *jpeg, int width);

/* Whether these kernels do it faster than libjpeg-turbo's own vector code. */
bool fl_reconstruct_is_fast(const fl_kernels *kernels);

size_t fl_reconstruct_scratch(const fl_jpeg *jpeg, int width);

/* Takes newly started `blocks` as a whole image of the size of `pixels`, and fills those. False if
 * a value is so large that libjpeg's variants overflow, each in its own way, which does not happen
 * in a photo. */
bool fl_reconstruct(fl_blocks *blocks, const fl_patch *pixels, void *scratch);
