#include "pipeline/server/scheduler.h"

#include <assert.h>
#include <stdlib.h>
#include <string.h>

#include "pipeline/support/thread.h"

/* A client with this many bytes still waiting to be sent gets no more batches until it reads. */
enum { MAX_UNSENT_BYTES = 64 << 20 };

void fl_scheduler_init(fl_scheduler *scheduler, fl_engine *engine, void *router, int event,
                       size_t budget)
{
    *scheduler =
        (fl_scheduler){.engine = engine,
                       .memory_ceilings.slots = budget,
                       .delivery = {.router = router, .slots = &scheduler->slots, .event = event}};
    TAILQ_INIT(&scheduler->sessions);
    fl_slots_init(&scheduler->slots, budget, &scheduler->sessions);
}

fl_session *fl_scheduler_find_session(const fl_scheduler *scheduler, fl_bytes peer)
{
    fl_session *session;
    TAILQ_FOREACH (session, &scheduler->sessions, link)
        if (session->peer_size == peer.size && memcmp(session->peer, peer.data, peer.size) == 0)
            break;
    return session;
}

fl_status fl_scheduler_add_session(fl_scheduler *scheduler, fl_bytes peer,
                                   const fl_pipeline *pipeline, fl_session **session, fl_error *err)
{
    assert(!fl_scheduler_find_session(scheduler, peer));
    if (scheduler->session_count == FL_MAX_SESSIONS)
        return fl_fail(err, FL_ERR_REFUSED, "the daemon already has its limit of %d clients",
                       FL_MAX_SESSIONS);
    fl_session *s = *session = malloc(sizeof *s);
    if (!s)
        return fl_fail_memory(err);
    *s = (fl_session){.peer_size = FL_MIN(peer.size, sizeof s->peer),
                      .stream.pipeline = pipeline,
                      .leases.socket = -1,
                      .last_message_at = fl_now()};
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

void fl_scheduler_remove_session(fl_scheduler *scheduler, fl_session *session)
{
    for (fl_request *request = TAILQ_FIRST(&session->requests), *next; request; request = next) {
        next = TAILQ_NEXT(request, in_session);
        end_request(request);
    }
    fl_delivery_detach_session(&scheduler->delivery, session);
    fl_monitor_remove_trainer(&scheduler->monitor, &session->trainer);
    fl_close(&session->leases.socket);
    TAILQ_REMOVE(&scheduler->sessions, session, link);
    scheduler->session_count--;
    free(session);
}

fl_status fl_scheduler_add_request(fl_session *session, const fl_message *get, fl_error *err)
{
    assert(get->type == FL_GET);
    if (session->request_count == FL_MAX_IN_FLIGHT)
        return fl_fail(err, FL_ERR_REFUSED, "more than the limit of %d requests in flight",
                       FL_MAX_IN_FLIGHT);
    fl_field_set fields;
    FL_TRY(fl_schema_select(&session->stream.pipeline->schema, get->fields, &fields, err));
    fl_request *request = malloc(sizeof *request);
    if (!request)
        return fl_fail_memory(err);
    *request = (fl_request){.session = session,
                            .id = get->id,
                            .slice = get->slice,
                            .fields = fields,
                            .own_sizes = get->own_sizes,
                            .work_area = get->packet ? session->work_area : 0,
                            .takes_lease = get->slot,
                            .requested_at = fl_now()};
    TAILQ_INSERT_TAIL(&session->requests, request, in_session);
    session->request_count++;
    session->latest = get->slice;
    session->last_request_at = fl_now();
    fl_stream *stream = &session->stream;
    *stream = (fl_stream){.pipeline = stream->pipeline,
                          .seed = get->slice.seed,
                          .rank = get->rank,
                          .world_size = FL_MAX(get->world_size, 1),
                          .batch_size = FL_MAX(stream->batch_size, get->slice.count),
                          .fields = fields,
                          .own_sizes = get->own_sizes,
                          .work_area = request->work_area};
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
            fl_session *session = request->session;
            session->largest_batch = FL_MAX(session->largest_batch, job->manifest.bytes);
            fl_deliver_batch(&scheduler->delivery, request, slot);
            end_request(request);
        }
        /* The cause of a failure may be temporary, so the next request tries again. */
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
    FL_TRY(
        fl_job_new(stream->pipeline, request->slice, request->fields, fl_slot_reserve, &job, err));
    if ((request->own_sizes && fl_job_allow_own_sizes(job, err) != FL_OK) ||
        (request->work_area > 0 && fl_job_allow_packet(job, request->work_area, err) != FL_OK)) {
        fl_job_destroy(&job);
        return err->status;
    }
    size_t bytes = job->expected_bytes;
    if (bytes == 0 || job->has_ragged_fields)
        bytes = FL_MAX(bytes, request->session->largest_batch);
    fl_status status = fl_slots_take(&scheduler->slots, stream->pipeline, bytes, slot, err);
    request->session->lacks_room = status == FL_OK && !*slot;
    if (status != FL_OK || !*slot) {
        fl_job_destroy(&job);
        return status;
    }
    (*slot)->stream = *stream;
    fl_slots_begin(&scheduler->slots, *slot, job);
    fl_engine_submit(scheduler->engine, job);
    return FL_OK;
}

/* A session must not overtake one that is waiting for memory. Otherwise sessions with smaller
 * batches, or batches of a known size, would take every slot that becomes free. */
static bool earlier_session_lacks_room(const fl_scheduler *scheduler, const fl_session *session)
{
    const fl_session *earlier = TAILQ_FIRST(&scheduler->sessions);
    for (; earlier != session; earlier = TAILQ_NEXT(earlier, link))
        if (earlier->lacks_room && earlier->stream.pipeline == session->stream.pipeline)
            return true;
    return false;
}

/* The limit on jobs in flight applies to each recipe separately, and leaves out cancelled jobs. A
 * read that hangs therefore blocks neither other recipes nor later requests. */
static bool may_start(const fl_scheduler *scheduler, const fl_session *session)
{
    const fl_slots *slots = &scheduler->slots;
    if (session->unsent_bytes > 0 && slots->bytes > slots->budget)
        return false;
    int jobs = 0, rows = 0;
    const fl_slot *slot;
    TAILQ_FOREACH (slot, &slots->all, link) {
        if (slot->running && !slot->job->failed &&
            slot->job->pipeline == session->stream.pipeline) {
            jobs++;
            rows += (int)slot->job->slice.count;
        }
    }
    return fl_engine_wants_more(scheduler->engine, jobs, rows) &&
           !earlier_session_lacks_room(scheduler, session);
}

/* Advances the session's virtual finish time, and moves it to its new place in the list. */
static void charge_rows(fl_scheduler *scheduler, fl_session *session, uint64_t rows)
{
    scheduler->virtual_time = FL_MAX(scheduler->virtual_time, session->virtual_finish);
    session->virtual_finish = scheduler->virtual_time + rows;
    TAILQ_REMOVE(&scheduler->sessions, session, link);
    fl_session *later;
    TAILQ_FOREACH (later, &scheduler->sessions, link)
        if (later->virtual_finish > session->virtual_finish)
            break;
    if (later)
        TAILQ_INSERT_BEFORE(later, session, link);
    else
        TAILQ_INSERT_TAIL(&scheduler->sessions, session, link);
}

typedef enum {
    MUST_WAIT,    /* there is no room for its job yet */
    NEEDS_NO_JOB, /* it has been answered, or waits for a job that runs already */
    STARTED_JOB,
} outcome;

/* Sharing an existing batch costs the engine nothing, so it does not use up the session's turn. */
static outcome schedule_request(fl_scheduler *scheduler, fl_request *request)
{
    fl_session *session = request->session;
    fl_slot *slot = fl_slots_find(&scheduler->slots, request);
    outcome result = slot ? NEEDS_NO_JOB : STARTED_JOB;
    fl_error err;
    if (!slot && may_start(scheduler, session) &&
        start_job(scheduler, request, &slot, &err) != FL_OK) {
        fl_deliver_error(&scheduler->delivery, session, request->id, &err);
        end_request(request);
        return NEEDS_NO_JOB;
    }
    if (!slot)
        return MUST_WAIT;
    if (slot->running) {
        request->slot = slot;
        TAILQ_INSERT_TAIL(&slot->waiters, request, in_slot);
    } else {
        fl_deliver_batch(&scheduler->delivery, request, slot);
        end_request(request);
    }
    return result;
}

/* Goes through the session's requests until one starts a job or must wait. Returns true if a job
 * was started, which may have changed the order of the sessions. */
static bool take_turn(fl_scheduler *scheduler, fl_session *session)
{
    session->lacks_room = false;
    for (fl_request *request = TAILQ_FIRST(&session->requests), *next; request; request = next) {
        next = TAILQ_NEXT(request, in_session);
        if (session->gone || session->unsent_bytes >= MAX_UNSENT_BYTES)
            break;
        uint64_t rows = request->slice.count;
        outcome result = request->slot ? NEEDS_NO_JOB : schedule_request(scheduler, request);
        if (result == STARTED_JOB)
            charge_rows(scheduler, session, rows);
        if (result != NEEDS_NO_JOB)
            return result == STARTED_JOB;
    }
    return false;
}

void fl_scheduler_advance(fl_scheduler *scheduler)
{
    fl_delivery_reap(&scheduler->delivery);
    deliver_finished(scheduler);
    fl_session_list *sessions = &scheduler->sessions;
    for (fl_session *session = TAILQ_FIRST(sessions), *next; session; session = next) {
        next = TAILQ_NEXT(session, link);
        if (take_turn(scheduler, session))
            next = TAILQ_FIRST(sessions);
        else if (session->gone)
            fl_scheduler_remove_session(scheduler, session);
    }
}
