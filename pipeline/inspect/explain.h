/* What stands at a position, and why. */
#pragma once

#include "pipeline/engine/sample.h"

/* Appends to the JSON array `accounts` an object for each of the slice's first `count` positions:
 * the sample really used, after any replacements, and what each stage drew. Reads and decodes on
 * the calling thread. Fails as the batch would, keeping the accounts before the failure. */
fl_status fl_explain(const fl_pipeline *pipeline, fl_slice slice, int count,
                     fl_worker_context *context, json_t *explanations, fl_error *err);
