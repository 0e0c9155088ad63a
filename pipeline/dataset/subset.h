/* Cuts a listing down to one part of a split, and then to `source.limit`. Which samples remain is
 * the same in every release. */
#pragma once

#include "pipeline/dataset/listing.h"

/* Keeps the order. If it leaves samples out, `origins` gets the former index of each that remains,
 * as an int64_t. */
fl_status fl_listing_take_subset(fl_listing *listing, fl_buffer *origins, fl_error *err);
