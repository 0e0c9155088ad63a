/* Look-up tables. One that depends on its image needs three launches first, which clear a
 * histogram, count the levels and make the table. */
#include "kernels/cuda/tiles.cuh"

/* The blocks that count one image. They are few, so that a thread sums many lumas before it adds
 * to the image's total. */
enum { COUNTING_BLOCKS = 8 };

FL_KERNEL clear(const fl_cuda_task *__restrict__ tasks, int64_t count)
{
    FL_FOR_IMAGES(image, count)
    {
        fl_histogram &histogram = tasks[image].tone.work->histogram;
        FL_FOR_THREADS (level, FL_LEVELS) {
            for (int c = 0; c < FL_MAX_CHANNELS; c++)
                histogram.counts[c][level] = 0;
            if (level == 0)
                histogram.luma = 0;
        }
    }
}

FL_KERNEL take_histogram(const fl_cuda_task *__restrict__ tasks, int64_t count)
{
    FL_FOR_IMAGES(image, count)
    {
        const fl_cuda_tone &tone = tasks[image].tone;
        const fl_patch &src = tasks[image].src;
        unsigned width = tone.image.width;
        unsigned long long luma = 0;
        FL_FOR_THREADS (i, (int64_t)tone.image.height * width) {
            const uint8_t *pixel = fl_patch_at(&src, (unsigned)i / width, (unsigned)i % width);
            if (tone.op.rule == FL_TONE_CONTRAST)
                luma += fl_luma_at(pixel, src.channels);
            else
                for (int c = 0; c < src.channels; c++)
                    atomicAdd(&tone.work->histogram.counts[c][pixel[c]], 1u);
        }
        if (luma > 0)
            atomicAdd(&tone.work->histogram.luma, luma);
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
