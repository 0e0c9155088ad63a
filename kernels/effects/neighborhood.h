/* Filters that read a square around each pixel: a weighted sum, and the median. */
#pragma once

#include "kernels/base/image.h"
#include "kernels/kernels.h"

/* The vector code counts the values of a square in a byte. */
enum { FL_MAX_MEDIAN_RADIUS = 7 };

typedef struct {
    int down, across; /* from the pixel */
    float weight;
} fl_weighted_tap;

/* With taps, their sum in this order, as OpenCV's filter2D rounds it; the image is mirrored about
 * its outermost pixels. Without any, the median of the square; the outermost pixels repeat. */
typedef struct {
    int radius;
    int count;
    const fl_weighted_tap *taps;
} fl_neighborhood;

fl_rect fl_neighborhood_source(const fl_neighborhood *filter, fl_size size, fl_rect window);

size_t fl_neighborhood_scratch(const fl_neighborhood *filter, fl_rect window, int channels);

void fl_neighborhood_run(const fl_kernels *kernels, const fl_neighborhood *filter, fl_size size,
                         const fl_patch *src, const fl_patch *dst, void *scratch);
