#include "kernels/operators/grid_sample.h"

#include "kernels/dispatch.h"
#include "kernels/operators/operands.h"

fl_status fl_grid_sample_shape(const fl_tensor *x, const fl_tensor *grid,
                               const fl_sampling *sampling, fl_shape *shape, fl_error *err)
{
    FL_TRY(
        fl_operand_check_images("x", x, FL_DTYPE_BIT(FL_FLOAT32) | FL_DTYPE_BIT(FL_FLOAT64), err));
    FL_TRY(fl_operand_check("grid", grid, FL_DTYPE_BIT(x->dtype), err));
    const int64_t *dims = grid->shape.dims;
    if (grid->shape.rank != 4 || dims[0] != x->shape.dims[0] || dims[3] != 2)
        return fl_fail(err, FL_ERR_VALUE,
                       "grid has shape %s; it must be [%lld, Ho, Wo, 2], as x is %s",
                       fl_shape_describe(&grid->shape).text, (long long)x->shape.dims[0],
                       fl_shape_describe(&x->shape).text);
    if ((unsigned)sampling->mode > FL_SAMPLE_BICUBIC)
        return fl_fail(err, FL_ERR_VALUE, "mode %d is not a sampling mode", (int)sampling->mode);
    if ((unsigned)sampling->padding_mode > FL_PAD_REFLECTION)
        return fl_fail(err, FL_ERR_VALUE, "padding_mode %d is not a padding mode",
                       (int)sampling->padding_mode);
    *shape = (fl_shape){4, {dims[0], x->shape.dims[1], dims[1], dims[2]}};
    return FL_OK;
}

FL_SPECIALIZED void sample_points(const fl_grid_task *task, fl_dtype dtype, int taps, int64_t first,
                                  int64_t length)
{
    for (int64_t i = first; i < first + length; i++) {
        if (dtype == FL_FLOAT32)
            fl_grid_sample_point_f32(task, taps, i);
        else
            fl_grid_sample_point_f64(task, taps, i);
    }
}

FL_SPECIALIZED void sample_by_mode(const fl_grid_task *task, fl_dtype dtype, int64_t first,
                                   int64_t length)
{
    if (task->sampling.mode == FL_SAMPLE_NEAREST)
        sample_points(task, dtype, 1, first, length);
    else if (task->sampling.mode == FL_SAMPLE_BILINEAR)
        sample_points(task, dtype, 2, first, length);
    else
        sample_points(task, dtype, 4, first, length);
}

void fl_grid_sample_f32_c(const fl_grid_task *task, int64_t first, int64_t length)
{
    sample_by_mode(task, FL_FLOAT32, first, length);
}

static void *image_of(const fl_tensor *batch, int64_t image)
{
    return (char *)batch->data + fl_operand_bytes(batch) / batch->shape.dims[0] * image;
}

void fl_grid_sample_run(const fl_kernels *kernels, const fl_sampling *sampling, const fl_tensor *x,
                        const fl_tensor *grid, const fl_tensor *out)
{
    assert(x->dtype == grid->dtype && x->dtype == out->dtype);
    if (fl_operand_bytes(out) == 0)
        return;
    fl_size in = fl_operand_size(x);
    for (int64_t image = 0; image < x->shape.dims[0]; image++) {
        fl_grid_task task = {
            .sampling = *sampling,
            .height = in.height,
            .width = in.width,
            .channels = x->shape.dims[1],
            .points = grid->shape.dims[1] * grid->shape.dims[2],
            .src = image_of(x, image),
            .grid = image_of(grid, image),
            .dst = image_of(out, image),
        };
        if (x->dtype == FL_FLOAT32)
            kernels->grid_sample_f32(&task, 0, task.points);
        else
            sample_by_mode(&task, FL_FLOAT64, 0, task.points);
    }
}
