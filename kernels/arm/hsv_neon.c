/* fl_apply_hsv_gains, which the compiler cannot vectorise because it divides integers. */
#include "kernels/arm/neon.h"

static inline int32x4_t clamp(int32x4_t values, int most)
{
    return vminq_s32(vmaxq_s32(values, vdupq_n_s32(0)), vdupq_n_s32(most));
}

/* fl_hsv_ratio. At these sizes, the quotient of the floats has the same whole part. */
static inline int32x4_t ratio(int32x4_t part, int32x4_t whole, int full)
{
    int32x4_t divisor = vmaxq_s32(whole, vdupq_n_s32(1));
    int32x4_t dividend = (divisor >> 1) + (full << FL_RECIPROCAL_BITS);
    int32x4_t reciprocal = vcvtq_s32_f32(vcvtq_f32_s32(dividend) / vcvtq_f32_s32(divisor));
    return vrshrq_n_s32(part * reciprocal, FL_RECIPROCAL_BITS);
}

static inline int32x4_t adjust(int32x4_t level, int gain, int more)
{
    return clamp(vminq_s32((level * gain) >> FL_GAIN_BITS, vdupq_n_s32(UINT8_MAX)) + more,
                 UINT8_MAX);
}

/* The remainder of a hue that is less than three turns. Below zero, a difference wraps round. */
static inline int32x4_t within_a_turn(int32x4_t hue)
{
    uint32x4_t steps = (uint32x4_t)hue;
    return (int32x4_t)vminq_u32(steps, vminq_u32(steps - FL_HUE_STEPS, steps - 2 * FL_HUE_STEPS));
}

static inline int32x4_t distance(int32x4_t hue, int sixths)
{
    return vabdq_s32(hue, vdupq_n_s32(sixths * FL_HUE_SIXTH));
}

/* fl_hsv_channel, with the saturation already multiplied by FL_SHARE_FACTOR. */
static inline uint32x4_t channel(int32x4_t away, int32x4_t scaled_saturation, int32x4_t value)
{
    int32x4_t lost =
        (scaled_saturation * clamp(away - FL_HUE_SIXTH, FL_HUE_SIXTH)) >> FL_SHARE_SHIFT;
    return (uint32x4_t)((value * ((1 << FL_SHARE_BITS) - lost)) >> FL_SHARE_BITS);
}

void fl_hsv_gains_row_neon(fl_hsv_gains gains, const uint8_t *src, uint8_t *dst, size_t width)
{
    FL_FOR_BLOCKS (x, width, FL_VECTOR) {
        uint8x16x3_t in = vld3q_u8(src + 3 * x);
        uint32x4_t out[3][4];
#pragma GCC unroll 4
        for (int i = 0; i < 4; i++) {
            int32x4_t r = (int32x4_t)fl_pick_bytes(in.val[0], 4 * i, 1);
            int32x4_t g = (int32x4_t)fl_pick_bytes(in.val[1], 4 * i, 1);
            int32x4_t b = (int32x4_t)fl_pick_bytes(in.val[2], 4 * i, 1);
            int32x4_t value = vmaxq_s32(r, vmaxq_s32(g, b)),
                      chroma = value - vminq_s32(r, vminq_s32(g, b));
            int32x4_t sixths =
                vbslq_s32(vceqq_s32(r, value), g - b,
                          vbslq_s32(vceqq_s32(g, value), b - r + 2 * chroma, r - g + 4 * chroma));
            int32x4_t hue =
                within_a_turn(ratio(sixths, chroma, FL_HUE_SIXTH) + (FL_HUE_STEPS + gains.hue));
            int32x4_t saturation =
                adjust(ratio(chroma, value, UINT8_MAX), gains.saturation, gains.more_saturation);
            saturation = (saturation & (chroma != 0)) * FL_SHARE_FACTOR;
            value = adjust(value, gains.value, gains.more_value);
            out[0][i] = channel(3 * FL_HUE_SIXTH - distance(hue, 3), saturation, value);
            out[1][i] = channel(distance(hue, 2), saturation, value);
            out[2][i] = channel(distance(hue, 4), saturation, value);
        }
        fl_store_rgb(dst + 3 * x, fl_narrow_to_bytes(out[0]), fl_narrow_to_bytes(out[1]),
                     fl_narrow_to_bytes(out[2]));
    }
}
