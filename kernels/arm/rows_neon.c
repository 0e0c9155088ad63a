/* The kernels that take a row of pixels to a row of the same size: colors, tables, blur and flip.
 */
#include "kernels/arm/neon.h"

/* With the kind fixed, the compiler vectorises the formula over the planes of a block. */
FL_SPECIALIZED void change_colors(fl_color color, fl_color_kind kind, const uint8_t *restrict src,
                                  uint8_t *restrict dst, size_t width)
{
    FL_FOR_BLOCKS (x, width, FL_VECTOR) {
        uint8x16x3_t pixels = vld3q_u8(src + 3 * x);
        uint8_t planes[3][FL_VECTOR];
        for (int c = 0; c < 3; c++)
            vst1q_u8(planes[c], pixels.val[c]);
#pragma GCC unroll 1
        for (int i = 0; i < FL_VECTOR; i++) {
            fl_rgb result =
                fl_color_apply(&color, kind, (fl_rgb){planes[0][i], planes[1][i], planes[2][i]});
            planes[0][i] = (uint8_t)result.r;
            planes[1][i] = (uint8_t)result.g;
            planes[2][i] = (uint8_t)result.b;
        }
        fl_store_rgb(dst + 3 * x, vld1q_u8(planes[0]), vld1q_u8(planes[1]), vld1q_u8(planes[2]));
    }
}

void fl_color_row_neon(const fl_color *color, const uint8_t *src, uint8_t *dst, size_t width)
{
    if (width < FL_VECTOR) {
        fl_color_row_c(color, src, dst, width);
        return;
    }
    switch (color->kind) {
    case FL_COLOR_SATURATE:
        change_colors(*color, FL_COLOR_SATURATE, src, dst, width);
        break;
    case FL_COLOR_TURN_HUE:
        change_colors(*color, FL_COLOR_TURN_HUE, src, dst, width);
        break;
    case FL_COLOR_HSV:
        fl_hsv_gains_row_neon(color->gains, src, dst, width);
        break;
    case FL_COLOR_SHIFT:
        change_colors(*color, FL_COLOR_SHIFT, src, dst, width);
        break;
    case FL_COLOR_PERMUTE:
        change_colors(*color, FL_COLOR_PERMUTE, src, dst, width);
        break;
    default:
        fl_color_row_c(color, src, dst, width);
    }
}

/* With the count of channels fixed, the compiler vectorises this loop. */
uint64_t fl_sum_luma_neon(const uint8_t *src, size_t width, int channels)
{
    if (!fl_is_rgb(channels))
        return fl_sum_luma_c(src, width, channels);
    uint64_t sum = 0;
    for (size_t x = 0; x < width; x++)
        sum += fl_luma(fl_rgb_at(src + 3 * x));
    return sum;
}

/* A look-up takes a quarter of the table, and leaves alone the lanes whose index is beyond it. */
void fl_look_up_neon(const uint8_t *table, const uint8_t *src, uint8_t *dst, size_t length)
{
    enum { QUARTER = 4 * FL_VECTOR };
    uint8x16x4_t quarters[4];
    for (ptrdiff_t q = 0; q < 4; q++)
        quarters[q] = vld1q_u8_x4(table + q * QUARTER);
    for (; length >= FL_VECTOR; length -= FL_VECTOR, src += FL_VECTOR, dst += FL_VECTOR) {
        uint8x16_t index = vld1q_u8(src), found = vqtbl4q_u8(quarters[0], index);
        for (int q = 1; q < 4; q++)
            found = vqtbx4q_u8(found, quarters[q], index -= QUARTER);
        vst1q_u8(dst, found);
    }
    fl_look_up_c(table, src, dst, length);
}

void fl_blur_row_neon(const fl_blur *blur, const uint8_t *const *taps, uint8_t *dst, size_t length)
{
    if (length < FL_VECTOR) {
        fl_blur_row_c(blur, taps, dst, length);
        return;
    }
    FL_FOR_BLOCKS (i, length, FL_VECTOR) {
        uint32x4_t sums[4];
        for (int j = 0; j < 4; j++)
            sums[j] = fl_pick_bytes(vld1q_u8(taps[0] + i), 4 * j, 1) * blur->weights[0];
        for (int k = 1; k <= blur->radius; k++) {
            uint8x16_t before = vld1q_u8(taps[-k] + i), after = vld1q_u8(taps[k] + i);
            uint16x8_t pairs[2] = {vaddl_u8(vget_low_u8(before), vget_low_u8(after)),
                                   vaddl_high_u8(before, after)};
            for (ptrdiff_t half = 0; half < 2; half++) {
                sums[2 * half] += vmovl_u16(vget_low_u16(pairs[half])) * blur->weights[k];
                sums[2 * half + 1] += vmovl_high_u16(pairs[half]) * blur->weights[k];
            }
        }
        /* The lower halves of the sums cannot change how they round. */
        uint16x8_t low = vuzp2q_u16((uint16x8_t)sums[0], (uint16x8_t)sums[1]);
        uint16x8_t high = vuzp2q_u16((uint16x8_t)sums[2], (uint16x8_t)sums[3]);
        vst1q_u8(dst + i,
                 vrshrn_high_n_u16(vrshrn_n_u16(low, FL_BLUR_BITS - 16), high, FL_BLUR_BITS - 16));
    }
}

static inline uint8x16_t reversed(uint8x16_t bytes)
{
    return vqtbl1q_u8(bytes, (uint8x16_t){15, 14, 13, 12, 11, 10, 9, 8, 7, 6, 5, 4, 3, 2, 1, 0});
}

/* The compiler vectorises grey. */
void fl_mirror_row_neon(const uint8_t *src, uint8_t *dst, int width, int channels)
{
    if (width < FL_VECTOR || !fl_is_rgb(channels)) {
        fl_mirror_row_c(src, dst, width, channels);
        return;
    }
    FL_FOR_BLOCKS (x, width, FL_VECTOR) {
        uint8x16x3_t pixels = vld3q_u8(src + 3 * (width - FL_VECTOR - x));
        fl_store_rgb(dst + 3 * x, reversed(pixels.val[0]), reversed(pixels.val[1]),
                     reversed(pixels.val[2]));
    }
}
