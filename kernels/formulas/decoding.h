/* From a JPEG's coefficients to its pixels, with the rounding of libjpeg-turbo's defaults: its
 * accurate integer DCT, its smooth upsampling and its color conversion. */
#pragma once

#include "kernels/jpeg/jpeg.h"

/* libjpeg's accurate method rounds only at the end of each pass, so a pass is exactly a product
 * with a matrix of integers. This is the weight of each input in outputs 0 to 3; outputs 7 to 4
 * have the odd inputs negated. The columns go first, and each pass saturates to 16 bits. It is a
 * macro because device code cannot read the host's arrays. */
#define FL_IDCT_MATRIX                                           \
    {                                                            \
        {8192, 11363, 10703, 9633, 8192, 6437, 4433, 2260},      \
        {8192, 9633, 4433, -2259, -8192, -11362, -10704, -6436}, \
        {8192, 6437, -4433, -11362, -8192, 2261, 10704, 9633},   \
        {8192, 2260, -10703, -6436, 8192, 9633, -4433, -11363},  \
    }

enum { FL_IDCT_COLUMN_SHIFT = 11, FL_IDCT_ROW_SHIFT = 18 };

/* Samples swing about the middle level. The transform keeps energy, so if no sample swings further
 * than this, nothing between the passes was large either. */
enum { FL_MIDDLE_LEVEL = 128, FL_MAX_SWING = 384 };

enum { FL_LUMA, FL_CB, FL_CR, FL_YCBCR };

/* Transforms, in place, eight values that lie `step` apart. */
FL_FORMULA void fl_idct_pass(int32_t *values, int step, int shift)
{
    const int16_t matrix[FL_BLOCK_SIDE / 2][FL_BLOCK_SIDE] = FL_IDCT_MATRIX;
    int32_t out[FL_BLOCK_SIDE];
    FL_UNROLL
    for (int i = 0; i < FL_BLOCK_SIDE / 2; i++) {
        int32_t even = 1 << (shift - 1), odd = 0;
        FL_UNROLL
        for (int k = 0; k < FL_BLOCK_SIDE; k += 2) {
            even += matrix[i][k] * values[k * step];
            odd += matrix[i][k + 1] * values[(k + 1) * step];
        }
        out[i] = (even + odd) >> shift;
        out[FL_BLOCK_SIDE - 1 - i] = (even - odd) >> shift;
    }
    FL_UNROLL
    for (int i = 0; i < FL_BLOCK_SIDE; i++)
        values[i * step] = FL_MIN(FL_MAX(out[i], INT16_MIN), INT16_MAX);
}

/* Whether no value of a block is further than `limit` from zero. */
FL_FORMULA bool fl_block_is_within(const int32_t *values, int32_t limit)
{
    int32_t low = 0, high = 0;
    FL_UNROLL
    for (int i = 0; i < FL_BLOCK_SIZE; i++) {
        low = FL_MIN(low, values[i]);
        high = FL_MAX(high, values[i]);
    }
    return low >= -limit && high <= limit;
}

/* Turns a block's dequantised coefficients, row by row, into its samples from 0 to 255. False if a
 * value is so large that libjpeg's variants overflow, each in its own way. */
FL_FORMULA bool fl_idct(int32_t *values)
{
    if (!fl_block_is_within(values, INT16_MAX))
        return false;
    FL_UNROLL
    for (int x = 0; x < FL_BLOCK_SIDE; x++)
        fl_idct_pass(values + x, FL_BLOCK_SIDE, FL_IDCT_COLUMN_SHIFT);
    FL_UNROLL
    for (int y = 0; y < FL_BLOCK_SIDE; y++)
        fl_idct_pass(values + y * FL_BLOCK_SIDE, 1, FL_IDCT_ROW_SHIFT);
    bool is_sound = fl_block_is_within(values, FL_MAX_SWING);
    FL_UNROLL
    for (int i = 0; i < FL_BLOCK_SIZE; i++)
        values[i] = FL_MIN(FL_MAX(values[i] + FL_MIDDLE_LEVEL, 0), UINT8_MAX);
    return is_sound;
}

/* Along one axis, the sample of chroma that is nearest to a pixel, and the next nearest. That is
 * the same one again if the axis is not subsampled, and may lie just outside the image. */
FL_FORMULA int fl_near_chroma(int pixel, int subsampling)
{
    return pixel >> (subsampling - 1);
}

FL_FORMULA int fl_far_chroma(int pixel, int subsampling)
{
    return subsampling == 1 ? pixel : (pixel >> 1) + (pixel & 1 ? 1 : -1);
}

/* Smoothing weighs the nearer sample 3 to 1 along each axis, so the sum is in sixteenths. This is
 * what libjpeg adds before it rounds down. */
FL_FORMULA int fl_smoothing_bias(fl_size subsampling, bool odd_column)
{
    if (subsampling.height == 2)
        return odd_column ? 7 : 8;
    return odd_column ? 8 : 4;
}

/* A pixel's chroma, from the nearest two rows and columns of samples. */
FL_FORMULA int fl_smooth_chroma(const uint8_t *near_row, const uint8_t *far_row, int near, int far,
                                int bias)
{
    return (3 * (3 * near_row[near] + far_row[near]) + 3 * near_row[far] + far_row[far] + bias) >>
           4;
}

/* The factors are those of JFIF, with 16 fractional bits. */
FL_FORMULA void fl_ycbcr_to_rgb(int y, int cb, int cr, uint8_t *rgb)
{
    enum { HALF = 1 << 15 };
    cb -= FL_MIDDLE_LEVEL;
    cr -= FL_MIDDLE_LEVEL;
    rgb[0] = (uint8_t)fl_clamp(y + ((91881 * cr + HALF) >> 16), 0, UINT8_MAX);
    rgb[1] = (uint8_t)fl_clamp(y + ((-22554 * cb - 46802 * cr + HALF) >> 16), 0, UINT8_MAX);
    rgb[2] = (uint8_t)fl_clamp(y + ((116130 * cb + HALF) >> 16), 0, UINT8_MAX);
}
