/* Bounds the memory that samples take while they are read or decoded.
 *
 * A sample's buffers allocate through a reservation. A small buffer is counted, but never waits and
 * stays with its owner, so ordinary photos take no lock. A large one is a mapping of its own, which
 * is handed out only when it fits the limit and is taken back when the sample is done. It is then
 * kept as a spare, because fresh pages are slow to fault in, until its room is
 * needed or it has lain unused for a while.
 *
 * Waiting cannot deadlock or starve. Within a group, samples get memory in the order in which they
 * first asked for it, and the first in line may exceed the limit if all the others are waiting too.
 * So the limit is exceeded by one sample of each group at most, and no group depends on another. */
#pragma once

#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <sys/queue.h>

#include "kernels/base/buffer.h"

typedef struct fl_mapping fl_mapping;
typedef LIST_HEAD(, fl_mapping) fl_mapping_list;

/* Any thread may use it. Its lock is never held during a system call that maps or unmaps. */
typedef struct {
    atomic_size_t small_size; /* the largest buffer that is small; it may be set at any time */
    atomic_size_t small_bytes;
    atomic_size_t limit; /* of all the buffers, spares included */
    size_t min_room;     /* what large buffers may take, whatever the limit and the small ones */

    pthread_mutex_t lock;                 /* over the rest */
    TAILQ_HEAD(, fl_reservation) holders; /* that have or want large buffers, the oldest first */
    fl_mapping_list spares;               /* the most recently used first */
    size_t used_bytes, spare_bytes, peak_bytes;
    int waiting;
    bool closed;
} fl_memory_budget;

/* The memory of one sample at a time, in any number of buffers. One thread at a time. */
typedef struct fl_reservation {
    fl_allocator allocator; /* for those buffers, which must not move while they hold memory */

    /* For the owner to set, the first two only between samples. */
    const void *group;            /* samples wait in line only behind those of the same group */
    const atomic_bool *cancelled; /* or NULL; once true, a wait fails with FL_ERR_REFUSED */
    int64_t waited;               /* nanoseconds, for the owner to read and clear */

    /* The rest is the budget's. */
    fl_memory_budget *budget;
    fl_mapping_list mappings;
    size_t bytes;
    bool is_holder, is_waiting;
    pthread_cond_t turn;
    TAILQ_ENTRY(fl_reservation) link;
} fl_reservation;

/* It starts without a limit. */
void fl_memory_budget_init(fl_memory_budget *budget, size_t small_size, size_t min_room);

/* After every reservation has been released. */
void fl_memory_budget_free(fl_memory_budget *budget);

/* Never blocks. What is over a lower limit goes as samples end. */
void fl_memory_budget_set_limit(fl_memory_budget *budget, size_t limit);

/* Call it after setting a reservation's `cancelled`. */
void fl_memory_budget_wake(fl_memory_budget *budget);

/* Fails every wait, present and future, with FL_ERR_REFUSED. */
void fl_memory_budget_close(fl_memory_budget *budget);

/* Unmaps the spares that were last used before that time, or are over the limit. It may be slow. */
void fl_memory_budget_trim(fl_memory_budget *budget, int64_t used_before);

/* The bytes include the spares, and the buffers that decoding libraries allocate themselves. */
typedef struct {
    size_t bytes, peak_bytes;
    int waiting; /* samples */
} fl_memory_usage;

fl_memory_usage fl_memory_budget_usage(fl_memory_budget *budget);

void fl_reservation_init(fl_reservation *reservation, fl_memory_budget *budget);

/* Ends the sample: its large buffers become empty, and what libraries took no longer counts. */
void fl_reservation_release(fl_reservation *reservation);
