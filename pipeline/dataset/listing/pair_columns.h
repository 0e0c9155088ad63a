/* The listing's columns for declared images and masks. One that comes from beside the image has an
 * ordinary sidecar's column. Any other has a column of its own, which is named after the field. */
#pragma once

#include "pipeline/dataset/listing/builder.h"

/* A column is unchecked if nobody has looked whether its files exist, as with the paths in a list.
 * A file that is not there is then an absent value, where otherwise it has gone missing. */
fl_status fl_pair_column_add(fl_builder *builder, const char *field, bool is_unchecked,
                             fl_column_builder **column, fl_error *err);

/* The position of that field's column, or -1. */
int fl_pair_column_find(const fl_listing *listing, const char *field);

bool fl_column_is_pair(const fl_listing_column *column);
bool fl_column_is_unchecked_pair(const fl_listing_column *column);
