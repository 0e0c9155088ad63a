/* Notices a batch size and world size with which hosts share the streams of a window shuffle. The
 * batches are right all the same, and a run must be able to resume on any world size, so this is a
 * warning and not a refusal. */
#pragma once

#include "clients/c/launcher/ranks.h"
#include "pipeline/protocol/message.h"

/* Writes the warning, cut to fit, and returns whether there is one. */
bool fl_overlap_describe(const fl_recipe_info *recipe, int64_t batch_size, fl_rank rank, char *text,
                         size_t text_size);
