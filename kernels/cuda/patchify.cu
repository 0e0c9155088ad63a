/* Packs an image as patches. The other kernels could do so as they store, but finding a pixel's
 * patch would cost each of them registers, also in recipes without patches. */
#include "kernels/cuda/launch.cuh"

/* For some GPUs the compiler would otherwise let this file's kernels spill registers. */
#undef FL_KERNEL
#define FL_KERNEL FL_ROOMY_KERNEL
#include "kernels/cuda/tiles.cuh"

namespace
{

struct patchifier {
    template <int CHANNELS>
    FL_DEVICE void strip(const fl_cuda_task &task, int top, int column, int rows)
    {
        const fl_cuda_target &dst = task.dst;
        FL_ROLLED
        for (int row = top; row < top + rows; row++) {
            const uint8_t *in =
                fl_patch_at(&task.src, dst.window.top + row, dst.window.left + column);
            fl_pixel_place place = fl_cuda_target_place(&dst, CHANNELS, row, column);
            FL_ROLLED
            for (int frame = 0; frame < place.frames; frame++)
                fl_store_values<CHANNELS>(dst, place.first + frame * place.frame, place.channel,
                                          in);
        }
    }

    FL_DEVICE void deep_strip(const fl_cuda_task &task, int top, int column, int rows)
    {
        const fl_cuda_target &dst = task.dst;
        FL_ROLLED
        for (int row = top; row < top + rows; row++) {
            const uint8_t *in =
                fl_patch_at(&task.src, dst.window.top + row, dst.window.left + column);
            fl_store_deep(task, fl_cuda_target_place(&dst, task.src.channels, row, column),
                          fl_values_at(in, task.src.dtype));
        }
    }
};

} // namespace

fl_status fl_cuda_run_patchify(const fl_cuda_batch *batch, cudaStream_t stream, fl_error *err)
{
    return fl_cuda_launch_any_tiles<patchifier>(batch, stream, err);
}
