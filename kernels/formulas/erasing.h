/* The values that overwrite a box of a packed image. */
#pragma once

#include "kernels/base/image.h"
#include "kernels/formulas/common.h"

typedef struct {
    fl_rect box;
    bool noise; /* standard normal, instead of `value` */
    uint64_t seed;
    float value[FL_MAX_CHANNELS];
} fl_erase;

/* Output `index` of SplitMix64, which needs no state. */
FL_FORMULA uint64_t fl_noise_bits(uint64_t seed, uint64_t index)
{
    uint64_t bits = seed + (index + 1) * 0x9e3779b97f4a7c15u;
    bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9u;
    bits = (bits ^ bits >> 27) * 0x94d049bb133111ebu;
    return bits ^ bits >> 31;
}

FL_FORMULA int fl_count_ones(uint64_t bits)
{
#ifdef __CUDA_ARCH__
    return __popcll(bits);
#else
    return __builtin_popcountll(bits);
#endif
}

/* Close to standard normal without a logarithm: the heads among 48 coins, plus a uniform fraction
 * that fills the gaps between whole numbers. */
FL_FORMULA float fl_noise(uint64_t bits)
{
    const float mean = 24.5f, variance = 48.0f / 4 + 1.0f / 12;
    float fraction = ((float)(int)(bits & UINT16_MAX) + 0.5f) * 0x1p-16f;
    return ((float)fl_count_ones(bits >> 16) + fraction - mean) / sqrtf(variance);
}

/* `row` and `column` count from the box's corner. */
FL_FORMULA float fl_erase_value(const fl_erase *erase, int row, int column, int channel)
{
    /* Each further three channels count from far beyond the last pixel of any box. */
    uint64_t index = ((uint64_t)row * erase->box.width + column) * FL_COLOR_CHANNELS +
                     channel % FL_COLOR_CHANNELS + ((uint64_t)(channel / FL_COLOR_CHANNELS) << 56);
    return erase->noise ? fl_noise(fl_noise_bits(erase->seed, index)) : erase->value[channel];
}
