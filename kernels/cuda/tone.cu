/* Look-up tables. One that depends on its image needs three launches first, which clear a
 * histogram, count the levels and make the table. */
#include "kernels/cuda/tiles.cuh"

/* The blocks that count one image. Each adds its own histogram to the image's, so they are few. */
enum { COUNTING_BLOCKS = 8 };

FL_KERNEL clear(const fl_cuda_task *__restrict__ tasks, int64_t count)
{
    FL_FOR_IMAGES(image, count)
    {
        fl_histogram &histogram = tasks[image].tone.work->histogram;
        FL_FOR_THREADS (level, FL_LEVELS) {
            for (int c = 0; c < FL_COLOR_CHANNELS; c++)
                histogram.counts[c][level] = 0;
            if (level == 0)
                histogram.luma = 0;
        }
    }
}

/* Each warp takes whole rows. Gives the sum of this thread's lumas, or else counts its levels. */
FL_DEVICE unsigned long long count_share(const fl_cuda_task &task, unsigned (*counts)[FL_LEVELS])
{
    enum { WARP = 32, WARPS = FL_CUDA_THREADS / WARP };
    const fl_rect &image = task.tone.image;
    int channels = task.src.channels;
    unsigned long long luma = 0;
    for (int y = blockIdx.x * WARPS + threadIdx.x / WARP; y < image.height;
         y += gridDim.x * WARPS) {
        FL_ROLLED
        for (int x = threadIdx.x % WARP; x < image.width; x += WARP) {
            const uint8_t *pixel = fl_patch_at(&task.src, y, x);
            if (task.tone.op.rule == FL_TONE_CONTRAST) {
                luma += fl_luma_at(pixel, channels);
                continue;
            }
            for (int c = 0; c < FL_COLOR_CHANNELS && c < channels; c++)
                atomicAdd(&counts[c][pixel[c]], 1u);
        }
    }
    return luma;
}

FL_ROOMY_KERNEL take_histogram(const fl_cuda_task *__restrict__ tasks, int64_t count)
{
    static_assert(FL_CUDA_THREADS == (int)FL_LEVELS, "a thread looks after one level");
    __shared__ unsigned counts[FL_COLOR_CHANNELS][FL_LEVELS];
    FL_FOR_IMAGES(image, count)
    {
        fl_histogram &histogram = tasks[image].tone.work->histogram;
        if (fl_after_barrier())
            for (int c = 0; c < FL_COLOR_CHANNELS; c++)
                counts[c][threadIdx.x] = 0;
        if (fl_after_barrier())
            if (unsigned long long luma = count_share(tasks[image], counts))
                atomicAdd(&histogram.luma, luma);
        if (fl_after_barrier())
            for (int c = 0; c < FL_COLOR_CHANNELS; c++)
                if (counts[c][threadIdx.x] > 0)
                    atomicAdd(&histogram.counts[c][threadIdx.x], counts[c][threadIdx.x]);
    }
}

FL_KERNEL tabulate(const fl_cuda_task *__restrict__ tasks, int64_t count)
{
    FL_FOR_IMAGES(image, count)
    {
        const fl_cuda_tone &tone = tasks[image].tone;
        FL_FOR_THREADS (c, tasks[image].src.channels)
            fl_tone_table(&tone.op, &tone.work->histogram, tone.image, (int)c,
                          tone.work->tables[c]);
    }
}

namespace
{

struct toner {
    template <int CHANNELS>
    FL_DEVICE void pixel(const fl_cuda_task &task, int y, int x, uint8_t *out)
    {
        const fl_cuda_tone &tone = task.tone;
        const uint8_t *in = fl_patch_at(&task.src, y, x);
        for (int c = 0; c < CHANNELS; c++)
            out[c] = (tone.work ? tone.work->tables[c] : tone.op.table)[in[c]];
    }
};

} // namespace

fl_status fl_cuda_run_tone(const fl_cuda_batch *batch, cudaStream_t stream, fl_error *err)
{
    if (batch->kernel == FL_CUDA_TONE_ADAPTIVE) {
        dim3 once = fl_cuda_grid(1, batch->count);
        dim3 counting = fl_cuda_grid(COUNTING_BLOCKS, batch->count);
        FL_TRY(fl_cuda_launch(clear, once, stream, err, batch->tasks, batch->count));
        FL_TRY(fl_cuda_launch(take_histogram, counting, stream, err, batch->tasks, batch->count));
        FL_TRY(fl_cuda_launch(tabulate, once, stream, err, batch->tasks, batch->count));
    }
    return fl_cuda_launch_tiles<fl_each_pixel<toner>>(batch, stream, err);
}
