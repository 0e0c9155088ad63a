/* One thread runs all of a storage's requests, over connections that it keeps open.
 *
 *     incoming --> waiting --> running --> ended
 *                     ^           |
 *                     +-----------+  a failure that may pass, after a growing and jittered pause
 *
 * Requests stay incoming for a moment, in which the caller can merge neighbors into them. A request
 * that has been silent for much longer than usual gets a second attempt beside the first, and the
 * quicker one counts. A request is tried until it is cancelled, unless a thread blocks on it: that
 * one fails with FL_ERR_IO when its patience is over.
 *
 * Requests start in the order of their sequence numbers, while the answers that are coming or have
 * not been freed fit a limit. One sample may need several rounds of requests, and frees nothing
 * before the last. So the requests of the oldest sample start even above the limit, which cannot
 * deadlock and passes the limit by only that sample. */
#pragma once

#include <pthread.h>

#include "pipeline/storage/remote/request.h"
#include "pipeline/storage/remote/traffic.h"

typedef struct {
    int max_running;
    const atomic_size_t *max_bytes; /* of the answers, and of the spare buffers for them */
    int64_t patience;
    int64_t first_patience; /* in its place, until some server has answered */
    int progress_file;      /* touched while awaited requests get answers (see local.h), or 0 */
    const fl_log *log;
    pthread_mutex_t *lock; /* the caller's, so that it guards the caller's own requests too */
    fl_traffic *traffic;   /* under that lock */
} fl_transfers_opts;

typedef struct fl_transfers fl_transfers;

fl_status fl_transfers_new(const fl_transfers_opts *opts, fl_transfers **transfers, fl_error *err);

/* Ends the remaining requests as cancelled. Call it without the lock. */
void fl_transfers_destroy(fl_transfers **transfers);

/* The next three need the lock held, and never block. */

void fl_transfers_submit(fl_transfers *transfers, fl_request *request);

/* Lets the requests up to that sequence number start above the limit on memory. It is 0 at first.
 */
void fl_transfers_set_oldest_sequence(fl_transfers *transfers, uint64_t sequence);

/* Frees the body of a request that has ended. Until then its bytes count towards the limit. */
void fl_transfers_free_body(fl_transfers *transfers, fl_request *request);
