/* One connection to one daemon, which turns the daemon's messages into events.
 *
 * A link recovers from every fault in the same way: it closes its socket, opens a new one and sends
 * a new hello. Replies to the old socket are lost with it, so none can arrive twice. A daemon that
 * is silent for five seconds counts as lost. One thread uses a link, and no call blocks. */
#pragma once

#include "clients/c/gpu/backend.h"
#include "clients/c/transport/batch.h"
#include "pipeline/protocol/lease.h"
#include "pipeline/protocol/lookup.h"
#include "pipeline/protocol/message.h"
#include "pipeline/support/timer.h"

/* A trainer has a timer for each feedline_wait. The place of FEEDLINE_WAIT_NONE holds the time that
 * it has waited for the daemon. */
enum { FL_WAIT_DAEMON, FL_WAIT_KINDS = FEEDLINE_WAIT_SAMPLE_TRANSFORM + 1 };

/* Starts zeroed but for its first seven members, which must outlast it. */
typedef struct {
    void *context;
    fl_endpoint endpoint;
    const char *keys, *recipe;
    fl_batch_pool *pool;
    const fl_timer *waits; /* FL_WAIT_KINDS of them */
    size_t work_area;      /* of the executor that would run its packets */

    fl_lookup *lookup; /* while it runs, or has addresses that are yet to be tried */
    int address_count, tried_addresses;
    fl_endpoint address;

    void *socket, *monitor; /* NULL while closed */
    fl_lease_channel leases;
    int64_t last_heard, last_ping;
    bool has_heard;        /* a message has arrived on this connection or an earlier one */
    int64_t failing_since; /* when a handshake first failed, or 0 */
    fl_arena arena;
    feedline_batch *arriving; /* a copy that awaits more chunks */
    uint64_t arriving_id;
    size_t arrived_bytes;
    uint64_t gpu_times[FL_GPU_TIMED_STAGES]; /* of this daemon's packets, since the last ping */
} fl_link;

typedef enum {
    FL_LINK_NONE,
    FL_LINK_PROGRESS, /* nothing to act on, but more may be waiting */
    FL_LINK_WELCOME,
    FL_LINK_ANSWER,  /* a batch, or the error of one request */
    FL_LINK_REPLY,   /* statistics, paths or labels */
    FL_LINK_PONG,    /* whose text is NULL, or tells of an outage of the daemon's storage */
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
