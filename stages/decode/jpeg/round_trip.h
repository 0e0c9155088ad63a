/* Compresses pixels as a JPEG and decodes them again, with libjpeg's defaults, which are also those
 * of OpenCV and Pillow: 4:2:0 for color, the accurate DCT and smooth upsampling. */
#pragma once

#include "kernels/base/buffer.h"

typedef struct {
    int quality; /* 1 to 100 */
    bool is_bgr; /* the first channel is taken for blue */
} fl_jpeg_round_trip;

/* Whole MCUs around the window, which give it the bytes that the whole image would. */
fl_rect fl_round_trip_source(fl_size size, fl_rect window);

/* `file` is resized to hold the JPEG. */
fl_status fl_round_trip_run(fl_jpeg_round_trip trip, fl_size size, const fl_patch *src,
                            const fl_patch *dst, fl_buffer *file, fl_error *err);
