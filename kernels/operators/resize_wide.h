/* Resizes dense planes of int32 or float32. Sums are kept in float64, which holds every int32, and
 * are rounded once. */
#pragma once

#include "kernels/base/tensor.h"
#include "kernels/image/resample.h"

size_t fl_resize_wide_scratch(const fl_resample *resample);

void fl_resize_wide_run(const fl_resample *resample, fl_dtype dtype, int64_t planes,
                        const void *src, void *dst, void *scratch);
