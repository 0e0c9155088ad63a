/* Turns the clients' requests into jobs for the engine. Only the socket thread uses it.
 *
 *     request --> a slot has the batch ---------> deliver it
 *             --> a slot is getting the batch --> wait for that job
 *             --> otherwise, when the engine and the budget have room, take a slot,
 *                 start a job and wait for it
 *
 * Requests for the same recipe, slice and fields share one job, which is cancelled when no request
 * waits for it any more. A session's requests start in the order in which they arrived.
 *
 * Sessions share the engine by start-time fair queueing, counted in rows. Each session has a
 * virtual finish time. A job starts at the later of that and the scheduler's virtual time, and
 * moves the session's finish time on by its number of rows. The session with the earliest finish
 * time goes first. So batch sizes do not affect a session's share, and an idle session saves up no
 * credit.
 *
 * The work for a batch must not grow with the number of sessions. So a session is looked at only
 * when it has changed, and then waits in its recipe's queue until it is the first there. */
#pragma once

#include "pipeline/engine/engine.h"
#include "pipeline/server/delivery.h"
#include "pipeline/server/memory_shares.h"

typedef struct {
    fl_engine *engine;
    fl_sessions sessions;
    fl_recipe_queue *queues; /* a list, with one for each recipe that has had a client */
    uint64_t virtual_time;   /* the virtual start time of the latest job */
    fl_memory_shares memory_ceilings, memory_limits; /* see fl_memory_divide */
    fl_slots slots;
    fl_delivery delivery;
    fl_monitor monitor;
} fl_scheduler;

/* `event` is the eventfd that the engine raises when a job ends. `budget` is for the slots. */
void fl_scheduler_init(fl_scheduler *scheduler, fl_engine *engine, void *router, int event,
                       size_t budget);

/* After the sessions have been removed, and neither the engine nor libzmq uses a slot. */
void fl_scheduler_free(fl_scheduler *scheduler);

/* The peer must not have a session yet. */
fl_status fl_scheduler_add_session(fl_scheduler *scheduler, fl_bytes peer,
                                   const fl_pipeline *pipeline, fl_session **session,
                                   fl_error *err);

/* Frees the session, and cancels the jobs that nobody else waits for. */
void fl_scheduler_remove_session(fl_scheduler *scheduler, fl_session *session);

/* Drops the request without a reply. An unknown id is ignored. */
void fl_scheduler_cancel(fl_session *session, uint64_t id);

/* Delivers the finished batches, removes the sessions that are gone, and starts as many jobs as
 * there is room for. */
void fl_scheduler_advance(fl_scheduler *scheduler);
