/* The one place that chooses between the variants of a kernel. */
#include "kernels/kernels.h"

#include "kernels/dispatch.h"

/* A variant of kernel K is named fl_K_VARIANT. x86 has all of a group or none. */
// clang-format off
#define IMAGE_KERNELS(variant) \
    .filter_bank = fl_filter_bank_##variant, \
    .filter_across = fl_filter_across_##variant, \
    .filter_down = fl_filter_down_##variant, \
    .blend_down = fl_blend_down_##variant, \
    .blend_across = fl_blend_across_##variant, \
    .bilinear_row = fl_bilinear_row_##variant, \
    .warp_positions = fl_warp_positions_##variant, \
    .warp_sample = fl_warp_sample_##variant, \
    .blend_bytes = fl_blend_bytes_##variant, \
    .blend_rows = fl_blend_rows_##variant, \
    .grid_sample_f32 = fl_grid_sample_f32_##variant, \
    .mix_values = fl_mix_values_##variant, \
    .pack = fl_pack_##variant, \
    .store_patches = fl_store_patches_##variant, \
    .mirror_row = fl_mirror_row_##variant, \
    .look_up = fl_look_up_##variant, \
    .sum_luma = fl_sum_luma_##variant, \
    .color_row = fl_color_row_##variant, \
    .sharpen_row = fl_sharpen_row_##variant, \
    .blur_row = fl_blur_row_##variant, \
    .noise_row = fl_noise_row_##variant, \
    .neighborhood_row = fl_neighborhood_row_##variant, \
    .to_lab = fl_to_lab_##variant, \
    .from_lab = fl_from_lab_##variant, \
    .blend_tiles = fl_blend_tiles_##variant, \
    .deep_down = fl_deep_down_##variant, \
    .deep_across = fl_deep_across_##variant, \
    .deep_round = fl_deep_round_##variant, \
    .deep_sample = fl_deep_sample_##variant, \
    .deep_pack = fl_deep_pack_##variant, \
    .jpeg_unstuff = fl_jpeg_unstuff_##variant, \
    .jpeg_walk_lanes = fl_jpeg_walk_lanes_##variant

#define JPEG_KERNELS(variant) \
    .jpeg_decode_row = fl_jpeg_decode_row_##variant, \
    .jpeg_reconstruct = fl_jpeg_reconstruct_##variant
// clang-format on

static const fl_kernels plain = {"c", IMAGE_KERNELS(c), JPEG_KERNELS(c)};

#ifdef FL_HAVE_X86
#include "kernels/x86/avx2.h"
#include "kernels/x86/avx512.h"

static const fl_kernels avx2 = {"avx2", IMAGE_KERNELS(avx2), JPEG_KERNELS(avx2),
                                .jpeg_reconstruct_is_fast = true};
static const fl_kernels avx512 = {"avx512", IMAGE_KERNELS(avx2), JPEG_KERNELS(avx512),
                                  .jpeg_decodes_strips = true, .jpeg_reconstruct_is_fast = true};
#endif

#ifdef FL_HAVE_ARM
#include "kernels/arm/neon.h"

/* Plain C, except where NEON has a variant. */
#pragma GCC diagnostic ignored "-Woverride-init"
static const fl_kernels neon = {
    "neon",
    IMAGE_KERNELS(c),
    JPEG_KERNELS(c),
    .filter_across = fl_filter_across_neon,
    .filter_down = fl_filter_down_neon,
    .blend_across = fl_blend_across_neon,
    .bilinear_row = fl_bilinear_row_neon,
    .warp_sample = fl_warp_sample_neon,
    .blend_bytes = fl_blend_bytes_neon,
    .blend_rows = fl_blend_rows_neon,
    .mix_values = fl_mix_values_neon,
    .pack = fl_pack_neon,
    .mirror_row = fl_mirror_row_neon,
    .look_up = fl_look_up_neon,
    .sum_luma = fl_sum_luma_neon,
    .color_row = fl_color_row_neon,
    .blur_row = fl_blur_row_neon,
    .jpeg_reconstruct = fl_jpeg_reconstruct_neon,
    .jpeg_reconstruct_is_fast = true,
};
#endif

const fl_kernels *fl_kernels_for(unsigned features)
{
    /* From the fastest down. The last needs nothing, so the search always ends. */
    static const struct {
        unsigned needs;
        const fl_kernels *kernels;
    } levels[] = {
#ifdef FL_HAVE_X86
        {FL_CPU_AVX2 | FL_CPU_AVX512, &avx512},
        {FL_CPU_AVX2, &avx2},
#endif
#ifdef FL_HAVE_ARM
        {FL_CPU_NEON, &neon},
#endif
        {0, &plain},
    };
    size_t level = 0;
    while (levels[level].needs & ~features)
        level++;
    return levels[level].kernels;
}

const char *fl_kernels_name(const fl_kernels *kernels)
{
    return kernels->name;
}
