/* One connection to one daemon. It has a single way to recover from anything: close, open again,
 * and say hello. So no reply can ever arrive twice. One thread uses it. */
#pragma once

#include "clients/c/batch.h"
#include "pipeline/support/timer.h"
#include "pipeline/wire/endpoint.h"
#include "pipeline/wire/lease.h"
#include "pipeline/wire/message.h"

/* Starts zeroed but for its first six members, which must outlast it. */
typedef struct {
    void *context;
    fl_endpoint endpoint;
    const char *keys, *recipe;
    fl_batch_pool *pool;
    const fl_timer *waiting; /* runs while the trainer waits for a batch */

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
    FL_NEWS_NONE,
    FL_NEWS_PROGRESS, /* nothing to act on, but more may be waiting */
    FL_NEWS_WELCOME,
    FL_NEWS_ANSWER,  /* a batch, or the error of one request */
    FL_NEWS_REPLY,   /* to a question */
    FL_NEWS_LOST,    /* the connection broke, and every request with it */
    FL_NEWS_REFUSED, /* trying again is unlikely to help */
} fl_news_kind;

typedef struct {
    fl_news_kind kind;
    fl_message message;    /* lasts until the link's next call */
    feedline_batch *batch; /* the receiver's to release */
    fl_error error;
} fl_news;

/* Starts connecting, and queues the hello. */
fl_status fl_link_open(fl_link *link, fl_error *err);

void fl_link_close(fl_link *link);

/* A message that cannot be queued shows up later, as a lost connection. */
void fl_link_send(fl_link *link, const fl_message *message);

/* Never blocks. Also pings when that is due, so call it several times a second. After LOST or
 * REFUSED the link must be closed. */
void fl_link_poll(fl_link *link, fl_news *news);
