/* Which sample stands at a position. It is a pure function of the address, and the same in every
 * release. */
#pragma once

#include "pipeline/dataset/dataset.h"
#include "pipeline/support/slice.h"
#include "stages/random/rng.h"

/* The recipe's `sampler` section. */
typedef struct {
    bool shuffle, balance;
    fl_last_batch last_batch;
    int repeats, repeat_gap;
    int window, block, streams, group; /* see window.h */
    fl_texts weights;
} fl_sampler_opts;

extern const fl_option fl_sampler_options[];

/* Only weights need a table. */
typedef struct {
    const fl_sampler_opts *opts;
    int64_t size;
    double *sums; /* the running sum of the samples' weights, or NULL */
} fl_sampler;

/* `opts` must outlast the sampler, which the caller frees also after a failure. */
fl_status fl_sampler_init(fl_sampler *sampler, const fl_sampler_opts *opts,
                          const fl_dataset *dataset, fl_error *err);
void fl_sampler_free(fl_sampler *sampler);

/* The sample for a position below the size. An attempt after the first replaces a bad sample with
 * one at random. If there is a window, the first few such attempts stay within it. */
int64_t fl_sampler_pick(const fl_sampler *sampler, fl_draw_key address);

/* A sample at random, for a stage to join to a row. The key is the partner's own. */
int64_t fl_sampler_pick_partner(const fl_sampler *sampler, fl_draw_key key);

/* Where a position's sample would stand if nothing were repeated. Runs of `repeat_gap` samples
 * follow each other, each run `repeats` times. */
static inline uint64_t fl_sampler_without_repeats(const fl_sampler *sampler, uint64_t position)
{
    uint64_t gap = (uint64_t)sampler->opts->repeat_gap;
    return position / (gap * sampler->opts->repeats) * gap + position % gap;
}

static inline bool fl_sampler_is_permutation(const fl_sampler *sampler)
{
    return !sampler->sums && sampler->opts->repeats == 1;
}

/* The position of a sample in the epoch of `address`, if the sampler is a permutation. */
uint64_t fl_sampler_find(const fl_sampler *sampler, fl_draw_key address, int64_t index);
