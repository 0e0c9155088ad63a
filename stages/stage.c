#include "stages/stage.h"

#include <string.h>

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

fl_status fl_draw_crop(fl_draw *draw, fl_rect box, fl_ints fill, fl_error *err)
{
    fl_note_box(draw, box);
    fl_op op = {.kind = FL_OP_CROP, .out = {box.height, box.width}, .crop = {box.top, box.left}};
    fl_fill_color(fill, op.crop.fill);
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
        return fl_fail(err, FL_ERR_VALUE, "%s has %d values, but pictures have %d channel%s", name,
                       count, channels, channels == 1 ? "" : "s");
    return FL_OK;
}

void fl_fill_color(fl_ints fill, uint8_t color[FL_COLOR_CHANNELS])
{
    for (int channel = 0; channel < FL_COLOR_CHANNELS; channel++)
        color[channel] = fill.count > 0 ? (uint8_t)FL_FOR_CHANNEL(fill, channel) : 0;
}
