/* The resize operator. Planes of bytes become tasks for the kernels of images; int32 and float32
 * are summed in float64, in the order of kernels/operators/resize.c. */
#include "kernels/cuda/launch.cuh"

namespace
{

struct byte_work {
    fl_cuda_task first, *tasks;
    fl_cuda_kernel kernel;
};

/* Tap k of pixel i is at k * out + i. */
struct tap_table {
    fl_filter filter;
    int *counts;
    fl_wide_tap *taps;
};

struct wide_work {
    fl_resize_method method;
    tap_table columns, rows;
};

} // namespace

static int64_t count_planes(const fl_tensor *images)
{
    return images->shape.dims[0] * images->shape.dims[1];
}

static byte_work take_byte_work(fl_scratch *scratch, const fl_resize_method *method,
                                const fl_tensor *x, const fl_tensor *out)
{
    fl_resample resample = {*method, fl_operand_size(x), fl_operand_size(out)};
    byte_work work = {};
    work.first.src = {(uint8_t *)x->data, resample.in.width, 1, fl_rect_whole(resample.in)};
    work.first.dst = {out->data, fl_rect_whole(resample.out), FL_NHWC, FL_UINT8};
    work.kernel = fl_cuda_task_resample(&work.first, &resample, scratch);
    work.tasks = (fl_cuda_task *)fl_scratch_take(scratch, count_planes(x), sizeof *work.tasks);
    return work;
}

/* Writing the tasks on the device spares the caller a pinned buffer to upload them from. */
FL_KERNEL describe_planes(fl_cuda_task first, fl_cuda_task *tasks, int64_t planes)
{
    fl_rect in = first.src.rect, out = first.dst.window;
    FL_FOR_THREADS (plane, planes) {
        tasks[plane].src = first.src;
        tasks[plane].src.data += plane * in.height * in.width;
        tasks[plane].dst = first.dst;
        tasks[plane].dst.data = (uint8_t *)first.dst.data + plane * out.height * out.width;
        tasks[plane].resample = first.resample;
    }
}

static fl_status resize_bytes(const byte_work &work, int64_t planes, cudaStream_t stream,
                              fl_error *err)
{
    FL_TRY(fl_cuda_launch(describe_planes, fl_cuda_grid(fl_cuda_blocks_for(planes), 1), stream, err,
                          work.first, work.tasks, planes));
    int64_t tiles = fl_cuda_tiles(work.first.dst.window);
    fl_cuda_batch one = {work.kernel, work.tasks, 1, 1, tiles};
    fl_cuda_batch all = {work.kernel, work.tasks, planes, 1, planes * tiles};
    if (!work.first.resample.op.method.antialias)
        return fl_cuda_run(&all, stream, err);
    FL_TRY(fl_cuda_run_weigh(&one, stream, err));
    return fl_cuda_run_filter(&all, stream, err);
}

static tap_table take_table(fl_scratch *scratch, const fl_resize_method *method, fl_filter filter)
{
    size_t taps = (size_t)filter.out * fl_wide_max_taps(method, &filter);
    return {filter, (int *)fl_scratch_take(scratch, filter.out, sizeof(int)),
            (fl_wide_tap *)fl_scratch_take(scratch, taps, sizeof(fl_wide_tap))};
}

static wide_work take_wide_work(fl_scratch *scratch, const fl_resize_method *method,
                                const fl_tensor *x, const fl_tensor *out)
{
    fl_resample resample = {*method, fl_operand_size(x), fl_operand_size(out)};
    return {*method, take_table(scratch, method, fl_resample_across(&resample)),
            take_table(scratch, method, fl_resample_down(&resample))};
}

FL_DEVICE void fill_table(const fl_resize_method &method, const tap_table &table)
{
    FL_FOR_THREADS (i, table.filter.out)
        table.counts[i] =
            fl_wide_taps(&method, &table.filter, (int)i, table.taps + i, table.filter.out);
}

FL_ROOMY_KERNEL fill_tables(wide_work work)
{
    fill_table(work.method, work.columns);
    fill_table(work.method, work.rows);
}

template <typename Pixel>
FL_DEVICE double sum_taps(const wide_work &work, const Pixel *plane, int y, int x)
{
    double sum = 0;
    for (int64_t k = 0; k < work.columns.counts[x]; k++) {
        fl_wide_tap across = work.columns.taps[k * work.columns.filter.out + x];
        double column = 0;
        for (int64_t j = 0; j < work.rows.counts[y]; j++) {
            fl_wide_tap down = work.rows.taps[j * work.rows.filter.out + y];
            double term =
                down.weight * plane[(int64_t)down.index * work.columns.filter.in + across.index];
            column = j == 0 ? term : column + term; /* 0 + term would lose the sign of -0 */
        }
        sum = k == 0 ? across.weight * column : sum + across.weight * column;
    }
    return sum;
}

FL_DEVICE void store(double sum, float *dst)
{
    *dst = (float)sum;
}

FL_DEVICE void store(double sum, int32_t *dst)
{
    *dst = fl_round_to_int32(sum);
}

template <typename Pixel>
FL_ROOMY_KERNEL resize_planes(wide_work work, const Pixel *__restrict__ src,
                              Pixel *__restrict__ dst, int64_t planes)
{
    int64_t in = (int64_t)work.rows.filter.in * work.columns.filter.in;
    int64_t out = (int64_t)work.rows.filter.out * work.columns.filter.out;
    FL_FOR_THREADS (at, out) {
        int y = (int)(at / work.columns.filter.out), x = (int)(at % work.columns.filter.out);
        FL_FOR_IMAGES(plane, planes)
        store(sum_taps(work, src + plane * in, y, x), dst + plane * out + at);
    }
}

template <typename Pixel>
static fl_status resize_wide(const wide_work &work, const fl_tensor *x, const fl_tensor *out,
                             cudaStream_t stream, fl_error *err)
{
    int height = work.rows.filter.out, width = work.columns.filter.out;
    FL_TRY(fl_cuda_launch(fill_tables, fl_cuda_grid(fl_cuda_blocks_for(FL_MAX(height, width)), 1),
                          stream, err, work));
    dim3 grid = fl_cuda_grid(fl_cuda_blocks_for((int64_t)height * width), count_planes(x));
    return fl_cuda_launch(resize_planes<Pixel>, grid, stream, err, work, (const Pixel *)x->data,
                          (Pixel *)out->data, count_planes(x));
}

size_t fl_cuda_resize_scratch(const fl_resize_method *method, const fl_tensor *x,
                              const fl_tensor *out)
{
    fl_scratch scratch = {NULL, true};
    if (fl_operand_bytes(out) == 0)
        return 0;
    if (x->dtype == FL_UINT8)
        take_byte_work(&scratch, method, x, out);
    else
        take_wide_work(&scratch, method, x, out);
    return scratch.used;
}

fl_status fl_cuda_resize(const fl_resize_method *method, const fl_tensor *x, const fl_tensor *out,
                         void *memory, cudaStream_t stream, fl_error *err)
{
    fl_scratch scratch = {(char *)memory};
    if (fl_operand_bytes(out) == 0)
        return FL_OK;
    if (x->dtype == FL_UINT8)
        return resize_bytes(take_byte_work(&scratch, method, x, out), count_planes(x), stream, err);
    wide_work work = take_wide_work(&scratch, method, x, out);
    return x->dtype == FL_INT32 ? resize_wide<int32_t>(work, x, out, stream, err)
                                : resize_wide<float>(work, x, out, stream, err);
}
