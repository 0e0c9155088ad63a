/* Decodes a rectangle of a progressive JPEG with kernels/jpeg/progressive.h. Nothing here judges a
 * file: whenever a step says no, the ordinary decode takes over. */
#pragma once

#include "stages/decode/codec.h"
#include "stages/decode/jpeg/area.h"

/* `info` has read the headers and nothing else, and stays so. On success `pixels` holds `rect` and
 * a little more. */
bool fl_progressive_decoder_read(fl_image_file *file, j_decompress_ptr info,
                                 const fl_kernels *kernels, fl_rect rect, fl_patch *pixels);
