#include "stages/color/adjustment.h"

typedef struct {
    fl_range threshold;
} solarize_opts;

static const fl_option options[] = {
    FL_OPT(solarize_opts, threshold, RANGE, .def = "128", .max = 256,
           .help = "the lowest value to invert"),
    {0},
};

static fl_status draw(const void *opts, fl_draw *d, fl_error *err)
{
    const solarize_opts *o = opts;
    double threshold = fl_rng_uniform(&d->rng, o->threshold);
    fl_note(d, "{s:f}", "threshold", threshold);
    return fl_adjust(d, (fl_adjustment){FL_ADJUST_SOLARIZE, .value = threshold}, err);
}

const fl_stage_def fl_stage_solarize = {
    .name = "solarize",
    .help = "Invert all values at or above a threshold.",
    .role = FL_ROLE_PIXELS,
    .options = options,
    .opts_size = sizeof(solarize_opts),
    .draw = draw,
};
