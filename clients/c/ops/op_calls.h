/* Converts and checks an operator's public arguments, for both the CPU's and CUDA's entry points.
 * No element is read, so the tensors may lie on any device. `name` is the argument's name in
 * messages. */
#pragma once

#include "clients/c/api.h"
#include "kernels/operators/grid_sample.h"
#include "kernels/operators/resize.h"

fl_status fl_api_shape(const char *name, const int64_t *dims, int rank, fl_shape *shape,
                       fl_error *err);
fl_status fl_api_tensor(const char *name, const feedline_tensor *given, fl_tensor *tensor,
                        fl_error *err);

/* Also refuses one that has not exactly this dtype and shape. */
fl_status fl_api_result_tensor(const char *name, const feedline_tensor *given, fl_dtype dtype,
                               const fl_shape *shape, fl_tensor *tensor, fl_error *err);

typedef struct {
    fl_tensor x;
    fl_resize_attrs attrs;
    fl_shape result;
} fl_resize_call;

fl_status fl_resize_call_read(const feedline_tensor *x, const feedline_resize_options *options,
                              fl_resize_call *call, fl_error *err);
fl_status fl_resize_call_result(const fl_resize_call *call, const feedline_tensor *given,
                                fl_tensor *out, fl_error *err);

typedef struct {
    fl_tensor x, grid;
    fl_sampling sampling;
    fl_shape result;
} fl_grid_sample_call;

fl_status fl_grid_sample_call_read(const feedline_tensor *x, const feedline_tensor *grid,
                                   const feedline_grid_sample_options *options,
                                   fl_grid_sample_call *call, fl_error *err);
fl_status fl_grid_sample_call_result(const fl_grid_sample_call *call, const feedline_tensor *given,
                                     fl_tensor *out, fl_error *err);
