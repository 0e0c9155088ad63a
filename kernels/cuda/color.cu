/* Saturation and hue. */
#include "kernels/cuda/tiles.cuh"

namespace
{

struct colorer {
    template <int CHANNELS>
    FL_DEVICE void pixel(const fl_cuda_task &task, int y, int x, uint8_t *out)
    {
        const uint8_t *in = fl_patch_at(&task.src, y, x);
        if constexpr (CHANNELS == 3)
            fl_rgb_store(fl_color_apply(&task.color, task.color.turns_hue, fl_rgb_at(in)), out);
        else
            *out = *in;
    }
};

} // namespace

fl_cuda_launcher *fl_cuda_task_color(fl_cuda_task *task, const fl_color *color)
{
    task->color = *color;
    return fl_cuda_launch_tiles<fl_each_pixel<colorer>>;
}
