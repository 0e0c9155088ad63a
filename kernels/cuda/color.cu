/* Saturation, hue, HSV gains and the order of the channels. */
#include "kernels/cuda/tiles.cuh"

namespace
{

struct colorer {
    template <int CHANNELS>
    FL_DEVICE void pixel(const fl_cuda_task &task, int y, int x, uint8_t *out)
    {
        static_assert(CHANNELS == 3);
        const uint8_t *in = fl_patch_at(&task.src, y, x);
        fl_rgb_store(fl_color_apply(&task.color, task.color.kind, fl_rgb_at(in)), out);
    }
};

} // namespace

fl_status fl_cuda_run_color(const fl_cuda_batch *batch, cudaStream_t stream, fl_error *err)
{
    return fl_cuda_launch_tiles_of<fl_each_pixel<colorer>, 3>(batch, stream, err);
}
