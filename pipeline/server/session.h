/* What the daemon knows of a connected client. None of it affects a batch's bytes, so a session
 * may be forgotten at any time: the client says hello and asks again. */
#pragma once

#include <sys/queue.h>

#include "pipeline/engine/pipeline.h"
#include "pipeline/monitor/monitor.h"
#include "pipeline/protocol/lease.h"

enum { FL_MAX_SESSIONS = 1024, FL_MAX_PEER_BYTES = 255 };

typedef struct fl_session fl_session;
typedef struct fl_slot fl_slot;

/* Clients with equal streams will ask for the same slices, each in its own time. */
typedef struct {
    const fl_pipeline *pipeline;
    uint64_t seed, rank, world_size, batch_size;
} fl_stream;

typedef struct fl_request {
    fl_session *session;
    uint64_t id;
    fl_slice slice;
    fl_field_set fields;
    bool takes_lease;
    int64_t asked_at;
    fl_slot *slot; /* where its batch is being made; NULL while it waits for its turn */
    TAILQ_ENTRY(fl_request) in_session, in_slot;
} fl_request;

typedef TAILQ_HEAD(, fl_request) fl_request_list;

struct fl_session {
    uint8_t peer[FL_MAX_PEER_BYTES];
    size_t peer_size;
    fl_stream stream;
    fl_slice latest; /* that it asked for */
    int64_t last_asked;
    uint64_t served;      /* rows started for it, on the scheduler's clock */
    size_t largest_batch; /* in bytes, of those made for it */
    bool lacks_room;      /* for its next batch, at its latest turn */
    fl_lease_channel leases;
    fl_request_list requests;
    int request_count;
    size_t unsent_bytes; /* of batches that libzmq still holds for it */
    int64_t last_heard;
    fl_trainer trainer;
    bool gone; /* it is ended before the next wait */
    TAILQ_ENTRY(fl_session) link;
};

typedef TAILQ_HEAD(, fl_session) fl_session_list;

static inline fl_bytes fl_session_peer(const fl_session *session)
{
    return (fl_bytes){session->peer, session->peer_size};
}
