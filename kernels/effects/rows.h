/* This folder has the kernels that follow OpenCV and Albumentations. Like those of image/, each
 * computes a window of its output. Apart from the turn, none runs on a GPU.
 *
 * These are their inner loops. Each works on a block at a time, and keeps its table look-ups apart
 * from its arithmetic, which the compiler can then vectorise. So each instruction set compiles this
 * same text. */
#pragma once

#include <string.h>

#include "kernels/dispatch.h"

enum { FL_EFFECT_BLOCK = 64 };

/* OpenCV's rounding. A float as large as this constant has no fraction. */
static inline uint8_t fl_round_to_even_uint8(float value)
{
    int whole = (int)((value + 0x1.8p23f) - 0x1.8p23f);
    return (uint8_t)FL_MIN(FL_MAX(whole, 0), UINT8_MAX);
}

/* Neighborhoods */

static inline void fl_sum_block(const fl_neighborhood *filter, const uint8_t *src, ptrdiff_t stride,
                                ptrdiff_t channels, uint8_t *restrict result)
{
    float sums[FL_EFFECT_BLOCK] = {0};
    for (const fl_weighted_tap *tap = filter->taps; tap < filter->taps + filter->count; tap++) {
        const uint8_t *values = src + tap->down * stride + tap->across * channels;
        for (int i = 0; i < FL_EFFECT_BLOCK; i++)
            sums[i] += tap->weight * (float)values[i];
    }
    for (int i = 0; i < FL_EFFECT_BLOCK; i++)
        result[i] = fl_round_to_even_uint8(sums[i]);
}

/* Finds the median bit by bit: it is the highest level that more than half of the values reach. */
static inline void fl_median_block(int radius, const uint8_t *src, ptrdiff_t stride,
                                   ptrdiff_t channels, uint8_t *restrict median)
{
    uint8_t half = (uint8_t)((2 * radius + 1) * (2 * radius + 1) / 2);
    memset(median, 0, FL_EFFECT_BLOCK);
    for (uint8_t bit = 128; bit > 0; bit >>= 1) {
        uint8_t reaching[FL_EFFECT_BLOCK] = {0}, trial[FL_EFFECT_BLOCK];
        for (int i = 0; i < FL_EFFECT_BLOCK; i++)
            trial[i] = median[i] | bit;
        for (int down = -radius; down <= radius; down++) {
            for (int across = -radius; across <= radius; across++) {
                const uint8_t *values = src + down * stride + across * channels;
                for (int i = 0; i < FL_EFFECT_BLOCK; i++)
                    reaching[i] += values[i] >= trial[i];
            }
        }
        for (int i = 0; i < FL_EFFECT_BLOCK; i++)
            median[i] |= reaching[i] > half ? bit : 0;
    }
}

static inline void fl_filter_neighborhoods(const fl_neighborhood *filter, const uint8_t *src,
                                           ptrdiff_t stride, int channels, uint8_t *dst,
                                           size_t length)
{
    for (size_t done = 0; done < length; done += FL_EFFECT_BLOCK) {
        uint8_t block[FL_EFFECT_BLOCK];
        if (filter->count > 0)
            fl_sum_block(filter, src + done, stride, channels, block);
        else
            fl_median_block(filter->radius, src + done, stride, channels, block);
        if (length - done >= sizeof block) /* a constant size needs no call */
            memcpy(dst + done, block, sizeof block);
        else
            memcpy(dst + done, block, length - done);
    }
}

/* CLAHE */

static inline int fl_descale(int value, int bits)
{
    return (value + (1 << (bits - 1))) >> bits;
}

static inline uint8_t fl_lab_byte(int scaled)
{
    int value = fl_descale(scaled, FL_LAB_ROOT_BITS);
    return (uint8_t)FL_MIN(FL_MAX(value, 0), UINT8_MAX);
}

/* L is scaled from 0..100 to 0..255, and 128 is added to a and b. */
static inline void fl_convert_to_lab(const fl_lab_tables *tables, const uint8_t *src,
                                     fl_lab_row dst, int width)
{
    const int one = 1 << FL_LAB_ROOT_BITS;
    const int gain = (116 * 255 + 50) / 100, offset = (16 * 255 * one + 50) / 100;
    for (int done = 0; done < width; done += FL_EFFECT_BLOCK) {
        int count = FL_MIN(width - done, FL_EFFECT_BLOCK);
        int32_t rgb[3][FL_EFFECT_BLOCK], xyz[3][FL_EFFECT_BLOCK];
        for (int i = 0; i < count; i++, src += 3)
            for (int c = 0; c < 3; c++)
                rgb[c][i] = tables->linear[src[c]];
        for (int c = 0; c < 3; c++) {
            const int32_t *row = tables->to_xyz[c];
            for (int i = 0; i < count; i++)
                xyz[c][i] = fl_descale(row[0] * rgb[0][i] + row[1] * rgb[1][i] + row[2] * rgb[2][i],
                                       FL_LAB_MATRIX_BITS);
        }
        for (int i = 0; i < count; i++)
            for (int c = 0; c < 3; c++)
                xyz[c][i] = tables->roots[xyz[c][i]];
        for (int i = 0; i < count; i++)
            dst.lightness[done + i] = fl_lab_byte(gain * xyz[1][i] - offset);
        for (int i = 0; i < count; i++)
            dst.a[done + i] = fl_lab_byte(500 * (xyz[0][i] - xyz[1][i]) + 128 * one);
        for (int i = 0; i < count; i++)
            dst.b[done + i] = fl_lab_byte(200 * (xyz[1][i] - xyz[2][i]) + 128 * one);
    }
}

/* The inverse of Lab's cube root. It chooses by a factor of 0 or 1, so that nothing branches. */
static inline float fl_lab_cube(float root)
{
    float is_cube = (float)(root > (float)FL_LAB_KNEE);
    float line = (root - (float)FL_LAB_OFFSET) * (float)(1 / FL_LAB_SLOPE);
    return line + is_cube * (root * root * root - line);
}

static inline void fl_convert_from_lab(const fl_lab_tables *tables, fl_lab_row src, uint8_t *dst,
                                       int width)
{
    for (int done = 0; done < width; done += FL_EFFECT_BLOCK) {
        int count = FL_MIN(width - done, FL_EFFECT_BLOCK);
        int32_t steps[3][FL_EFFECT_BLOCK];
        for (int i = 0; i < count; i++) {
            float root =
                (float)src.lightness[done + i] * (100.0f / 255 / 116) + (float)FL_LAB_OFFSET;
            float x = fl_lab_cube(root + (float)(src.a[done + i] - 128) * (1.0f / 500));
            float y = fl_lab_cube(root);
            float z = fl_lab_cube(root - (float)(src.b[done + i] - 128) * (1.0f / 200));
            for (int c = 0; c < 3; c++) {
                const float *row = tables->to_rgb[c];
                int step = (int)((row[0] * x + row[1] * y + row[2] * z) * FL_LAB_STEPS_BACK + 0.5f);
                steps[c][i] = FL_MIN(FL_MAX(step, 0), FL_LAB_STEPS_BACK - 1);
            }
        }
        for (int i = 0; i < count; i++, dst += 3)
            for (int c = 0; c < 3; c++)
                dst[c] = (uint8_t)tables->levels[steps[c][i]];
    }
}

static inline void fl_blend_tile_tables(const fl_tile_blend *blend, const uint8_t *src,
                                        uint8_t *restrict dst, int width)
{
    float down = blend->weight_below;
    for (int done = 0; done < width; done += FL_EFFECT_BLOCK) {
        int count = FL_MIN(width - done, FL_EFFECT_BLOCK);
        int32_t found[4][FL_EFFECT_BLOCK];
        for (int i = 0; i < count; i++) {
            int left = blend->left[done + i] + src[done + i];
            int right = blend->right[done + i] + src[done + i];
            found[0][i] = blend->above[left];
            found[1][i] = blend->above[right];
            found[2][i] = blend->below[left];
            found[3][i] = blend->below[right];
        }
        for (int i = 0; i < count; i++) {
            float across = blend->weights[done + i];
            float upper = (float)found[0][i] * (1 - across) + (float)found[1][i] * across;
            float lower = (float)found[2][i] * (1 - across) + (float)found[3][i] * across;
            dst[done + i] = fl_round_to_even_uint8(upper * (1 - down) + lower * down);
        }
    }
}
