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

/* A row's weights are the fraction of a float, so from row 128 of the source on they have at most
 * 16 bits, and from row 256 on 15. The pass down then rounds nothing, and integers give the same
 * sums with fewer instructions. Below, `bits` is 16 or 15, or 0 for any weights. */
typedef struct {
    const uint8_t *light, *heavy; /* the rows, by their weights */
    byte_weight light_by, heavy_by;
    __m256i both_by;
} row_pair;

static inline __m256i pick_words(const uint8_t *row, const fl_tap_block *block)
{
    __m256i bytes =
        _mm256_setr_m128i(fl_load16(row + block->bases[0]), fl_load16(row + block->bases[1]));
    return _mm256_shuffle_epi8(bytes, fl_load32(block->picks));
}

/* The result is 2^bits times too large. */
FL_SPECIALIZED __m256 blend_tap(const row_pair *rows, int bits, __m256i light, __m256i heavy, int k)
{
    if (bits == 0)
        return weigh_bytes(light, k, rows->light_by) + weigh_bytes(heavy, k, rows->heavy_by);
    __m256i pairs = k ? _mm256_unpackhi_epi16(light, heavy) : _mm256_unpacklo_epi16(light, heavy);
    __m256i sums = _mm256_madd_epi16(pairs, rows->both_by);
    return _mm256_cvtepi32_ps(bits == 16 ? _mm256_add_epi32(sums, pairs) : sums);
}

FL_SPECIALIZED __m256i blend_block(const row_pair *rows, int bits, const fl_tap_block *block)
{
    __m256i light = pick_words(rows->light, block), heavy = pick_words(rows->heavy, block);
    __m256 sum = _mm256_loadu_ps(block->weights[0]) * blend_tap(rows, bits, light, heavy, 0) +
                 _mm256_loadu_ps(block->weights[1]) * blend_tap(rows, bits, light, heavy, 1);
    if (bits == 0)
        return _mm256_cvttps_epi32(sum + 0.5f);
    __m256 scale = _mm256_set1_ps(1.0f / (float)(1 << bits)); /* exact, so fusing changes nothing */
    return _mm256_cvttps_epi32(_mm256_fmadd_ps(sum, scale, _mm256_set1_ps(0.5f)));
}

FL_SPECIALIZED void bilinear_row(row_pair rows, int bits, const fl_tap_block *blocks, uint8_t *dst,
                                 size_t length)
{
    size_t done = 0;
    for (; done + 32 <= length; done += 32) {
        __m256i values[4];
        for (int i = 0; i < 4; i++)
            values[i] = blend_block(&rows, bits, blocks++);
        fl_store32_as_bytes(dst + done, values);
    }
    for (; done < length; done += FL_TAP_BLOCK)
        fl_store8_as_bytes(dst + FL_MIN(done, length - FL_TAP_BLOCK),
                           blend_block(&rows, bits, blocks++));
}

static inline __m256i word_pairs(int low, int high)
{
    return _mm256_unpacklo_epi16(_mm256_set1_epi16((short)low), _mm256_set1_epi16((short)high));
}

void fl_bilinear_row_avx2(const uint8_t *const rows[2], const float weights[2],
                          const fl_tap_block *blocks, uint8_t *dst, size_t length)
{
    int heavier = weights[1] > weights[0];
    row_pair pair = {rows[!heavier], rows[heavier]};
    float light = weights[!heavier], heavy = weights[heavier];
    int units = (int)(light * 0x1p16f);
    if ((float)units != light * 0x1p16f || heavy != 1 - light) {
        pair.light_by = weight_for_bytes(light);
        pair.heavy_by = weight_for_bytes(heavy);
        bilinear_row(pair, 0, blocks, dst, length);
    } else if (units % 2 == 0 && units > 0) {
        pair.both_by = word_pairs(units / 2, 0x8000 - units / 2);
        bilinear_row(pair, 15, blocks, dst, length);
    } else {
        /* The weights are `units` and 2^16 - `units`. To fit 16 signed bits, they are lowered by 1
         * and by 2^16. blend_tap makes up for that by adding `pairs`, which as 32-bit integers are
         * light + 2^16 * heavy. */
        pair.both_by = word_pairs(units - 1, -units);
        bilinear_row(pair, 16, blocks, dst, length);
    }
}
