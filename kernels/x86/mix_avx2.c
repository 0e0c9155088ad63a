#include "kernels/x86/avx2.h"
#include "kernels/x86/floats.h"

enum { BLOCK = 8 };

FL_SPECIALIZED void mix(fl_dtype dtype, fl_mix_weights weights, char *own, const char *partner,
                        size_t count)
{
    ptrdiff_t step = BLOCK * fl_size_of(dtype);
    for (; count >= BLOCK; count -= BLOCK, own += step, partner += step) {
        __m256 mixed = fl_load_floats(partner, dtype) * weights.partner +
                       fl_load_floats(own, dtype) * weights.own;
        fl_store_floats(own, dtype, mixed, false);
    }
    fl_mix_values_c(dtype, weights, own, partner, count);
}

/* Each 32 bits hold two values, which a shift and a mask turn into floats. */
static void mix_bfloat16(fl_mix_weights weights, uint16_t *own, const uint16_t *partner,
                         size_t count)
{
    enum { STEP = 2 * BLOCK };
    const __m256i upper = _mm256_set1_epi32(~UINT16_MAX);
    for (; count >= STEP; count -= STEP, own += STEP, partner += STEP) {
        __m256i a = fl_load32(partner), b = fl_load32(own);
        __m256 even = (__m256)_mm256_slli_epi32(a, 16) * weights.partner +
                      (__m256)_mm256_slli_epi32(b, 16) * weights.own;
        __m256 odd = (__m256)(a & upper) * weights.partner + (__m256)(b & upper) * weights.own;
        fl_store32(own, fl_to_bfloat16x8(fl_canonical8(even)) |
                            _mm256_slli_epi32(fl_to_bfloat16x8(fl_canonical8(odd)), 16));
    }
    fl_mix_values_c(FL_BFLOAT16, weights, own, partner, count);
}

void fl_mix_values_avx2(fl_dtype dtype, fl_mix_weights weights, void *own, const void *partner,
                        size_t count)
{
    if (dtype == FL_FLOAT32)
        mix(FL_FLOAT32, weights, own, partner, count);
    else if (dtype == FL_FLOAT16)
        mix(FL_FLOAT16, weights, own, partner, count);
    else
        mix_bfloat16(weights, own, partner, count);
}
