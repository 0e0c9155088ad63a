/* Chooses the rows of a listing that one part of a split, and then `source.limit`, keep. Which they
 * are is the same in every release. */
#pragma once

#include "pipeline/dataset/listing/listing.h"

static inline bool fl_subset_is_given(const fl_source_opts *opts)
{
    return fl_split_is_given(&opts->split) || opts->limit > 0;
}

/* Fills `rows` with an int64_t for each, in ascending order. A subset must be given. */
fl_status fl_subset_choose(const fl_listing *listing, const fl_source_opts *opts, fl_buffer *rows,
                           fl_error *err);
