/* The range, mean and standard deviation of each channel, over all the pixels of many images. */
#pragma once

#include "kernels/base/image.h"

typedef struct {
    int64_t count;   /* of the finite values, which the rest describes */
    int64_t missing; /* values that are NaN or infinite */
    double least, most, mean;
    double squares; /* the sum of the squared distances from the mean */
} fl_value_stats;

/* Starts zeroed. */
typedef struct {
    fl_value_stats channels[FL_MAX_CHANNELS];
} fl_channel_stats;

void fl_channel_stats_add_pixels(fl_channel_stats *stats, const fl_patch *pixels);
void fl_channel_stats_add(fl_channel_stats *stats, const fl_channel_stats *more);

/* Of the population. 0 without any value. */
double fl_value_stats_deviation(const fl_value_stats *stats);
