/* Crops and flips, which only move pixels. */
#include "kernels/cuda/tiles.cuh"

namespace
{

struct mover {
    template <int CHANNELS>
    FL_DEVICE void pixel(const fl_cuda_task &task, int y, int x, uint8_t *out)
    {
        const fl_rect &held = task.src.rect;
        y = task.move.top + y * task.move.down;
        x = task.move.left + x * task.move.across;
        bool inside = fl_rect_holds(held, y, x);
        for (int c = 0; c < CHANNELS; c++)
            out[c] = inside ? fl_patch_at(&task.src, y, x)[c] : task.move.fill[c];
    }
};

} // namespace

fl_status fl_cuda_run_move(const fl_cuda_batch *batch, cudaStream_t stream, fl_error *err)
{
    return fl_cuda_launch_tiles<fl_each_pixel<mover>>(batch, stream, err);
}
