#include "stages/color/adjustment.h"

typedef struct {
    fl_range factor;
} sharpness_opts;

static const fl_option options[] = {
    FL_OPT(sharpness_opts, factor, RANGE, .required = true, .max = FL_MAX_FACTOR,
           .help = "0 softens the image, 1 leaves it unchanged and 2 sharpens it"),
    {0},
};

static fl_status draw(const void *opts, fl_draw *d, fl_error *err)
{
    const sharpness_opts *o = opts;
    double factor = fl_rng_uniform(&d->rng, o->factor);
    fl_note(d, "{s:f}", "factor", factor);
    return fl_adjust(d, (fl_adjustment){FL_ADJUST_SHARPNESS, .value = factor}, err);
}

const fl_stage_def fl_stage_sharpness = {
    .name = "sharpness",
    .help = "Sharpen or soften the image.",
    .role = FL_ROLE_PIXELS,
    .options = options,
    .opts_size = sizeof(sharpness_opts),
    .draw = draw,
};
