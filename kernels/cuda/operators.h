/* The operators of kernels/operators, on device memory. The arguments have passed the checks there.
 * The work goes to `stream`, which belongs to the current device; nothing allocates or waits. */
#pragma once

#include "kernels/cuda/runtime.h"
#include "kernels/operators/grid_sample.h"
#include "kernels/operators/resize.h"

size_t fl_cuda_resize_scratch(const fl_resize_method *method, const fl_tensor *x,
                              const fl_tensor *out);

/* `scratch` is on the device, aligned to 64. */
fl_status fl_cuda_resize(const fl_resize_method *method, const fl_tensor *x, const fl_tensor *out,
                         void *scratch, cudaStream_t stream, fl_error *err);

fl_status fl_cuda_grid_sample(const fl_sampling *sampling, const fl_tensor *x,
                              const fl_tensor *grid, const fl_tensor *out, cudaStream_t stream,
                              fl_error *err);
