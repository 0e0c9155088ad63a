/* A loader's daemons, called its peers, and the requests for batches that it spreads over them.
 *
 *     unassigned ---> sent to a peer ---> answered ---> taken by the trainer
 *         ^                 |
 *         +-----------------+  the peer is lost or late, or its host fails
 *
 * A batch is a pure function of its slice, so any peer may answer any request, and asking again is
 * always safe. That holds only if the peers serve the same data, so each handshake is compared with
 * the first one, and a peer that differs is refused. A request is with at most one peer at a time.
 *
 * Nothing here blocks. The fetcher's lock guards all of it except the links, which only the
 * fetcher's thread touches. */
#pragma once

#include <sys/queue.h>

#include "clients/c/launcher/settings.h"
#include "clients/c/transport/link.h"

typedef struct {
    fl_link link;
    bool ready; /* its handshake was accepted */
    int owed;   /* requests that it has yet to answer */
    int64_t last_answer;
    double batch_time;        /* a running mean, in nanoseconds */
    int64_t distrusted_until; /* before this it is asked only if no other peer can be */
    int times_late;           /* since its last batch */
    int64_t reopen_at;
    int silences; /* connections in a row that ended for lack of an answer */
    bool refused, sends_labels, runs_in_trainer, sends_packets;
    fl_error last_error;   /* why its last connection ended */
    fl_error lookup_error; /* why its name has no address */
    fl_error outage;       /* of its remote storage, as of its last pong */
} fl_peer;

typedef struct fl_batch_request {
    fl_slice slice;
    bool wanted;   /* false once the trainer has moved on */
    fl_peer *peer; /* the daemon that owes the answer, or NULL */
    uint64_t id;
    int64_t asked_at, due_at;
    int moves; /* how often it was taken from one daemon to ask another */
    bool answered;
    feedline_batch *batch; /* NULL in an answer that is an error */
    fl_error error;

    /* See gpu/packets.h. */
    bool has_packet; /* in `batch`, or else running on the GPU */
    fl_peer *sender; /* of the packet */
    bool refuses_packet;
    bool is_awaited; /* the trainer has waited for it */
    TAILQ_ENTRY(fl_batch_request) link;
} fl_batch_request;

typedef TAILQ_HEAD(, fl_batch_request) fl_batch_requests;

typedef struct {
    const fl_settings *settings;
    fl_peer *at;
    int count;
    fl_batch_requests requests; /* the oldest first */
    uint64_t last_id;
    int64_t rank, world_size;
    bool takes_packets;

    /* From the first daemon to answer, or from the parent of a forked process. */
    fl_recipe_info recipe_info;
    const fl_peer *first_peer;
    int64_t first_answer_at;
    bool is_agreed; /* the first handshakes have been compared, and `recipe_info` is final */
    fl_arena arena;

    fl_error fatal; /* ends every wait */
} fl_peers;

/* Adds a request for each new slice. Requests for other slices are marked as unwanted, and the
 * next fl_peers_dispatch cancels them. */
fl_status fl_batch_requests_want(fl_batch_requests *requests, const fl_slice *slices, int count,
                                 bool *changed, fl_error *err);

/* The wanted request for that slice, or NULL. */
fl_batch_request *fl_batch_requests_find(const fl_batch_requests *requests, fl_slice slice);

/* Releases its batch too. */
void fl_batch_requests_remove(fl_batch_requests *requests, fl_batch_request *request);

void fl_batch_requests_clear(fl_batch_requests *requests);

/* Handles an event from the peer's link, and takes ownership of the event's batch. */
void fl_peers_handle_event(fl_peers *peers, fl_peer *peer, fl_link_event *event);

/* Opens the links that are due, cancels unwanted requests and hands out new ones. */
void fl_peers_dispatch(fl_peers *peers);

/* Fails if no daemon can be expected to serve. */
fl_status fl_peers_check(const fl_peers *peers, fl_error *err);

/* Ends a timeout's message with what is known of each daemon. */
void fl_peers_explain(const fl_peers *peers, fl_error *err);
