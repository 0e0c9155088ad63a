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

/* What determines the sequence of slices that a client requests. Clients with equal streams request
 * the same slices, each at its own pace. */
typedef struct {
    const fl_pipeline *pipeline;
    uint64_t seed, rank, world_size, batch_size;
    fl_field_set fields;
    bool own_sizes;
    size_t work_area;
} fl_stream;

typedef struct fl_request {
    fl_session *session;
    uint64_t id;
    fl_slice slice;
    fl_field_set fields;
    bool own_sizes;
    size_t work_area; /* of the executor that is to run its packet; 0 for an ordinary batch */
    bool takes_lease; /* the client accepts shared memory for this batch */
    int64_t requested_at;
    fl_slot *slot; /* where its batch is being made; NULL while it waits for its turn */
    TAILQ_ENTRY(fl_request) in_session, in_slot;
} fl_request;

typedef TAILQ_HEAD(, fl_request) fl_request_list;

struct fl_session {
    uint8_t peer[FL_MAX_PEER_BYTES];
    size_t peer_size;
    fl_stream stream;
    fl_slice latest; /* the slice of its latest request */
    int64_t last_request_at;
    uint64_t virtual_finish; /* in rows; see scheduler.h */
    size_t largest_batch;    /* in bytes, of those made for it */
    bool lacks_room;         /* at its latest turn, there was no slot for its next batch */
    size_t work_area;        /* from its hello; 0 if it gets no packets */
    fl_lease_channel leases;
    fl_request_list requests;
    int request_count;
    size_t unsent_bytes; /* of batches that libzmq still holds for it */
    int64_t last_message_at;
    fl_trainer trainer;
    bool gone; /* the next fl_scheduler_advance removes it */
    TAILQ_ENTRY(fl_session) link;
};

typedef TAILQ_HEAD(, fl_session) fl_session_list;

static inline fl_bytes fl_session_peer(const fl_session *session)
{
    return (fl_bytes){session->peer, session->peer_size};
}
