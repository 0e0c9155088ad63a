/* The variants for aarch64. They need only the NEON of Armv8.0. Each leaves to plain C what is
 * narrower than a vector.
 *
 * Every aarch64 processor has NEON, so the compiler already vectorises the simpler loops of plain C
 * with it. A kernel has a variant here only where that takes fewer instructions, as
 * tests/bench/instructions.py counts them. Huffman decoding has none, because NEON has no gather.
 *
 * A fused multiply-add rounds once where plain C rounds twice. So float arithmetic is written with
 * C's operators, which the build forbids the compiler to fuse. */
#pragma once

#include <arm_neon.h>

#include "kernels/dispatch.h"

fl_filter_across_fn fl_filter_across_neon;
fl_filter_down_fn fl_filter_down_neon;
fl_blend_across_fn fl_blend_across_neon;
fl_bilinear_row_fn fl_bilinear_row_neon;
fl_warp_sample_fn fl_warp_sample_neon;
fl_blend_bytes_fn fl_blend_bytes_neon;
fl_blend_rows_fn fl_blend_rows_neon;
fl_mix_values_fn fl_mix_values_neon;
fl_pack_fn fl_pack_neon;
fl_mirror_row_fn fl_mirror_row_neon;
fl_look_up_fn fl_look_up_neon;
fl_sum_luma_fn fl_sum_luma_neon;
fl_color_row_fn fl_color_row_neon;
fl_blur_row_fn fl_blur_row_neon;
fl_jpeg_reconstruct_fn fl_jpeg_reconstruct_neon;

/* The part of fl_color_row_neon for HSV gains. `width` is at least FL_VECTOR. */
void fl_hsv_gains_row_neon(fl_hsv_gains gains, const uint8_t *src, uint8_t *dst, size_t width);

/* The bytes of a vector. */
enum { FL_VECTOR = 16 };

/* Four of the bytes as integers: those from `first` on, `step` apart. A look-up gives zero for an
 * index that is out of range, so this is one instruction where widening twice would be two. */
FL_SPECIALIZED uint32x4_t fl_pick_bytes(uint8x16_t bytes, uint32_t first, uint32_t step)
{
    uint32x4_t picks = ((uint32x4_t){0, 1, 2, 3} * step + first) | ~(uint32_t)UINT8_MAX;
    return (uint32x4_t)vqtbl1q_u8(bytes, (uint8x16_t)picks);
}

/* fl_round_to_uint8, but for the upper limit. Converting to unsigned saturates at zero. */
static inline uint32x4_t fl_round_half_up(float32x4_t values)
{
    return vcvtq_u32_f32(values + 0.5f);
}

/* Saturates sixteen integers. */
static inline uint8x16_t fl_narrow_to_bytes(const uint32x4_t values[4])
{
    uint16x8_t low = vqmovn_high_u32(vqmovn_u32(values[0]), values[1]);
    uint16x8_t high = vqmovn_high_u32(vqmovn_u32(values[2]), values[3]);
    return vqmovn_high_u16(vqmovn_u16(low), high);
}

/* Writes sixteen pixels from their planes. */
static inline void fl_store_rgb(uint8_t *dst, uint8x16_t r, uint8x16_t g, uint8x16_t b)
{
    uint8x16x3_t planes = {{r, g, b}};
    vst3q_u8(dst, planes);
}

/* Writes four pixels, each of which starts a lane of 32 bits. */
FL_SPECIALIZED void fl_store_four_pixels(uint8_t *dst, uint8x16_t pixels, int channels)
{
    const uint8x16_t rgb = {0, 1, 2, 4, 5, 6, 8, 9, 10, 12, 13, 14}, grey = {0, 4, 8, 12};
    uint32x4_t packed = (uint32x4_t)vqtbl1q_u8(pixels, channels == 3 ? rgb : grey);
    uint32_t last = channels == 3 ? packed[2] : packed[0];
    if (channels == 3)
        vst1_u8(dst, vget_low_u8((uint8x16_t)packed));
    memcpy(dst + 4 * channels - sizeof last, &last, sizeof last);
}
