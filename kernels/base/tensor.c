#include "kernels/base/tensor.h"

#include "kernels/base/status.h"

const char *const fl_dtype_names[] = {
    "uint8", "float32", "float16", "bfloat16", "float64", "int8",
    "int32", "int64",   "bool",    "uint16",   NULL,
};
_Static_assert(FL_COUNT(fl_dtype_names) == FL_DTYPE_COUNT + 1, "a name for each dtype");

size_t fl_dtype_size(fl_dtype dtype)
{
    static const size_t sizes[FL_DTYPE_COUNT] = {
        [FL_UINT8] = 1, [FL_FLOAT32] = 4, [FL_FLOAT16] = 2, [FL_BFLOAT16] = 2, [FL_FLOAT64] = 8,
        [FL_INT8] = 1,  [FL_INT32] = 4,   [FL_INT64] = 8,   [FL_BOOL] = 1,     [FL_UINT16] = 2,
    };
    return sizes[dtype];
}

bool fl_shape_bytes(const fl_shape *shape, fl_dtype dtype, size_t *bytes)
{
    int64_t total = (int64_t)fl_dtype_size(dtype);
    for (int axis = 0; axis < shape->rank; axis++)
        if (shape->dims[axis] < 0 || __builtin_mul_overflow(total, shape->dims[axis], &total))
            return false;
    *bytes = (size_t)total;
    return true;
}
