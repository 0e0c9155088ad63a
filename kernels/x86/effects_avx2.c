#include "kernels/effects/clahe_rows.h"
#include "kernels/x86/avx2.h"
#include "kernels/x86/vectors.h"

typedef uint32_t uint32x8 __attribute__((vector_size(32)));

/* Eight RGB pixels, so that every block starts at a pixel. */
enum { NOISE_BLOCK = 24 };

void fl_noise_row_avx2(const fl_added_noise *noise, uint64_t key, uint32_t first,
                       const uint8_t *src, uint8_t *dst, size_t length)
{
    if (length < NOISE_BLOCK) {
        fl_noise_row_c(noise, key, first, src, dst, length);
        return;
    }
    uint32x8 places[NOISE_BLOCK / 8];
    for (uint32_t i = 0; i < NOISE_BLOCK; i++)
        places[i / 8][i % 8] = first + (noise->per_channel ? i : i - i % 3);
    const fl_added_noise own = *noise;
    FL_FOR_BLOCKS (at, length, NOISE_BLOCK) {
        for (ptrdiff_t part = 0; part < NOISE_BLOCK / 8; part++) {
            uint32x8 picks =
                FL_NOISE_HASH(key, places[part] + (uint32_t)at) >> (32 - FL_QUANTILE_BITS);
            __m256 z = _mm256_i32gather_ps(own.quantiles, (__m256i)picks, sizeof(float));
            __m256i levels = _mm256_cvtepu8_epi32(_mm_loadu_si64(src + at + 8 * part));
            __m256i added = _mm256_cvttps_epi32(z * own.deviation + own.mean);
            fl_store8_as_bytes(dst + at + 8 * part, _mm256_add_epi32(levels, added));
        }
    }
}

enum { BLOCK = 32, MAX_MEDIAN_SIDE = 2 * FL_MAX_MEDIAN_RADIUS + 1 };

static inline __m256i weighted_sums(const fl_neighborhood *filter, const uint8_t *src,
                                    ptrdiff_t stride, ptrdiff_t channels)
{
    __m256 sums[BLOCK / 8] = {0};
    for (const fl_weighted_tap *tap = filter->taps; tap < filter->taps + filter->count; tap++) {
        const uint8_t *values = src + tap->down * stride + tap->across * channels;
        for (ptrdiff_t part = 0; part < BLOCK / 8; part++)
            sums[part] += tap->weight * fl_load8_as_floats(values + 8 * part);
    }
    __m256i bytes = _mm256_packus_epi16(
        _mm256_packs_epi32(_mm256_cvtps_epi32(sums[0]), _mm256_cvtps_epi32(sums[1])),
        _mm256_packs_epi32(_mm256_cvtps_epi32(sums[2]), _mm256_cvtps_epi32(sums[3])));
    return _mm256_permutevar8x32_epi32(bytes, _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7));
}

/* Finds the median bit by bit: it is the highest level that at most half of the values are below.
 * Only signed bytes can be compared, so levels have their top bit flipped. A comparison gives -1,
 * and the count of those starts so that it turns negative just when it passes half. */
FL_SPECIALIZED __m256i medians(int radius, const uint8_t *src, ptrdiff_t stride, ptrdiff_t channels)
{
    const __m256i top_bit = _mm256_set1_epi8(-128);
    __m256i values[MAX_MEDIAN_SIDE * MAX_MEDIAN_SIDE], median = top_bit;
    int count = 0;
    for (int down = -radius; down <= radius; down++)
        for (int across = -radius; across <= radius; across++)
            values[count++] = fl_load32(src + down * stride + across * channels) ^ top_bit;
    for (int bit = 128; bit > 0; bit >>= 1) {
        __m256i trial = median ^ _mm256_set1_epi8((char)bit);
        __m256i room = _mm256_set1_epi8((char)(count / 2));
#pragma GCC unroll 25
        for (int i = 0; i < count; i++)
            room = _mm256_add_epi8(room, _mm256_cmpgt_epi8(trial, values[i]));
        median = _mm256_blendv_epi8(trial, median, room);
    }
    return median ^ top_bit;
}

/* The two usual squares are compiled apart, which unrolls their loops. */
void fl_neighborhood_row_avx2(const fl_neighborhood *filter, const uint8_t *src, ptrdiff_t stride,
                              int channels, uint8_t *dst, size_t length)
{
    if (length < BLOCK) {
        fl_neighborhood_row_c(filter, src, stride, channels, dst, length);
        return;
    }
    FL_FOR_BLOCKS (at, length, BLOCK) {
        if (filter->count > 0)
            fl_store32(dst + at, weighted_sums(filter, src + at, stride, channels));
        else if (filter->radius == 1)
            fl_store32(dst + at, medians(1, src + at, stride, channels));
        else if (filter->radius == 2)
            fl_store32(dst + at, medians(2, src + at, stride, channels));
        else
            fl_store32(dst + at, medians(filter->radius, src + at, stride, channels));
    }
}

void fl_to_lab_avx2(const fl_lab_tables *tables, const uint8_t *src, fl_lab_row dst, int width)
{
    fl_convert_to_lab(tables, src, dst, width);
}

void fl_from_lab_avx2(const fl_lab_tables *tables, fl_lab_row src, uint8_t *dst, int width)
{
    fl_convert_from_lab(tables, src, dst, width);
}

void fl_blend_tiles_avx2(const fl_tile_blend *blend, const uint8_t *src, uint8_t *dst, int width)
{
    fl_blend_tile_tables(blend, src, dst, width);
}
