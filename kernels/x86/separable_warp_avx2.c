#include "kernels/x86/avx2.h"
#include "kernels/x86/vectors.h"

/* A group is half a vector, so one shuffle fetches both taps of eight values. It leaves them in
 * bytes 0 and 2 of each word, where the low bytes of their offsets are. */
void fl_blend_bytes_avx2(const uint8_t *src, const fl_byte_taps *taps, float *dst)
{
    const __m256i low_byte = _mm256_set1_epi32(UINT8_MAX);
    const fl_byte_taps own = *taps;
    const int32_t *bases = own.bases;
    for (ptrdiff_t i = 0; i < own.count; i += FL_TAP_BLOCK, bases += 2) {
        __m256i bytes = _mm256_setr_m128i(fl_load16(src + bases[0]), fl_load16(src + bases[1]));
        __m256i pairs = _mm256_shuffle_epi8(bytes, fl_load32(own.offsets + i));
        __m256 left = _mm256_cvtepi32_ps(pairs & low_byte);
        __m256 right = _mm256_cvtepi32_ps(_mm256_srli_epi32(pairs, 16) & low_byte);
        __m256 fraction = _mm256_loadu_ps(own.fractions + i);
        _mm256_storeu_ps(dst + i, (1 - fraction) * left + fraction * right);
    }
}

void fl_blend_rows_avx2(const float *upper, const float *lower, const float weights[2],
                        uint8_t *dst, size_t length)
{
    if (length < 32) {
        fl_blend_rows_c(upper, lower, weights, dst, length);
        return;
    }
    float up = weights[0], down = weights[1];
    FL_FOR_BLOCKS (i, length, 32) {
        __m256i v[4];
        for (int k = 0; k < 4; k++) {
            ptrdiff_t at = i + 8 * (ptrdiff_t)k;
            __m256 sum = up * _mm256_loadu_ps(upper + at) + down * _mm256_loadu_ps(lower + at);
            v[k] = _mm256_cvttps_epi32(sum + 0.5f);
        }
        fl_store32_as_bytes(dst + i, v);
    }
}
