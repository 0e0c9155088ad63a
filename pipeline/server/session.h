/* What the daemon knows of a connected client. None of it affects a batch's bytes, so a session
 * may be forgotten at any time: the client says hello and asks again. */
#pragma once

#include <sys/queue.h>

#include "pipeline/engine/pipeline.h"
#include "pipeline/monitor/monitor.h"
#include "pipeline/protocol/lease.h"
#include "pipeline/protocol/message.h"
#include "pipeline/server/hash_table.h"

enum { FL_MAX_SESSIONS = 1024, FL_MAX_PEER_BYTES = 255 };

typedef struct fl_session fl_session;
typedef struct fl_sessions fl_sessions;
typedef struct fl_slot fl_slot;
typedef struct fl_recipe_queue fl_recipe_queue;
typedef TAILQ_HEAD(, fl_session) fl_session_list;

/* What determines the sequence of slices that a client requests. Clients with equal streams request
 * the same slices, each at its own pace. */
typedef struct {
    const fl_pipeline *pipeline;
    uint64_t seed, rank, world_size, batch_size;
    fl_field_set fields;
    bool own_sizes;
    size_t work_area;
} fl_stream;

bool fl_stream_equal(const fl_stream *a, const fl_stream *b);
uint64_t fl_stream_hash(const fl_stream *stream);

/* Equal for the requests and jobs that can share a batch. */
uint64_t fl_batch_hash(const fl_pipeline *pipeline, fl_slice slice);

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
    fl_hash_entry by_batch;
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
    size_t work_area;        /* from its hello; 0 if it gets no packets */
    fl_lease_channel leases;
    fl_request_list requests;
    int request_count;
    size_t unsent_bytes;                /* of batches that libzmq still holds for it */
    LIST_HEAD(, fl_transfer) transfers; /* of those batches */
    int64_t last_message_at;
    fl_trainer trainer;
    bool gone; /* the next fl_scheduler_advance removes it */

    fl_sessions *owner;
    fl_hash_entry by_peer, by_stream;
    fl_session_list *list; /* NULL, or the owner's `changed` or `throttled` */
    TAILQ_ENTRY(fl_session) link, in_list;
    fl_recipe_queue *queue; /* in which it waits for its turn */
    int queue_position;     /* 0 while it does not */
};

/* The daemon's sessions. It must not move. */
struct fl_sessions {
    fl_session_list all;
    int count, requests;
    fl_hash_table by_peer, requests_by_batch;
    fl_hash_table by_stream;   /* those that have made a request */
    fl_session_list changed;   /* the only ones that the scheduler looks at again */
    fl_session_list throttled; /* that start no job until the slots are within their budget */
};

void fl_sessions_init(fl_sessions *sessions);

/* NULL if the peer has not said hello. */
fl_session *fl_sessions_find(const fl_sessions *sessions, fl_bytes peer);

/* These three are for the scheduler, which also knows the jobs that the requests wait for. */
fl_status fl_sessions_add(fl_sessions *sessions, fl_bytes peer, const fl_pipeline *pipeline,
                          fl_session **session, fl_error *err);
void fl_session_free(fl_session *session);
void fl_request_free(fl_request *request);

/* Queues a `get` message for fl_scheduler_advance to answer. */
fl_status fl_session_add_request(fl_session *session, const fl_message *get, fl_error *err);

/* Takes it out of the list that it is in. `list` may be NULL. */
void fl_session_move_to(fl_session *session, fl_session_list *list);

/* Call it after anything that may change what the session gets next. */
static inline void fl_session_changed(fl_session *session)
{
    fl_session_move_to(session, &session->owner->changed);
}

static inline void fl_session_set_gone(fl_session *session)
{
    session->gone = true;
    fl_session_changed(session);
}

static inline fl_bytes fl_session_peer(const fl_session *session)
{
    return (fl_bytes){session->peer, session->peer_size};
}
