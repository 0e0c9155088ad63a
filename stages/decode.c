#include "stages/stage.h"

static fl_status prepare(void *opts, fl_format *format, fl_arena *arena, fl_error *err)
{
    (void)arena;
    const fl_decode_opts *o = format->decode = opts;
    if (o->channels != 1 && o->channels != 3)
        return fl_fail(err, FL_ERR_VALUE, "channels is %d, but must be 1 or 3", o->channels);
    return FL_OK;
}

static fl_status draw(const void *opts, fl_draw *d, fl_error *err)
{
    (void)opts, (void)err;
    fl_note(d, "{s:i, s:i}", "height", d->plan->source.height, "width", d->plan->source.width);
    return FL_OK;
}

const fl_stage_def fl_stage_decode = {
    .name = "decode",
    .help = "Decode each file: only the rectangle that later stages need, with the pixels of a "
            "whole decode.",
    .role = FL_ROLE_DECODE,
    .options = fl_decode_options,
    .opts_size = sizeof(fl_decode_opts),
    .prepare = prepare,
    .draw = draw,
};
