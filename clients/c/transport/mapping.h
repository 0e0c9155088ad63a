/* A trainer's private mappings of a daemon's slots. Mapping a batch and unmapping it again takes
 * milliseconds, and the same few slots keep coming back, so a mapping is kept between leases.
 *
 * A lease lasts as long as anything maps its descriptor. So a batch has two mappings: one page of
 * the lease's descriptor, which is never read, and the slot itself through a descriptor without the
 * lock. A forked child inherits both, and so holds the lease as long as it has the batch.
 *
 * A page of a private mapping shows what the daemon last wrote to the slot, until the trainer
 * writes to it and gets a copy. That copy would hide every later batch, so a mapping is kept only
 * if the kernel confirms that it has none.
 *
 * A kept mapping keeps the slot's memory alive, even after the daemon has freed it. So there are
 * few, they expire soon, and forked children do not inherit them. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "kernels/base/status.h"

/* A trainer uses about two slots more than it prefetches. */
enum { FL_MAX_KEPT_MAPPINGS = 16 };

typedef struct {
    uint8_t *data; /* NULL if nothing is mapped */
    size_t size;
    void *lease; /* NULL if `data` holds the lease itself, and so cannot be kept */
    dev_t device;
    ino_t inode;
    int64_t kept_since;
} fl_slot_mapping;

/* Starts zeroed. One thread at a time, and never in a forked child. */
typedef struct {
    fl_slot_mapping at[FL_MAX_KEPT_MAPPINGS]; /* the oldest first */
    int count;
} fl_kept_mappings;

/* Maps at least `size` bytes of the leased slot, or takes a kept mapping of it. The mapping holds
 * the lease, so the caller closes the descriptor. */
fl_status fl_slot_map(fl_kept_mappings *kept, int lease, size_t size, fl_slot_mapping *mapping,
                      fl_error *err);

/* Ends the lease. Any thread may call it, also in a forked child, and twice. */
void fl_slot_unmap(fl_slot_mapping *mapping);

/* Ends the lease, and takes the mapping over to keep or unmap it. */
void fl_kept_mappings_add(fl_kept_mappings *kept, fl_slot_mapping *mapping);

/* Unmaps those that have been kept since before that time. */
void fl_kept_mappings_trim(fl_kept_mappings *kept, int64_t kept_before);
