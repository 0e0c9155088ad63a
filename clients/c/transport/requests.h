/* The batches that a trainer wants, oldest first, and how far each has got. The fetcher's lock
 * guards it. */
#pragma once

#include <sys/queue.h>

#include "clients/c/transport/batch.h"
#include "pipeline/support/slice.h"

typedef struct fl_peer fl_peer;

typedef struct fl_batch_request {
    fl_slice slice;
    bool wanted;   /* false once the trainer has moved on */
    fl_peer *peer; /* the daemon that owes the answer, or NULL */
    uint64_t id;
    int64_t asked_at, due_at;
    int moves; /* from one daemon to another */
    bool answered;
    feedline_batch *batch; /* NULL in an answer that is an error */
    fl_error error;
    TAILQ_ENTRY(fl_batch_request) link;
} fl_batch_request;

typedef TAILQ_HEAD(, fl_batch_request) fl_batch_requests;

/* Makes these the wanted slices. The others are marked, for the fetcher to cancel. */
fl_status fl_batch_requests_want(fl_batch_requests *requests, const fl_slice *slices, int count,
                                 bool *changed, fl_error *err);

/* Among those that are wanted; NULL if there is none. */
fl_batch_request *fl_batch_requests_find(const fl_batch_requests *requests, fl_slice slice);

/* Releases its batch too. */
void fl_batch_requests_remove(fl_batch_requests *requests, fl_batch_request *request);

void fl_batch_requests_clear(fl_batch_requests *requests);
