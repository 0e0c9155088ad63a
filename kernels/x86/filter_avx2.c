#include "kernels/x86/avx2.h"
#include "kernels/x86/vectors.h"

enum { BLOCK = 32, WORD = 4 };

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

/* Byte `place` of each 32-bit word. Taking bytes where they lie needs no shuffle. */
static inline __m256i byte_of_words(__m256i words, int place)
{
    return _mm256_srli_epi32(words, 8 * place) & _mm256_set1_epi32(UINT8_MAX);
}

static inline __m256i blur_block(const fl_blur *blur, const uint8_t *const *taps, ptrdiff_t at)
{
    __m256i sums[WORD], centre = fl_load32(taps[0] + at), result = _mm256_setzero_si256();
    for (int place = 0; place < WORD; place++)
        sums[place] = _mm256_mullo_epi32(byte_of_words(centre, place),
                                         _mm256_set1_epi32((int)blur->weights[0]));
    for (int k = 1; k <= blur->radius; k++) {
        __m256i before = fl_load32(taps[-k] + at), after = fl_load32(taps[k] + at);
        __m256i weight = _mm256_set1_epi32((int)blur->weights[k]);
        for (int place = 0; place < WORD; place++) {
            __m256i pair =
                _mm256_add_epi32(byte_of_words(before, place), byte_of_words(after, place));
            sums[place] = _mm256_add_epi32(sums[place], _mm256_mullo_epi32(pair, weight));
        }
    }
    for (int place = 0; place < WORD; place++) {
        __m256i raised = _mm256_add_epi32(sums[place], _mm256_set1_epi32(1 << (FL_BLUR_BITS - 1)));
        result |= _mm256_slli_epi32(_mm256_srli_epi32(raised, FL_BLUR_BITS), 8 * place);
    }
    return result;
}

void fl_blur_row_avx2(const fl_blur *blur, const uint8_t *const *taps, uint8_t *dst, size_t length)
{
    if (length < BLOCK) {
        fl_blur_row_c(blur, taps, dst, length);
        return;
    }
    FL_FOR_BLOCKS (at, length, BLOCK)
        fl_store32(dst + at, blur_block(blur, taps, at));
}
