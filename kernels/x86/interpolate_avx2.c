#include "kernels/x86/avx2.h"
#include "kernels/x86/vectors.h"

/* Multiplies bytes by a weight without converting them. A byte under these upper 16 bits is the
 * float RAISE + byte, and a fused multiply-add takes RAISE's share away before it rounds. */
#define RAISE 0x1p23f
enum { RAISE_UPPER_BITS = 0x4b00 };

typedef struct {
    __m256 weight, excess;
} byte_weight;

static inline byte_weight weight_for_bytes(float weight)
{
    return (byte_weight){_mm256_set1_ps(weight), _mm256_set1_ps(weight * RAISE)};
}

/* Takes the first or the last four words in each half of `words`. */
FL_SPECIALIZED __m256 weigh_bytes(__m256i words, bool last, byte_weight by)
{
    __m256i upper = _mm256_set1_epi16(RAISE_UPPER_BITS);
    __m256i raised =
        last ? _mm256_unpackhi_epi16(words, upper) : _mm256_unpacklo_epi16(words, upper);
    return _mm256_fmsub_ps((__m256)raised, by.weight, by.excess);
}

FL_SPECIALIZED void blend_down(const uint8_t *const *restrict rows, const float *restrict weights,
                               int taps, float *restrict dst, size_t length)
{
    const __m256i widen =
        _mm256_setr_epi8(0, -1, 1, -1, 2, -1, 3, -1, 8, -1, 9, -1, 10, -1, 11, -1, 4, -1, 5, -1, 6,
                         -1, 7, -1, 12, -1, 13, -1, 14, -1, 15, -1);
    FL_FOR_BLOCKS (i, length, 16) {
        __m256i words[FL_MAX_TAPS];
        for (int k = 0; k < taps; k++)
            words[k] = _mm256_shuffle_epi8(fl_load16_twice(rows[k] + i), widen);
        for (ptrdiff_t half = 0; half < 2; half++) {
            __m256 sum = weigh_bytes(words[0], half, weight_for_bytes(weights[0]));
            for (int k = 1; k < taps; k++)
                sum += weigh_bytes(words[k], half, weight_for_bytes(weights[k]));
            _mm256_storeu_ps(dst + i + 8 * half, sum);
        }
    }
}

void fl_blend_down_avx2(const uint8_t *const *rows, const float *weights, int taps, float *dst,
                        size_t length)
{
    if (length < 16)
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

/* Red, green, blue and one lane that is thrown away. Loads are what limits this. */
FL_SPECIALIZED __m128 weigh_rgb(const float *src, const fl_column_taps *columns, int taps, int k,
                                ptrdiff_t x)
{
    ptrdiff_t offset =
        taps == 2 ? (ptrdiff_t)columns->offsets[0][x] + 3 * k : columns->offsets[k][x];
    return columns->weights[k][x] * _mm_loadu_ps(src + offset);
}

FL_SPECIALIZED void blend_rgb(const float *src, fl_column_taps columns, int taps, uint8_t *dst)
{
    const __m128i squeeze = _mm_setr_epi8(0, 1, 2, 4, 5, 6, 8, 9, 10, 12, 13, 14, -1, -1, -1, -1);
    FL_FOR_BLOCKS (x, columns.width, 4) {
        __m128i pixels[4];
        for (int i = 0; i < 4; i++) {
            __m128 sum = weigh_rgb(src, &columns, taps, 0, x + i);
            for (int k = 1; k < taps; k++)
                sum += weigh_rgb(src, &columns, taps, k, x + i);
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

static inline __m256i blend_block(const uint8_t *upper, const uint8_t *lower, byte_weight up,
                                  byte_weight down, const fl_tap_block *block)
{
    const int32_t *bases = block->bases;
    __m256i picks = fl_load32(block->picks);
    __m256i above = _mm256_setr_m128i(fl_load16(upper + bases[0]), fl_load16(upper + bases[1]));
    __m256i below = _mm256_setr_m128i(fl_load16(lower + bases[0]), fl_load16(lower + bases[1]));
    above = _mm256_shuffle_epi8(above, picks);
    below = _mm256_shuffle_epi8(below, picks);
    __m256 terms[2];
    for (int k = 0; k < 2; k++)
        terms[k] = _mm256_loadu_ps(block->weights[k]) *
                   (weigh_bytes(above, k, up) + weigh_bytes(below, k, down));
    return _mm256_cvttps_epi32(terms[0] + terms[1] + 0.5f);
}

void fl_bilinear_row_avx2(const uint8_t *const rows[2], const float weights[2],
                          const fl_tap_block *blocks, uint8_t *dst, size_t length)
{
    const uint8_t *upper = rows[0], *lower = rows[1];
    byte_weight up = weight_for_bytes(weights[0]), down = weight_for_bytes(weights[1]);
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
