/* Overwrites a box of a target that an earlier launch has filled. One kernel serves all pixels. */
#include "kernels/cuda/launch.cuh"

/* For some GPUs the compiler would otherwise let this file's kernels spill registers. */
#undef FL_KERNEL
#define FL_KERNEL FL_ROOMY_KERNEL
#include "kernels/cuda/tiles.cuh"

namespace
{

struct eraser {
    FL_DEVICE void deep_strip(const fl_cuda_task &task, int top, int column, int rows)
    {
        const fl_cuda_target &dst = task.dst;
        const fl_rect &box = task.erase.box;
        FL_ROLLED
        for (int row = top; row < top + rows; row++) {
            if (!fl_rect_holds(box, row, column))
                continue;
            fl_pixel_place place = fl_cuda_target_place(&dst, task.src.channels, row, column);
            FL_ROLLED
            for (int c = 0; c < task.src.channels; c++)
                fl_cuda_target_store(
                    &dst, place, c,
                    fl_erase_value(&task.erase, row - box.top, column - box.left, c));
        }
    }
};

} // namespace

fl_status fl_cuda_run_erase(const fl_cuda_batch *batch, cudaStream_t stream, fl_error *err)
{
    return fl_cuda_launch_tiles_of<eraser, FL_ANY_CHANNELS>(batch, stream, err);
}
