/* The memory of batches, within a budget. A slot holds one batch. The batch stays there until the
 * slot is needed again, so the slots are also the cache through which trainers share work.
 *
 * A slot is in the first of these states that applies:
 *
 *     busy         its job is running, or it is being sent
 *     leased       a client has its memory mapped (see memfd.h)
 *     needed soon  a client of the same stream is about to request its batch
 *     spare        none of these
 *
 * Busy and leased slots are never overwritten. For a new batch, fl_slots_take tries in order:
 *
 *     1. a spare slot that is large enough: the oldest of the same stream, since its clients keep
 *        their mappings, or else another. One that other clients have mapped is left to them while
 *        the budget has room;
 *     2. the largest spare slot, or else a new one, if the budget lets it grow to the batch's size;
 *     3. the newest slot that is needed soon, since a lagging client needs the oldest first;
 *     4. waiting, if two slots will be free soon and one of them is the same pipeline's;
 *     5. a slot beyond the budget.
 *
 * A slot grows in place (see memfd.h), so it is reused also when the batches vary in size. Others
 * that are too small are freed on the way, to make room. Because of step 5, neither a client
 * that keeps its leases nor another pipeline's hanging read can stop the daemon. fl_slots_trim
 * frees the excess later.
 *
 * Nothing announces the end of a lease, so finding it takes a system call. Beyond a stream's own
 * slots only a few are examined for each batch, in rotation, however many there are. Missing a
 * spare one costs a slot within the budget, a wait or a copy; all are examined before step 5.
 *
 * The socket thread owns the slots. While a job runs, its slot's memory and its pinning belong to
 * the engine, which sets them through fl_slot_reserve. */
#pragma once

#include "pipeline/engine/job/job.h"
#include "pipeline/server/background.h"
#include "pipeline/server/memfd.h"
#include "pipeline/server/session.h"

/* A transfer that takes longer than this is stuck, and new batches stop waiting for its slot. */
enum { FL_STUCK_MILLISECONDS = 100 };

struct fl_slot {
    fl_memfd memory;    /* the engine's while the job runs */
    int pinned_by;      /* the GPU that has pinned the memory, or FL_CPU */
    bool tried_pinning; /* this memory, which is tried only once */
    size_t bytes;       /* what the budget counts for it */
    fl_job *job;        /* the batch that it holds or is getting, or NULL */
    fl_stream stream;
    bool running;
    bool leased;    /* when last checked; the lease may have ended since */
    bool delivered; /* some client has received this batch */
    int transfers;  /* of this batch, still in progress */
    int64_t last_used;
    int64_t mapped_until; /* by a client that keeps its mapping after the lease */
    fl_request_list waiters;
    TAILQ_ENTRY(fl_slot) link;
    fl_hash_entry by_batch, by_stream;
    SLIST_ENTRY(fl_slot) in_retired;
};

typedef struct {
    TAILQ_HEAD(fl_slot_list, fl_slot) all; /* the least recently used first */
    SLIST_HEAD(, fl_slot) retired;         /* whose memory the reclaimer has yet to take */
    fl_slot *next_examined;                /* NULL for the first */
    fl_hash_table by_batch;
    fl_hash_table by_stream; /* in the same order as `all` */
    const fl_sessions *sessions;
    fl_background *reclaimer; /* NULL, or the thread that frees the memory of slots */
    size_t budget, bytes;     /* the budget may be changed at any time */
    size_t leased_bytes;      /* of the slots that were leased when last checked */
    int count, running;
} fl_slots;

void fl_slots_init(fl_slots *slots, size_t budget, const fl_sessions *sessions);
void fl_slots_free(fl_slots *slots);

/* The slot that holds or is getting the requested batch, or NULL. */
fl_slot *fl_slots_find(const fl_slots *slots, const fl_request *request);

/* Finds an empty slot for a batch of about `bytes`, or sets `slot` to NULL if the batch should
 * wait. `bytes` is 0 if the size is unknown, and then step 4 comes first. */
fl_status fl_slots_take(fl_slots *slots, const fl_stream *stream, size_t bytes, fl_slot **slot,
                        fl_error *err);

/* Call these when a job starts in a slot from fl_slots_take, and when it has ended. The slot takes
 * over the job, and becomes its `owner`. */
void fl_slots_begin(fl_slots *slots, fl_slot *slot, fl_job *job);
void fl_slots_end(fl_slots *slots, fl_slot *slot);

/* Destroys the slot's job, which must have ended, so that no request finds its batch. */
void fl_slots_forget_batch(fl_slots *slots, fl_slot *slot);

/* The job's fl_reserve_fn. */
fl_status fl_slot_reserve(void *owner, size_t bytes, size_t kept, uint8_t **data, fl_error *err);

/* Whether the budget would still have room for two running jobs if this slot were leased. */
bool fl_slots_can_lease(fl_slots *slots, const fl_slot *slot);

/* Call after sending a lease. */
void fl_slots_mark_leased(fl_slots *slots, fl_slot *slot);

/* Frees the slots that have not been used for a while, and those beyond the budget. */
void fl_slots_trim(fl_slots *slots);
