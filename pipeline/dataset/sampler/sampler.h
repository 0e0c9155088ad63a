/* Which sample stands at a position. It is a pure function of the address, and the same in every
 * release. */
#pragma once

#include "pipeline/dataset/dataset.h"
#include "pipeline/dataset/sampler/partition.h"
#include "pipeline/support/runs.h"
#include "pipeline/support/slice.h"
#include "stages/random/rng.h"

/* The recipe's `sampler` section. */
typedef struct {
    bool shuffle, balance;
    fl_last_batch last_batch;
    int64_t epoch_size; /* or 0 for the dataset's */
    int repeats, repeat_gap;
    int window, block, streams, group; /* see window.h */
    fl_texts weights;
    fl_sizes buckets; /* see buckets.h */
    int aspect_groups;
    int per_class; /* see per_class.h */
} fl_sampler_opts;

extern const fl_option fl_sampler_options[];

static inline bool fl_sampler_needs_sizes(const fl_sampler_opts *opts)
{
    return opts->buckets.count > 0 || opts->aspect_groups > 0;
}

/* Only weights, buckets and classes need tables, and none of those depends on the epoch. */
typedef struct {
    const fl_sampler_opts *opts;
    int64_t size; /* of the dataset */
    int64_t
        length;   /* of an epoch; `epoch_size`, buckets, aspect groups and `per_class` change it */
    double *sums; /* the running sum of the weights, in the partition's order if any; or NULL */

    fl_partition partition; /* by bucket, aspect group or class */
    int bucket_count;
    uint64_t counts[FL_MAX_BUCKETS];        /* of each bucket's positions that hold a sample */
    int64_t first_runs[FL_MAX_BUCKETS + 1]; /* the full runs of the buckets before each */
} fl_sampler;

/* `opts` must outlast the sampler, which the caller frees also after a failure. */
fl_status fl_sampler_init(fl_sampler *sampler, const fl_sampler_opts *opts,
                          const fl_dataset *dataset, const fl_log *log, fl_error *err);
void fl_sampler_free(fl_sampler *sampler);

/* The runs that batches must keep to; their size is 0 if there are none. They last as long as the
 * sampler. */
fl_runs fl_sampler_runs(const fl_sampler *sampler);

/* Refuses a slice whose rows would not all have one bucket. */
fl_status fl_sampler_check_slice(const fl_sampler *sampler, fl_slice slice, fl_error *err);

/* How many of the rows of such a slice hold a sample. They come first, and the rest is padding. */
int64_t fl_sampler_count_samples(const fl_sampler *sampler, fl_slice slice);

static inline bool fl_sampler_is_padding(const fl_sampler *sampler, fl_draw_key address)
{
    fl_slice row = {address.seed, address.epoch, address.position, 1};
    return fl_sampler_count_samples(sampler, row) == 0;
}

/* The sample for a position that is not padding. An attempt after the first replaces a bad sample
 * with one at random: within its bucket or class, or for the first few attempts within its window.
 */
int64_t fl_sampler_pick(const fl_sampler *sampler, fl_draw_key address);

/* The size of the bucket at any position, or {0, 0} without `sampler.buckets`. */
fl_size fl_sampler_bucket(const fl_sampler *sampler, fl_draw_key address);

/* Gives FL_ERR_BAD_SAMPLE if an image's decoded size belongs in another bucket than its listed one.
 */
fl_status fl_sampler_check_size(const fl_sampler *sampler, const fl_dataset *dataset, int64_t index,
                                fl_size size, fl_error *err);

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
    return !sampler->sums && sampler->opts->repeats == 1 && sampler->opts->per_class == 0 &&
           sampler->opts->epoch_size == 0;
}

/* The position of a sample in the epoch of `address`, if the sampler is a permutation. */
uint64_t fl_sampler_find(const fl_sampler *sampler, fl_draw_key address, int64_t index);

/* For this folder's own use */

/* A generator for one of an epoch's streams, windows or buckets, whatever position asks for it. */
fl_rng fl_sampler_rng(fl_draw_key address, const char *what, uint64_t which);

/* A place in `sums`, from `start` up to `end`, which must not all have the weight 0. */
int64_t fl_sampler_draw_weighted(const fl_sampler *sampler, int64_t start, int64_t end,
                                 fl_rng *rng);
