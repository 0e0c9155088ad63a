/* Checks that the operators share. `name` is what the message calls the tensor. */
#pragma once

#include "kernels/base/image.h"
#include "kernels/base/tensor.h"

/* A set of dtypes is the sum of these. */
#define FL_DTYPE_BIT(dtype) (1u << (dtype))

/* Refuses a missing tensor, a dtype outside `dtypes`, and a shape that no array can have. */
fl_status fl_operand_check(const char *name, const fl_tensor *tensor, unsigned dtypes,
                           fl_error *err);

/* The same for [N, C, H, W], where H and W are from 1 to INT32_MAX. */
fl_status fl_operand_check_images(const char *name, const fl_tensor *tensor, unsigned dtypes,
                                  fl_error *err);

/* Refuses a tensor that cannot hold a result of exactly this dtype and shape. */
fl_status fl_operand_check_result(const char *name, const fl_tensor *tensor, fl_dtype dtype,
                                  const fl_shape *shape, fl_error *err);

/* Refuses two checked tensors that share memory. */
fl_status fl_operand_check_apart(const char *name, const fl_tensor *tensor, const char *other_name,
                                 const fl_tensor *other, fl_error *err);

/* Of a checked tensor. */
size_t fl_operand_bytes(const fl_tensor *tensor);

/* Of checked images. */
static inline fl_size fl_operand_size(const fl_tensor *images)
{
    return (fl_size){(int)images->shape.dims[2], (int)images->shape.dims[3]};
}

/* For messages, as in "[2, 3]". A very long shape is cut short. */
typedef struct {
    char text[160];
} fl_shape_text;

fl_shape_text fl_shape_describe(const fl_shape *shape);
