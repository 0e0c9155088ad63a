/* The memory of batches, within a budget. A finished batch stays in its slot until the slot is
 * needed again, so the pool is also what lets trainers share work. */
#pragma once

#include "pipeline/engine/job.h"
#include "pipeline/server/background.h"
#include "pipeline/server/memfd.h"
#include "pipeline/server/session.h"

/* A batch that is still being sent after this long no longer holds up new ones. */
enum { FL_STUCK_MILLISECONDS = 100 };

struct fl_slot {
    fl_memfd memory; /* the engine's while the job runs */
    int pinned_by;   /* the GPU that has pinned the memory, or FL_CPU */
    size_t bytes;    /* what the budget counts for it */
    fl_job *job;     /* the batch that it holds or is getting, or NULL */
    fl_stream stream;
    bool running;
    bool leased;    /* when last looked at */
    bool delivered; /* its batch, to anyone */
    int sendings;
    int64_t last_used;
    fl_request_list waiters;
    TAILQ_ENTRY(fl_slot) link;
};

typedef struct {
    TAILQ_HEAD(fl_slot_list, fl_slot) all; /* the least recently used first */
    const fl_session_list *sessions;
    fl_background *reclaimer; /* NULL, or the thread that frees the memory of slots */
    size_t budget, bytes;     /* the budget may be changed at any time */
    int count, running;
} fl_slots;

void fl_slots_init(fl_slots *slots, size_t budget, const fl_session_list *sessions);
void fl_slots_free(fl_slots *slots);

/* The slot that holds or is getting the batch that is asked for, or NULL. */
fl_slot *fl_slots_find(const fl_slots *slots, const fl_request *request);

/* An empty slot for a batch of about `bytes` (0 if unknown), or NULL in `slot` until one comes
 * back. Slots that stopped clients or only other pipelines hold do not make it wait: it passes the
 * budget instead. */
fl_status fl_slots_take(fl_slots *slots, const fl_pipeline *pipeline, size_t bytes, fl_slot **slot,
                        fl_error *err);

/* Bracket the time in which the engine has the slot. The job's owner is the slot. */
void fl_slots_begin(fl_slots *slots, fl_slot *slot, fl_job *job);
void fl_slots_end(fl_slots *slots, fl_slot *slot);

/* The job's fl_reserve_fn. */
fl_status fl_slot_reserve(void *owner, size_t bytes, size_t kept, uint8_t **data, fl_error *err);

/* Whether a client may keep the slot and still leave the engine room within the budget. */
bool fl_slots_can_lease(fl_slots *slots, const fl_slot *slot);

/* Lets go of the slots that have been out of use for a while. */
void fl_slots_trim(fl_slots *slots);
