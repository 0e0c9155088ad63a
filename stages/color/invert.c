#include "stages/color/adjustment.h"

static const fl_option options[] = {{0}};

static fl_status draw(const void *opts, fl_draw *d, fl_error *err)
{
    (void)opts;
    return fl_adjust(d, (fl_adjustment){FL_ADJUST_INVERT}, err);
}

const fl_stage_def fl_stage_invert = {
    .name = "invert",
    .help = "Invert the colors, so that each value v becomes 255 - v.",
    .role = FL_ROLE_PIXELS,
    .options = options,
    .draw = draw,
};
