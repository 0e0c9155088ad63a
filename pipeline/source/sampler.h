/* Which sample stands at a position. It needs no table, and is the same in every release. */
#pragma once

#include "pipeline/support/slice.h"
#include "stages/rng.h"

/* The recipe's `sampler` section. */
typedef struct {
    bool shuffle;
    fl_last_batch last_batch;
} fl_sampler_opts;

extern const fl_option fl_sampler_options[];

/* The sample, of `size`, for a position below `size`. An attempt after the first replaces a bad
 * sample with any sample at random. */
int64_t fl_sampler_pick(const fl_sampler_opts *opts, int64_t size, fl_address address);

/* The position of a sample in the epoch of `address`. */
uint64_t fl_sampler_find(const fl_sampler_opts *opts, int64_t size, fl_address address,
                         int64_t index);
