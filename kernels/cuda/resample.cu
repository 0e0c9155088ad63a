/* Resizing bytes. Both passes run in one thread, so the image between them never exists. */
#include "kernels/cuda/tiles.cuh"

namespace
{

/* Down and then across, rounding once. */
template <int TAPS> struct interpolator {
    template <int CHANNELS>
    FL_DEVICE void blend(const fl_cuda_task &task, const fl_taps_f32 &down,
                         const fl_taps_f32 &across, uint8_t *out)
    {
        FL_UNROLL
        for (int c = 0; c < CHANNELS; c++) {
            float columns[TAPS], taps[TAPS];
            FL_UNROLL
            for (int k = 0; k < TAPS; k++) {
                for (int j = 0; j < TAPS; j++)
                    taps[j] = fl_patch_at(&task.src, down.index[j], across.index[k])[c];
                columns[k] = fl_blend_f32(TAPS, down.weight, taps);
            }
            out[c] = fl_round_to_uint8(fl_blend_f32(TAPS, across.weight, columns));
        }
    }

    template <int CHANNELS>
    FL_DEVICE void strip(const fl_cuda_task &task, int top, int column, int rows)
    {
        const fl_resample &op = task.resample.op;
        const fl_rect &window = task.dst.window;
        fl_taps_f32 across = fl_resize_taps(&op.method, op.in.width, op.out.width,
                                            fl_resample_column(&op, window.left + column));
        fl_column_writer<CHANNELS> writer(task.dst, top, column);
        FL_ROLLED
        for (int y = window.top + top; y < window.top + top + rows; y++) {
            uint8_t pixel[CHANNELS];
            blend<CHANNELS>(task, fl_resize_taps(&op.method, op.in.height, op.out.height, y),
                            across, pixel);
            writer.store_next(pixel);
        }
    }
};

/* A filter's two passes, rounding after each. */
struct antialiaser {
    /* One pass, over pixels that lie `in_step` bytes apart and weights that lie `step` apart. */
    template <int CHANNELS>
    FL_DEVICE void filter(const uint8_t *in, int64_t in_step, const int32_t *weights, int64_t step,
                          int taps, uint8_t *out)
    {
        int32_t sums[CHANNELS];
        for (int c = 0; c < CHANNELS; c++)
            sums[c] = FL_WEIGHT_HALF;
        for (int k = 0; k < taps; k++, in += in_step, weights += step)
            for (int c = 0; c < CHANNELS; c++)
                sums[c] += *weights * in[c];
        for (int c = 0; c < CHANNELS; c++)
            out[c] = fl_filter_round(sums[c]);
    }

    /* The pixels of a strip share most of their source rows, so each row is filtered once and added
     * to all the pixels that it counts for. */
    template <int CHANNELS>
    FL_DEVICE void horizontal_first(const fl_cuda_task &task, int top, int column, int rows)
    {
        const fl_cuda_bank &across = task.resample.columns, &down = task.resample.rows;
        const fl_rect &window = task.dst.window;
        fl_span reach = across.spans[column], spans[FL_STRIP];
        int32_t sums[FL_STRIP][CHANNELS];
        FL_UNROLL
        for (int i = 0; i < FL_STRIP; i++) {
            spans[i] = down.spans[top + FL_MIN(i, rows - 1)];
            for (int c = 0; c < CHANNELS; c++)
                sums[i][c] = FL_WEIGHT_HALF;
        }
        uint8_t pixel[CHANNELS];
        int end = spans[FL_STRIP - 1].first + spans[FL_STRIP - 1].count;
        for (int y = spans[0].first; y < end; y++) {
            filter<CHANNELS>(fl_patch_at(&task.src, y, reach.first), CHANNELS,
                             across.weights + column, window.width, reach.count, pixel);
            FL_UNROLL
            for (int i = 0; i < FL_STRIP; i++) {
                int k = y - spans[i].first;
                bool counts = i < rows && k >= 0 && k < spans[i].count;
                int32_t weight = counts ? down.weights[(int64_t)k * window.height + top + i] : 0;
                for (int c = 0; c < CHANNELS; c++)
                    sums[i][c] += weight * pixel[c];
            }
        }
        fl_column_writer<CHANNELS> writer(task.dst, top, column);
        FL_UNROLL
        for (int i = 0; i < FL_STRIP; i++) {
            for (int c = 0; c < CHANNELS; c++)
                pixel[c] = fl_filter_round(sums[i][c]);
            if (i < rows)
                writer.store_next(pixel);
        }
    }

    /* Here each row of the output has a first pass of its own, so a strip has nothing to share. */
    template <int CHANNELS>
    FL_DEVICE void vertical_first(const fl_cuda_task &task, int row, int column)
    {
        const fl_cuda_bank &across = task.resample.columns, &down = task.resample.rows;
        const fl_rect &window = task.dst.window;
        fl_span reach = across.spans[column], span = down.spans[row];
        int32_t sums[CHANNELS];
        for (int c = 0; c < CHANNELS; c++)
            sums[c] = FL_WEIGHT_HALF;
        uint8_t pixel[CHANNELS];
        for (int k = 0; k < reach.count; k++) {
            filter<CHANNELS>(fl_patch_at(&task.src, span.first, reach.first + k), task.src.stride,
                             down.weights + row, window.height, span.count, pixel);
            int32_t weight = across.weights[(int64_t)k * window.width + column];
            for (int c = 0; c < CHANNELS; c++)
                sums[c] += weight * pixel[c];
        }
        for (int c = 0; c < CHANNELS; c++)
            pixel[c] = fl_filter_round(sums[c]);
        fl_column_writer<CHANNELS>(task.dst, row, column).store_next(pixel);
    }

    /* A block works on one image at a time, so its threads all take the same branch, and images
     * of both orders share one launch. */
    template <int CHANNELS>
    FL_DEVICE void strip(const fl_cuda_task &task, int top, int column, int rows)
    {
        if (!fl_resample_vertical_first(&task.resample.op)) {
            horizontal_first<CHANNELS>(task, top, column, rows);
            return;
        }
        for (int row = top; row < top + rows; row++)
            vertical_first<CHANNELS>(task, row, column);
    }
};

} // namespace

/* The weights need float64, which most GPUs are slow at, so each is computed only once. */
FL_ROOMY_KERNEL weigh(const fl_cuda_task *__restrict__ tasks, int64_t count)
{
    FL_FOR_IMAGES(image, count)
    {
        const fl_cuda_resample &resample = tasks[image].resample;
        const fl_resample &op = resample.op;
        fl_rect window = tasks[image].dst.window;
        fl_filter across = fl_resample_across(&op), down = fl_resample_down(&op);
        FL_FOR_THREADS (i, window.width)
            resample.columns.spans[i] =
                fl_filter_fixed_weights(&across, fl_resample_column(&op, window.left + (int)i),
                                        resample.columns.weights + i, window.width);
        FL_FOR_THREADS (i, window.height)
            resample.rows.spans[i] = fl_filter_fixed_weights(
                &down, window.top + (int)i, resample.rows.weights + i, window.height);
    }
}

fl_status fl_cuda_run_weigh(const fl_cuda_batch *batch, cudaStream_t stream, fl_error *err)
{
    return fl_cuda_launch(weigh, fl_cuda_grid(1, batch->count), stream, err, batch->tasks,
                          batch->count);
}

fl_status fl_cuda_run_filter(const fl_cuda_batch *batch, cudaStream_t stream, fl_error *err)
{
    return fl_cuda_launch_tiles<antialiaser>(batch, stream, err);
}

fl_status fl_cuda_run_interpolate(const fl_cuda_batch *batch, cudaStream_t stream, fl_error *err)
{
    if (batch->kernel == FL_CUDA_RESAMPLE_BICUBIC)
        return fl_cuda_launch_tiles<interpolator<4>>(batch, stream, err);
    if (batch->kernel == FL_CUDA_RESAMPLE_BILINEAR)
        return fl_cuda_launch_tiles<interpolator<2>>(batch, stream, err);
    return fl_cuda_launch_tiles<interpolator<1>>(batch, stream, err);
}
