#include "stages/stage.h"

typedef struct {
    fl_range red, green, blue;
} rgb_shift_opts;

static const fl_option options[] = {
    FL_OPT(rgb_shift_opts, red, SWING, .def = "20", .min = -255, .max = 255,
           .help = "the amount to add to red, on a scale of 0 to 255, rounded toward 0"),
    FL_OPT(rgb_shift_opts, green, SWING, .def = "20", .min = -255, .max = 255,
           .help = "the amount to add to green, on the same scale"),
    FL_OPT(rgb_shift_opts, blue, SWING, .def = "20", .min = -255, .max = 255,
           .help = "the amount to add to blue, on the same scale"),
    {0},
};

static fl_status draw(const void *opts, fl_draw *d, fl_error *err)
{
    const rgb_shift_opts *o = opts;
    fl_rgb shift = {.r = (int)fl_rng_uniform(&d->rng, o->red)};
    shift.g = (int)fl_rng_uniform(&d->rng, o->green);
    shift.b = (int)fl_rng_uniform(&d->rng, o->blue);
    fl_note(d, "{s:[i, i, i]}", "shift", shift.r, shift.g, shift.b);
    fl_op op = {FL_OP_COLOR, .out = fl_plan_size(d->plan),
                .color = {FL_COLOR_SHIFT, .shift = shift}};
    return fl_op_accepts(&op, d->plan->dtype, d->plan->channels) ? fl_draw_op(d, op, err) : FL_OK;
}

const fl_stage_def fl_stage_rgb_shift = {
    .name = "rgb_shift",
    .help = "Add a random amount to each channel. A grayscale image is left unchanged.",
    .role = FL_ROLE_PIXELS,
    .options = options,
    .opts_size = sizeof(rgb_shift_opts),
    .draw = draw,
};
