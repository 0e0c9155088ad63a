#include "kernels/x86/avx2.h"
#include "kernels/x86/vectors.h"

enum { BLOCK = 32 };

void fl_sharpen_row_avx2(const uint8_t *restrict src, ptrdiff_t stride, int channels, float factor,
                         uint8_t *restrict dst, size_t length)
{
    if (length < BLOCK) {
        fl_sharpen_row_c(src, stride, channels, factor, dst, length);
        return;
    }
    FL_FOR_BLOCKS (at, length, BLOCK)
        for (ptrdiff_t i = 0; i < BLOCK; i++) /* the compiler vectorises this */
            dst[at + i] = fl_sharpen(src + at + i, stride, channels, factor);
}

/* A weight is split into a signed lower half and a small upper one, as in antialias_avx2.c. The
 * sums may wrap around, because their total fits. */
_Static_assert(FL_BLUR_BITS == 24, "the upper half of a sum is a byte and eight bits of fraction");

typedef struct {
    int16_t lows[2];
    int32_t highs[2]; /* each in both halves */
} weight_pair;

/* For the even bytes of a block, and for the odd. */
typedef struct {
    __m256i words[2];
} block_words;

typedef struct {
    block_words high;
    __m256i low[2][2];
} sums;

static inline block_words load_words(const uint8_t *at)
{
    __m256i bytes = fl_load32(at);
    return (block_words){{bytes & _mm256_set1_epi16(UINT8_MAX), _mm256_srli_epi16(bytes, 8)}};
}

/* The two taps at distance `k` share a weight. */
static inline block_words load_both(const uint8_t *const *taps, int k, ptrdiff_t at)
{
    block_words both = load_words(taps[-k] + at), after = load_words(taps[k] + at);
    for (int j = 0; j < 2; j++)
        both.words[j] = _mm256_add_epi16(both.words[j], after.words[j]);
    return both;
}

static inline void add_taps(sums *s, block_words first, block_words second,
                            const weight_pair *weights)
{
    __m256i lows = _mm256_broadcastd_epi32(_mm_loadu_si32(weights->lows));
    for (int j = 0; j < 2; j++) {
        __m256i a = first.words[j], b = second.words[j];
        __m256i high =
            _mm256_add_epi16(_mm256_mullo_epi16(a, _mm256_set1_epi32(weights->highs[0])),
                             _mm256_mullo_epi16(b, _mm256_set1_epi32(weights->highs[1])));
        s->high.words[j] = _mm256_add_epi16(s->high.words[j], high);
        s->low[j][0] =
            _mm256_add_epi32(s->low[j][0], _mm256_madd_epi16(_mm256_unpacklo_epi16(a, b), lows));
        s->low[j][1] =
            _mm256_add_epi32(s->low[j][1], _mm256_madd_epi16(_mm256_unpackhi_epi16(a, b), lows));
    }
}

/* With an even radius, the centre is left over and goes alone. */
static inline __m256i blur_block(const weight_pair *weights, int radius, const uint8_t *const *taps,
                                 ptrdiff_t at)
{
    sums s = {{{_mm256_set1_epi16(1 << 7), _mm256_set1_epi16(1 << 7)}}};
    int k = radius;
    for (; k > 1; k -= 2)
        add_taps(&s, load_both(taps, k, at), load_both(taps, k - 1, at), weights++);
    if (k == 1)
        add_taps(&s, load_both(taps, 1, at), load_words(taps[0] + at), weights);
    else
        add_taps(&s, load_words(taps[0] + at), (block_words){0}, weights);
    __m256i totals[2];
    for (int j = 0; j < 2; j++)
        totals[j] = _mm256_add_epi16(s.high.words[j],
                                     _mm256_packs_epi32(_mm256_srai_epi32(s.low[j][0], 16),
                                                        _mm256_srai_epi32(s.low[j][1], 16)));
    return _mm256_srli_epi16(totals[0], 8) | (totals[1] & _mm256_set1_epi16(~UINT8_MAX));
}

void fl_blur_row_avx2(const fl_blur *blur, const uint8_t *const *taps, uint8_t *dst, size_t length)
{
    if (length < BLOCK) {
        fl_blur_row_c(blur, taps, dst, length);
        return;
    }
    int radius = blur->radius;
    weight_pair weights[FL_MAX_BLUR_RADIUS / 2 + 1] = {0}; /* from the outside in */
    for (int i = 0; i <= radius; i++) {
        uint32_t weight = blur->weights[radius - i];
        weights[i / 2].lows[i % 2] = (int16_t)weight;
        weights[i / 2].highs[i % 2] = (int32_t)((weight + (1 << 15)) >> 16) * 0x10001;
    }
    FL_FOR_BLOCKS (at, length, BLOCK)
        fl_store32(dst + at, blur_block(weights, radius, taps, at));
}
