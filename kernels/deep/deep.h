/* The kernels that compute new values from deep pixels: uint16, float32, and uint8 with other than
 * 1 or 3 channels. There is one path for all of them. A row is widened to floats, worked on as a
 * run of values whose channels need no code of their own, and rounded once. formulas/deep.h defines
 * every value, by its place in the whole output, so a window has the bytes of the whole.
 *
 * Each function has the contract of its namesake in kernels/image/, whose `source` function it
 * shares. The kernels there that only move pixels take every format themselves. */
#pragma once

#include "kernels/image/resample.h"
#include "kernels/image/warp.h"

size_t fl_deep_resample_scratch(const fl_resample *resample, fl_rect window, int channels);

void fl_deep_resample_run(const fl_kernels *kernels, const fl_resample *resample,
                          const fl_patch *src, const fl_patch *dst, void *scratch);

size_t fl_deep_warp_scratch(fl_rect window, int channels);

void fl_deep_warp_run(const fl_kernels *kernels, const fl_warp *warp, const fl_patch *src,
                      const fl_patch *dst, void *scratch);
