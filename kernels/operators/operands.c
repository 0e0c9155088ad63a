#include "kernels/operators/operands.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

fl_shape_text fl_shape_describe(const fl_shape *shape)
{
    enum { LONGEST_ITEM = sizeof ", -9223372036854775808, ...]" };
    fl_shape_text out = {"["};
    size_t used = 1;
    int axis = 0;
    for (; axis < shape->rank && used + LONGEST_ITEM <= sizeof out.text; axis++)
        used += snprintf(out.text + used, sizeof out.text - used, "%s%" PRId64, axis ? ", " : "",
                         shape->dims[axis]);
    snprintf(out.text + used, sizeof out.text - used, "%s", axis < shape->rank ? ", ...]" : "]");
    return out;
}

size_t fl_operand_bytes(const fl_tensor *tensor)
{
    size_t bytes = 0;
    fl_shape_bytes(&tensor->shape, tensor->dtype, &bytes);
    return bytes;
}

static fl_status check_dtype(const char *name, fl_dtype dtype, unsigned dtypes, fl_error *err)
{
    if ((unsigned)dtype >= FL_DTYPE_COUNT)
        return fl_fail(err, FL_ERR_TYPE, "%s has dtype %d, which does not exist", name, (int)dtype);
    if (dtypes & FL_DTYPE_BIT(dtype))
        return FL_OK;
    fl_error_set(err, FL_ERR_TYPE, "%s is %s; it must be ", name, fl_dtype_names[dtype]);
    for (int allowed = 0; allowed < FL_DTYPE_COUNT; allowed++) {
        unsigned later = dtypes >> allowed >> 1;
        const char *joint = later == 0 ? "" : later & (later - 1) ? ", " : " or ";
        if (dtypes & FL_DTYPE_BIT(allowed))
            fl_error_append(err, "%s%s", fl_dtype_names[allowed], joint);
    }
    return FL_ERR_TYPE;
}

fl_status fl_operand_check(const char *name, const fl_tensor *tensor, unsigned dtypes,
                           fl_error *err)
{
    if (!tensor)
        return fl_fail(err, FL_ERR_VALUE, "%s is missing", name);
    FL_TRY(check_dtype(name, tensor->dtype, dtypes, err));
    size_t bytes;
    if (!fl_shape_bytes(&tensor->shape, tensor->dtype, &bytes))
        return fl_fail(err, FL_ERR_VALUE, "%s has the impossible shape %s", name,
                       fl_shape_describe(&tensor->shape).text);
    if (bytes > 0 && !tensor->data)
        return fl_fail(err, FL_ERR_VALUE, "%s has shape %s but no data", name,
                       fl_shape_describe(&tensor->shape).text);
    if (bytes > 0 && (uintptr_t)tensor->data % fl_dtype_size(tensor->dtype) != 0)
        return fl_fail(err, FL_ERR_VALUE, "%s is at %p, which is not aligned for %s", name,
                       tensor->data, fl_dtype_names[tensor->dtype]);
    return FL_OK;
}

fl_status fl_operand_check_images(const char *name, const fl_tensor *tensor, unsigned dtypes,
                                  fl_error *err)
{
    FL_TRY(fl_operand_check(name, tensor, dtypes, err));
    const int64_t *dims = tensor->shape.dims;
    if (tensor->shape.rank != 4)
        return fl_fail(err, FL_ERR_VALUE, "%s has shape %s; it must be [N, C, H, W]", name,
                       fl_shape_describe(&tensor->shape).text);
    if (FL_MIN(dims[2], dims[3]) < 1 || FL_MAX(dims[2], dims[3]) > INT32_MAX)
        return fl_fail(err, FL_ERR_VALUE, "%s has shape %s; H and W must be from 1 to %d", name,
                       fl_shape_describe(&tensor->shape).text, INT32_MAX);
    return FL_OK;
}

fl_status fl_operand_check_result(const char *name, const fl_tensor *tensor, fl_dtype dtype,
                                  const fl_shape *shape, fl_error *err)
{
    FL_TRY(fl_operand_check(name, tensor, FL_DTYPE_BIT(dtype), err));
    if (tensor->shape.rank != shape->rank ||
        memcmp(tensor->shape.dims, shape->dims, shape->rank * sizeof *shape->dims) != 0)
        return fl_fail(err, FL_ERR_VALUE, "%s has shape %s; it must be %s", name,
                       fl_shape_describe(&tensor->shape).text, fl_shape_describe(shape).text);
    return FL_OK;
}

fl_status fl_operand_check_apart(const char *name, const fl_tensor *tensor, const char *other_name,
                                 const fl_tensor *other, fl_error *err)
{
    uintptr_t a = (uintptr_t)tensor->data, b = (uintptr_t)other->data;
    if (FL_MAX(a, b) < FL_MIN(a + fl_operand_bytes(tensor), b + fl_operand_bytes(other)))
        return fl_fail(err, FL_ERR_VALUE, "%s overlaps %s", name, other_name);
    return FL_OK;
}
