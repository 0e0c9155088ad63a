/* Mixup of one value of a batch. */
#pragma once

#include "kernels/formulas/packing.h"

/* The second is not derived from the first, because timm and torchvision compute 1 - weight in
 * float64 and round it afterwards. */
typedef struct {
    float own, partner;
} fl_mix_weights;

FL_FORMULA float fl_from_bfloat16(uint16_t bits)
{
    return fl_float_from_bits((uint32_t)bits << 16);
}

/* Multiplying moves the exponent, and normalises a subnormal. */
FL_FORMULA float fl_from_float16(uint16_t bits)
{
    uint32_t sign = (uint32_t)(bits & 0x8000) << 16;
    uint32_t beyond_finite = (bits & 0x7c00) == 0x7c00 ? 0x7f800000 : 0;
    return fl_float_from_bits(sign | beyond_finite | (uint32_t)(bits & 0x7fff) << 13) * 0x1p112f;
}

FL_FORMULA float fl_mix_float32(float own, float partner, fl_mix_weights weights)
{
    return fl_canonical(partner * weights.partner + own * weights.own);
}

FL_FORMULA uint16_t fl_mix_float16(uint16_t own, uint16_t partner, fl_mix_weights weights)
{
    return fl_to_float16(fl_mix_float32(fl_from_float16(own), fl_from_float16(partner), weights));
}

FL_FORMULA uint16_t fl_mix_bfloat16(uint16_t own, uint16_t partner, fl_mix_weights weights)
{
    return fl_to_bfloat16(
        fl_mix_float32(fl_from_bfloat16(own), fl_from_bfloat16(partner), weights));
}
