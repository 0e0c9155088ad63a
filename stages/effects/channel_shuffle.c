#include "stages/stage.h"

static fl_status draw(const void *opts, fl_draw *d, fl_error *err)
{
    (void)opts;
    int first = (int)fl_rng_int(&d->rng, 0, 2);
    int second = (first + (int)fl_rng_int(&d->rng, 1, 2)) % 3, third = 3 - first - second;
    fl_note(d, "{s:[i, i, i]}", "order", first, second, third);
    fl_color color = {FL_COLOR_PERMUTE, .order = {(uint8_t)first, (uint8_t)second, (uint8_t)third}};
    fl_op op = {FL_OP_COLOR, .out = fl_plan_size(d->plan), .color = color};
    return fl_op_accepts(&op, d->plan->dtype, d->plan->channels) ? fl_draw_op(d, op, err) : FL_OK;
}

const fl_stage_def fl_stage_channel_shuffle = {
    .name = "channel_shuffle",
    .help = "Put the three color channels in a random order.",
    .role = FL_ROLE_PIXELS,
    .options = (const fl_option[]){{0}},
    .draw = draw,
};
