/* Looks at a few images when a pipeline opens, to catch a wrong or missing `channels`, `dtype` or
 * `range` before training. */
#pragma once

#include "pipeline/engine/pipeline.h"

/* Checks the main image and each declared one. Warns of images that
 * become almost black and of files that differ in depth. Gives FL_ERR_VALUE if none can be given as
 * the options ask. Any other fault of a file is left to the batch that needs it. */
fl_status fl_images_check_at_start(const fl_pipeline *pipeline, fl_error *err);
