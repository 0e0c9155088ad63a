/* Spreads a batch of tasks over threads, and packs what they compute. An op is a struct with
 *
 *     template <int CHANNELS>
 *     FL_DEVICE void pixel(const fl_cuda_task &task, int y, int x, uint8_t *out);
 *
 * and its launcher is fl_cuda_launch_tiles<fl_each_pixel<op>>. An op whose pixels share work has a
 * `strip` of its own instead, like that of fl_each_pixel.
 *
 * Those are compiled for 8-bit grey and RGB. All other pixels share one kernel, in which a thread
 * goes through the channels one by one, as floats. An op that takes them also has a `deep_pixel` or
 * a `deep_strip`, and its launcher is fl_cuda_launch_any_tiles. */
#pragma once

#include "kernels/cuda/launch.cuh"

/* The threads of a warp lie along a row, which coalesces their loads and stores. Each takes a strip
 * of pixels down its column, and so reads its task once for all of them. */
constexpr int FL_STRIP = FL_CUDA_TILE * FL_CUDA_TILE / FL_CUDA_THREADS;

/* Stores a pixel whose first value is number `at` of the target, and whose others follow at `step`.
 */
template <int CHANNELS>
FL_DEVICE void fl_store_values(const fl_cuda_target &dst, int64_t at, int64_t step,
                               const uint8_t *pixel)
{
    if (dst.dtype == FL_UINT8) {
        FL_UNROLL
        for (int c = 0; c < CHANNELS; c++)
            ((uint8_t *)dst.data)[at + c * step] = pixel[c];
        return;
    }
    uint32_t bits[CHANNELS];
    FL_UNROLL
    for (int c = 0; c < CHANNELS; c++)
        bits[c] = dst.packing->levels[c][pixel[c]];
    if (dst.dtype == FL_FLOAT32) {
        FL_UNROLL
        for (int c = 0; c < CHANNELS; c++)
            ((uint32_t *)dst.data)[at + c * step] = bits[c];
    } else {
        FL_UNROLL
        for (int c = 0; c < CHANNELS; c++)
            ((uint16_t *)dst.data)[at + c * step] = (uint16_t)bits[c];
    }
}

/* Stores pixels down a column, from a place that counts from the window's corner. */
template <int CHANNELS> struct fl_column_writer {
    const fl_cuda_target &dst;
    fl_pack_steps steps;
    int64_t at;

    __device__ fl_column_writer(const fl_cuda_target &target, int top, int column)
        : dst(target), steps(fl_cuda_target_steps(&target, CHANNELS)),
          at(fl_pack_place(steps, top, column, 0))
    {
    }

    __device__ __forceinline__ void store_next(const uint8_t *pixel)
    {
        fl_store_values<CHANNELS>(dst, at, steps.channel, pixel);
        at += steps.row;
    }
};

/* Stores a pixel of any format. `value_of(c)` is a value that the source's dtype can hold. */
template <typename ValueOf>
FL_DEVICE void fl_store_deep(const fl_cuda_task &task, fl_pixel_place place, ValueOf value_of)
{
    const fl_cuda_packing *packing = task.dst.packing;
    FL_ROLLED
    for (int c = 0; c < task.src.channels; c++) {
        float value = value_of(c);
        if (packing)
            value = fl_deep_pack(&packing->pack, task.src.dtype, c, value);
        fl_cuda_target_store(&task.dst, place, c, value);
    }
}

/* The same in a target that has no patches, at a place that counts from the window's corner. */
template <typename ValueOf>
FL_DEVICE void fl_store_deep(const fl_cuda_task &task, int row, int column, ValueOf value_of)
{
    fl_pack_steps steps = fl_cuda_target_steps(&task.dst, task.src.channels);
    fl_store_deep(task, {fl_pack_place(steps, row, column, 0), steps.channel, 0, 1}, value_of);
}

/* The `value_of` of a pixel that is in memory. */
FL_DEVICE auto fl_values_at(const uint8_t *pixel, fl_dtype dtype)
{
    return [=](int c) { return fl_deep_load(pixel, dtype, c); };
}

/* For an op whose pixels share no work. Its `deep_pixel(task, y, x)` gives a `value_of`. */
template <typename Op> struct fl_each_pixel {
    template <int CHANNELS>
    FL_DEVICE void strip(const fl_cuda_task &task, int top, int column, int rows)
    {
        const fl_rect &window = task.dst.window;
        fl_column_writer<CHANNELS> writer(task.dst, top, column);
        FL_ROLLED
        for (int row = top; row < top + rows; row++) {
            uint8_t pixel[CHANNELS];
            Op::template pixel<CHANNELS>(task, window.top + row, window.left + column, pixel);
            writer.store_next(pixel);
        }
    }

    FL_DEVICE void deep_strip(const fl_cuda_task &task, int top, int column, int rows)
    {
        const fl_rect &window = task.dst.window;
        FL_ROLLED
        for (int row = top; row < top + rows; row++)
            fl_store_deep(task, row, column,
                          Op::deep_pixel(task, window.top + row, window.left + column));
    }
};

/* In place of a count of channels, for the kernel that takes any pixels. */
constexpr int FL_ANY_CHANNELS = 0;

template <typename Op, int CHANNELS>
FL_KERNEL fl_run_tiles(const fl_cuda_task *__restrict__ tasks, int64_t count)
{
    FL_FOR_IMAGES(image, count)
    {
        const fl_cuda_task &task = tasks[image];
        fl_rect window = task.dst.window;
        unsigned across = fl_cuda_tiles_along(window.width), tiles = fl_cuda_tiles(window);
        for (unsigned tile = blockIdx.x; tile < tiles; tile += gridDim.x) {
            int top = tile / across * FL_CUDA_TILE + threadIdx.x / FL_CUDA_TILE * FL_STRIP;
            int column = tile % across * FL_CUDA_TILE + threadIdx.x % FL_CUDA_TILE;
            if (top >= window.height || column >= window.width)
                continue;
            int rows = FL_MIN(window.height - top, FL_STRIP);
            if constexpr (CHANNELS == FL_ANY_CHANNELS)
                Op::deep_strip(task, top, column, rows);
            else
                Op::template strip<CHANNELS>(task, top, column, rows);
        }
    }
}

/* Each image gets blocks for the mean count of tiles. Blocks for the largest would mostly idle
 * when one image is huge. */
template <typename Op, int CHANNELS>
static fl_status fl_cuda_launch_tiles_of(const fl_cuda_batch *batch, cudaStream_t stream,
                                         fl_error *err)
{
    assert(CHANNELS == FL_ANY_CHANNELS ||
           (batch->channels == CHANNELS && batch->dtype == FL_UINT8));
    dim3 grid = fl_cuda_grid((batch->tiles - 1) / batch->count + 1, batch->count);
    return fl_cuda_launch(fl_run_tiles<Op, CHANNELS>, grid, stream, err, batch->tasks,
                          batch->count);
}

/* For an op that takes both grey and RGB. */
template <typename Op>
static fl_status fl_cuda_launch_tiles(const fl_cuda_batch *batch, cudaStream_t stream,
                                      fl_error *err)
{
    if (fl_is_rgb(batch->channels))
        return fl_cuda_launch_tiles_of<Op, 3>(batch, stream, err);
    return fl_cuda_launch_tiles_of<Op, 1>(batch, stream, err);
}

/* For an op that takes deep pixels too. */
template <typename Op>
static fl_status fl_cuda_launch_any_tiles(const fl_cuda_batch *batch, cudaStream_t stream,
                                          fl_error *err)
{
    if (fl_cuda_batch_is_deep(batch))
        return fl_cuda_launch_tiles_of<Op, FL_ANY_CHANNELS>(batch, stream, err);
    return fl_cuda_launch_tiles<Op>(batch, stream, err);
}
