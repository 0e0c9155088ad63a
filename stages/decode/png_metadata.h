/* The orientation of a PNG. It may follow the pixels, where libpng would meet it only after
 * decoding them, so the chunks are searched here. */
#pragma once

#include "kernels/base/buffer.h"

/* Gives what fl_metadata_find_orientation does, from an eXIf chunk or from the text chunks in which
 * ImageMagick, GIMP and Adobe's programs keep EXIF and XMP. */
fl_status fl_png_find_orientation(fl_bytes file, int *value, fl_error *err);
