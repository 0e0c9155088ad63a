#include "stages/color/adjustment.h"

static const fl_option options[] = {{0}};

static fl_status draw(const void *opts, fl_draw *d, fl_error *err)
{
    (void)opts;
    return fl_adjust(d, (fl_adjustment){FL_ADJUST_EQUALIZE}, err);
}

const fl_stage_def fl_stage_equalize = {
    .name = "equalize",
    .help = "Equalize the histogram of each channel.",
    .role = FL_ROLE_PIXELS,
    .options = options,
    .draw = draw,
};
