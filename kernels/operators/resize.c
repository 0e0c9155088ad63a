#include "kernels/operators/resize.h"

#include <inttypes.h>

#include "kernels/operators/operands.h"
#include "kernels/operators/resize_wide.h"

static fl_status size_from_sides(const char *name, int64_t height, int64_t width, fl_size *size,
                                 fl_error *err)
{
    if (FL_MIN(height, width) < 1 || FL_MAX(height, width) > INT32_MAX)
        return fl_fail(err, FL_ERR_VALUE,
                       "%s is [%" PRId64 ", %" PRId64 "]; each side must be from 1 to %d", name,
                       height, width, INT32_MAX);
    *size = (fl_size){(int)height, (int)width};
    return FL_OK;
}

static fl_status size_from_list(const char *name, fl_size_list list, fl_size *size, fl_error *err)
{
    if (list.count != 2)
        return fl_fail(err, FL_ERR_VALUE, "%s has %d value%s; it must be [height, width]", name,
                       list.count, list.count == 1 ? "" : "s");
    return size_from_sides(name, list.at[0], list.at[1], size, err);
}

static fl_status size_from_scale(const char *name, float scale, fl_size in, fl_size *size,
                                 fl_error *err)
{
    float height = truncf((float)in.height * scale), width = truncf((float)in.width * scale);
    if (fminf(height, width) < 1 || (double)fmaxf(height, width) > INT32_MAX)
        return fl_fail(
            err, FL_ERR_VALUE,
            "%s %g turns %s into a height of %g and a width of %g; each side must be from 1 to %d",
            name, scale, fl_size_describe(in).text, height, width, INT32_MAX);
    *size = (fl_size){(int)height, (int)width};
    return FL_OK;
}

static fl_status choose_size(const fl_resize_attrs *attrs, fl_size in, fl_size *size, fl_error *err)
{
    const char *scale_name = attrs->scale_input ? "scale_input" : "scale";
    float scale = attrs->scale_input ? *attrs->scale_input : attrs->scale;
    if (attrs->size.at)
        return size_from_list("size", attrs->size, size, err);
    if (attrs->out_size.at)
        return size_from_list("out_size", attrs->out_size, size, err);
    if (scale > 0)
        return size_from_scale(scale_name, scale, in, size, err);
    if (attrs->out_h != 0 || attrs->out_w != 0)
        return size_from_sides("[out_h, out_w]", attrs->out_h, attrs->out_w, size, err);
    if (attrs->scale_input || scale != 0)
        return fl_fail(err, FL_ERR_VALUE, "%s is %g; it must be positive to set the output size",
                       scale_name, scale);
    return fl_fail(err, FL_ERR_VALUE,
                   "no output size; give size, out_size, scale_input, scale, or out_h and out_w");
}

fl_status fl_resize_shape(const fl_tensor *x, const fl_resize_attrs *attrs, fl_shape *shape,
                          fl_error *err)
{
    unsigned dtypes = FL_DTYPE_BIT(FL_UINT8) | FL_DTYPE_BIT(FL_INT32) | FL_DTYPE_BIT(FL_FLOAT32);
    FL_TRY(fl_operand_check_images("x", x, dtypes, err));
    FL_TRY(fl_resize_method_check(&attrs->method, err));
    fl_size size;
    FL_TRY(choose_size(attrs, fl_operand_size(x), &size, err));

    fl_shape result = {4, {x->shape.dims[0], x->shape.dims[1], size.height, size.width}};
    size_t bytes;
    if (!fl_shape_bytes(&result, x->dtype, &bytes))
        return fl_fail(err, FL_ERR_VALUE, "the result would have the impossible shape %s",
                       fl_shape_describe(&result).text);
    *shape = result;
    return FL_OK;
}

size_t fl_resize_scratch(const fl_resize_method *method, const fl_tensor *x, const fl_tensor *out)
{
    fl_resample resample = {*method, fl_operand_size(x), fl_operand_size(out)};
    if (fl_operand_bytes(out) == 0)
        return 0;
    return x->dtype == FL_UINT8 ? fl_resample_scratch(&resample, fl_rect_whole(resample.out), 1)
                                : fl_resize_wide_scratch(&resample);
}

static fl_patch plane_of(const fl_tensor *images, int64_t plane)
{
    fl_size size = fl_operand_size(images);
    return (fl_patch){(uint8_t *)images->data + plane * size.height * size.width, size.width, 1,
                      fl_rect_whole(size)};
}

void fl_resize_run(const fl_kernels *kernels, const fl_resize_method *method, const fl_tensor *x,
                   const fl_tensor *out, void *scratch)
{
    fl_resample resample = {*method, fl_operand_size(x), fl_operand_size(out)};
    int64_t planes = x->shape.dims[0] * x->shape.dims[1];
    if (planes > 0 && x->dtype != FL_UINT8) {
        fl_resize_wide_run(&resample, x->dtype, planes, x->data, out->data, scratch);
        return;
    }
    for (int64_t plane = 0; plane < planes; plane++) {
        fl_patch src = plane_of(x, plane), dst = plane_of(out, plane);
        fl_resample_run(kernels, &resample, &src, &dst, scratch);
    }
}
