#include "stages/stage.h"

static fl_status prepare(void *opts, fl_format *format, fl_arena *arena, fl_error *err)
{
    (void)arena;
    fl_decode_opts *o = opts;
    o->channels = o->bands.count;
    format->decode = o;
    return fl_decode_opts_check(o, err);
}

static fl_status draw(const void *opts, fl_draw *d, fl_error *err)
{
    (void)opts, (void)err;
    fl_note(d, "{s:i, s:i}", "height", d->plan->source.height, "width", d->plan->source.width);
    return FL_OK;
}

const fl_stage_def fl_stage_decode = {
    .name = "decode",
    .help = "Decode the image file. Only the region that later stages need is decoded, which gives "
            "the same pixels as decoding all of it.",
    .role = FL_ROLE_DECODE,
    .options = fl_decode_options,
    .opts_size = sizeof(fl_decode_opts),
    .prepare = prepare,
    .draw = draw,
};
