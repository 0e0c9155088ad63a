/* Turns a rectangle of a decoded AVIF's planes into pixels.
 *
 * libavif could do this, but its result depends on whether it was built with libyuv, on both their
 * versions and on the processor. This code gives the same bytes everywhere. For 8-bit pixels in the
 * usual color spaces they are those of libyuv on x86-64, and so Pillow's. */
#pragma once

#include <avif/avif.h>

#include "stages/decode/codec.h"

/* Fills `pixels` with grey or RGB, and with alpha if `format` has it. Values of 16 bits keep the
 * image's own scale. A color space that is not known gives FL_ERR_BAD_SAMPLE. */
fl_status fl_avif_to_pixels(const avifImage *image, fl_stored_format format, const fl_patch *pixels,
                            fl_error *err);
