/* Makes a single batch without a daemon, for `feedline check` and `feedline preview`. */
#pragma once

#include "pipeline/engine/job/job.h"

/* The first batch of epoch 0, with the recipe's own seed and batch size. */
fl_slice fl_recipe_first_slice(const fl_recipe *recipe);

/* Makes the default fields of one batch in `memory`, on an engine of its own; blocks. The caller
 * destroys the job, which holds the manifest and the data, also after a failure. */
fl_status fl_dry_run_slice(const fl_pipeline *pipeline, fl_slice slice, fl_buffer *memory,
                           fl_job **job, fl_error *err);

/* The same for other fields. */
fl_status fl_dry_run_fields(const fl_pipeline *pipeline, fl_slice slice, fl_field_set fields,
                            fl_buffer *memory, fl_job **job, fl_error *err);
