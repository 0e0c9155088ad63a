/* Resizes an image, computing only a window of the result. */
#pragma once

#include "kernels/base/image.h"
#include "kernels/formulas/resizing.h"
#include "kernels/kernels.h"

/* Indexed by mode, ending in NULL. */
extern const char *const fl_resize_mode_names[];

typedef struct {
    fl_resize_method method;
    fl_size in, out;
    bool mirror; /* flips the result left to right */
} fl_resample;

/* The output column, before mirroring, that lands in column `x`. */
FL_FORMULA int fl_resample_column(const fl_resample *resample, int x)
{
    return resample->mirror ? resample->out.width - 1 - x : x;
}

FL_FORMULA bool fl_resample_grows(const fl_resample *resample)
{
    return resample->out.height > resample->in.height || resample->out.width > resample->in.width;
}

FL_FORMULA fl_filter fl_resample_across(const fl_resample *resample)
{
    return fl_filter_for(resample->method.mode, resample->in.width, resample->out.width,
                         fl_resample_grows(resample));
}

FL_FORMULA fl_filter fl_resample_down(const fl_resample *resample)
{
    return fl_filter_for(resample->method.mode, resample->in.height, resample->out.height,
                         fl_resample_grows(resample));
}

/* Whether the result is Pillow's, and so depends on its version. */
FL_FORMULA bool fl_resize_follows_pillow(const fl_resize_method *method)
{
    return method->antialias && method->mode != FL_AREA;
}

/* Whether the antialiasing filter runs its vertical pass before its horizontal one. Each pass
 * rounds to bytes, so the order shows in the result. Like Pillow, this looks at the sizes of the
 * whole input and output, whatever window is computed. */
FL_FORMULA bool fl_resample_vertical_first(const fl_resample *resample)
{
    fl_size in = resample->in, out = resample->out;
    if (!fl_resize_follows_pillow(&resample->method) || out.height >= in.height)
        return false;
    if (resample->method.pillow == 13)
        return in.height - out.height > 2 * ((int64_t)in.width - out.width);
    return resample->method.pillow == 12 && in.height > 100 * (int64_t)in.width;
}

/* Refuses attributes that do not go together. */
fl_status fl_resize_method_check(const fl_resize_method *method, fl_error *err);

/* The part of the input that `window` of the output reads. */
fl_rect fl_resample_source(const fl_resample *resample, fl_rect window);

size_t fl_resample_scratch(const fl_resample *resample, fl_rect window, int channels);

/* Fills `dst`. `src` holds at least the source of its rectangle, and needs no FL_ROW_SLACK;
 * `scratch` is aligned to 64. */
void fl_resample_run(const fl_kernels *kernels, const fl_resample *resample, const fl_patch *src,
                     const fl_patch *dst, void *scratch);

/* The same for whole images of bytes that follow one another in memory, which share their taps.
 * `src` and `dst` are the first. */
void fl_resample_planes(const fl_kernels *kernels, const fl_resample *resample, const fl_patch *src,
                        const fl_patch *dst, int64_t planes, void *scratch);
