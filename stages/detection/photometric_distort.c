#include "stages/color/adjustment.h"

typedef struct {
    double p;
    fl_range brightness, contrast, saturation, hue;
    bool permute;
} photometric_opts;

static const fl_option options[] = {
    FL_OPT(photometric_opts, p, REAL, .def = "0.5", .max = 1,
           .help = "the probability of each of the five changes, which are independent"),
    FL_OPT(photometric_opts, brightness, RANGE, .def = "[0.875, 1.125]", .max = FL_MAX_FACTOR,
           .help = "the brightness factor"),
    FL_OPT(photometric_opts, contrast, RANGE, .def = "[0.5, 1.5]", .max = FL_MAX_FACTOR,
           .help = "the contrast factor; it is applied either after the brightness or after the "
                   "hue, with equal probability"),
    FL_OPT(photometric_opts, saturation, RANGE, .def = "[0.5, 1.5]", .max = FL_MAX_FACTOR,
           .help = "the saturation factor"),
    FL_OPT(photometric_opts, hue, SWING, .def = "0.05", .min = -0.5, .max = 0.5,
           .help = "the hue shift, as a fraction of the color wheel"),
    FL_OPT(photometric_opts, permute, BOOL, .def = "true",
           .help = "if false, the channels are never shuffled"),
    {0},
};

/* `brightness: 0.2` means 0.8 to 1.2 to color_jitter. Here it would be a fixed factor of 0.2, which
 * nobody wants of a distortion. */
static fl_status check_factor(const char *name, fl_range range, fl_error *err)
{
    if (range.low == range.high && range.low != 1)
        return fl_fail(err, FL_ERR_VALUE,
                       "%s is a range of factors, such as [0.5, 1.5], or 1 for no change; not %g",
                       name, range.low);
    return FL_OK;
}

static fl_status prepare(void *opts, fl_format *format, fl_arena *arena, fl_error *err)
{
    (void)format, (void)arena;
    const photometric_opts *o = opts;
    FL_TRY(check_factor("brightness", o->brightness, err));
    FL_TRY(check_factor("contrast", o->contrast, err));
    return check_factor("saturation", o->saturation, err);
}

static fl_status draw_adjustments(const photometric_opts *o, fl_draw *d, fl_error *err)
{
    bool contrast_is_early = fl_rng_chance(&d->rng, 0.5);
    const struct {
        fl_adjustment_kind kind;
        bool is_possible;
        fl_range range;
    } steps[] = {
        {FL_ADJUST_BRIGHTNESS, true, o->brightness},
        {FL_ADJUST_CONTRAST, contrast_is_early, o->contrast},
        {FL_ADJUST_SATURATION, true, o->saturation},
        /* Even a turn of 0 would round the colors. */
        {FL_ADJUST_HUE, o->hue.low != 0 || o->hue.high != 0, o->hue},
        {FL_ADJUST_CONTRAST, !contrast_is_early, o->contrast},
    };
    fl_adjustment chosen[FL_COUNT(steps)];
    int count = 0;
    for (size_t i = 0; i < FL_COUNT(steps); i++) {
        double value = fl_rng_uniform(&d->rng, steps[i].range);
        if (fl_rng_chance(&d->rng, o->p) && steps[i].is_possible)
            chosen[count++] = (fl_adjustment){steps[i].kind, .value = value};
    }
    return fl_adjust_in_turn(d, chosen, count, err);
}

static fl_status draw_permutation(fl_draw *d, fl_error *err)
{
    fl_op op = {.kind = FL_OP_COLOR, .out = fl_plan_size(d->plan), .color = {FL_COLOR_PERMUTE}};
    uint8_t *order = op.color.order;
    for (int i = 0; i < 3; i++) {
        int place = (int)fl_rng_int(&d->rng, 0, i);
        order[i] = order[place];
        order[place] = (uint8_t)i;
    }
    fl_note(d, "{s:[i, i, i]}", "channels", order[0], order[1], order[2]);
    return order[0] == 0 && order[1] == 1 ? FL_OK : fl_draw_op(d, op, err);
}

static fl_status draw(const void *opts, fl_draw *d, fl_error *err)
{
    const photometric_opts *o = opts;
    FL_TRY(draw_adjustments(o, d, err));
    bool permutes = o->permute && d->plan->channels == 3 && fl_rng_chance(&d->rng, o->p);
    return permutes ? draw_permutation(d, err) : FL_OK;
}

const fl_stage_def fl_stage_photometric_distort = {
    .name = "photometric_distort",
    .help =
        "Randomly change the brightness, contrast, saturation, hue and channel order, as SSD does.",
    .role = FL_ROLE_PIXELS,
    .options = options,
    .opts_size = sizeof(photometric_opts),
    .prepare = prepare,
    .draw = draw,
};
