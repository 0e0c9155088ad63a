/* Merges a run of axes into one. The elements keep their order, so only the shape changes. */
#pragma once

#include "kernels/status.h"
#include "kernels/tensor.h"

/* Negative axes count from the end, and `stop_axis` is included. `out` may be `in`. */
fl_status fl_flatten_shape(const fl_shape *in, int start_axis, int stop_axis, fl_shape *out,
                           fl_error *err);
