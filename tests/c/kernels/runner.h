/* Where the conformance table's operators run. runner.c is the CPU, and tests/cuda has another. */
#pragma once

#include "kernels/operators/grid_sample.h"
#include "kernels/operators/resize.h"
#include "testing.h"

/* The tensors are the host's, and have been checked. */
void run_resize(const fl_resize_method *method, const fl_tensor *x, const fl_tensor *out);
void run_grid_sample(const fl_sampling *sampling, const fl_tensor *x, const fl_tensor *grid,
                     const fl_tensor *out);

/* Gives the program's exit status. */
int run_suite(const struct CMUnitTest *tests, size_t count);
