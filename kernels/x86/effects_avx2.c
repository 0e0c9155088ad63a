#include "kernels/effects/rows.h"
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

void fl_neighborhood_row_avx2(const fl_neighborhood *filter, const uint8_t *src, ptrdiff_t stride,
                              int channels, uint8_t *dst, size_t length)
{
    fl_filter_neighborhoods(filter, src, stride, channels, dst, length);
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
