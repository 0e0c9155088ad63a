/* One connection to one daemon. It has a single way to recover from anything: close, open again,
 * and say hello. So no reply can ever arrive twice. One thread uses it. */
#pragma once

#include "clients/c/transport/batch.h"
#include "pipeline/protocol/lease.h"
#include "pipeline/protocol/lookup.h"
#include "pipeline/protocol/message.h"
#include "pipeline/support/timer.h"

/* A trainer's waits are timed by their feedline_wait. The loader times that for a daemon itself. */
enum { FL_WAIT_DAEMON, FL_WAIT_KINDS = FEEDLINE_WAIT_UPLOAD + 1 };

/* Starts zeroed but for its first six members, which must outlast it. */
typedef struct {
    void *context;
    fl_endpoint endpoint;
    const char *keys, *recipe;
    fl_batch_pool *pool;
    const fl_timer *waits; /* FL_WAIT_KINDS of them */

    fl_lookup *lookup; /* while it runs, or has addresses that are yet to be tried */
    int address_count, tried_addresses;
    fl_endpoint address;

    void *socket, *monitor; /* NULL while closed */
    fl_lease_channel leases;
    int64_t last_heard, last_ping;
    bool has_heard;        /* anything, ever */
    int64_t failing_since; /* the first handshake that failed, or 0 */
    fl_arena arena;
    feedline_batch *arriving; /* a copy that awaits more chunks */
    uint64_t arriving_id;
    size_t arrived_bytes;
} fl_link;

typedef enum {
    FL_LINK_NONE,
    FL_LINK_PROGRESS, /* nothing to act on, but more may be waiting */
    FL_LINK_WELCOME,
    FL_LINK_ANSWER,  /* a batch, or the error of one request */
    FL_LINK_REPLY,   /* to a question */
    FL_LINK_LOST,    /* the connection broke, and every request with it */
    FL_LINK_REFUSED, /* trying again is unlikely to help */
} fl_link_event_kind;

typedef struct {
    fl_link_event_kind kind;
    fl_message message;    /* lasts until the link's next call */
    feedline_batch *batch; /* the receiver's to release */
    fl_error error;
} fl_link_event;

/* Chooses the next of the endpoint's addresses, and looks its name up again once all have been
 * tried. Never blocks: while a lookup runs, `found` stays false. */
fl_status fl_link_find_address(fl_link *link, bool *found, fl_error *err);

/* Starts connecting to the address that was found, and queues the hello. */
fl_status fl_link_open(fl_link *link, fl_error *err);

/* It may be opened again after a close, but not after it is destroyed. */
void fl_link_close(fl_link *link);
void fl_link_destroy(fl_link *link);

/* A message that cannot be queued shows up later, as a lost connection. */
void fl_link_send(fl_link *link, const fl_message *message);

/* Never blocks. Also pings when that is due, so call it several times a second. After LOST or
 * REFUSED the link must be closed. */
void fl_link_poll(fl_link *link, fl_link_event *event);
