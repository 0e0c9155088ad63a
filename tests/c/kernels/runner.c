#include "runner.h"

#include "harness.h"

void run_resize(const fl_resize_method *method, const fl_tensor *x, const fl_tensor *out)
{
    fl_resize_run(fl_kernels_for(fl_cpu_features()), method, x, out,
                  guarded(fl_resize_scratch(method, x, out)));
}

void run_grid_sample(const fl_sampling *sampling, const fl_tensor *x, const fl_tensor *grid,
                     const fl_tensor *out)
{
    fl_grid_sample_run(fl_kernels_for(fl_cpu_features()), sampling, x, grid, out);
}

int run_suite(const struct CMUnitTest *tests, size_t count)
{
    return _cmocka_run_group_tests("cpu", tests, count, NULL, NULL);
}
