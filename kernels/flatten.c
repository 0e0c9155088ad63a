#include "kernels/flatten.h"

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
