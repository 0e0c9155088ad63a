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

static inline __m256i blend_block(const uint8_t *upper, const uint8_t *lower, __m256 up,
                                  __m256 down, const fl_tap_block *block)
{
    const int32_t *bases = block->bases;
    __m256i above = _mm256_setr_m128i(fl_load16(upper + bases[0]), fl_load16(upper + bases[1]));
    __m256i below = _mm256_setr_m128i(fl_load16(lower + bases[0]), fl_load16(lower + bases[1]));
    __m256 terms[2];
    for (int k = 0; k < 2; k++) {
        __m256i picks = fl_load32(block->picks[k]);
        terms[k] = _mm256_loadu_ps(block->weights[k]) *
                   (up * _mm256_cvtepi32_ps(_mm256_shuffle_epi8(above, picks)) +
                    down * _mm256_cvtepi32_ps(_mm256_shuffle_epi8(below, picks)));
    }
    return _mm256_cvttps_epi32(terms[0] + terms[1] + 0.5f);
}

void fl_bilinear_row_avx2(const uint8_t *const rows[2], const float weights[2],
                          const fl_tap_block *blocks, uint8_t *dst, size_t length)
{
    const uint8_t *upper = rows[0], *lower = rows[1];
    __m256 up = _mm256_set1_ps(weights[0]), down = _mm256_set1_ps(weights[1]);
    size_t done = 0;
    for (; done + 32 <= length; done += 32) {
        __m256i values[4];
        for (int i = 0; i < 4; i++)
            values[i] = blend_block(upper, lower, up, down, blocks++);
        fl_store32_as_bytes(dst + done, values);
    }
    for (; done < length; done += FL_TAP_BLOCK)
        fl_store8_as_bytes(dst + FL_MIN(done, length - FL_TAP_BLOCK),
                           blend_block(upper, lower, up, down, blocks++));
}
