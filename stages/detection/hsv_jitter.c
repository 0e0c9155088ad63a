#include "stages/color/adjustment.h"

typedef struct {
    fl_range hue, saturation, value;
} hsv_jitter_opts;

static const fl_option options[] = {
    FL_OPT(hsv_jitter_opts, hue, SWING, .def = "0.015", .min = -1, .max = 1,
           .help = "the hue shift, as a fraction of the color wheel; it is rounded down to a "
                   "multiple of 2 degrees"),
    FL_OPT(hsv_jitter_opts, saturation, SWING, .def = "0.7", .min = -1, .max = 1,
           .help = "the saturation is multiplied by 1 plus this"),
    FL_OPT(hsv_jitter_opts, value, SWING, .def = "0.4", .min = -1, .max = 1,
           .help = "the value (brightness) is multiplied by 1 plus this; a grayscale image gets "
                   "only this change"),
    {0},
};

/* The fixed-point gain that gives every level what truncating `level * gain` gives it. The gains
 * with one such table span at least 1 / (254 * 255), so 16 bits always have one. */
static int fixed_gain(double gain)
{
    int least = 0;
    for (int level = 1; level < FL_LEVELS; level++) {
        int scaled = (int)(level * gain) << FL_GAIN_BITS;
        least = FL_MAX(least, (scaled + level - 1) / level);
    }
    return least;
}

static bool is_zero(fl_range range)
{
    return range.low == 0 && range.high == 0;
}

static fl_status draw(const void *opts, fl_draw *d, fl_error *err)
{
    const hsv_jitter_opts *o = opts;
    double hue = fl_rng_uniform(&d->rng, o->hue);
    double saturation = 1 + fl_rng_uniform(&d->rng, o->saturation);
    double value = 1 + fl_rng_uniform(&d->rng, o->value);
    fl_note(d, "{s:f, s:f, s:f}", "hue", hue, "saturation", saturation, "value", value);
    /* The way through HSV and back would round the colors. */
    if (is_zero(o->hue) && is_zero(o->saturation) && is_zero(o->value))
        return FL_OK;
    if (d->plan->channels == 1)
        return fl_adjust(d, (fl_adjustment){FL_ADJUST_BRIGHTNESS, .value = value}, err);

    int steps = ((int)floor(hue * FL_HUE_STEPS) + FL_HUE_STEPS) % FL_HUE_STEPS;
    fl_color color = {FL_COLOR_HSV, .gains = {steps, fixed_gain(saturation), fixed_gain(value)}};
    fl_op op = {.kind = FL_OP_COLOR, .out = fl_plan_size(d->plan), .color = color};
    return fl_draw_op(d, op, err);
}

const fl_stage_def fl_stage_hsv_jitter = {
    .name = "hsv_jitter",
    .help = "Shift the hue and scale the saturation and the value by random amounts, in OpenCV's "
            "8-bit HSV, as YOLO does.",
    .role = FL_ROLE_PIXELS,
    .options = options,
    .opts_size = sizeof(hsv_jitter_opts),
    .draw = draw,
};
