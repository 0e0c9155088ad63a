#include "pipeline/server/slots.h"

#include <assert.h>
#include <stdlib.h>
#include <string.h>

#include "pipeline/engine/gpu.h"
#include "pipeline/support/thread.h"

/* How far a trainer may lag another and still share its batches, if the budget allows. */
enum { MAX_LAG_BATCHES = 256 };

/* To stay busy, the engine needs the batch that it is making and the next one. */
enum { MIN_RUNNING = 2 };

#define IDLE_TIMEOUT (10 * FL_SECOND)

void fl_slots_init(fl_slots *slots, size_t budget, const fl_session_list *sessions)
{
    *slots = (fl_slots){.sessions = sessions, .budget = budget};
    TAILQ_INIT(&slots->all);
}

/* Usually runs on the reclaimer's thread, because unmapping a batch takes milliseconds and
 * unpinning waits for the GPU. Memory that cannot be unpinned has to stay mapped. */
static void free_memory(void *argument)
{
    fl_slot *slot = argument;
    if (slot->pinned_by == FL_CPU || fl_gpu_unpin(slot->pinned_by, slot->memory.data))
        fl_memfd_free(&slot->memory);
    else
        fl_close(&slot->memory.descriptor);
    slot->memory = (fl_memfd){0};
    slot->pinned_by = FL_CPU;
    slot->tried_pinning = false;
}

/* The lost GPU keeps the memory that it may still write to. */
static void leave_unsafe_memory(fl_slot *slot)
{
    if (atomic_exchange(&slot->job->memory_is_unsafe, false))
        free_memory(slot);
}

/* Only the reclaimer may wait for the GPU, so pinned memory is kept until its queue has room. */
static void reclaim_retired(fl_slots *slots)
{
    for (fl_slot *slot; (slot = SLIST_FIRST(&slots->retired)); free(slot)) {
        bool posted = slots->reclaimer &&
                      fl_background_post(slots->reclaimer, free_memory, slot, sizeof *slot);
        if (!posted && slots->reclaimer && slot->pinned_by != FL_CPU)
            return;
        if (!posted)
            free_memory(slot);
        SLIST_REMOVE_HEAD(&slots->retired, in_retired);
    }
}

static void destroy_slot(fl_slots *slots, fl_slot *slot)
{
    TAILQ_REMOVE(&slots->all, slot, link);
    assert(TAILQ_EMPTY(&slot->waiters));
    slots->bytes -= slot->bytes;
    slots->count--;
    fl_job_destroy(&slot->job);
    SLIST_INSERT_HEAD(&slots->retired, slot, in_retired);
    reclaim_retired(slots);
}

void fl_slots_free(fl_slots *slots)
{
    reclaim_retired(slots);
    for (fl_slot *slot = TAILQ_FIRST(&slots->all), *next; slot; slot = next) {
        next = TAILQ_NEXT(slot, link);
        destroy_slot(slots, slot);
    }
}

static bool matches(const fl_job *job, const fl_request *request)
{
    return job->pipeline == request->session->stream.pipeline && job->fields == request->fields &&
           job->own_sizes == request->own_sizes && job->work_area == request->work_area &&
           fl_slice_equal(job->slice, request->slice) && !job->failed;
}

fl_slot *fl_slots_find(const fl_slots *slots, const fl_request *request)
{
    fl_slot *slot;
    TAILQ_FOREACH (slot, &slots->all, link)
        if (slot->job && matches(slot->job, request))
            break;
    return slot;
}

static bool is_leased(fl_slot *slot)
{
    return slot->leased = slot->leased && fl_memfd_is_leased(&slot->memory);
}

static bool is_busy(const fl_slot *slot)
{
    return slot->running || slot->transfers > 0;
}

static bool same_stream(const fl_stream *a, const fl_stream *b)
{
    return a->pipeline == b->pipeline && a->seed == b->seed && a->rank == b->rank &&
           a->world_size == b->world_size && a->batch_size == b->batch_size &&
           a->fields == b->fields && a->own_sizes == b->own_sizes && a->work_area == b->work_area;
}

/* How many batches the session will request until it reaches the slice; negative once past it. */
static double steps_until(const fl_session *session, fl_slice slice)
{
    const fl_stream *stream = &session->stream;
    double epochs = (double)slice.epoch - (double)session->latest.epoch;
    double positions = epochs * (double)stream->pipeline->length + (double)slice.start -
                       (double)session->latest.start;
    return positions / ((double)stream->batch_size * (double)stream->world_size);
}

static bool has_requested(const fl_session *session, fl_slice slice)
{
    const fl_request *request;
    TAILQ_FOREACH (request, &session->requests, in_session)
        if (fl_slice_equal(request->slice, slice))
            return true;
    return false;
}

static bool is_needed_soon(const fl_slots *slots, const fl_slot *slot)
{
    if (!slot->job)
        return false;
    double max_lag = FL_MIN((double)slots->budget / (double)slot->bytes, MAX_LAG_BATCHES);
    int64_t active_since = fl_now() - IDLE_TIMEOUT;
    const fl_session *session;
    TAILQ_FOREACH (session, slots->sessions, link) {
        if (!same_stream(&session->stream, &slot->stream) ||
            session->last_request_at < active_since)
            continue;
        double steps = steps_until(session, slot->job->slice);
        if ((steps > 0 && steps <= max_lag) || has_requested(session, slot->job->slice))
            return true;
    }
    return false;
}

/* The oldest spare slot that is large enough, or else the largest spare one, or NULL. */
static fl_slot *find_spare(fl_slots *slots, size_t bytes)
{
    fl_slot *slot, *too_small = NULL;
    TAILQ_FOREACH (slot, &slots->all, link) {
        if (is_busy(slot) || is_needed_soon(slots, slot) || is_leased(slot))
            continue;
        if (slot->bytes >= bytes)
            return slot;
        if (!too_small || slot->bytes > too_small->bytes)
            too_small = slot;
    }
    return too_small;
}

/* NOLINTBEGIN(clang-analyzer-unix.Malloc): it misses that TAILQ_REMOVE unlinks a freed slot. */

/* Takes the newest, since a lagging trainer needs the oldest first. */
static fl_slot *find_to_evict(fl_slots *slots, const fl_slot *except)
{
    fl_slot *slot;
    TAILQ_FOREACH_REVERSE (slot, &slots->all, fl_slot_list, link)
        if (slot != except && !is_busy(slot) && !is_leased(slot))
            break;
    return slot;
}

/* Its batch is being made, or is being sent by a transfer that is not stuck. */
static bool is_free_soon(const fl_slot *slot, int64_t now)
{
    return slot->running ||
           (slot->transfers > 0 && now - slot->last_used < FL_STUCK_MILLISECONDS * FL_MILLISECOND);
}

/* A pipeline never waits only for other pipelines' slots, since their storage may hang. */
static bool should_wait(const fl_slots *slots, const fl_pipeline *pipeline)
{
    int free_soon = 0, own = 0;
    int64_t now = fl_now();
    const fl_slot *slot;
    TAILQ_FOREACH (slot, &slots->all, link) {
        free_soon += is_free_soon(slot, now);
        own += is_free_soon(slot, now) && slot->stream.pipeline == pipeline;
    }
    return free_soon >= MIN_RUNNING && own > 0;
}

/* NOLINTEND(clang-analyzer-unix.Malloc) */

static void set_counted_bytes(fl_slots *slots, fl_slot *slot, size_t bytes)
{
    slots->bytes += bytes - slot->bytes;
    slot->bytes = bytes;
}

static fl_status add_slot(fl_slots *slots, fl_slot **slot, fl_error *err)
{
    if (!(*slot = calloc(1, sizeof **slot)))
        return fl_fail_memory(err);
    (*slot)->pinned_by = FL_CPU;
    TAILQ_INIT(&(*slot)->waiters);
    TAILQ_INSERT_TAIL(&slots->all, *slot, link);
    slots->count++;
    return FL_OK;
}

/* Whether the budget lets the slot, or a new one if it is NULL, hold that many bytes. */
static bool has_room(const fl_slots *slots, const fl_slot *slot, size_t bytes)
{
    size_t held = slot ? slot->bytes : 0;
    return (slot && held >= bytes) || slots->bytes - held + bytes <= slots->budget;
}

fl_status fl_slots_take(fl_slots *slots, const fl_pipeline *pipeline, size_t bytes, fl_slot **slot,
                        fl_error *err)
{
    *slot = NULL;
    if (bytes == 0 && should_wait(slots, pipeline))
        return FL_OK;
    fl_slot *chosen = find_spare(slots, bytes), *other;
    /* A slot of a smaller recipe frees too little, so several may have to go. */
    while (!has_room(slots, chosen, bytes) && (other = find_to_evict(slots, chosen))) {
        if (!chosen || other->bytes >= bytes)
            chosen = other;
        else
            destroy_slot(slots, other);
    }
    if (!has_room(slots, chosen, bytes) && should_wait(slots, pipeline))
        return FL_OK;
    if (!chosen)
        FL_TRY(add_slot(slots, &chosen, err));
    fl_job_destroy(&chosen->job);
    set_counted_bytes(slots, chosen, FL_MAX(chosen->bytes, bytes));
    *slot = chosen;
    return FL_OK;
}

void fl_slots_begin(fl_slots *slots, fl_slot *slot, fl_job *job)
{
    assert(!slot->running && !slot->job);
    job->owner = slot;
    slot->job = job;
    slot->delivered = false;
    slot->running = true;
    slots->running++;
}

void fl_slots_end(fl_slots *slots, fl_slot *slot)
{
    assert(slot->running);
    slot->running = false;
    slots->running--;
    leave_unsafe_memory(slot);
    set_counted_bytes(slots, slot, slot->memory.size);
    slot->last_used = fl_now();
    TAILQ_REMOVE(&slots->all, slot, link);
    TAILQ_INSERT_TAIL(&slots->all, slot, link);
}

/* Moves the slot to a new memfd, with the first `kept` bytes of its batch. */
static fl_status replace_memory(fl_slot *slot, size_t bytes, size_t kept, fl_error *err)
{
    if (kept == 0)
        free_memory(slot); /* so that the two are not held at once */
    fl_memfd larger = {0};
    FL_TRY(fl_memfd_reserve(&larger, bytes, err));
    if (kept > 0)
        memcpy(larger.data, slot->memory.data, kept);
    free_memory(slot);
    slot->memory = larger;
    return FL_OK;
}

fl_status fl_slot_reserve(void *owner, size_t bytes, size_t kept, uint8_t **data, fl_error *err)
{
    assert(kept <= bytes);
    fl_slot *slot = owner;
    fl_memfd *memory = &slot->memory;
    int device = slot->job->device;
    leave_unsafe_memory(slot);
    /* Pinned memory cannot grow, and pinning is slow. So for a GPU a slot gets what the budget has
     * counted for it, and headroom on the ragged part, so that it seldom has to move. */
    if (memory->size < bytes && device != FL_CPU)
        bytes = FL_MAX(bytes + (kept > 0 ? (bytes - kept) / 2 : 0), slot->bytes);
    if (bytes > (slot->pinned_by == FL_CPU ? memory->capacity : memory->size))
        FL_TRY(replace_memory(slot, bytes, kept, err));
    FL_TRY(fl_memfd_reserve(memory, bytes, err));
    if (device != FL_CPU && !slot->tried_pinning) {
        slot->tried_pinning = true;
        if (fl_gpu_pin(device, memory->data, memory->size, &slot->job->pipeline->log))
            slot->pinned_by = device;
    }
    *data = memory->data;
    return FL_OK;
}

bool fl_slots_can_lease(fl_slots *slots, const fl_slot *slot)
{
    size_t needed = (1 + MIN_RUNNING) * slot->bytes;
    if (slots->bytes + needed <= slots->budget)
        return true;
    fl_slot *other;
    TAILQ_FOREACH (other, &slots->all, link)
        if (other != slot && is_leased(other))
            needed += other->bytes;
    return needed <= slots->budget;
}

void fl_slots_trim(fl_slots *slots)
{
    bool no_sessions = TAILQ_EMPTY(slots->sessions);
    int64_t now = fl_now();
    reclaim_retired(slots);
    for (fl_slot *slot = TAILQ_FIRST(&slots->all), *next; slot; slot = next) {
        next = TAILQ_NEXT(slot, link);
        if (is_busy(slot))
            continue;
        /* A leased slot may be freed too, as its client keeps the memory alive. */
        bool stale =
            no_sessions || (now - slot->last_used > IDLE_TIMEOUT && !is_needed_soon(slots, slot));
        if (stale || (slots->bytes > slots->budget && !is_leased(slot)))
            destroy_slot(slots, slot);
    }
}
