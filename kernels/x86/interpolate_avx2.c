#include "kernels/x86/avx2.h"
#include "kernels/x86/vectors.h"

FL_SPECIALIZED void blend_down(const uint8_t *const *restrict rows, const float *restrict weights,
                               int taps, float *restrict dst, size_t length)
{
    FL_FOR_BLOCKS (i, length, 8) {
        __m256 sum = weights[0] * fl_load8_as_floats(rows[0] + i);
        for (int k = 1; k < taps; k++)
            sum += weights[k] * fl_load8_as_floats(rows[k] + i);
        _mm256_storeu_ps(dst + i, sum);
    }
}

void fl_blend_down_avx2(const uint8_t *const *rows, const float *weights, int taps, float *dst,
                        size_t length)
{
    if (length < 8)
        fl_blend_down_c(rows, weights, taps, dst, length);
    else if (taps == 2)
        blend_down(rows, weights, 2, dst, length);
    else
        blend_down(rows, weights, 4, dst, length);
}

/* Red, green, blue and one lane that is thrown away. */
FL_SPECIALIZED __m128i blend_rgb(const float *src, const fl_taps_f32 *column, int taps)
{
    __m128 sum = column->weight[0] * _mm_loadu_ps(src + 3 * (size_t)column->index[0]);
    for (int k = 1; k < taps; k++)
        sum += column->weight[k] * _mm_loadu_ps(src + 3 * (size_t)column->index[k]);
    return _mm_cvttps_epi32(sum + 0.5f);
}

FL_SPECIALIZED void blend_across_rgb(const float *src, const fl_taps_f32 *columns, int taps,
                                     uint8_t *dst, int width)
{
    const __m128i squeeze = _mm_setr_epi8(0, 1, 2, 4, 5, 6, 8, 9, 10, 12, 13, 14, -1, -1, -1, -1);
    FL_FOR_BLOCKS (x, width, 4) {
        __m128i pixels[4];
        for (int i = 0; i < 4; i++)
            pixels[i] = blend_rgb(src, columns + x + i, taps);
        __m128i bytes = _mm_packus_epi16(_mm_packs_epi32(pixels[0], pixels[1]),
                                         _mm_packs_epi32(pixels[2], pixels[3]));
        bytes = _mm_shuffle_epi8(bytes, squeeze);
        memcpy(dst + 3 * x, &bytes, 12);
    }
}

void fl_blend_across_avx2(const float *src, const fl_taps_f32 *columns, int taps, int channels,
                          uint8_t *dst, int width)
{
    if (channels != 3 || width < 4)
        fl_blend_across_c(src, columns, taps, channels, dst, width);
    else if (taps == 2)
        blend_across_rgb(src, columns, 2, dst, width);
    else
        blend_across_rgb(src, columns, 4, dst, width);
}
