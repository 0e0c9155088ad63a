/* The work behind `feedline explain`: which sample is at a position, and what was done to it. */
#pragma once

#include "pipeline/engine/sample.h"

/* Appends to the JSON array `explanations` an object for each of the slice's first `count`
 * positions: the sample really used, after any replacements, and what each stage drew. `count` is
 * at most the slice's. Reads and decodes on the calling thread. Fails where the batch would fail,
 * and keeps the objects of the earlier positions. */
fl_status fl_explain(const fl_pipeline *pipeline, fl_slice slice, int count,
                     fl_worker_context *context, json_t *explanations, fl_error *err);
