/* What `feedline check` says about buckets and aspect groups: how many samples each has, and how
 * much of them is cropped or padded. */
#pragma once

#include "pipeline/engine/pipeline.h"

/* Prints nothing if the sampler has neither. It reads no file. */
void fl_bucket_report_print(const fl_pipeline *pipeline);
