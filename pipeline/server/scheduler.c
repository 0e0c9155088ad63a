#include "pipeline/server/scheduler.h"

#include <stdlib.h>
#include <string.h>

#include "pipeline/support/thread.h"

/* A client that has not taken this much is given no more until it has. */
enum { MAX_UNSENT_BYTES = 64 << 20 };

void fl_scheduler_init(fl_scheduler *scheduler, fl_engine *engine, void *router, int event,
                       size_t budget)
{
    *scheduler = (fl_scheduler){.engine = engine, .courier = {router, &scheduler->slots, event}};
    TAILQ_INIT(&scheduler->sessions);
    fl_slots_init(&scheduler->slots, budget, &scheduler->sessions);
}

fl_session *fl_scheduler_find(const fl_scheduler *scheduler, fl_bytes peer)
{
    fl_session *session;
    TAILQ_FOREACH (session, &scheduler->sessions, link)
        if (session->peer_size == peer.size && memcmp(session->peer, peer.data, peer.size) == 0)
            break;
    return session;
}

fl_status fl_scheduler_join(fl_scheduler *scheduler, fl_bytes peer, const fl_feed *feed,
                            fl_session **session, fl_error *err)
{
    if (scheduler->session_count == FL_MAX_SESSIONS)
        return fl_fail(err, FL_ERR_REFUSED, "the daemon already has its limit of %d clients",
                       FL_MAX_SESSIONS);
    fl_session *s = *session = malloc(sizeof *s);
    if (!s)
        return fl_fail_memory(err);
    *s = (fl_session){.peer_size = FL_MIN(peer.size, sizeof s->peer),
                      .stream.feed = feed,
                      .leases.socket = -1,
                      .last_heard = fl_now()};
    memcpy(s->peer, peer.data, s->peer_size);
    TAILQ_INIT(&s->requests);
    TAILQ_INSERT_HEAD(&scheduler->sessions, s, link);
    scheduler->session_count++;
    return FL_OK;
}

static void end_request(fl_request *request)
{
    fl_slot *slot = request->slot;
    if (slot) {
        TAILQ_REMOVE(&slot->waiters, request, in_slot);
        if (slot->running && TAILQ_EMPTY(&slot->waiters))
            fl_engine_cancel(slot->job);
    }
    TAILQ_REMOVE(&request->session->requests, request, in_session);
    request->session->request_count--;
    free(request);
}

void fl_scheduler_leave(fl_scheduler *scheduler, fl_session *session)
{
    for (fl_request *request = TAILQ_FIRST(&session->requests), *next; request; request = next) {
        next = TAILQ_NEXT(request, in_session);
        end_request(request);
    }
    fl_courier_forget(&scheduler->courier, session);
    fl_monitor_leave(&scheduler->monitor, &session->trainer);
    fl_close(&session->leases.socket);
    TAILQ_REMOVE(&scheduler->sessions, session, link);
    scheduler->session_count--;
    free(session);
}

fl_status fl_scheduler_ask(fl_session *session, const fl_message *get, fl_error *err)
{
    if (session->request_count == FL_MAX_IN_FLIGHT)
        return fl_fail(err, FL_ERR_REFUSED, "more than the limit of %d requests in flight",
                       FL_MAX_IN_FLIGHT);
    fl_request *request = malloc(sizeof *request);
    if (!request)
        return fl_fail_memory(err);
    *request = (fl_request){session, get->id, get->slice, get->slot, fl_now()};
    TAILQ_INSERT_TAIL(&session->requests, request, in_session);
    session->request_count++;
    session->latest = get->slice;
    fl_stream *stream = &session->stream;
    *stream = (fl_stream){stream->feed, get->slice.seed, get->rank, FL_MAX(get->world_size, 1),
                          FL_MAX(stream->batch_size, get->slice.count)};
    return FL_OK;
}

void fl_scheduler_cancel(fl_session *session, uint64_t id)
{
    fl_request *request;
    TAILQ_FOREACH (request, &session->requests, in_session)
        if (request->id == id)
            break;
    if (request)
        end_request(request);
}

static void deliver_finished(fl_scheduler *scheduler)
{
    for (fl_job *job; (job = fl_engine_collect(scheduler->engine));) {
        fl_slot *slot = job->owner;
        fl_slots_end(&scheduler->slots, slot);
        for (fl_request *request = TAILQ_FIRST(&slot->waiters), *next; request; request = next) {
            next = TAILQ_NEXT(request, in_slot);
            fl_courier_deliver(&scheduler->courier, request, slot);
            end_request(request);
        }
        /* A failure may pass, so it is not kept for the next who asks. */
        if (job->failed)
            fl_job_destroy(&slot->job);
    }
}

/* Leaves `slot` NULL if there is no room yet. */
static fl_status start_job(fl_scheduler *scheduler, const fl_request *request, fl_slot **slot,
                           fl_error *err)
{
    const fl_stream *stream = &request->session->stream;
    fl_job *job;
    FL_TRY(fl_job_new(stream->feed, request->slice, fl_slot_reserve, &job, err));
    fl_status status = fl_slots_take(&scheduler->slots, job->manifest.bytes, slot, err);
    if (status != FL_OK || !*slot) {
        fl_job_destroy(&job);
        return status;
    }
    (*slot)->stream = *stream;
    fl_slots_begin(&scheduler->slots, *slot, job);
    fl_engine_submit(scheduler->engine, job);
    return FL_OK;
}

typedef enum { NOT_YET, SETTLED, STARTED } progress;

/* Sharing a batch costs the engine nothing, so it needs no turn. */
static progress serve(fl_scheduler *scheduler, fl_request *request, bool may_start)
{
    fl_session *session = request->session;
    fl_slot *slot = fl_slots_find(&scheduler->slots, session->stream.feed, request->slice);
    progress made = slot ? SETTLED : STARTED;
    fl_error err;
    if (!slot && may_start && start_job(scheduler, request, &slot, &err) != FL_OK) {
        fl_courier_refuse(&scheduler->courier, session, request->id, &err);
        end_request(request);
        return SETTLED;
    }
    if (!slot)
        return NOT_YET;
    if (slot->running) {
        request->slot = slot;
        TAILQ_INSERT_TAIL(&slot->waiters, request, in_slot);
    } else {
        fl_courier_deliver(&scheduler->courier, request, slot);
        end_request(request);
    }
    return made;
}

/* True if the session has used its turn, by starting one job. */
static bool take_turn(fl_scheduler *scheduler, fl_session *session)
{
    for (fl_request *request = TAILQ_FIRST(&session->requests), *next; request; request = next) {
        next = TAILQ_NEXT(request, in_session);
        if (session->gone || session->unsent_bytes >= MAX_UNSENT_BYTES)
            break;
        progress made = request->slot
                            ? SETTLED
                            : serve(scheduler, request, fl_engine_wants_more(scheduler->engine));
        if (made != SETTLED)
            return made == STARTED;
    }
    return false;
}

void fl_scheduler_advance(fl_scheduler *scheduler)
{
    fl_courier_reap(&scheduler->courier);
    deliver_finished(scheduler);
    fl_session_list *sessions = &scheduler->sessions;
    for (fl_session *session = TAILQ_FIRST(sessions), *next; session; session = next) {
        next = TAILQ_NEXT(session, link);
        if (take_turn(scheduler, session)) {
            TAILQ_REMOVE(sessions, session, link);
            TAILQ_INSERT_TAIL(sessions, session, link);
            next = next ? next : session;
        } else if (session->gone) {
            fl_scheduler_leave(scheduler, session);
        }
    }
}
