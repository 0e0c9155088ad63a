/* Sharpening, and a pass of a blur. */
#include "kernels/cuda/tiles.cuh"

namespace
{

struct sharpener {
    template <int CHANNELS>
    FL_DEVICE void pixel(const fl_cuda_task &task, int y, int x, uint8_t *out)
    {
        const uint8_t *in = fl_patch_at(&task.src, y, x);
        bool inner = fl_rect_holds(task.sharpen.interior, y, x);
        FL_UNROLL
        for (int c = 0; c < CHANNELS; c++)
            out[c] =
                inner ? fl_sharpen(in + c, task.src.stride, CHANNELS, task.sharpen.factor) : in[c];
    }
};

struct blurrer {
    template <int CHANNELS>
    FL_DEVICE void pixel(const fl_cuda_task &task, int y, int x, uint8_t *out)
    {
        const fl_blur &blur = task.blur.op;
        uint32_t sums[CHANNELS] = {0};
        for (int k = -blur.radius; k <= blur.radius; k++) {
            int tap = fl_blur_tap(&blur, (blur.vertical ? y : x) + k, task.blur.length);
            const uint8_t *in =
                fl_patch_at(&task.src, blur.vertical ? tap : y, blur.vertical ? x : tap);
            for (int c = 0; c < CHANNELS; c++)
                sums[c] += blur.weights[FL_MAX(k, -k)] * in[c];
        }
        for (int c = 0; c < CHANNELS; c++)
            out[c] = fl_blur_round(sums[c]);
    }
};

} // namespace

fl_status fl_cuda_run_sharpen(const fl_cuda_batch *batch, cudaStream_t stream, fl_error *err)
{
    return fl_cuda_launch_tiles<fl_each_pixel<sharpener>>(batch, stream, err);
}

fl_status fl_cuda_run_blur(const fl_cuda_batch *batch, cudaStream_t stream, fl_error *err)
{
    return fl_cuda_launch_tiles<fl_each_pixel<blurrer>>(batch, stream, err);
}
