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

FL_SPECIALIZED __m256 weigh_grey(const float *src, const fl_column_taps *columns, int k,
                                 ptrdiff_t x)
{
    return _mm256_loadu_ps(columns->weights[k] + x) *
           (__m256)fl_load_dwords(src, columns->offsets[k] + x, sizeof *src);
}

FL_SPECIALIZED void blend_grey(const float *src, fl_column_taps columns, int taps, uint8_t *dst)
{
    FL_FOR_BLOCKS (x, columns.width, 8) {
        __m256 sum = weigh_grey(src, &columns, 0, x);
        for (int k = 1; k < taps; k++)
            sum += weigh_grey(src, &columns, k, x);
        fl_store8_as_bytes(dst + x, _mm256_cvttps_epi32(sum + 0.5f));
    }
}

/* Red, green, blue and one lane that is thrown away. */
FL_SPECIALIZED __m128 weigh_rgb(const float *src, const fl_column_taps *columns, int k, ptrdiff_t x)
{
    return columns->weights[k][x] * _mm_loadu_ps(src + columns->offsets[k][x]);
}

FL_SPECIALIZED void blend_rgb(const float *src, fl_column_taps columns, int taps, uint8_t *dst)
{
    const __m128i squeeze = _mm_setr_epi8(0, 1, 2, 4, 5, 6, 8, 9, 10, 12, 13, 14, -1, -1, -1, -1);
    FL_FOR_BLOCKS (x, columns.width, 4) {
        __m128i pixels[4];
        for (int i = 0; i < 4; i++) {
            __m128 sum = weigh_rgb(src, &columns, 0, x + i);
            for (int k = 1; k < taps; k++)
                sum += weigh_rgb(src, &columns, k, x + i);
            pixels[i] = _mm_cvttps_epi32(sum + 0.5f);
        }
        __m128i bytes = _mm_packus_epi16(_mm_packs_epi32(pixels[0], pixels[1]),
                                         _mm_packs_epi32(pixels[2], pixels[3]));
        bytes = _mm_shuffle_epi8(bytes, squeeze);
        _mm_storeu_si64(dst + 3 * x, bytes);
        _mm_storeu_si32(dst + 3 * x + 8, _mm_srli_si128(bytes, 8));
    }
}

FL_SPECIALIZED void blend_across(const float *src, const fl_column_taps *columns, int taps,
                                 uint8_t *dst)
{
    if (fl_is_rgb(columns->channels))
        blend_rgb(src, *columns, taps, dst);
    else
        blend_grey(src, *columns, taps, dst);
}

void fl_blend_across_avx2(const float *src, const fl_column_taps *columns, uint8_t *dst)
{
    if (columns->width < 8)
        fl_blend_across_c(src, columns, dst);
    else if (columns->taps == 2)
        blend_across(src, columns, 2, dst);
    else
        blend_across(src, columns, 4, dst);
}
