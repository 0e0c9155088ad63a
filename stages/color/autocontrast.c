#include "stages/color/adjustment.h"

static const fl_option options[] = {{0}};

static fl_status draw(const void *opts, fl_draw *d, fl_error *err)
{
    (void)opts;
    return fl_adjust(d, (fl_adjustment){FL_ADJUST_AUTOCONTRAST}, err);
}

const fl_stage_def fl_stage_autocontrast = {
    .name = "autocontrast",
    .help = "Stretch the values of each channel to the full range of 0 to 255.",
    .role = FL_ROLE_PIXELS,
    .options = options,
    .draw = draw,
};
