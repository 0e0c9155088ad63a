/* These formulas do not branch, so the compiler vectorises a block of them. It only needs the
 * channels in planes of their own. The hue and the HSV gains are in hsv_avx2.c. */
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

/* Eight pixels: four at the start of each lane. */
static inline void store_pixels(uint8_t *dst, __m256i pixels)
{
    pixels = _mm256_permutevar8x32_epi32(pixels, _mm256_setr_epi32(0, 1, 2, 4, 5, 6, 7, 7));
    fl_store16(dst, _mm256_castsi256_si128(pixels));
    _mm_storeu_si64(dst + 16, _mm256_extracti128_si256(pixels, 1));
}

static inline void join(const planes *block, uint8_t *dst)
{
    const __m256i squeeze = FL_BOTH_LANES(0, 1, 2, 4, 5, 6, 8, 9, 10, 12, 13, 14, -1, -1, -1, -1);
    for (int i = 0; i < BLOCK; i += 8) {
        __m256i pixels = fl_load32(block->r + i) | _mm256_slli_epi32(fl_load32(block->g + i), 8) |
                         _mm256_slli_epi32(fl_load32(block->b + i), 16);
        store_pixels(dst + 3 * i, _mm256_shuffle_epi8(pixels, squeeze));
    }
}

static inline fl_rgb color_at(const planes *block, int i)
{
    return (fl_rgb){block->r[i], block->g[i], block->b[i]};
}

FL_SPECIALIZED void color_row(fl_color color, fl_color_kind kind, const uint8_t *src, uint8_t *dst,
                              size_t width)
{
    FL_FOR_BLOCKS (x, width, BLOCK) {
        planes block;
        part(src + 3 * x, &block);
        for (int i = 0; i < BLOCK; i++) {
            fl_rgb result = fl_color_apply(&color, kind, color_at(&block, i));
            block.r[i] = result.r;
            block.g[i] = result.g;
            block.b[i] = result.b;
        }
        join(&block, dst + 3 * x);
    }
}

static void permute_row(const uint8_t order[3], const uint8_t *src, uint8_t *dst, size_t width)
{
    uint8_t offsets[2][16] = {0};
    for (int i = 0; i < 12; i++) {
        offsets[0][i] = (uint8_t)(i - i % 3 + order[i % 3]);
        offsets[1][i] = offsets[0][i] + 4;
    }
    __m256i shuffle = fl_load32(offsets);
    FL_FOR_BLOCKS (x, width, 8)
        store_pixels(dst + 3 * x, _mm256_shuffle_epi8(load_pixels(src + 3 * x), shuffle));
}

void fl_color_row_avx2(const fl_color *color, const uint8_t *src, uint8_t *dst, size_t width)
{
    if (width < BLOCK)
        fl_color_row_c(color, src, dst, width);
    else if (color->kind == FL_COLOR_HSV || color->kind == FL_COLOR_TURN_HUE)
        fl_hsv_row_avx2(color, src, dst, width);
    else if (color->kind == FL_COLOR_PERMUTE)
        permute_row(color->order, src, dst, width);
    else if (color->kind == FL_COLOR_SHIFT)
        color_row(*color, FL_COLOR_SHIFT, src, dst, width);
    else
        color_row(*color, FL_COLOR_SATURATE, src, dst, width);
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
