#include "kernels/image/resample.h"

#include "kernels/image/resample_passes.h"

const char *const fl_resize_mode_names[] = {"nearest", "nearest_exact", "bilinear", "bicubic",
                                            NULL};

fl_status fl_resize_method_check(const fl_resize_method *method, fl_error *err)
{
    if ((unsigned)method->mode > FL_BICUBIC)
        return fl_fail(err, FL_ERR_VALUE, "mode %d is not a resize mode", (int)method->mode);
    if (method->align_mode != 0 && method->align_mode != 1)
        return fl_fail(err, FL_ERR_VALUE, "align_mode is %d; it must be 0 or 1",
                       method->align_mode);
    if (method->mode == FL_NEAREST_EXACT && method->align_corners)
        return fl_fail(err, FL_ERR_VALUE, "align_corners does not go with mode nearest_exact");
    if (!method->antialias)
        return FL_OK;
    if (method->mode != FL_BILINEAR && method->mode != FL_BICUBIC)
        return fl_fail(err, FL_ERR_VALUE, "antialias needs mode bilinear or bicubic, not %s",
                       fl_resize_mode_names[method->mode]);
    if (method->align_corners)
        return fl_fail(err, FL_ERR_VALUE, "antialias does not go with align_corners");
    if (method->align_mode != 0)
        return fl_fail(err, FL_ERR_VALUE, "antialias does not go with align_mode 1");
    return FL_OK;
}

/* The input pixels that output pixels `low` to `high` read. Taps never move backwards. */
static fl_span source_span(const fl_resize_method *method, int in, int out, int low, int high)
{
    if (method->antialias) {
        fl_filter filter = fl_filter_for(method->mode, in, out);
        fl_span first = fl_filter_span(&filter, low), last = fl_filter_span(&filter, high);
        return (fl_span){first.first, last.first + last.count - first.first};
    }
    int first = fl_resize_taps(method, in, out, low).index[0];
    int last = fl_resize_taps(method, in, out, high).index[fl_resize_tap_count(method->mode) - 1];
    return (fl_span){first, last + 1 - first};
}

fl_rect fl_resample_source(const fl_resample *resample, fl_rect window)
{
    int left = fl_resample_column(resample, window.left);
    int right = fl_resample_column(resample, window.left + window.width - 1);
    fl_span rows = source_span(&resample->method, resample->in.height, resample->out.height,
                               window.top, window.top + window.height - 1);
    fl_span columns = source_span(&resample->method, resample->in.width, resample->out.width,
                                  FL_MIN(left, right), FL_MAX(left, right));
    return (fl_rect){rows.first, columns.first, rows.count, columns.count};
}

size_t fl_resample_scratch(const fl_resample *resample, fl_rect window, int channels)
{
    fl_rect source = fl_resample_source(resample, window);
    return resample->method.antialias ? fl_antialias_scratch(resample, source, window, channels)
                                      : fl_interpolate_scratch(source, window, channels);
}

void fl_resample_run(const fl_kernels *kernels, const fl_resample *resample, const fl_patch *src,
                     const fl_patch *dst, void *scratch)
{
    if (fl_rect_is_empty(dst->rect))
        return;
    fl_patch source = fl_patch_view(src, fl_resample_source(resample, dst->rect));
    if (resample->method.antialias)
        fl_antialias_run(kernels, resample, &source, dst, scratch);
    else
        fl_interpolate_run(kernels, resample, &source, dst, scratch);
}
