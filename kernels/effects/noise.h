/* Random values over an image: Gaussian noise, and holes that may be filled with noise. Each value
 * is a hash of a seed and its coordinates, so any window of the result can be computed alone. */
#pragma once

#include <stdalign.h>

#include "kernels/base/image.h"
#include "kernels/kernels.h"

enum { FL_QUANTILE_BITS = 12, FL_QUANTILES = 1 << FL_QUANTILE_BITS };

/* Adds mean + deviation * z, cut to a whole number of levels towards zero. */
typedef struct {
    uint64_t seed;
    float mean, deviation;
    bool per_channel;       /* or else the channels of a pixel share one z */
    const float *quantiles; /* FL_QUANTILES values of z, which are equally likely */
} fl_added_noise;

void fl_noise_run(const fl_kernels *kernels, const fl_added_noise *noise, const fl_patch *src,
                  const fl_patch *dst);

typedef struct {
    fl_rect box;
    uint8_t fill[FL_COLOR_CHANNELS]; /* its own */
} fl_hole;

/* Later holes cover earlier ones. */
typedef struct {
    int count;
    const fl_hole *at;
    enum {
        FL_HOLES_OWN_FILL,
        FL_HOLES_NOISE,
        FL_HOLES_SAME_FILL
    } filling;                                       /* only the last is for deep pixels */
    uint64_t seed;                                   /* of the noise, which is uniform */
    alignas(float) uint8_t fill[FL_MAX_PIXEL_BYTES]; /* one pixel, in the image's format */
    bool in_masks;                                   /* masks get the holes too */
} fl_holes;

void fl_holes_run(const fl_holes *holes, const fl_patch *src, const fl_patch *dst);

/* For the inner loops. `key` belongs to a row, and `index` counts its values. Macros, so that they
 * serve a uint32_t and a vector of them. */
#define FL_NOISE_STIR(bits, shift, factor) (((bits) ^ (bits) >> (shift)) * (factor))
#define FL_NOISE_HASH(key, index)                                                           \
    FL_NOISE_STIR(FL_NOISE_STIR((index) * 0x9e3779b9u + (uint32_t)(key), 16, 0x85ebca6bu) ^ \
                      (uint32_t)((key) >> 32),                                              \
                  13, 0xc2b2ae35u)
