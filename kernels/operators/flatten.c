#include "kernels/operators/flatten.h"

#include <string.h>

#include "kernels/operators/operands.h"

static const unsigned flatten_dtypes = FL_DTYPE_BIT(FL_FLOAT32) | FL_DTYPE_BIT(FL_FLOAT64) |
                                       FL_DTYPE_BIT(FL_INT8) | FL_DTYPE_BIT(FL_UINT8) |
                                       FL_DTYPE_BIT(FL_INT32) | FL_DTYPE_BIT(FL_INT64);

static fl_status resolve_axis(const char *name, int axis, int rank, int *index, fl_error *err)
{
    int axes = FL_MAX(rank, 1); /* a scalar flattens like a vector of one */
    if (axis < -axes || axis >= axes)
        return fl_fail(err, FL_ERR_VALUE, "%s is %d; for rank %d it must be from %d to %d", name,
                       axis, rank, -axes, axes - 1);
    *index = axis < 0 ? axis + axes : axis;
    return FL_OK;
}

fl_status fl_flatten_shape(const fl_shape *in, int start_axis, int stop_axis, fl_shape *out,
                           fl_error *err)
{
    int start, stop;
    FL_TRY(resolve_axis("start_axis", start_axis, in->rank, &start, err));
    FL_TRY(resolve_axis("stop_axis", stop_axis, in->rank, &stop, err));
    if (start > stop)
        return fl_fail(err, FL_ERR_VALUE, "start_axis %d comes after stop_axis %d", start_axis,
                       stop_axis);

    fl_shape flat = {.rank = FL_MAX(in->rank, 1) - (stop - start)};
    flat.dims[start] = 1;
    for (int axis = 0; axis < in->rank; axis++) {
        if (axis < start || axis > stop)
            flat.dims[axis < start ? axis : axis - (stop - start)] = in->dims[axis];
        else if (__builtin_mul_overflow(flat.dims[start], in->dims[axis], &flat.dims[start]))
            return fl_fail(err, FL_ERR_VALUE, "axes %d to %d hold more than 2^63 elements",
                           start_axis, stop_axis);
    }
    *out = flat;
    return FL_OK;
}

fl_status fl_flatten_view(const fl_tensor *x, int start_axis, int stop_axis, fl_tensor *flat,
                          fl_error *err)
{
    FL_TRY(fl_operand_check("x", x, flatten_dtypes, err));
    FL_TRY(fl_flatten_shape(&x->shape, start_axis, stop_axis, &flat->shape, err));
    flat->data = x->data;
    flat->dtype = x->dtype;
    return FL_OK;
}

fl_status fl_flatten_xshape(const fl_shape *in, fl_shape *xshape, fl_error *err)
{
    if (in->rank == FL_MAX_RANK)
        return fl_fail(err, FL_ERR_VALUE, "x has rank %d, which leaves no room for xshape's axis",
                       in->rank);
    memmove(xshape->dims + 1, in->dims, in->rank * sizeof *in->dims);
    xshape->dims[0] = 0;
    xshape->rank = in->rank + 1;
    return FL_OK;
}

fl_status fl_flatten_grad_view(const fl_shape *xshape, const fl_tensor *out_grad, fl_tensor *grad,
                               fl_error *err)
{
    FL_TRY(fl_operand_check("out_grad", out_grad, flatten_dtypes, err));
    if (xshape->rank < 1 || xshape->dims[0] != 0)
        return fl_fail(err, FL_ERR_VALUE, "xshape is %s; it must be [0, input dims...]",
                       fl_shape_describe(xshape).text);
    fl_tensor view = {out_grad->data, out_grad->dtype, {xshape->rank - 1}};
    memcpy(view.shape.dims, xshape->dims + 1, view.shape.rank * sizeof *xshape->dims);
    size_t bytes;
    if (!fl_shape_bytes(&view.shape, view.dtype, &bytes) || bytes != fl_operand_bytes(out_grad))
        return fl_fail(err, FL_ERR_VALUE, "out_grad has shape %s, which does not fit xshape %s",
                       fl_shape_describe(&out_grad->shape).text, fl_shape_describe(xshape).text);
    *grad = view;
    return FL_OK;
}
