/* Draws other images over an image. */
#include "kernels/cuda/launch.cuh"

/* For some GPUs the compiler would otherwise let this file's kernels spill registers. */
#undef FL_KERNEL
#define FL_KERNEL FL_ROOMY_KERNEL
#include "kernels/cuda/tiles.cuh"

namespace
{

/* The layer's pixel over (y, x), or NULL if it is not drawn there. */
FL_DEVICE const uint8_t *pixel_over(const fl_cuda_layer &over, int y, int x)
{
    const fl_layer &layer = over.layer;
    if (!fl_rect_holds(layer.area, y, x) || (layer.mask && !*fl_layer_mask_at(&layer, y, x)))
        return NULL;
    return fl_patch_at(&over.pixels, y - layer.top, x - layer.left);
}

struct composer {
    template <int CHANNELS>
    FL_DEVICE void pixel(const fl_cuda_task &task, int y, int x, uint8_t *out)
    {
        const uint8_t *below = fl_patch_at(&task.src, y, x);
        for (int c = 0; c < CHANNELS; c++)
            out[c] = below[c];
        for (int i = 0; i < task.compose.count; i++) {
            const fl_cuda_layer &over = task.compose.layers[i];
            if (const uint8_t *above = pixel_over(over, y, x))
                for (int c = 0; c < CHANNELS; c++)
                    out[c] = fl_blend(out[c], above[c], over.layer.weight);
        }
    }

    FL_DEVICE auto deep_pixel(const fl_cuda_task &task, int y, int x)
    {
        return [&task, y, x](int c) {
            fl_dtype dtype = task.src.dtype;
            float value = fl_deep_load(fl_patch_at(&task.src, y, x), dtype, c);
            for (int i = 0; i < task.compose.count; i++) {
                const fl_cuda_layer &over = task.compose.layers[i];
                if (const uint8_t *above = pixel_over(over, y, x))
                    value = fl_deep_round(dtype, fl_deep_blend(value, fl_deep_load(above, dtype, c),
                                                               over.layer.weight));
            }
            return value;
        };
    }
};

} // namespace

fl_status fl_cuda_run_compose(const fl_cuda_batch *batch, cudaStream_t stream, fl_error *err)
{
    return fl_cuda_launch_any_tiles<fl_each_pixel<composer>>(batch, stream, err);
}
