/* This folder has the kernels that follow OpenCV and Albumentations. Like those of image/, each
 * computes a window of its output. Apart from the turn, none runs on a GPU.
 *
 * These are the inner loops of CLAHE. Each works on a block at a time, and keeps its table look-ups
 * apart from its arithmetic, which the compiler can then vectorise. So each instruction set
 * compiles this same text. */
#pragma once

#include "kernels/dispatch.h"

enum { FL_CLAHE_BLOCK = 64 };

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
    for (int done = 0; done < width; done += FL_CLAHE_BLOCK) {
        int count = FL_MIN(width - done, FL_CLAHE_BLOCK);
        int32_t rgb[3][FL_CLAHE_BLOCK], xyz[3][FL_CLAHE_BLOCK];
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
    for (int done = 0; done < width; done += FL_CLAHE_BLOCK) {
        int count = FL_MIN(width - done, FL_CLAHE_BLOCK);
        int32_t steps[3][FL_CLAHE_BLOCK];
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
    for (int done = 0; done < width; done += FL_CLAHE_BLOCK) {
        int count = FL_MIN(width - done, FL_CLAHE_BLOCK);
        int32_t found[4][FL_CLAHE_BLOCK];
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
