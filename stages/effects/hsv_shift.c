#include "stages/stage.h"

typedef struct {
    fl_range hue, saturation, value;
} hsv_shift_opts;

static const fl_option options[] = {
    FL_OPT(hsv_shift_opts, hue, SWING, .def = "40", .min = -360, .max = 360,
           .help = "the hue shift in degrees, rounded down to a multiple of 2"),
    FL_OPT(
        hsv_shift_opts, saturation, SWING, .def = "30", .min = -255, .max = 255,
        .help =
            "the amount to add to the saturation, on a scale of 0 to 255; gray pixels stay gray"),
    FL_OPT(hsv_shift_opts, value, SWING, .def = "20", .min = -255, .max = 255,
           .help = "the amount to add to the value (brightness), on a scale of 0 to 255; a "
                   "grayscale image gets only this change"),
    {0},
};

static fl_status draw(const void *opts, fl_draw *d, fl_error *err)
{
    const hsv_shift_opts *o = opts;
    double hue = fl_rng_uniform(&d->rng, o->hue);
    double saturation = fl_rng_uniform(&d->rng, o->saturation);
    double value = fl_rng_uniform(&d->rng, o->value);
    fl_note(d, "{s:f, s:f, s:f}", "hue", hue, "saturation", saturation, "value", value);
    if (hue == 0 && saturation == 0 && value == 0) /* the way through HSV would round the colors */
        return FL_OK;
    fl_op op = {.kind = FL_OP_TONE, .out = fl_plan_size(d->plan)};
    if (d->plan->channels == 1) {
        for (int level = 0; level < FL_LEVELS; level++)
            op.tone.table[level] = (uint8_t)fl_clamp(level + (int)value, 0, UINT8_MAX);
        return fl_draw_op(d, op, err);
    }
    int steps = ((int)floor(hue / 2) + FL_HUE_STEPS) % FL_HUE_STEPS, one = 1 << FL_GAIN_BITS;
    op.kind = FL_OP_COLOR;
    op.color = (fl_color){FL_COLOR_HSV, .gains = {steps, one, one, (int)saturation, (int)value}};
    return fl_draw_op(d, op, err);
}

const fl_stage_def fl_stage_hsv_shift = {
    .name = "hsv_shift",
    .help = "Add random amounts to the hue, the saturation and the value, in OpenCV's 8-bit HSV.",
    .role = FL_ROLE_PIXELS,
    .options = options,
    .opts_size = sizeof(hsv_shift_opts),
    .draw = draw,
};
