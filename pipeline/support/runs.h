/* How buckets fill an epoch with runs of positions. The daemon orders samples by this, and clients
 * cut their batches by it, so that no batch straddles two runs.
 *
 *     | full | full | full | ... | full | short . . | short . | short . . . |
 *     |<--- of any bucket, shuffled --->|<- one for each bucket with a remainder, padded ->|
 *
 * Every run has the same number of positions. The short ones keep the buckets' order, but in a
 * shuffled epoch they begin at another bucket each time. So the last step, which `drop` may leave
 * out, does not always take from the same one. None of this depends on the batch size. */
#pragma once

#include "kernels/base/status.h"
#include "stages/option.h"

enum { FL_MAX_BUCKETS = 256 };

typedef struct {
    int count;
    const uint64_t *at;
} fl_counts;

typedef struct {
    uint64_t size;     /* the positions of a run; 0 if batches need not keep to runs */
    uint64_t multiple; /* of which a batch's size must be one */
    fl_counts buckets; /* how many positions of each hold a sample */
    bool is_shuffled;
} fl_runs;

/* Whether numbers from the wire are within their limits, and fill an epoch of that length. The
 * functions below need such runs, with a size. */
bool fl_runs_are_valid(const fl_runs *runs, uint64_t length);

/* The positions of an epoch, and those of its full runs. */
int64_t fl_runs_length(const fl_runs *runs);
int64_t fl_runs_full_length(const fl_runs *runs);

/* The samples in the bucket's short run, or 0 if it has none. */
static inline int64_t fl_runs_remainder(const fl_runs *runs, int bucket)
{
    return (int64_t)(runs->buckets.at[bucket] % runs->size);
}

/* Gives the buckets of the epoch's short runs in their order, and returns their number. */
int fl_runs_list_short(const fl_runs *runs, uint64_t epoch, int buckets[FL_MAX_BUCKETS]);

/* Refuses a batch size that does not fit the runs, and names the option to change. Runs without a
 * size fit any. */
fl_status fl_runs_check_batch_size(const fl_runs *runs, int64_t batch_size, fl_error *err);
