#include "pipeline/server/scheduler.h"

#include <assert.h>
#include <stdlib.h>

#include "pipeline/server/session_queue.h"

/* A client with this many bytes still waiting to be sent gets no more batches until it reads. */
enum { MAX_UNSENT_BYTES = 64 << 20 };

/* The limit on jobs in flight applies to each recipe separately, and leaves out cancelled jobs. A
 * read that hangs therefore blocks neither other recipes nor later requests. */
struct fl_recipe_queue {
    const fl_pipeline *pipeline;
    fl_session_queue sessions;
    int jobs, rows; /* in flight */
    bool is_full;   /* its first session could not start a job, in this fl_scheduler_advance */
    fl_recipe_queue *next;
};

void fl_scheduler_init(fl_scheduler *scheduler, fl_engine *engine, void *router, int event,
                       size_t budget)
{
    *scheduler =
        (fl_scheduler){.engine = engine,
                       .memory_ceilings.slots = budget,
                       .delivery = {.router = router, .slots = &scheduler->slots, .event = event}};
    fl_sessions_init(&scheduler->sessions);
    fl_slots_init(&scheduler->slots, budget, &scheduler->sessions);
}

void fl_scheduler_free(fl_scheduler *scheduler)
{
    assert(scheduler->sessions.count == 0);
    fl_delivery_reap(&scheduler->delivery);
    fl_slots_free(&scheduler->slots);
    fl_monitor_free(&scheduler->monitor);
    for (fl_recipe_queue *queue; (queue = scheduler->queues); free(queue))
        scheduler->queues = queue->next;
}

/* Sessions and requests */

static fl_recipe_queue *queue_of(const fl_scheduler *scheduler, const fl_pipeline *pipeline)
{
    fl_recipe_queue *queue = scheduler->queues;
    while (queue && queue->pipeline != pipeline)
        queue = queue->next;
    return queue;
}

fl_status fl_scheduler_add_session(fl_scheduler *scheduler, fl_bytes peer,
                                   const fl_pipeline *pipeline, fl_session **session, fl_error *err)
{
    fl_recipe_queue *queue = queue_of(scheduler, pipeline);
    if (!queue) {
        if (!(queue = malloc(sizeof *queue)))
            return fl_fail_memory(err);
        *queue = (fl_recipe_queue){.pipeline = pipeline, .next = scheduler->queues};
        scheduler->queues = queue;
    }
    FL_TRY(fl_sessions_add(&scheduler->sessions, peer, pipeline, session, err));
    (*session)->queue = queue;
    return FL_OK;
}

static void end_request(fl_request *request)
{
    fl_slot *slot = request->slot;
    if (slot)
        TAILQ_REMOVE(&slot->waiters, request, in_slot);
    /* A job is in flight for as long as it has a waiter. */
    if (slot && TAILQ_EMPTY(&slot->waiters)) {
        fl_recipe_queue *queue = request->session->queue;
        queue->jobs--;
        queue->rows -= (int)request->slice.count;
        queue->is_full = false;
        if (slot->running)
            fl_engine_cancel(slot->job);
    }
    fl_request_free(request);
}

void fl_scheduler_remove_session(fl_scheduler *scheduler, fl_session *session)
{
    for (fl_request *request = TAILQ_FIRST(&session->requests), *next; request; request = next) {
        next = TAILQ_NEXT(request, in_session);
        end_request(request);
    }
    fl_delivery_detach_session(session);
    fl_monitor_remove_trainer(&scheduler->monitor, &session->trainer);
    fl_session_queue_remove(&session->queue->sessions, session);
    fl_session_free(session);
}

void fl_scheduler_cancel(fl_session *session, uint64_t id)
{
    fl_request *request;
    TAILQ_FOREACH (request, &session->requests, in_session)
        if (request->id == id)
            break;
    if (request)
        end_request(request);
    fl_session_changed(session);
}

/* Answering requests */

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
            fl_slots_forget_batch(&scheduler->slots, slot);
    }
}

/* The first that waits for its turn, or NULL if the session is to get nothing more for now. */
static fl_request *next_request(const fl_session *session)
{
    if (session->gone || session->unsent_bytes >= MAX_UNSENT_BYTES)
        return NULL;
    fl_request *request = TAILQ_FIRST(&session->requests);
    /* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): it misses that TAILQ_REMOVE unlinks. */
    while (request && request->slot)
        request = TAILQ_NEXT(request, in_session);
    return request;
}

static void wait_for_job(fl_request *request, fl_slot *slot)
{
    request->slot = slot;
    TAILQ_INSERT_TAIL(&slot->waiters, request, in_slot);
}

/* Deals with the session's next requests up to one that needs a job, and queues the session for
 * that. Sharing an existing batch costs the engine nothing, so it needs no turn. */
static void review(fl_scheduler *scheduler, fl_session *session)
{
    fl_request *request;
    fl_slot *slot;
    while ((request = next_request(session)) &&
           (slot = fl_slots_find(&scheduler->slots, request))) {
        if (slot->running) {
            wait_for_job(request, slot);
        } else {
            fl_deliver_batch(&scheduler->delivery, request, slot);
            end_request(request);
        }
    }
    fl_session_move_to(session, NULL);
    if (session->gone)
        fl_scheduler_remove_session(scheduler, session);
    else if (request)
        fl_session_queue_add(&session->queue->sessions, session);
    else
        fl_session_queue_remove(&session->queue->sessions, session);
}

/* Starting jobs */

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
    if (bytes == 0 || job->has_ragged_fields || job->packet)
        bytes = FL_MAX(bytes, request->session->largest_batch);
    fl_status status = fl_slots_take(&scheduler->slots, stream, bytes, slot, err);
    if (status != FL_OK || !*slot) {
        fl_job_destroy(&job);
        return status;
    }
    fl_slots_begin(&scheduler->slots, *slot, job);
    fl_engine_submit(scheduler->engine, job);
    return FL_OK;
}

static void charge_rows(fl_scheduler *scheduler, fl_session *session, uint64_t rows)
{
    fl_session_queue_remove(&session->queue->sessions, session);
    scheduler->virtual_time = FL_MAX(scheduler->virtual_time, session->virtual_finish);
    session->virtual_finish = scheduler->virtual_time + rows;
    session->queue->jobs++;
    session->queue->rows += (int)rows;
}

/* Has each session that wants the request's batch reviewed, so that it can join the job. */
static void announce_job(fl_sessions *sessions, const fl_request *request)
{
    fl_hash_search search = fl_hash_find(&sessions->requests_by_batch, request->by_batch.hash);
    for (const fl_request *same; (same = fl_hash_next(&search));)
        fl_session_changed(same->session);
}

static bool is_over_budget(const fl_scheduler *scheduler)
{
    return scheduler->slots.bytes > scheduler->slots.budget;
}

/* If the first session has to wait for memory, the others wait behind it. Otherwise sessions with
 * smaller batches, or batches of a known size, would take every slot that becomes free. */
static void take_turn(fl_scheduler *scheduler, fl_recipe_queue *queue)
{
    fl_session *session = fl_session_queue_first(&queue->sessions);
    if (session->unsent_bytes > 0 && is_over_budget(scheduler)) {
        fl_session_queue_remove(&queue->sessions, session);
        fl_session_move_to(session, &scheduler->sessions.throttled);
        return;
    }
    fl_request *request = next_request(session);
    assert(request); /* or its review would not have left it in the queue */
    fl_slot *slot = NULL;
    fl_error err;
    if (fl_engine_wants_more(scheduler->engine, queue->jobs, queue->rows) &&
        start_job(scheduler, request, &slot, &err) != FL_OK) {
        fl_deliver_error(&scheduler->delivery, session, request->id, &err);
        end_request(request);
        fl_session_changed(session);
    } else if (slot) {
        wait_for_job(request, slot);
        charge_rows(scheduler, session, request->slice.count);
        announce_job(&scheduler->sessions, request);
    } else {
        queue->is_full = true;
    }
}

/* Of the queues that may start a job, the one whose first session is the earliest, or NULL. */
static fl_recipe_queue *next_queue(const fl_scheduler *scheduler)
{
    fl_recipe_queue *next = NULL;
    uint64_t earliest = UINT64_MAX;
    for (fl_recipe_queue *queue = scheduler->queues; queue; queue = queue->next) {
        const fl_session *first = fl_session_queue_first(&queue->sessions);
        if (first && !queue->is_full && first->virtual_finish < earliest) {
            next = queue;
            earliest = first->virtual_finish;
        }
    }
    return next;
}

void fl_scheduler_advance(fl_scheduler *scheduler)
{
    fl_sessions *sessions = &scheduler->sessions;
    fl_delivery_reap(&scheduler->delivery);
    deliver_finished(scheduler);
    while (!is_over_budget(scheduler) && !TAILQ_EMPTY(&sessions->throttled))
        fl_session_changed(TAILQ_FIRST(&sessions->throttled));
    for (fl_recipe_queue *queue = scheduler->queues; queue; queue = queue->next)
        queue->is_full = false;
    for (;;) {
        fl_recipe_queue *queue;
        if (!TAILQ_EMPTY(&sessions->changed))
            review(scheduler, TAILQ_FIRST(&sessions->changed));
        else if ((queue = next_queue(scheduler)))
            take_turn(scheduler, queue);
        else
            break;
    }
    fl_timer_set(&scheduler->monitor.active, scheduler->slots.running > 0);
}
