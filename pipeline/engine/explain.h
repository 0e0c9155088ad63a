/* What stands at a position, and why. */
#pragma once

#include "pipeline/engine/sample.h"

/* A new JSON object for one position of the slice: the sample really used, after any
 * replacements, and what each stage drew. Reads and decodes on the calling thread, and leaves the
 * plan on the bench. Fails as the batch would. */
fl_status fl_explain(const fl_feed *feed, fl_slice slice, uint64_t position, fl_workbench *bench,
                     json_t **account, fl_error *err);
