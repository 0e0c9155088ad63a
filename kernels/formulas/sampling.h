/* Reading an image between its pixels, in float32 (names ending in _f32) and float64 (_f64).
 * A position is in pixels, with the centre of the first pixel at 0. */
#pragma once

#include "kernels/formulas/common.h"

typedef enum { FL_SAMPLE_BILINEAR, FL_SAMPLE_NEAREST, FL_SAMPLE_BICUBIC } fl_sample_mode;
typedef enum { FL_PAD_ZEROS, FL_PAD_BORDER, FL_PAD_REFLECTION } fl_padding_mode;

typedef struct {
    fl_sample_mode mode;
    fl_padding_mode padding_mode;
    bool align_corners;
} fl_sampling;

/* One image of the grid_sample operator. The arrays are dense, and all of one type. */
typedef struct {
    fl_sampling sampling;
    int height, width;
    int64_t channels, points;
    const void *src;  /* [channels, height, width] */
    const void *grid; /* [points, 2] */
    void *dst;        /* [channels, points] */
} fl_grid_task;

/* The index of a tap that misses the image. */
enum { FL_OUTSIDE = -1 };

#define FL_REAL float
#define FL_TYPED(name) name##_f32
#define FL_LIBM(name) name##f
#include "kernels/formulas/sampling_template.h"

#define FL_REAL double
#define FL_TYPED(name) name##_f64
#define FL_LIBM(name) name
#include "kernels/formulas/sampling_template.h"
