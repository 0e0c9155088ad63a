/* Turns clients' requests into jobs: fairly, once for all who ask alike, and within the budget. */
#pragma once

#include "pipeline/engine/engine.h"
#include "pipeline/server/delivery.h"
#include "pipeline/server/memory_shares.h"

typedef struct {
    fl_engine *engine;
    fl_session_list sessions; /* the least served first */
    uint64_t virtual_time;    /* what the last session to start a job had been served before */
    int session_count;
    fl_memory_shares memory_ceilings, memory_limits; /* see fl_memory_divide */
    fl_slots slots;
    fl_delivery delivery;
    fl_monitor monitor;
} fl_scheduler;

/* `event` is the one that the engine raises. */
void fl_scheduler_init(fl_scheduler *scheduler, fl_engine *engine, void *router, int event,
                       size_t budget);

/* NULL if the peer has not said hello. */
fl_session *fl_scheduler_find_session(const fl_scheduler *scheduler, fl_bytes peer);

fl_status fl_scheduler_add_session(fl_scheduler *scheduler, fl_bytes peer,
                                   const fl_pipeline *pipeline, fl_session **session,
                                   fl_error *err);

/* Frees the session, and cancels the jobs that nobody else waits for. */
void fl_scheduler_remove_session(fl_scheduler *scheduler, fl_session *session);

fl_status fl_scheduler_add_request(fl_session *session, const fl_message *get, fl_error *err);
void fl_scheduler_cancel(fl_session *session, uint64_t id);

/* Delivers what is done, ends the sessions that are gone, and starts what can start. */
void fl_scheduler_advance(fl_scheduler *scheduler);
