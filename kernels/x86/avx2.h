/* The variants that need AVX2 with F16C, FMA and BMI2. Each leaves to plain C what is narrower than
 * a vector, and ends a row by stepping back over pixels that it has already done. */
#pragma once

#include "kernels/dispatch.h"

fl_filter_bank_fn fl_filter_bank_avx2;
fl_filter_across_fn fl_filter_across_avx2;
fl_filter_down_fn fl_filter_down_avx2;
fl_blend_down_fn fl_blend_down_avx2;
fl_blend_across_fn fl_blend_across_avx2;
fl_bilinear_row_fn fl_bilinear_row_avx2;
fl_warp_positions_fn fl_warp_positions_avx2;
fl_warp_sample_fn fl_warp_sample_avx2;
fl_blend_bytes_fn fl_blend_bytes_avx2;
fl_blend_rows_fn fl_blend_rows_avx2;
fl_grid_sample_fn fl_grid_sample_f32_avx2;
fl_mix_values_fn fl_mix_values_avx2;
fl_pack_fn fl_pack_avx2;
fl_store_patches_fn fl_store_patches_avx2;
fl_mirror_row_fn fl_mirror_row_avx2;
fl_look_up_fn fl_look_up_avx2;
fl_sum_luma_fn fl_sum_luma_avx2;
fl_color_row_fn fl_color_row_avx2;
fl_sharpen_row_fn fl_sharpen_row_avx2;
fl_blur_row_fn fl_blur_row_avx2;
fl_jpeg_unstuff_fn fl_jpeg_unstuff_avx2;
fl_jpeg_walk_lanes_fn fl_jpeg_walk_lanes_avx2;
fl_jpeg_decode_row_fn fl_jpeg_decode_row_avx2;
fl_jpeg_reconstruct_fn fl_jpeg_reconstruct_avx2;
fl_noise_row_fn fl_noise_row_avx2;
fl_neighborhood_row_fn fl_neighborhood_row_avx2;
fl_to_lab_fn fl_to_lab_avx2;
fl_from_lab_fn fl_from_lab_avx2;
fl_blend_tiles_fn fl_blend_tiles_avx2;
fl_deep_down_fn fl_deep_down_avx2;
fl_deep_across_fn fl_deep_across_avx2;
fl_deep_round_fn fl_deep_round_avx2;
fl_deep_sample_fn fl_deep_sample_avx2;
fl_pack_fn fl_deep_pack_avx2;

/* The part of fl_color_row_avx2 for HSV gains and the hue. `width` is at least 16. */
void fl_hsv_row_avx2(const fl_color *color, const uint8_t *src, uint8_t *dst, size_t width);
