/* Crops, flips and turns, which only move pixels. */
#include "kernels/cuda/tiles.cuh"

namespace
{

struct mover {
    FL_DEVICE const uint8_t *find(const fl_cuda_task &task, int y, int x)
    {
        const fl_cuda_move &move = task.move;
        int down = move.top + y * move.down, across = move.left + x * move.across;
        y = move.transposes ? across : down;
        x = move.transposes ? down : across;
        return fl_rect_holds(task.src.rect, y, x) ? fl_patch_at(&task.src, y, x) : move.fill;
    }

    template <int CHANNELS>
    FL_DEVICE void pixel(const fl_cuda_task &task, int y, int x, uint8_t *out)
    {
        const uint8_t *found = find(task, y, x);
        for (int c = 0; c < CHANNELS; c++)
            out[c] = found[c];
    }

    FL_DEVICE auto deep_pixel(const fl_cuda_task &task, int y, int x)
    {
        return fl_values_at(find(task, y, x), task.src.dtype);
    }
};

} // namespace

fl_status fl_cuda_run_move(const fl_cuda_batch *batch, cudaStream_t stream, fl_error *err)
{
    return fl_cuda_launch_any_tiles<fl_each_pixel<mover>>(batch, stream, err);
}
