/* Lets a few threads keep hundreds of remote reads in flight.
 *
 * Containers and datasets are written as if every read blocked. While a thread is in a deferral, a
 * read that would have to wait for the network starts its requests, sets `is_deferred` and fails
 * with FL_ERR_IO, which its callers pass up. When the requests have ended, `wake` is called, and
 * any thread does the whole work again. The deferral holds the answers, so that this time the read
 * succeeds. Files never defer. */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/queue.h>

typedef struct fl_deferral fl_deferral;

/* Starts zeroed but for the first two members. One thread at a time. */
struct fl_deferral {
    /* Any thread calls it, with a lock of the storage held, and possibly before the deferred read
     * has returned. */
    void (*wake)(fl_deferral *deferral);
    const atomic_bool *cancelled; /* ends the wait of a read that blocks */

    bool must_block; /* set during work that is too long to be done again after each request */
    bool is_deferred;

    /* The storage's. */
    struct fl_hold *holds;
    int unanswered;
    uint64_t sequence; /* lower if it is older; this and `link` count while it has holds */
    TAILQ_ENTRY(fl_deferral) link;
    void (*release)(fl_deferral *deferral);
};

/* The calling thread's deferral, or NULL. */
extern _Thread_local fl_deferral *fl_current_deferral;

/* Whether a read of the calling thread has been deferred since its work began. */
static inline bool fl_is_deferred(void)
{
    return fl_current_deferral && fl_current_deferral->is_deferred;
}

/* Drops the answers and cancels the requests that nobody else wants. `wake` is not called after
 * this returns. It may write to the disk cache. */
static inline void fl_deferral_release(fl_deferral *deferral)
{
    if (deferral->holds)
        deferral->release(deferral);
}

/* Sets `must_block` of the thread's deferral, if it has one. */
static inline void fl_deferral_set_blocking(bool must_block)
{
    if (fl_current_deferral)
        fl_current_deferral->must_block = must_block;
}
