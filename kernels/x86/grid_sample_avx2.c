#include "kernels/x86/sampling_avx2.h"

/* The x or the y, as `pick` says, of the eight points in two vectors. */
#define COORDINATES(low, high, pick) \
    (__m256) _mm256_permute4x64_pd((__m256d)_mm256_shuffle_ps(low, high, pick), 0xd8)

static inline __m256 unnormalize8(__m256 g, int length, bool align_corners)
{
    float half_span = (float)(align_corners ? length - 1 : length) / 2;
    return (g + 1) * half_span - (align_corners ? 0.0f : 0.5f);
}

FL_SPECIALIZED void locate_block(const fl_grid_task *task, const fl_sampler8 *sampler, int count,
                                 int64_t point, fl_block8 *block)
{
    const float *grid = (const float *)task->grid + 2 * point;
    __m256 low = _mm256_loadu_ps(grid), high = _mm256_loadu_ps(grid + 8);
    bool corners = task->sampling.align_corners;
    fl_locate8(sampler, count, unnormalize8(COORDINATES(low, high, 0x88), task->width, corners),
               unnormalize8(COORDINATES(low, high, 0xdd), task->height, corners), block);
}

FL_SPECIALIZED __m256 read_block(const fl_block8 *block, int count, const float *plane)
{
    __m256 rows[FL_MAX_TAPS];
#pragma GCC unroll 4
    for (int j = 0; j < count; j++) {
        __m256i taps[FL_MAX_TAPS];
        __m256 values[FL_MAX_TAPS];
        fl_load_taps8(count, block, j, (const uint8_t *)plane, sizeof *plane,
                      _mm256_setzero_si256(), taps);
        for (int k = 0; k < count; k++)
            values[k] = (__m256)taps[k];
        rows[j] = fl_blend8(count, &block->across, values);
    }
    return fl_blend8(count, &block->down, rows);
}

FL_SPECIALIZED void sample_points(fl_grid_task task, fl_sampler8 sampler, int count, int64_t first,
                                  int64_t length)
{
    fl_block8 blocks[FL_RUN_BLOCKS];
    for (int64_t done = 0; done < length; done += FL_RUN_LENGTH) {
        int run = fl_run_blocks(done, length);
        for (int b = 0; b < run; b++) {
            int64_t point = first + fl_block_start(done, b, length);
            locate_block(&task, &sampler, count, point, &blocks[b]);
            if (!blocks[b].exact)
                fl_grid_sample_f32_c(&task, point, 8);
        }
        for (int64_t c = 0; c < task.channels; c++) {
            const float *plane = (const float *)task.src + c * task.height * task.width;
            float *dst = (float *)task.dst + c * task.points + first;
            for (int b = 0; b < run; b++)
                if (blocks[b].exact)
                    _mm256_storeu_ps(dst + fl_block_start(done, b, length),
                                     read_block(&blocks[b], count, plane));
        }
    }
}

void fl_grid_sample_f32_avx2(const fl_grid_task *task, int64_t first, int64_t length)
{
    fl_size size = {task->height, task->width};
    ptrdiff_t stride = size.width * (ptrdiff_t)sizeof(float);
    if (length < 8 || !fl_sampler8_fits(size, fl_rect_whole(size), stride)) {
        fl_grid_sample_f32_c(task, first, length);
        return;
    }
    fl_sampler8 sampler =
        fl_sampler8_for(task->sampling, size, fl_rect_whole(size), stride, sizeof(float));
    if (task->sampling.mode == FL_SAMPLE_NEAREST)
        sample_points(*task, sampler, 1, first, length);
    else if (task->sampling.mode == FL_SAMPLE_BILINEAR)
        sample_points(*task, sampler, 2, first, length);
    else
        sample_points(*task, sampler, 4, first, length);
}
