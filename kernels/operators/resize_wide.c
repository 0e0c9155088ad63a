#include "kernels/operators/resize_wide.h"

#include "kernels/base/scratch.h"
#include "kernels/dispatch.h"

/* The taps of every output pixel along one axis. */
typedef struct {
    int max_taps;
    int *counts;
    fl_wide_tap *taps; /* `max_taps` for each pixel */
} tap_table;

typedef struct {
    tap_table columns, rows;
    double *row;
} workspace;

static tap_table take_table(fl_scratch *scratch, const fl_resize_method *method, int in, int out)
{
    tap_table table = {fl_wide_max_taps(method, in, out)};
    table.counts = fl_scratch_take(scratch, out, sizeof *table.counts);
    table.taps = fl_scratch_take(scratch, (size_t)out * table.max_taps, sizeof *table.taps);
    return table;
}

static workspace take_workspace(fl_scratch *scratch, const fl_resample *resample)
{
    workspace work;
    work.columns = take_table(scratch, &resample->method, resample->in.width, resample->out.width);
    work.rows = take_table(scratch, &resample->method, resample->in.height, resample->out.height);
    work.row = fl_scratch_take(scratch, resample->in.width, sizeof *work.row);
    return work;
}

size_t fl_resize_wide_scratch(const fl_resample *resample)
{
    fl_scratch scratch = {.measuring = true};
    take_workspace(&scratch, resample);
    return scratch.used;
}

static void fill_table(const tap_table *table, const fl_resize_method *method, int in, int out)
{
    for (int i = 0; i < out; i++)
        table->counts[i] =
            fl_wide_taps(method, in, out, i, table->taps + (size_t)i * table->max_taps, 1);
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

void fl_resize_wide_run(const fl_resample *resample, fl_dtype dtype, int64_t planes,
                        const void *src, void *dst, void *scratch)
{
    fl_size in = resample->in, out = resample->out;
    workspace work = take_workspace(&(fl_scratch){scratch}, resample);
    fill_table(&work.columns, &resample->method, in.width, out.width);
    fill_table(&work.rows, &resample->method, in.height, out.height);
    for (int64_t plane = 0; plane < planes; plane++) {
        const char *from = (const char *)src + plane * in.height * in.width * fl_dtype_size(dtype);
        char *to = (char *)dst + plane * out.height * out.width * fl_dtype_size(dtype);
        if (dtype == FL_INT32)
            resize_plane(resample, &work, FL_INT32, from, to);
        else
            resize_plane(resample, &work, FL_FLOAT32, from, to);
    }
}
