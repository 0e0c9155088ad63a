/* What the GPU executor may take, in the daemon or in a trainer. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "kernels/base/status.h"
#include "pipeline/support/clock.h"

#define FL_GPU_PATIENCE (60 * FL_SECOND)

typedef struct {
    size_t memory;
    int64_t patience; /* how long a wait for the device may last */
} fl_gpu_limits;

/* Replaces those that FEEDLINE_GPU_MEMORY and FEEDLINE_GPU_TIMEOUT set. */
fl_status fl_gpu_limits_from_environment(fl_gpu_limits *limits, fl_error *err);

/* How long to sleep before asking the device again, after waiting that long for it. */
static inline int64_t fl_gpu_poll_interval(int64_t waited)
{
    const int64_t shortest = FL_MILLISECOND / 20, longest = 10 * FL_MILLISECOND;
    return FL_MIN(FL_MAX(waited / 8, shortest), longest);
}
