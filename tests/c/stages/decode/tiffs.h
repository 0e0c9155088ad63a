/* Makes TIFF files in memory. */
#pragma once

#include <tiffio.h>

#include "images.h"

typedef struct {
    int compression, predictor;
    bool is_tiled, is_planar;
} tiff_layout;

/* Of image_pixels(3). The caller frees it. */
fl_buffer write_tiff(tiff_layout layout);
