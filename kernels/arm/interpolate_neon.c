/* Blending in float32: resizing without antialiasing, and both passes of a
 * separable warp. */
#include "kernels/arm/neon.h"

/* A vector holds one pixel's red, green and blue, and a lane that is thrown away. */
FL_SPECIALIZED void blend_rgb(const float *src, fl_column_taps columns, int taps, uint8_t *dst)
{
    FL_FOR_BLOCKS (x, columns.width, 4) {
        float32x4_t sums[4];
#pragma GCC unroll 4
        for (int k = 0; k < taps; k++) {
            float32x4_t weights = vld1q_f32(columns.weights[k] + x);
            for (int i = 0; i < 4; i++) {
                float32x4_t term = vld1q_f32(src + columns.offsets[k][x + i]) * weights[i];
                sums[i] = k == 0 ? term : sums[i] + term;
            }
        }
        uint32x4_t levels[4];
        for (int i = 0; i < 4; i++)
            levels[i] = fl_round_half_up(sums[i]);
        fl_store_four_pixels(dst + 3 * x, fl_narrow_to_bytes(levels), 3);
    }
}

void fl_blend_across_neon(const float *src, const fl_column_taps *columns, uint8_t *dst)
{
    if (columns->width < 4 || !fl_is_rgb(columns->channels))
        fl_blend_across_c(src, columns, dst);
    else if (columns->taps == 2)
        blend_rgb(src, *columns, 2, dst);
    else
        blend_rgb(src, *columns, 4, dst);
}

static inline float32x4_t tap_floats(uint8x16_t picked, int k)
{
    uint16x8_t words = (uint16x8_t)picked;
    return vcvtq_f32_u32(k == 0 ? vmovl_u16(vget_low_u16(words)) : vmovl_high_u16(words));
}

void fl_bilinear_row_neon(const uint8_t *const rows[2], const float weights[2],
                          const fl_tap_block *blocks, uint8_t *dst, size_t length)
{
    const uint8_t *upper = rows[0], *lower = rows[1];
    const float above = weights[0], below = weights[1];
    FL_FOR_BLOCKS (at, length, FL_TAP_BLOCK) {
        uint32x4_t levels[2];
        for (ptrdiff_t group = 0; group < 2; group++) {
            uint8x16_t picks = vld1q_u8((const uint8_t *)blocks->picks[group]);
            uint8x16_t top = vqtbl1q_u8(vld1q_u8(upper + blocks->bases[group]), picks),
                       bottom = vqtbl1q_u8(vld1q_u8(lower + blocks->bases[group]), picks);
            float32x4_t terms[2];
            for (int k = 0; k < 2; k++) {
                terms[k] = (tap_floats(top, k) * above + tap_floats(bottom, k) * below) *
                           vld1q_f32(blocks->weights[k] + group * FL_TAP_GROUP);
            }
            levels[group] = fl_round_half_up(terms[0] + terms[1]);
        }
        vst1_u8(dst + at, vqmovn_u16(vuzp1q_u16((uint16x8_t)levels[0], (uint16x8_t)levels[1])));
        blocks++;
    }
}

/* The offsets of a group serve as the indexes of a look-up. It leaves the taps in bytes 0 and 2 of
 * each lane. */
void fl_blend_bytes_neon(const uint8_t *src, const fl_byte_taps *taps, float *dst)
{
    const fl_byte_taps t = *taps;
#pragma GCC unroll 2
    for (ptrdiff_t i = 0, group = 0; i < t.count; i += FL_TAP_GROUP, group++) {
        uint8x16_t pairs =
            vqtbl1q_u8(vld1q_u8(src + t.bases[group]), vld1q_u8((const uint8_t *)(t.offsets + i)));
        float32x4_t fraction = vld1q_f32(t.fractions + i);
        vst1q_f32(dst + i, (1 - fraction) * vcvtq_f32_u32(fl_pick_bytes(pairs, 0, 4)) +
                               fraction * vcvtq_f32_u32(fl_pick_bytes(pairs, 2, 4)));
    }
}

void fl_blend_rows_neon(const float *upper, const float *lower, const float weights[2],
                        uint8_t *dst, size_t length)
{
    const float above = weights[0], below = weights[1];
    size_t done = 0;
    for (; done + FL_VECTOR <= length; done += FL_VECTOR) {
        uint32x4_t levels[4];
        for (size_t i = 0; i < 4; i++)
            levels[i] = fl_round_half_up(vld1q_f32(upper + done + 4 * i) * above +
                                         vld1q_f32(lower + done + 4 * i) * below);
        vst1q_u8(dst + done, fl_narrow_to_bytes(levels));
    }
    fl_blend_rows_c(upper + done, lower + done, weights, dst + done, length - done);
}
