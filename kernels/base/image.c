#include "kernels/base/image.h"

#include <stdio.h>
#include <string.h>

fl_size_text fl_size_describe(fl_size size)
{
    fl_size_text out;
    snprintf(out.text, sizeof out.text, "%d high x %d wide", size.height, size.width);
    return out;
}

void fl_pixel_set_all(uint8_t pixel[FL_MAX_PIXEL_BYTES], fl_dtype dtype, double value)
{
    if (dtype == FL_UINT8) {
        memset(pixel, (uint8_t)value, FL_MAX_PIXEL_BYTES);
        return;
    }
    for (int at = 0; at < FL_MAX_PIXEL_BYTES; at += fl_value_bytes(dtype)) {
        if (dtype == FL_UINT16)
            memcpy(pixel + at, &(uint16_t){(uint16_t)value}, sizeof(uint16_t));
        else
            memcpy(pixel + at, &(float){(float)value}, sizeof(float));
    }
}
