#include "kernels/x86/avx2.h"
#include "kernels/x86/vectors.h"

static void mirror_grey(const uint8_t *src, uint8_t *dst, int width)
{
    const __m256i reverse = FL_BOTH_LANES(15, 14, 13, 12, 11, 10, 9, 8, 7, 6, 5, 4, 3, 2, 1, 0);
    FL_FOR_BLOCKS (x, width, 32) {
        __m256i bytes = _mm256_shuffle_epi8(fl_load32(src + width - 32 - x), reverse);
        fl_store32(dst + x, _mm256_permute4x64_epi64(bytes, 0x4e));
    }
}

/* Eight pixels at a time: four in each half, where bytes can be shuffled. */
static void mirror_rgb(const uint8_t *src, uint8_t *dst, int width)
{
    const __m256i spread = _mm256_setr_epi32(3, 4, 5, 0, 0, 1, 2, 0);
    const __m256i reverse = FL_BOTH_LANES(9, 10, 11, 6, 7, 8, 3, 4, 5, 0, 1, 2, 0, 0, 0, 0);
    const __m256i join = _mm256_setr_epi32(0, 1, 2, 4, 5, 6, 0, 0);
    FL_FOR_BLOCKS (x, width, 8) {
        __m256i bytes = _mm256_permutevar8x32_epi32(fl_load32(src + 3 * (width - 8 - x)), spread);
        bytes = _mm256_permutevar8x32_epi32(_mm256_shuffle_epi8(bytes, reverse), join);
        fl_store16(dst + 3 * x, _mm256_castsi256_si128(bytes));
        _mm_storeu_si64(dst + 3 * x + 16, _mm256_extracti128_si256(bytes, 1));
    }
}

void fl_mirror_row_avx2(const uint8_t *src, uint8_t *dst, int width, int channels)
{
    if (channels == 3 && width >= 8)
        mirror_rgb(src, dst, width);
    else if (channels == 1 && width >= 32)
        mirror_grey(src, dst, width);
    else
        fl_mirror_row_c(src, dst, width, channels);
}
