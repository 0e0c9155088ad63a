/* The batches that a trainer wants, oldest first, and how far each has got. The fetcher's lock
 * guards it. */
#pragma once

#include <sys/queue.h>

#include "clients/c/transport/batch.h"
#include "pipeline/support/slice.h"

typedef struct fl_peer fl_peer;

typedef struct fl_order {
    fl_slice slice;
    bool wanted;   /* false once the trainer has moved on */
    fl_peer *peer; /* the daemon that owes the answer, or NULL */
    uint64_t id;
    int64_t asked_at, due_at;
    int moves; /* from one daemon to another */
    bool answered;
    feedline_batch *batch; /* NULL in an answer that is an error */
    fl_error error;
    TAILQ_ENTRY(fl_order) link;
} fl_order;

typedef TAILQ_HEAD(, fl_order) fl_orders;

/* Makes these the wanted slices. The others are marked, for the fetcher to cancel. */
fl_status fl_orders_want(fl_orders *orders, const fl_slice *slices, int count, bool *changed,
                         fl_error *err);

/* Among those that are wanted; NULL if there is none. */
fl_order *fl_orders_find(const fl_orders *orders, fl_slice slice);

/* Releases its batch too. */
void fl_orders_remove(fl_orders *orders, fl_order *order);

void fl_orders_clear(fl_orders *orders);
