/* Where a sample's segmentation mask lies: in a folder beside the images, or where a list's column
 * or a shard's member says. */
#pragma once

#include <limits.h>

#include "pipeline/dataset/listing.h"

/* Names the mask of the sample just added. `extent` is NULL unless it lies in a shard. */
fl_status fl_listing_add_mask(fl_listing *listing, const char *name, const fl_extent *extent,
                              fl_error *err);

static inline bool fl_listing_has_masks(const fl_listing *listing)
{
    return listing->opts->masks || listing->names_masks;
}

/* The name that was added for it, or "" if the folder's rule names it. */
const char *fl_listing_mask_name(const fl_listing *listing, size_t index);

/* NULL if the mask is a file of its own. */
const fl_extent *fl_listing_mask_extent(const fl_listing *listing, size_t index);

/* The mask's file, or its shard and member, cut to fit. Returns `out`. */
char *fl_listing_mask_path(const fl_listing *listing, size_t index, char *out, size_t out_size);

/* After listing: refuses mask options that the source cannot follow. */
fl_status fl_listing_check_masks(const fl_listing *listing, fl_error *err);
