/* The formulas do not branch, so the compiler vectorises a block of them. It only needs the
 * channels in planes of their own. */
#include "kernels/x86/avx2.h"
#include "kernels/x86/vectors.h"

enum { BLOCK = 32 };

typedef struct {
    int r[BLOCK], g[BLOCK], b[BLOCK];
} planes;

/* Eight pixels: the first four at the start of the low lane, the others at the end of the high. */
static inline __m256i load_pixels(const uint8_t *src)
{
    return _mm256_setr_m128i(fl_load16(src), fl_load16(src + 8));
}

static inline __m256i pick_channel(__m256i pixels, int channel)
{
    __m256i offsets =
        _mm256_add_epi32(_mm256_setr_epi32(0, 3, 6, 9, 4, 7, 10, 13), _mm256_set1_epi32(channel));
    return _mm256_shuffle_epi8(pixels, offsets | _mm256_set1_epi32(~UINT8_MAX));
}

static inline void part(const uint8_t *src, planes *block)
{
    for (int i = 0; i < BLOCK; i += 8) {
        __m256i pixels = load_pixels(src + 3 * i);
        fl_store32(block->r + i, pick_channel(pixels, 0));
        fl_store32(block->g + i, pick_channel(pixels, 1));
        fl_store32(block->b + i, pick_channel(pixels, 2));
    }
}

static inline void join(const planes *block, uint8_t *dst)
{
    const __m256i squeeze = FL_BOTH_LANES(0, 1, 2, 4, 5, 6, 8, 9, 10, 12, 13, 14, -1, -1, -1, -1);
    for (int i = 0; i < BLOCK; i += 8) {
        __m256i pixels = fl_load32(block->r + i) | _mm256_slli_epi32(fl_load32(block->g + i), 8) |
                         _mm256_slli_epi32(fl_load32(block->b + i), 16);
        pixels = _mm256_permutevar8x32_epi32(_mm256_shuffle_epi8(pixels, squeeze),
                                             _mm256_setr_epi32(0, 1, 2, 4, 5, 6, 7, 7));
        fl_store16(dst + 3 * i, _mm256_castsi256_si128(pixels));
        _mm_storeu_si64(dst + 3 * i + 16, _mm256_extracti128_si256(pixels, 1));
    }
}

static inline fl_rgb color_at(const planes *block, int i)
{
    return (fl_rgb){block->r[i], block->g[i], block->b[i]};
}

FL_SPECIALIZED void color_row(fl_color color, bool turns_hue, const uint8_t *src, uint8_t *dst,
                              size_t width)
{
    FL_FOR_BLOCKS (x, width, BLOCK) {
        planes block;
        part(src + 3 * x, &block);
        for (int i = 0; i < BLOCK; i++) {
            fl_rgb result = fl_color_apply(&color, turns_hue, color_at(&block, i));
            block.r[i] = result.r;
            block.g[i] = result.g;
            block.b[i] = result.b;
        }
        join(&block, dst + 3 * x);
    }
}

void fl_color_row_avx2(const fl_color *color, const uint8_t *src, uint8_t *dst, size_t width)
{
    if (width < BLOCK)
        fl_color_row_c(color, src, dst, width);
    else if (color->turns_hue)
        color_row(*color, true, src, dst, width);
    else
        color_row(*color, false, src, dst, width);
}

uint64_t fl_sum_luma_avx2(const uint8_t *src, size_t width, int channels)
{
    uint64_t sum = 0;
    size_t x = 0;
    for (; channels == 3 && x + BLOCK <= width; x += BLOCK) {
        planes block;
        part(src + 3 * x, &block);
        int subtotal = 0;
        for (int i = 0; i < BLOCK; i++)
            subtotal += fl_luma(color_at(&block, i));
        sum += subtotal;
    }
    return sum + fl_sum_luma_c(src + x * channels, width - x, channels);
}
