/* Both passes weigh 32 bytes at a time by one broadcast weight. Going down, those are neighbours in
 * a row. Going across, the strip is transposed first, so that they are one column of 32 rows. */
#include "kernels/x86/avx2.h"
#include "kernels/x86/vectors.h"

_Static_assert(FL_STRIP_ROWS == sizeof(__m256i), "a column of a strip is one vector");

static inline __m256d select_below(__m256d x, double limit, __m256d below, __m256d otherwise)
{
    return _mm256_blendv_pd(otherwise, below, _mm256_cmp_pd(x, _mm256_set1_pd(limit), _CMP_LT_OQ));
}

FL_DEFINE_LANCZOS(lanczos, __m256d)

/* fl_filter_weight for four output pixels, or 0 from `end` on. */
FL_SPECIALIZED __m256d filter_weights(fl_filter_kind kind, const fl_filter *filter, __m256d centre,
                                      __m256d tap, __m256d end)
{
    __m256d zero = _mm256_setzero_pd(), weight;
    __m256d x = _mm256_andnot_pd(_mm256_set1_pd(-0.0), (tap - centre + 0.5) * filter->squeeze);
    if (kind == FL_FILTER_TRIANGLE)
        weight = _mm256_max_pd(1 - x, zero);
    else if (kind == FL_FILTER_CUBIC)
        weight = select_below(x, 1, FL_CUBIC_NEAR(x, FL_CUBIC_A_PILLOW),
                              select_below(x, 2, FL_CUBIC_FAR(x, FL_CUBIC_A_PILLOW), zero));
    else
        weight = select_below(x, 3, lanczos(x), zero);
    return _mm256_and_pd(weight, _mm256_cmp_pd(tap, end, _CMP_LT_OQ));
}

static inline __m256d span_edge(const fl_filter *filter, __m256d edge)
{
    __m256d whole = _mm256_max_pd(_mm256_floor_pd(edge + 0.5), _mm256_setzero_pd());
    return _mm256_min_pd(whole, _mm256_set1_pd(filter->in));
}

FL_SPECIALIZED void fill_bank(fl_filter_kind kind, const fl_filter *filter, int first, int step,
                              const fl_filter_bank *bank)
{
    size_t taps = bank->max_taps;
    FL_FOR_BLOCKS (i, bank->length, 4) {
        __m256d index = (_mm256_setr_pd(0, 1, 2, 3) + (double)i) * (double)step + (double)first;
        __m256d centre = (index + 0.5) * filter->ratio;
        __m256d start = span_edge(filter, centre - filter->radius);
        __m256d end = span_edge(filter, centre + filter->radius);
        __m128i starts = _mm256_cvttpd_epi32(start), counts = _mm256_cvttpd_epi32(end - start);
        fl_store16(bank->spans + i, _mm_unpacklo_epi32(starts, counts));
        fl_store16(bank->spans + i + 2, _mm_unpackhi_epi32(starts, counts));

        __m256d total = _mm256_setzero_pd();
        for (size_t k = 0; k < taps; k++)
            total += filter_weights(kind, filter, centre, start + (double)k, end);
        int32_t *out = bank->weights + i * taps;
        for (size_t k = 0; k < taps; k++) {
            __m256d weight = filter_weights(kind, filter, centre, start + (double)k, end) / total;
            __m256d half = select_below(weight, 0, _mm256_set1_pd(-0.5), _mm256_set1_pd(0.5));
            __m128i fixed = _mm256_cvttpd_epi32(weight * (double)(1 << FL_WEIGHT_BITS) + half);
            out[k] = _mm_cvtsi128_si32(fixed);
            out[k + taps] = _mm_extract_epi32(fixed, 1);
            out[k + 2 * taps] = _mm_extract_epi32(fixed, 2);
            out[k + 3 * taps] = _mm_extract_epi32(fixed, 3);
        }
    }
}

/* The area filters have few taps and cheap weights, so only their passes are vector code. */
void fl_filter_bank_avx2(const fl_filter *filter, int first, int step, const fl_filter_bank *bank)
{
    if (bank->length < 4 || filter->kind == FL_FILTER_AREA || filter->kind == FL_FILTER_AREA_PAIR)
        fl_filter_bank_c(filter, first, step, bank);
    else if (filter->kind == FL_FILTER_TRIANGLE)
        fill_bank(FL_FILTER_TRIANGLE, filter, first, step, bank);
    else if (filter->kind == FL_FILTER_CUBIC)
        fill_bank(FL_FILTER_CUBIC, filter, first, step, bank);
    else
        fill_bank(FL_FILTER_LANCZOS, filter, first, step, bank);
}

enum { HIGH_BITS = FL_WEIGHT_BITS - 16 };

/* Two neighbouring weights. A weight has 22 bits and more, but the fast multiplications take 8 or
 * 16, so each is split into a signed lower half and a small upper one. */
typedef struct {
    __m256i lows, highs;
} weight_pair;

static inline weight_pair split_weights(__m256i both)
{
    __m256i raised = _mm256_add_epi32(both, _mm256_set1_epi32(1 << 15));
    return (weight_pair){_mm256_shuffle_epi8(both, _mm256_set1_epi32(0x05040100)),
                         _mm256_shuffle_epi8(raised, _mm256_set1_epi16(0x0602))};
}

/* Weights `k` and `k + 1`, of which the second is 0 if there is none. */
FL_SPECIALIZED weight_pair load_weights(const int32_t *weights, int k, bool is_alone)
{
    return split_weights(_mm256_broadcastq_epi64(is_alone ? _mm_loadu_si32(weights + k)
                                                          : _mm_loadu_si64(weights + k)));
}

/* For each half of 32 bytes: the sums with the upper halves of the weights in 16 bits, and those
 * with the lower halves in 32, for the even bytes and for the odd. */
typedef struct {
    __m256i high[2], low[2][2];
} sums;

FL_SPECIALIZED void add_taps(sums *s, __m256i first, __m256i second, weight_pair weights)
{
    const __m256i widen[2] = {
        FL_BOTH_LANES(0, -1, 1, -1, 4, -1, 5, -1, 8, -1, 9, -1, 12, -1, 13, -1),
        FL_BOTH_LANES(2, -1, 3, -1, 6, -1, 7, -1, 10, -1, 11, -1, 14, -1, 15, -1)};
    __m256i pairs[2] = {_mm256_unpacklo_epi8(first, second), _mm256_unpackhi_epi8(first, second)};
    for (int j = 0; j < 2; j++) {
        s->high[j] = _mm256_add_epi16(s->high[j], _mm256_maddubs_epi16(pairs[j], weights.highs));
        for (int odd = 0; odd < 2; odd++)
            s->low[j][odd] = _mm256_add_epi32(
                s->low[j][odd],
                _mm256_madd_epi16(_mm256_shuffle_epi8(pairs[j], widen[odd]), weights.lows));
    }
}

/* The lowest 16 bits of a sum cannot change how it rounds. */
FL_SPECIALIZED __m256i round_sums(const sums *s)
{
    __m256i words[2];
    for (int j = 0; j < 2; j++) {
        __m256i carried =
            _mm256_blend_epi16(_mm256_srli_epi32(s->low[j][0], 16), s->low[j][1], 0xaa);
        words[j] = _mm256_mulhrs_epi16(_mm256_add_epi16(s->high[j], carried),
                                       _mm256_set1_epi16(1 << (15 - HIGH_BITS)));
    }
    return _mm256_packus_epi16(words[0], words[1]);
}

/* fl_filter_bytes for 32 neighbours at a time, two taps at a time. */
FL_SPECIALIZED void filter_run(const uint8_t *src, ptrdiff_t step, const int32_t *restrict weights,
                               int taps, uint8_t *restrict dst, size_t length)
{
    FL_FOR_BLOCKS (i, length, 32) {
        const uint8_t *at = src + i;
        sums s = {0};
#pragma GCC unroll 2
        for (int k = 0; k + 1 < taps; k += 2)
            add_taps(&s, fl_load32(at + k * step), fl_load32(at + (k + 1) * step),
                     load_weights(weights, k, false));
        if (taps % 2) {
            __m256i last = fl_load32(at + (taps - 1) * step);
            add_taps(&s, last, last, load_weights(weights, taps - 1, true));
        }
        fl_store32(dst + i, round_sums(&s));
    }
}

/* Two weights that add up to one need only 16 bits for each sum. With the second split into its
 * upper and lower 16 bits, `high` and `low`, the sum's upper bits are
 *
 *     first * (one - high) + second * high + ((second - first) * low >> 16)
 *
 * and the lower ones cannot change how it rounds. */
FL_SPECIALIZED void filter_pair(const uint8_t *src, ptrdiff_t step, int32_t second_weight,
                                uint8_t *restrict dst, size_t length)
{
    enum { ONE = 1 << HIGH_BITS };
    int16_t low = (int16_t)second_weight;
    int high = (second_weight - low) >> 16;
    __m256i highs = _mm256_set1_epi16((short)(high << 8 | (ONE - high)));
    __m256i lows = _mm256_set1_epi16(low), subtract = _mm256_set1_epi16(0x01ff);
    FL_FOR_BLOCKS (i, length, 32) {
        __m256i first = fl_load32(src + i), second = fl_load32(src + i + step);
        __m256i v[2] = {_mm256_unpacklo_epi8(first, second), _mm256_unpackhi_epi8(first, second)};
        for (int j = 0; j < 2; j++) {
            __m256i rest = _mm256_mulhi_epi16(_mm256_maddubs_epi16(v[j], subtract), lows);
            v[j] = _mm256_mulhrs_epi16(_mm256_add_epi16(_mm256_maddubs_epi16(v[j], highs), rest),
                                       _mm256_set1_epi16(1 << (15 - HIGH_BITS)));
        }
        fl_store32(dst + i, _mm256_packus_epi16(v[0], v[1]));
    }
}

/* Shrinking by up to half never takes more than four taps with the bilinear filter. */
FL_SPECIALIZED void filter_unrolled(const uint8_t *src, ptrdiff_t step, const int32_t *weights,
                                    int taps, uint8_t *dst, size_t length)
{
    if (taps == 2 && (weights[0] | weights[1]) >= 0 &&
        weights[0] + weights[1] == 1 << FL_WEIGHT_BITS)
        filter_pair(src, step, weights[1], dst, length);
    else if (taps == 2)
        filter_run(src, step, weights, 2, dst, length);
    else if (taps == 3)
        filter_run(src, step, weights, 3, dst, length);
    else if (taps == 4)
        filter_run(src, step, weights, 4, dst, length);
    else
        filter_run(src, step, weights, taps, dst, length);
}

void fl_filter_down_avx2(const uint8_t *src, ptrdiff_t stride, const int32_t *weights, int taps,
                         uint8_t *dst, size_t length)
{
    if (length < 32)
        fl_filter_down_c(src, stride, weights, taps, dst, length);
    else
        filter_unrolled(src, stride, weights, taps, dst, length);
}

/* Three perfect shuffles leave columns 2i and 2i + 1 of eight rows in each half of vector i. */
FL_SPECIALIZED void transpose_eight(__m256i v[8])
{
#pragma GCC unroll 3
    for (int round = 0; round < 3; round++) {
        __m256i mixed[8];
        for (int i = 0; i < 4; i++) {
            mixed[2 * i] = _mm256_unpacklo_epi8(v[i], v[i + 4]);
            mixed[2 * i + 1] = _mm256_unpackhi_epi8(v[i], v[i + 4]);
        }
        for (int i = 0; i < 8; i++)
            v[i] = mixed[i];
    }
}

/* Vector i of the transpose of the 16 x 16 bytes in each half. Going by eights keeps most of the
 * work within the registers. */
FL_SPECIALIZED __m256i join_eights(__m256i v[2][8], int i)
{
    return i % 2 ? _mm256_unpackhi_epi64(v[0][i / 2], v[1][i / 2])
                 : _mm256_unpacklo_epi64(v[0][i / 2], v[1][i / 2]);
}

/* A short strip repeats its last row. The copies get equal results, so they may be stored too. */
static void find_rows(const fl_patch *strip, uint8_t *rows[FL_STRIP_ROWS])
{
    for (int y = 0; y < FL_STRIP_ROWS; y++)
        rows[y] = strip->data + FL_MIN(y, strip->rect.height - 1) * strip->stride;
}

static void rows_to_columns(const fl_patch *strip, size_t length, uint8_t *columns)
{
    uint8_t *rows[FL_STRIP_ROWS];
    find_rows(strip, rows);
    FL_FOR_BLOCKS (x, length, 16) {
        __m256i v[2][8];
#pragma GCC unroll 2
        for (int j = 0; j < 2; j++) {
            for (int i = 0; i < 8; i++)
                v[j][i] = _mm256_setr_m128i(fl_load16(rows[8 * j + i] + x),
                                            fl_load16(rows[8 * j + i + 16] + x));
            transpose_eight(v[j]);
        }
#pragma GCC unroll 16
        for (int i = 0; i < 16; i++)
            fl_store32(columns + (x + i) * FL_STRIP_ROWS, join_eights(v, i));
    }
}

static void columns_to_rows(const uint8_t *columns, size_t length, const fl_patch *strip)
{
    uint8_t *rows[FL_STRIP_ROWS];
    find_rows(strip, rows);
    FL_FOR_BLOCKS (x, length, 16) {
        __m256i v[2][8];
#pragma GCC unroll 2
        for (int j = 0; j < 2; j++) {
            for (int i = 0; i < 8; i++)
                v[j][i] = fl_load32(columns + (x + 8 * j + i) * FL_STRIP_ROWS);
            transpose_eight(v[j]);
        }
#pragma GCC unroll 16
        for (int i = 0; i < 16; i++) {
            __m256i both = join_eights(v, i);
            fl_store16(rows[i] + x, _mm256_castsi256_si128(both));
            fl_store16(rows[i + 16] + x, _mm256_extracti128_si256(both, 1));
        }
    }
}

FL_SPECIALIZED void filter_columns(fl_filter_bank bank, const uint8_t *src, int left,
                                   size_t channels, uint8_t *dst)
{
    size_t pixel = channels * FL_STRIP_ROWS;
    for (int i = 0; i < bank.length; i++) {
        fl_span span = bank.spans[i];
        filter_unrolled(src + (span.first - left) * pixel, (ptrdiff_t)pixel,
                        bank.weights + (size_t)i * bank.max_taps, span.count, dst + i * pixel,
                        pixel);
    }
}

void fl_filter_across_avx2(const fl_filter_bank *bank, const fl_patch *src, const fl_patch *dst,
                           uint8_t *scratch)
{
    size_t in = (size_t)src->rect.width * src->channels, out = (size_t)bank->length * src->channels;
    if (in < 16 || out < 16) {
        fl_filter_across_c(bank, src, dst, scratch);
        return;
    }
    uint8_t *filtered = scratch + in * FL_STRIP_ROWS;
    rows_to_columns(src, in, scratch);
    if (fl_is_rgb(src->channels))
        filter_columns(*bank, scratch, src->rect.left, 3, filtered);
    else
        filter_columns(*bank, scratch, src->rect.left, 1, filtered);
    columns_to_rows(filtered, out, dst);
}
