#include "kernels/operators/resize.h"

#include <inttypes.h>

#include "kernels/base/scratch.h"
#include "kernels/dispatch.h"
#include "kernels/operators/operands.h"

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

/* Planes of int32 or float32. Sums are kept in float64, which holds every int32, and are rounded
 * once. */

/* The taps of every output pixel along one axis. */
typedef struct {
    fl_filter filter;
    int max_taps;
    int *counts;
    fl_wide_tap *taps; /* `max_taps` for each pixel */
} tap_table;

typedef struct {
    tap_table columns, rows;
    double *row;
} workspace;

static tap_table take_table(fl_scratch *scratch, const fl_resize_method *method, fl_filter filter)
{
    int out = filter.out;
    tap_table table = {filter, fl_wide_max_taps(method, &filter)};
    table.counts = fl_scratch_take(scratch, out, sizeof *table.counts);
    table.taps = fl_scratch_take(scratch, (size_t)out * table.max_taps, sizeof *table.taps);
    return table;
}

static workspace take_workspace(fl_scratch *scratch, const fl_resample *resample)
{
    workspace work;
    work.columns = take_table(scratch, &resample->method, fl_resample_across(resample));
    work.rows = take_table(scratch, &resample->method, fl_resample_down(resample));
    work.row = fl_scratch_take(scratch, resample->in.width, sizeof *work.row);
    return work;
}

static void fill_table(const tap_table *table, const fl_resize_method *method)
{
    for (int i = 0; i < table->filter.out; i++)
        table->counts[i] =
            fl_wide_taps(method, &table->filter, i, table->taps + (size_t)i * table->max_taps, 1);
}

FL_SPECIALIZED void sum_down(fl_dtype dtype, const void *plane, size_t width,
                             const fl_wide_tap *taps, int count, double *restrict row)
{
    for (int k = 0; k < count; k++) {
        size_t start = taps[k].index * width;
        double weight = taps[k].weight;
        for (size_t x = 0; x < width; x++) {
            double value = dtype == FL_INT32 ? (double)((const int32_t *)plane)[start + x]
                                             : (double)((const float *)plane)[start + x];
            row[x] = k == 0 ? weight * value : row[x] + weight * value;
        }
    }
}

FL_SPECIALIZED void sum_across(fl_dtype dtype, const double *row, const tap_table *columns,
                               int width, void *restrict dst)
{
    for (int x = 0; x < width; x++) {
        const fl_wide_tap *taps = columns->taps + (size_t)x * columns->max_taps;
        double sum = taps[0].weight * row[taps[0].index];
        for (int k = 1; k < columns->counts[x]; k++)
            sum += taps[k].weight * row[taps[k].index];
        if (dtype == FL_INT32)
            ((int32_t *)dst)[x] = fl_round_to_int32(sum);
        else
            ((float *)dst)[x] = (float)sum;
    }
}

FL_SPECIALIZED void resize_plane(const fl_resample *resample, const workspace *work, fl_dtype dtype,
                                 const char *src, char *dst)
{
    for (int y = 0; y < resample->out.height; y++) {
        sum_down(dtype, src, resample->in.width, work->rows.taps + (size_t)y * work->rows.max_taps,
                 work->rows.counts[y], work->row);
        sum_across(dtype, work->row, &work->columns, resample->out.width, dst);
        dst += resample->out.width * fl_dtype_size(dtype);
    }
}

static void resize_wide(const fl_resample *resample, fl_dtype dtype, int64_t planes,
                        const void *src, void *dst, void *scratch)
{
    fl_size in = resample->in, out = resample->out;
    workspace work = take_workspace(&(fl_scratch){scratch}, resample);
    fill_table(&work.columns, &resample->method);
    fill_table(&work.rows, &resample->method);
    for (int64_t plane = 0; plane < planes; plane++) {
        const char *from = (const char *)src + plane * in.height * in.width * fl_dtype_size(dtype);
        char *to = (char *)dst + plane * out.height * out.width * fl_dtype_size(dtype);
        if (dtype == FL_INT32)
            resize_plane(resample, &work, FL_INT32, from, to);
        else
            resize_plane(resample, &work, FL_FLOAT32, from, to);
    }
}

/* Planes of bytes are grey images, and go through the kernel for those. */

size_t fl_resize_scratch(const fl_resize_method *method, const fl_tensor *x, const fl_tensor *out)
{
    fl_resample resample = {*method, fl_operand_size(x), fl_operand_size(out)};
    if (fl_operand_bytes(out) == 0)
        return 0;
    if (x->dtype == FL_UINT8)
        return fl_resample_scratch(&resample, fl_rect_whole(resample.out), 1);
    fl_scratch scratch = {.measuring = true};
    take_workspace(&scratch, &resample);
    return scratch.used;
}

static fl_patch first_plane(const fl_tensor *images)
{
    fl_size size = fl_operand_size(images);
    return (fl_patch){images->data, size.width, 1, fl_rect_whole(size)};
}

void fl_resize_run(const fl_kernels *kernels, const fl_resize_method *method, const fl_tensor *x,
                   const fl_tensor *out, void *scratch)
{
    fl_resample resample = {*method, fl_operand_size(x), fl_operand_size(out)};
    assert(x->dtype == out->dtype && fl_scratch_is_aligned(scratch));
    int64_t planes = x->shape.dims[0] * x->shape.dims[1];
    if (planes == 0)
        return;
    fl_patch src = first_plane(x), dst = first_plane(out);
    if (x->dtype == FL_UINT8)
        fl_resample_planes(kernels, &resample, &src, &dst, planes, scratch);
    else
        resize_wide(&resample, x->dtype, planes, x->data, out->data, scratch);
}
