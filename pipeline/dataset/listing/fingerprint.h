/* The number by which a stored state knows its dataset. Checkpoints hold it, so no result may ever
 * change. It covers the samples' names, labels, annotations and declared inline values in their
 * order, and not where they lie.
 *
 * Shards that each number their members from zero can have the same names and labels throughout.
 * Reordering such shards changes the images but none of the names, so for them alone the
 * fingerprint also covers each image's length and a few images' first bytes. */
#pragma once

#include "pipeline/dataset/listing/listing.h"

/* Some of a listing's rows, in ascending order. */
typedef struct {
    int64_t first, count;
    const int64_t *rows; /* NULL for those from `first` on */
} fl_selection;

static inline int64_t fl_selection_row(fl_selection selection, int64_t index)
{
    return selection.rows ? selection.rows[index] : selection.first + index;
}

/* Over the names and labels alone, which is the whole formula of release 0.1.0. */
uint64_t fl_fingerprint_names(const fl_listing *listing, fl_selection selection);

/* Gives the fingerprint, and the one that leaves out the contents of twin shards. For those it
 * reads twice from each shard, and blocks. */
fl_status fl_fingerprint_find(const fl_listing *listing, const fl_storage *storage,
                              fl_selection selection, uint64_t *fingerprint,
                              uint64_t *former_fingerprint, fl_error *err);

/* For each of the parts that are mixed by weight; `end` is the index after its last sample. */
uint64_t fl_fingerprint_add_share(uint64_t fingerprint, int64_t end, float share);

/* Adds an inline column that no field declares, because the order of an epoch depends on it. */
uint64_t fl_fingerprint_add_column(uint64_t fingerprint, const fl_listing *listing,
                                   fl_selection selection, int column);
