#include "kernels/kernels.h"

#include "kernels/dispatch.h"

static const fl_kernels plain = {
    .filter_bank = fl_filter_bank_c,
    .filter_across = fl_filter_across_c,
    .filter_down = fl_filter_down_c,
    .blend_down = fl_blend_down_c,
    .blend_across = fl_blend_across_c,
    .warp_positions = fl_warp_positions_c,
    .warp_sample = fl_warp_sample_c,
    .grid_sample_f32 = fl_grid_sample_f32_c,
    .mix_values = fl_mix_values_c,
    .pack = fl_pack_c,
    .mirror_row = fl_mirror_row_c,
    .look_up = fl_look_up_c,
    .sum_luma = fl_sum_luma_c,
    .color_row = fl_color_row_c,
    .sharpen_row = fl_sharpen_row_c,
    .blur_row = fl_blur_row_c,
};

#ifdef FL_HAVE_X86
#include <cpuid.h>
#include <stdatomic.h>

#include "kernels/x86/avx2.h"

static const fl_kernels avx2 = {
    .filter_bank = fl_filter_bank_avx2,
    .filter_across = fl_filter_across_avx2,
    .filter_down = fl_filter_down_avx2,
    .blend_down = fl_blend_down_avx2,
    .blend_across = fl_blend_across_avx2,
    .warp_positions = fl_warp_positions_avx2,
    .warp_sample = fl_warp_sample_avx2,
    .grid_sample_f32 = fl_grid_sample_f32_avx2,
    .mix_values = fl_mix_values_avx2,
    .pack = fl_pack_avx2,
    .mirror_row = fl_mirror_row_avx2,
    .look_up = fl_look_up_avx2,
    .sum_luma = fl_sum_luma_avx2,
    .color_row = fl_color_row_avx2,
    .sharpen_row = fl_sharpen_row_avx2,
    .blur_row = fl_blur_row_avx2,
};

unsigned fl_cpu_features(void)
{
    /* Operators ask on every call, and CPUID takes microseconds in a virtual machine. */
    static atomic_int known = -1;
    if (known < 0) {
        unsigned eax, ebx, ecx, edx;
        bool f16c = __get_cpuid(1, &eax, &ebx, &ecx, &edx) && (ecx & bit_F16C);
        known = f16c && __builtin_cpu_supports("avx2") ? FL_CPU_AVX2 : 0;
    }
    return (unsigned)known;
}

const fl_kernels *fl_kernels_for(unsigned features)
{
    return features & FL_CPU_AVX2 ? &avx2 : &plain;
}
#else
unsigned fl_cpu_features(void)
{
    return 0;
}

const fl_kernels *fl_kernels_for(unsigned features)
{
    (void)features;
    return &plain;
}
#endif
