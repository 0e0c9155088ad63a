/* `feedline check --files`. */
#pragma once

#include "pipeline/engine/pipeline.h"

/* Decodes every file, and prints the bad ones, the classes and the sizes. Fails with
 * FL_ERR_BAD_SAMPLE if a sample is bad or the listing lost one to a fault. */
fl_status fl_check_files(const fl_pipeline *pipeline, fl_error *err);
