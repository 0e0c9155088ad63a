/* Merges a run of axes into one. The elements keep their order, so only the shape changes. */
#pragma once

#include "kernels/base/status.h"
#include "kernels/base/tensor.h"

/* Negative axes count from the end, and `stop_axis` is included. `out` may be `in`. */
fl_status fl_flatten_shape(const fl_shape *in, int start_axis, int stop_axis, fl_shape *out,
                           fl_error *err);

/* The operator: checks `x`, and describes its elements, which stay where they are, in `flat`. */
fl_status fl_flatten_view(const fl_tensor *x, int start_axis, int stop_axis, fl_tensor *flat,
                          fl_error *err);

/* What the gradient needs to remember of the input: the shape [0, input dims...]. */
fl_status fl_flatten_xshape(const fl_shape *in, fl_shape *xshape, fl_error *err);

/* The gradient: describes the elements of `out_grad` in the input's shape. */
fl_status fl_flatten_grad_view(const fl_shape *xshape, const fl_tensor *out_grad, fl_tensor *grad,
                               fl_error *err);
