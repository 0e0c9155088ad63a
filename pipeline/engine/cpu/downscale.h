/* `decode.downscale`: decodes a JPEG smaller when its plans would only shrink it anyway. */
#pragma once

#include "stages/stage.h"

/* Takes the file just probed and its plans as they were drawn, before fusing and narrowing, so that
 * the choice depends on the address alone. `notes` is NULL, or what the stages drew. */
void fl_downscale(fl_decoder *decoder, fl_plan *plans, int count, json_t *notes);
