#include "stages/stage.h"

#include <string.h>

#include "kernels/formulas/packing.h"

const fl_option fl_chance_options[] = {
    {.name = "p",
     .type = FL_OPTION_REAL,
     .def = "1",
     .max = 1,
     .help = "the probability of applying the stage"},
    {0},
};

bool fl_stage_takes_p(const fl_stage_def *def)
{
    for (const fl_option *option = def->options; option->name; option++)
        if (strcmp(option->name, "p") == 0)
            return false;
    if (def->role >= FL_ROLE_BATCH)
        return false;
    if (def->partners > 0)
        return true;
    return def->draw != NULL ? def->role != FL_ROLE_DECODE && !def->shared_size
                             : def->branching == FL_BRANCH_ONE;
}

bool fl_always_fixed(const void *opts)
{
    (void)opts;
    return true;
}

fl_status fl_draw_op(fl_draw *draw, fl_op op, fl_error *err)
{
    op.stage = draw->stage;
    return fl_plan_add(draw->plan, op, err);
}

fl_status fl_draw_crop(fl_draw *draw, fl_rect box, fl_fill fill, fl_error *err)
{
    fl_note_box(draw, box);
    fl_op op = {.kind = FL_OP_CROP, .out = {box.height, box.width}, .crop = {box.top, box.left}};
    fl_fill_pixel(fill, draw->plan->dtype, draw->plan->channels, op.crop.fill);
    return fl_draw_op(draw, op, err);
}

void fl_note(fl_draw *draw, const char *format, ...)
{
    if (!draw->notes)
        return;
    va_list args;
    va_start(args, format);
    json_object_update_new(draw->notes, json_vpack_ex(NULL, 0, format, args));
    va_end(args);
}

void fl_note_box(fl_draw *draw, fl_rect box)
{
    fl_note(draw, "{s:i, s:i, s:i, s:i}", "top", box.top, "left", box.left, "height", box.height,
            "width", box.width);
}

fl_status fl_check_per_channel(const char *name, int count, const fl_format *format, fl_error *err)
{
    int channels = format->decode->channels;
    if (count != 1 && count != channels)
        return fl_fail(err, FL_ERR_VALUE, "%s has %d values, but images have %d channel%s", name,
                       count, channels, channels == 1 ? "" : "s");
    return FL_OK;
}

fl_status fl_stage_check_pixels(const fl_stage_def *def, const fl_format *format, fl_error *err)
{
    if (def->role != FL_ROLE_PIXELS || def->takes_deep_pixels)
        return FL_OK;
    fl_dtype dtype = format->decode->dtype;
    int channels = format->decode->channels;
    if (fl_pixel_format_of(dtype, channels) != FL_DEEP)
        return FL_OK;
    fl_fail(err, FL_ERR_VALUE,
            "%s takes only uint8 with 1 or 3 channels, and decode gives %s with %d; remove it, or ",
            def->name, fl_dtype_names[dtype], channels);
    if (dtype != FL_UINT8)
        fl_error_append(err,
                        "set decode.dtype to uint8, with a decode.range of the values to keep%s",
                        fl_is_grey_or_rgb(channels) ? "" : ", and ");
    if (!fl_is_grey_or_rgb(channels))
        fl_error_append(err, "choose 1 or 3 bands with decode.channels");
    return FL_ERR_VALUE;
}

fl_status fl_check_pixel_value(const char *name, double value, fl_dtype dtype, fl_error *err)
{
    if (dtype == FL_FLOAT32)
        return fabs(value) > FLT_MAX
                   ? fl_fail(err, FL_ERR_VALUE, "%s is %g, which float32 cannot hold", name, value)
                   : FL_OK;
    if (value >= 0 && value <= fl_full_scale(dtype) && value == trunc(value))
        return FL_OK;
    return fl_fail(err, FL_ERR_VALUE,
                   "%s %.15g must be a whole number from 0 to %g, since the pixels are %s", name,
                   value, fl_full_scale(dtype), fl_dtype_names[dtype]);
}

fl_status fl_fill_prepare(fl_fill *fill, const fl_format *format, fl_error *err)
{
    static const double zero = 0;
    fl_dtype dtype = format->decode->dtype;
    if (fill->is_default && dtype != FL_UINT8)
        *fill = (fl_fill){1, &zero};
    for (int i = 0; i < fill->count; i++)
        FL_TRY(fl_check_pixel_value("fill", fill->at[i], dtype, err));
    return fl_check_per_channel("fill", fill->count, format, err);
}

void fl_fill_pixel(fl_fill fill, fl_dtype dtype, int channels, void *pixel)
{
    for (int c = 0; c < channels; c++)
        fl_pack_store(pixel, dtype, c, fill.count > 0 ? (float)FL_FOR_CHANNEL(fill, c) : 0);
}
