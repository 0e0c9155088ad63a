/* The number by which a stored state knows its dataset. Checkpoints hold it, so no result may ever
 * change. It covers the samples' names and labels in their order, and not where they lie.
 *
 * Shards that each number their members from zero can have the same names and labels throughout.
 * Reordering such shards changes the images but none of the names, so for them alone the
 * fingerprint also covers each image's length and a few images' first bytes. */
#pragma once

#include "pipeline/dataset/listing.h"

/* Over the names and labels alone, which is the whole formula of release 0.1.0. */
uint64_t fl_fingerprint_names(const fl_listing *listing);

/* The same over `count` samples from `first` on. */
uint64_t fl_fingerprint_range(const fl_listing *listing, size_t first, size_t count);

/* Adds what tells shards apart to `fingerprint`. It reads twice from each shard; blocks. */
fl_status fl_fingerprint_add_contents(const fl_listing *listing, uint64_t *fingerprint,
                                      fl_error *err);
