/* The part of warp.c for a warp that only scales and shifts. Nothing else includes this. */
#pragma once

#include "kernels/image/warp.h"

/* Whether the two functions below can take the warp. */
bool fl_warp_is_separable(const fl_warp *warp);

/* As fl_warp_scratch and fl_warp_run, with the same bytes. */
size_t fl_separable_warp_scratch(fl_rect window, int channels);
void fl_separable_warp_run(const fl_kernels *kernels, const fl_warp *warp, const fl_patch *src,
                           const fl_patch *dst, void *scratch);
