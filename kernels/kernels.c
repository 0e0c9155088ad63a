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
    .pack = fl_pack_c,
    .mirror_row = fl_mirror_row_c,
};

unsigned fl_cpu_features(void)
{
    return 0;
}

const fl_kernels *fl_kernels_for(unsigned features)
{
    (void)features;
    return &plain;
}
