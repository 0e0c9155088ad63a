/* The grid_sample operator: x [N, C, H, W] and grid [N, Ho, Wo, 2] give [N, C, Ho, Wo], all of
 * float32 or all of float64. */
#pragma once

#include "kernels/base/tensor.h"
#include "kernels/image/warp.h"

/* Checks the operands and the attributes, and gives the shape of the result. */
fl_status fl_grid_sample_shape(const fl_tensor *x, const fl_tensor *grid,
                               const fl_sampling *sampling, fl_shape *shape, fl_error *err);

/* The arguments have passed that check, and `out` has their dtype and that shape. */
void fl_grid_sample_run(const fl_kernels *kernels, const fl_sampling *sampling, const fl_tensor *x,
                        const fl_tensor *grid, const fl_tensor *out);
