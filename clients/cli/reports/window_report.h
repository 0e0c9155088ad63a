/* What `feedline check` says about a window shuffle: how well it mixes this dataset, and how much
 * of it a rank needs at a time. */
#pragma once

#include "pipeline/engine/pipeline.h"

/* The pipeline's sampler must have a window. It reads a few samples, to estimate their size. */
fl_status fl_window_report_print(const fl_pipeline *pipeline, fl_error *err);
