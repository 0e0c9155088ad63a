/* Draws a row's objects over its image, at the sheet's resolution, so that they stay sharp. */
#pragma once

#include "clients/cli/preview/rows.h"
#include "clients/cli/preview/sheet.h"

/* `place` is where the row's main image lies on the sheet. */
fl_status fl_overlay_objects(fl_sheet *sheet, fl_rect place, fl_shown_row row, fl_error *err);
