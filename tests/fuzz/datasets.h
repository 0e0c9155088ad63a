/* For the targets that list a dataset. */
#pragma once

#include "fuzzing.h"
#include "pipeline/dataset/dataset.h"

/* NULL if the source is refused. Otherwise every sample has a path and a usable label. */
fl_dataset *open_checked(const fl_source_opts *opts);

/* Both are NULL, or they have the same samples and labels. */
void require_same_dataset(const fl_dataset *a, const fl_dataset *b);
