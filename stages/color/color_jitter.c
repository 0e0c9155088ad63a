#include "stages/color/adjustment.h"

enum { JITTERS = 4 };

typedef struct {
    fl_adjustment_kind kind;
    fl_range range;
} jitter;

typedef struct {
    fl_reals brightness, contrast, saturation;
    fl_range hue;

    int count; /* of the four, those that can change anything */
    jitter active[JITTERS];
} jitter_opts;

static const fl_option options[] = {
    FL_OPT(jitter_opts, brightness, REALS, .def = "0", .max = FL_MAX_FACTOR, .max_count = 2,
           .help = "the brightness factor: [low, high], or x meaning [max(1 - x, 0), 1 + x]"),
    FL_OPT(jitter_opts, contrast, REALS, .def = "0", .max = FL_MAX_FACTOR, .max_count = 2,
           .help = "the contrast factor, written like brightness"),
    FL_OPT(jitter_opts, saturation, REALS, .def = "0", .max = FL_MAX_FACTOR, .max_count = 2,
           .help = "the saturation factor, written like brightness"),
    FL_OPT(jitter_opts, hue, SWING, .def = "0", .min = -0.5, .max = 0.5,
           .help = "the hue shift, as a fraction of the color wheel"),
    {0},
};

static fl_status add_factor(jitter_opts *o, fl_adjustment_kind kind, const char *name,
                            fl_reals given, fl_error *err)
{
    const double *at = given.at;
    fl_range range =
        given.count == 1 ? (fl_range){fmax(1 - at[0], 0), 1 + at[0]} : (fl_range){at[0], at[1]};
    if (range.low > range.high)
        return fl_fail(err, FL_ERR_VALUE, "%s runs from %g down to %g; put the lower first", name,
                       range.low, range.high);
    if (range.low != 1 || range.high != 1)
        o->active[o->count++] = (jitter){kind, range};
    return FL_OK;
}

static fl_status prepare(void *opts, fl_format *format, fl_arena *arena, fl_error *err)
{
    (void)format, (void)arena;
    jitter_opts *o = opts;
    FL_TRY(add_factor(o, FL_ADJUST_BRIGHTNESS, "brightness", o->brightness, err));
    FL_TRY(add_factor(o, FL_ADJUST_CONTRAST, "contrast", o->contrast, err));
    FL_TRY(add_factor(o, FL_ADJUST_SATURATION, "saturation", o->saturation, err));
    if (o->hue.low != 0 || o->hue.high != 0)
        o->active[o->count++] = (jitter){FL_ADJUST_HUE, o->hue};
    return FL_OK;
}

static fl_status draw(const void *opts, fl_draw *d, fl_error *err)
{
    const jitter_opts *o = opts;
    fl_adjustment shuffled[JITTERS] = {0};
    for (int i = 0; i < o->count; i++) {
        int place = (int)fl_rng_int(&d->rng, 0, i);
        shuffled[i] = shuffled[place];
        shuffled[place] = (fl_adjustment){o->active[i].kind,
                                          .value = fl_rng_uniform(&d->rng, o->active[i].range)};
    }
    return fl_adjust_in_turn(d, shuffled, o->count, err);
}

const fl_stage_def fl_stage_color_jitter = {
    .name = "color_jitter",
    .help = "Change brightness, contrast, saturation and hue by random amounts, in a random order.",
    .role = FL_ROLE_PIXELS,
    .options = options,
    .opts_size = sizeof(jitter_opts),
    .prepare = prepare,
    .draw = draw,
};
