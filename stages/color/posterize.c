#include "stages/color/adjustment.h"

typedef struct {
    int bits;
} posterize_opts;

static const fl_option options[] = {
    FL_OPT(posterize_opts, bits, INT, .required = true, .max = 8,
           .help = "the number of bits to keep"),
    {0},
};

static fl_status draw(const void *opts, fl_draw *d, fl_error *err)
{
    const posterize_opts *o = opts;
    fl_note(d, "{s:i}", "bits", o->bits);
    return fl_adjust(d, (fl_adjustment){FL_ADJUST_POSTERIZE, .value = o->bits}, err);
}

const fl_stage_def fl_stage_posterize = {
    .name = "posterize",
    .help = "Keep only the highest bits of each value.",
    .role = FL_ROLE_PIXELS,
    .options = options,
    .opts_size = sizeof(posterize_opts),
    .draw = draw,
};
