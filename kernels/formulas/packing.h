/* From a pixel's value to the number that a model reads. */
#pragma once

#include <string.h>

#include "kernels/formulas/common.h"
#include "kernels/image/pack.h"

/* Two divisions, because torchvision's ToTensor and Normalize round after each. */
FL_FORMULA float fl_standardize(float value, float full_scale, float mean, float std)
{
    return (value / full_scale - mean) / std;
}

FL_FORMULA float fl_normalize(uint8_t pixel, float mean, float std)
{
    return fl_standardize((float)pixel, UINT8_MAX, mean, std);
}

FL_FORMULA uint32_t fl_float_bits(float value)
{
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

FL_FORMULA float fl_float_from_bits(uint32_t bits)
{
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

/* The one NaN that is ever stored, since devices differ in the bits of those that they make. */
enum { FL_NAN_BITS = 0x7fc00000, FL_FLOAT16_NAN_BITS = 0x7e00 };

FL_FORMULA float fl_canonical(float value)
{
    return isnan(value) ? fl_float_from_bits(FL_NAN_BITS) : value;
}

/* bits / 2^shift, with ties to even. */
FL_FORMULA uint32_t fl_shift_rounding(uint32_t bits, int shift)
{
    return (bits + (1u << (shift - 1)) - 1 + (bits >> shift & 1)) >> shift;
}

FL_FORMULA uint16_t fl_to_bfloat16(float value)
{
    return (uint16_t)fl_shift_rounding(fl_float_bits(fl_canonical(value)), 16);
}

FL_FORMULA uint16_t fl_to_float16(float value)
{
    const uint32_t infinity = 0x7c00, rebias = (127 - 15) << 23;
    if (isnan(value))
        return FL_FLOAT16_NAN_BITS;
    uint32_t sign = fl_float_bits(value) >> 16 & 0x8000;
    float magnitude = fabsf(value);
    if (magnitude < 0x1p-14f) /* subnormals count in units of 2^-24 */
        return (uint16_t)(sign | (uint32_t)rintf(magnitude * 0x1p24f));
    uint32_t half = fl_shift_rounding(fl_float_bits(magnitude) - rebias, 13);
    return (uint16_t)(sign | (half < infinity ? half : infinity));
}

/* How many values apart the neighbours in a packed image lie. */
typedef struct {
    int64_t row, column, channel;
} fl_pack_steps;

FL_FORMULA fl_pack_steps fl_pack_steps_for(fl_layout layout, int height, int width, int channels)
{
    fl_pack_steps planar = {width, 1, (int64_t)height * width};
    fl_pack_steps interleaved = {(int64_t)width * channels, channels, 1};
    return layout == FL_NCHW ? planar : interleaved;
}

FL_FORMULA int64_t fl_pack_place(fl_pack_steps steps, int row, int column, int channel)
{
    return row * steps.row + column * steps.column + channel * steps.channel;
}

FL_FORMULA void fl_pack_store(void *packed, fl_dtype dtype, int64_t at, float value)
{
    if (dtype == FL_UINT8)
        ((uint8_t *)packed)[at] = (uint8_t)value;
    else if (dtype == FL_UINT16)
        ((uint16_t *)packed)[at] = (uint16_t)value;
    else if (dtype == FL_FLOAT32)
        ((float *)packed)[at] = fl_canonical(value);
    else
        ((uint16_t *)packed)[at] =
            dtype == FL_FLOAT16 ? fl_to_float16(value) : fl_to_bfloat16(value);
}
