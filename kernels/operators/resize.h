/* The resize operator, on [N, C, H, W] of uint8, int32 or float32. */
#pragma once

#include "kernels/base/tensor.h"
#include "kernels/image/resample.h"

/* Absent when `at` is NULL. */
typedef struct {
    const int64_t *at;
    int count;
} fl_size_list;

/* The first source of the output's size that is present wins, in the order of the members. */
typedef struct {
    fl_resize_method method;
    fl_size_list size, out_size;
    const float *scale_input; /* stands in for `scale` unless NULL */
    float scale;              /* present if positive */
    int64_t out_h, out_w;     /* present unless both are 0 */
} fl_resize_attrs;

/* Checks `x` and the attributes, and gives the shape of the result. */
fl_status fl_resize_shape(const fl_tensor *x, const fl_resize_attrs *attrs, fl_shape *shape,
                          fl_error *err);

/* In these two, `x` has passed that check and `out` has its dtype and that shape. */
size_t fl_resize_scratch(const fl_resize_method *method, const fl_tensor *x, const fl_tensor *out);

/* `scratch` is aligned to 64. */
void fl_resize_run(const fl_kernels *kernels, const fl_resize_method *method, const fl_tensor *x,
                   const fl_tensor *out, void *scratch);
