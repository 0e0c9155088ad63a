/* Resizing deep pixels. One launch finds the taps of each row and column, whatever the method, and
 * a second applies them. Both passes run in one thread, so the image between them never exists. */
#include "kernels/cuda/launch.cuh"

/* For some GPUs the compiler would otherwise let this file's kernels spill registers. */
#undef FL_KERNEL
#define FL_KERNEL FL_ROOMY_KERNEL
#include "kernels/cuda/tiles.cuh"

namespace
{

struct resampler {
    FL_DEVICE float value(const fl_cuda_task &task, int row, int column, int channel)
    {
        const fl_cuda_deep_bank &columns = task.deep_resample.columns,
                                &rows = task.deep_resample.rows;
        const fl_rect &window = task.dst.window;
        float sum = FL_EMPTY_SUM;
        FL_ROLLED
        for (int64_t k = 0; k < columns.counts[column]; k++) {
            fl_deep_tap across = columns.taps[k * window.width + column];
            float sum_down = FL_EMPTY_SUM;
            FL_ROLLED
            for (int64_t j = 0; j < rows.counts[row]; j++) {
                fl_deep_tap down = rows.taps[j * window.height + row];
                const uint8_t *pixel = fl_patch_at(&task.src, down.index, across.index);
                sum_down = fl_deep_add(sum_down, down.weight,
                                       fl_deep_load(pixel, task.src.dtype, channel));
            }
            sum = fl_deep_add(sum, across.weight, sum_down);
        }
        return fl_deep_round(task.src.dtype, sum);
    }

    FL_DEVICE void deep_strip(const fl_cuda_task &task, int top, int column, int rows)
    {
        FL_ROLLED
        for (int row = top; row < top + rows; row++)
            fl_store_deep(task, row, column, [&](int c) { return value(task, row, column, c); });
    }
};

} // namespace

FL_ROOMY_KERNEL find_taps(const fl_cuda_task *__restrict__ tasks, int64_t count)
{
    FL_FOR_IMAGES(image, count)
    {
        const fl_cuda_deep_resample &resample = tasks[image].deep_resample;
        const fl_resample &op = resample.op;
        fl_rect window = tasks[image].dst.window;
        fl_filter across = fl_resample_across(&op), down = fl_resample_down(&op);
        FL_FOR_THREADS (i, window.width)
            resample.columns.counts[i] =
                fl_deep_taps(&op.method, &across, fl_resample_column(&op, window.left + (int)i),
                             resample.columns.taps + i, window.width);
        FL_FOR_THREADS (i, window.height)
            resample.rows.counts[i] = fl_deep_taps(&op.method, &down, window.top + (int)i,
                                                   resample.rows.taps + i, window.height);
    }
}

fl_status fl_cuda_run_deep_resample(const fl_cuda_batch *batch, cudaStream_t stream, fl_error *err)
{
    FL_TRY(fl_cuda_launch(find_taps, fl_cuda_grid(1, batch->count), stream, err, batch->tasks,
                          batch->count));
    return fl_cuda_launch_tiles_of<resampler, FL_ANY_CHANNELS>(batch, stream, err);
}
