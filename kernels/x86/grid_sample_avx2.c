#include "kernels/x86/sampling_avx2.h"

/* The x or the y, as `pick` says, of the eight points in two vectors. */
#define COORDINATES(low, high, pick) \
    (__m256) _mm256_permute4x64_pd((__m256d)_mm256_shuffle_ps(low, high, pick), 0xd8)

static inline __m256 unnormalize8(__m256 g, int length, bool align_corners)
{
    float half_span = (float)(align_corners ? length - 1 : length) / 2;
    return (g + 1) * half_span - (align_corners ? 0.0f : 0.5f);
}

FL_SPECIALIZED void sample8(const fl_grid_task *task, int count, __m256 x, __m256 y, float *dst)
{
    fl_taps8 across = fl_sample_taps8(&task->sampling, count, x, task->width);
    fl_taps8 down = fl_sample_taps8(&task->sampling, count, y, task->height);
    int stride = task->width * (int)sizeof(float);
    fl_places8 places;
    fl_place_taps8(count, &across, &down, (fl_rect){0, 0, task->height, task->width}, stride,
                   sizeof(float), &places);

    for (int64_t c = 0; c < task->channels; c++) {
        const uint8_t *plane = (const uint8_t *)task->src + c * task->height * stride;
        __m256 rows[FL_MAX_TAPS];
#pragma GCC unroll 4
        for (int j = 0; j < count; j++) {
            __m256i taps[FL_MAX_TAPS];
            __m256 values[FL_MAX_TAPS];
            fl_load_taps8(count, &places, j, plane, sizeof(float), _mm256_setzero_si256(), taps);
            for (int k = 0; k < count; k++)
                values[k] = (__m256)taps[k];
            rows[j] = fl_blend8(count, across.weight, values);
        }
        _mm256_storeu_ps(dst + c * task->points, fl_blend8(count, down.weight, rows));
    }
}

FL_SPECIALIZED void sample_points(fl_grid_task task, int count, int64_t first, int64_t length)
{
    FL_FOR_BLOCKS (i, length, 8) {
        const float *grid = (const float *)task.grid + 2 * (first + i);
        __m256 low = _mm256_loadu_ps(grid), high = _mm256_loadu_ps(grid + 8);
        bool corners = task.sampling.align_corners;
        __m256 x = unnormalize8(COORDINATES(low, high, 0x88), task.width, corners);
        __m256 y = unnormalize8(COORDINATES(low, high, 0xdd), task.height, corners);
        if (__builtin_expect(fl_tame8(x, y), true))
            sample8(&task, count, x, y, (float *)task.dst + first + i);
        else
            fl_grid_sample_f32_c(&task, first + i, 8);
    }
}

void fl_grid_sample_f32_avx2(const fl_grid_task *task, int64_t first, int64_t length)
{
    ptrdiff_t stride = task->width * (ptrdiff_t)sizeof(float);
    fl_size size = {task->height, task->width};
    if (length < 8 || !fl_can_place8(size, fl_rect_whole(size), stride))
        fl_grid_sample_f32_c(task, first, length);
    else if (task->sampling.mode == FL_SAMPLE_NEAREST)
        sample_points(*task, 1, first, length);
    else if (task->sampling.mode == FL_SAMPLE_BILINEAR)
        sample_points(*task, 2, first, length);
    else
        sample_points(*task, 4, first, length);
}
