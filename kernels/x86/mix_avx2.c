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
