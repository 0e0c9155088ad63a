/* Contrast-limited adaptive histogram equalization, as in OpenCV. Each tile of a grid gets a table
 * that flattens its histogram, and a pixel blends the tables of the four nearest tiles. An RGB
 * image goes through 8-bit CIE Lab, where only the lightness changes. */
#pragma once

#include "kernels/base/image.h"
#include "kernels/formulas/toning.h"
#include "kernels/kernels.h"

enum {
    FL_LAB_LINEAR_ONE = 255 * 8, /* linear light on the way to Lab */
    FL_LAB_MATRIX_BITS = 12,
    FL_LAB_ROOT_BITS = 15,
    FL_LAB_STEPS_BACK = 4096, /* of linear light on the way back */
};

/* Lab's cube root is a straight line for values whose root is below the knee. */
#define FL_LAB_KNEE (6.0 / 29)
#define FL_LAB_SLOPE 7.787
#define FL_LAB_OFFSET (16.0 / 116)

/* What takes powers to compute, and so comes from the caller. XYZ is in shares of white's. */
typedef struct {
    int32_t linear[FL_LEVELS];            /* of each sRGB level */
    int32_t to_xyz[3][3];                 /* each row sums to one */
    int32_t roots[FL_LAB_LINEAR_ONE + 1]; /* Lab's cube root */
    float to_rgb[3][3];
    int32_t levels[FL_LAB_STEPS_BACK]; /* sRGB's, of each step */
} fl_lab_tables;

typedef struct {
    double clip_limit; /* the most that a level may count, as a multiple of the mean */
    fl_size tiles;
    const fl_lab_tables *lab; /* only for RGB */
} fl_clahe;

size_t fl_clahe_scratch(const fl_clahe *clahe, fl_size size, int channels);

/* `src` holds the whole image, and `scratch` is aligned to 64. */
void fl_clahe_run(const fl_kernels *kernels, const fl_clahe *clahe, fl_size size,
                  const fl_patch *src, const fl_patch *dst, void *scratch);

/* For the inner loops. */

typedef struct {
    uint8_t *lightness, *a, *b;
} fl_lab_row;

/* Column i blends the tables that start `left[i]` and `right[i]` bytes into a row of tiles. */
typedef struct {
    int32_t *left, *right;
    float *weights; /* of the right one */
    const uint8_t *above, *below;
    float weight_below;
} fl_tile_blend;
