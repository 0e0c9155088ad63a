/* Only float16 needs vector code. For the other dtypes the compiler vectorises the plain loop, and
 * the speed of memory is the limit.
 */
#include "kernels/x86/avx2.h"
#include "kernels/x86/vectors.h"

enum { BLOCK = 8 };

void fl_mix_values_avx2(fl_dtype dtype, fl_mix_weights weights, void *own, const void *partner,
                        size_t count)
{
    uint16_t *halves = own;
    const uint16_t *others = partner;
    size_t done = 0;
    for (; dtype == FL_FLOAT16 && done + BLOCK <= count; done += BLOCK) {
        __m256 mixed = _mm256_cvtph_ps(fl_load16(others + done)) * weights.partner +
                       _mm256_cvtph_ps(fl_load16(halves + done)) * weights.own;
        _mm_storeu_si128((__m128i *)(halves + done),
                         _mm256_cvtps_ph(mixed, _MM_FROUND_TO_NEAREST_INT));
    }
    fl_mix_values_c(dtype, weights, halves + done, others + done, count - done);
}
