/* A dataset's samples, sorted into parts: by bucket, by aspect ratio or by class. It is made once,
 * when a pipeline opens, and serves every epoch. */
#pragma once

#include "kernels/base/status.h"
#include "stages/random/rng.h"

typedef struct {
    int64_t count;    /* of the parts, none of which is empty */
    int64_t *keys;    /* what each part's samples have in common, in ascending order */
    int64_t *starts;  /* where each part begins in `members`, and where the last ends */
    int64_t *members; /* the samples, in ascending order within a part */
} fl_partition;

/* `keys` has one for each sample: below `key_count`, or negative to leave the sample out. The
 * caller frees the partition, also after a failure. */
fl_status fl_partition_init(fl_partition *partition, const int32_t *keys, int64_t size,
                            int64_t key_count, fl_error *err);
void fl_partition_free(fl_partition *partition);

static inline int64_t fl_partition_size(const fl_partition *partition, int64_t part)
{
    return partition->starts[part + 1] - partition->starts[part];
}

/* The sample for an attempt after the first. Each attempt tries another one of the part. Only when
 * they have all been bad does it go on to the neighboring parts, so as not to fail the batch. */
int64_t fl_partition_replace(const fl_partition *partition, int64_t part, fl_draw_key address);
