/* The two ways to resample, between which resample.c chooses. */
#pragma once

#include "kernels/image/resample.h"

/* The output column, before mirroring, that lands in column `x`. */
FL_FORMULA int fl_resample_column(const fl_resample *resample, int x)
{
    return resample->mirror ? resample->out.width - 1 - x : x;
}

size_t fl_antialias_scratch(const fl_resample *resample, fl_rect source, fl_rect window,
                            int channels);
size_t fl_interpolate_scratch(fl_rect source, fl_rect window, int channels);

/* `src` holds exactly the source of `dst`. */
void fl_antialias_run(const fl_kernels *kernels, const fl_resample *resample, const fl_patch *src,
                      const fl_patch *dst, void *scratch);
void fl_interpolate_run(const fl_kernels *kernels, const fl_resample *resample, const fl_patch *src,
                        const fl_patch *dst, void *scratch);
