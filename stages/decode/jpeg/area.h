/* The part of a JPEG that our own decoders must reconstruct to give a rectangle. All sizes are in
 * output pixels, and `mcu` is that of an MCU. */
#pragma once

#include <stdio.h>

#include <jpeglib.h>

#include "kernels/jpeg/reconstruct.h"

/* Grows `rect` by the pixels that upsampling reads, and back to the corner of an MCU. */
static inline fl_rect fl_jpeg_surroundings(j_decompress_ptr info, fl_rect rect, fl_size image,
                                           fl_size mcu)
{
    /* Smooth chroma upsampling looks one pixel beyond a rectangle. */
    int reach_x = info->max_h_samp_factor > 1, reach_y = info->max_v_samp_factor > 1;
    int left = FL_MAX(FL_MIN(rect.left - reach_x, image.width - FL_MIN_SMOOTH_WIDTH), 0);
    int top = FL_MAX(rect.top - reach_y, 0);
    left -= left % mcu.width;
    top -= top % mcu.height;
    int right =
        FL_MIN(FL_MAX(rect.left + rect.width + reach_x, left + FL_MIN_SMOOTH_WIDTH), image.width);
    int bottom = FL_MIN(rect.top + rect.height + reach_y, image.height);
    return (fl_rect){top, left, bottom - top, right - left};
}

/* `area` is from fl_jpeg_surroundings. */
static inline fl_rect fl_jpeg_mcus_under(fl_rect area, fl_size mcu)
{
    return (fl_rect){area.top / mcu.height, area.left / mcu.width,
                     (area.height - 1) / mcu.height + 1, (area.width - 1) / mcu.width + 1};
}
