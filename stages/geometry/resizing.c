#include "stages/geometry/resizing.h"

const char *const fl_antialias_names[] = {"auto", "true", "false", NULL};

static fl_resize_method method_for(const fl_resizing *o, fl_resize_mode mode)
{
    bool smooth = mode == FL_BICUBIC || (mode == FL_BILINEAR && o->align_mode == 0);
    bool by_default = fl_resize_always_filters(mode) || (smooth && !o->align_corners);
    bool antialias =
        o->antialias == FL_ANTIALIAS_AUTO ? by_default : o->antialias == FL_ANTIALIAS_ON;
    /* align_mode affects only bilinear. Passing it on for the other modes of a list would get them
     * refused. */
    int align_mode = mode == FL_BILINEAR ? o->align_mode : 0;
    return (fl_resize_method){.mode = mode,
                              .align_corners = o->align_corners,
                              .align_mode = align_mode,
                              .antialias = antialias};
}

fl_status fl_resizing_check(const fl_resizing *resizing, fl_error *err)
{
    for (int i = 0; i < resizing->mode.count; i++) {
        fl_resize_method method = method_for(resizing, (fl_resize_mode)resizing->mode.at[i]);
        FL_TRY(fl_resize_method_check(&method, err));
    }
    return FL_OK;
}

fl_status fl_resizing_check_max(int size, int max_size, fl_error *err)
{
    if (max_size > 0 && max_size <= size)
        return fl_fail(err, FL_ERR_VALUE, "max_size %d must exceed the size, %d", max_size, size);
    return FL_OK;
}

bool fl_resizing_is_fixed(const void *opts)
{
    return ((const fl_resizing *)opts)->mode.count == 1;
}

static fl_status add_resample(fl_draw *draw, fl_resize_method method, fl_size out, fl_error *err)
{
    fl_resample resample = {.method = method, .in = fl_plan_size(draw->plan), .out = out};
    return fl_draw_op(draw, (fl_op){.kind = FL_OP_RESAMPLE, .out = out, .resample = resample}, err);
}

/* `pillow: 12` promises the bytes of release 0.1.0, also under decode.downscale. That release chose
 * the order of the passes from the size before downscaling, and decoded an image that goes
 * vertically first at full size. Fixing the order here, with an op for each pass, does both. */
static fl_status add_pillow_12_resample(fl_draw *draw, fl_resize_method method, fl_size out,
                                        fl_error *err)
{
    fl_size in = fl_plan_size(draw->plan);
    bool vertical_first = fl_resample_vertical_first(&(fl_resample){method, in, out});
    method.pillow = 0;
    if (vertical_first)
        FL_TRY(add_resample(draw, method, (fl_size){out.height, in.width}, err));
    return add_resample(draw, method, out, err);
}

fl_status fl_resizing_draw(const fl_resizing *resizing, fl_draw *draw, fl_size out, fl_error *err)
{
    fl_resize_mode mode = (fl_resize_mode)fl_rng_pick(&draw->rng, resizing->mode);
    fl_resize_method method = method_for(resizing, mode);
    method.pillow = draw->pillow;
    fl_note(draw, "{s:s}", "mode", fl_resize_mode_names[mode]);
    if (fl_resize_follows_pillow(&method))
        fl_note(draw, "{s:i}", "pillow", method.pillow);
    return method.pillow == 12 ? add_pillow_12_resample(draw, method, out, err)
                               : add_resample(draw, method, out, err);
}

void fl_note_size(fl_draw *draw, fl_size size)
{
    fl_note(draw, "{s:i, s:i}", "height", size.height, "width", size.width);
}
