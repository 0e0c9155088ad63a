/* Draws other images over an image. */
#include "kernels/cuda/tiles.cuh"

namespace
{

struct composer {
    template <int CHANNELS>
    FL_DEVICE void pixel(const fl_cuda_task &task, int y, int x, uint8_t *out)
    {
        const uint8_t *below = fl_patch_at(&task.src, y, x);
        for (int c = 0; c < CHANNELS; c++)
            out[c] = below[c];
        for (int i = 0; i < task.compose.count; i++) {
            const fl_cuda_layer &over = task.compose.layers[i];
            const fl_layer &layer = over.layer;
            if (!fl_rect_holds(layer.area, y, x) ||
                (layer.mask && !*fl_layer_mask_at(&layer, y, x)))
                continue;
            const uint8_t *above = fl_patch_at(&over.pixels, y - layer.top, x - layer.left);
            for (int c = 0; c < CHANNELS; c++)
                out[c] = fl_blend(out[c], above[c], layer.weight);
        }
    }
};

} // namespace

fl_status fl_cuda_run_compose(const fl_cuda_batch *batch, cudaStream_t stream, fl_error *err)
{
    return fl_cuda_launch_tiles<fl_each_pixel<composer>>(batch, stream, err);
}
