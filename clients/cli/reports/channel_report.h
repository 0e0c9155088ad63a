/* What `check --files` says of the main image's channels. */
#pragma once

#include "pipeline/inspect/dataset_check.h"

/* A table of each channel's values, and then the `normalize` stage that would standardize them. */
void fl_channel_report_print(const fl_decode_opts *opts, const fl_dataset_check *result);
