/* NaNs are rare, so a block that has one is left to plain C, which makes it canonical. */
#include "kernels/x86/avx2.h"
#include "kernels/x86/floats.h"

enum { BLOCK = 16 };

/* 32 bits hold two of bfloat16, which a shift and a mask turn into the even and the odd floats. */
FL_SPECIALIZED __m256 load_half(fl_dtype dtype, const char *block, ptrdiff_t half)
{
    if (dtype == FL_BFLOAT16)
        return (__m256)(half ? _mm256_and_si256(fl_load32(block), _mm256_set1_epi32(~UINT16_MAX))
                             : _mm256_slli_epi32(fl_load32(block), 16));
    return dtype == FL_FLOAT16 ? _mm256_cvtph_ps(fl_load16(block + 16 * half))
                               : fl_load_floats(block + 32 * half, dtype);
}

FL_SPECIALIZED void store_block(fl_dtype dtype, char *block, const __m256 halves[2])
{
    if (dtype == FL_BFLOAT16)
        fl_store32(block, fl_to_bfloat16x8(halves[0]) |
                              _mm256_slli_epi32(fl_to_bfloat16x8(halves[1]), 16));
    for (ptrdiff_t i = 0; dtype == FL_FLOAT16 && i < 2; i++)
        fl_store16(block + 16 * i, _mm256_cvtps_ph(halves[i], _MM_FROUND_TO_NEAREST_INT));
    for (ptrdiff_t i = 0; dtype == FL_FLOAT32 && i < 2; i++)
        fl_store32(block + 32 * i, (__m256i)halves[i]);
}

FL_SPECIALIZED void mix(fl_dtype dtype, fl_mix_weights weights, char *own, const char *partner,
                        size_t count)
{
    ptrdiff_t step = BLOCK * fl_size_of(dtype);
    for (; count >= BLOCK; count -= BLOCK, own += step, partner += step) {
        __m256 mixed[2];
        for (int i = 0; i < 2; i++)
            mixed[i] = load_half(dtype, partner, i) * weights.partner +
                       load_half(dtype, own, i) * weights.own;
        if (__builtin_expect(_mm256_movemask_ps(_mm256_cmp_ps(mixed[0], mixed[1], _CMP_UNORD_Q)),
                             0))
            fl_mix_values_c(dtype, weights, own, partner, BLOCK);
        else
            store_block(dtype, own, mixed);
    }
    fl_mix_values_c(dtype, weights, own, partner, count);
}

void fl_mix_values_avx2(fl_dtype dtype, fl_mix_weights weights, void *own, const void *partner,
                        size_t count)
{
    if (dtype == FL_FLOAT32)
        mix(FL_FLOAT32, weights, own, partner, count);
    else if (dtype == FL_FLOAT16)
        mix(FL_FLOAT16, weights, own, partner, count);
    else
        mix(FL_BFLOAT16, weights, own, partner, count);
}
