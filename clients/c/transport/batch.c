#include "clients/c/transport/batch.h"

#include <sched.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "clients/c/api.h"
#include "clients/c/gpu/device_batch.h"
#include "pipeline/support/clock.h"
#include "pipeline/support/text.h"
#include "pipeline/support/thread.h"

enum { SPARE_BATCHES = 4 };

struct fl_batch_pool {
    atomic_int references; /* one for the owner, and one for each batch that is not released */
    atomic_int leases;
    _Atomic(feedline_batch *) spares[SPARE_BATCHES]; /* released copies, the newest first */
    _Atomic(feedline_batch *) released;              /* a stack of mapped batches, or &closed */
    pid_t process;                                   /* in which the owner's thread runs */
    fl_kept_mappings kept;                           /* that thread's */
    int event;
    atomic_int raising; /* threads that may be about to raise the event */
};

/* Its address marks a pool that its owner has closed. */
static feedline_batch closed;

static void destroy_batch(feedline_batch *batch)
{
    if (!batch)
        return;
    fl_slot_unmap(&batch->mapping);
    fl_buffer_free(&batch->copy);
    free(batch);
}

static void end_leases(fl_batch_pool *pool, feedline_batch *stack)
{
    for (feedline_batch *next; stack; stack = next) {
        next = stack->next_released;
        fl_kept_mappings_add(&pool->kept, &stack->mapping);
        destroy_batch(stack);
    }
}

fl_status fl_batch_pool_new(fl_batch_pool **pool, fl_error *err)
{
    int event;
    FL_TRY(fl_event_open(&event, err));
    if (!(*pool = malloc(sizeof **pool))) {
        close(event);
        return fl_fail_memory(err);
    }
    **pool = (fl_batch_pool){.references = 1, .process = getpid(), .event = event};
    return FL_OK;
}

static void unreference(fl_batch_pool *pool)
{
    if (atomic_fetch_sub(&pool->references, 1) == 1) {
        for (int i = 0; i < SPARE_BATCHES; i++)
            destroy_batch(pool->spares[i]);
        free(pool);
    }
}

void fl_batch_pool_close(fl_batch_pool **pool)
{
    fl_batch_pool *p = *pool;
    if (!p)
        return;
    end_leases(p, atomic_exchange(&p->released, &closed));
    fl_batch_pool_trim(p, INT64_MAX);
    while (p->raising > 0)
        sched_yield();
    fl_close(&p->event);
    unreference(p);
    *pool = NULL;
}

int fl_batch_pool_event(const fl_batch_pool *pool)
{
    return pool->event;
}

void fl_batch_pool_end_leases(fl_batch_pool *pool)
{
    fl_event_clear(pool->event);
    end_leases(pool, atomic_exchange(&pool->released, NULL));
}

/* A spare is taken out before it is looked at, since a thread that releases a batch may free it. */
static void trim_spare(_Atomic(feedline_batch *) *place, int64_t kept_before)
{
    feedline_batch *spare = atomic_exchange(place, NULL);
    if (spare && spare->released_at >= kept_before)
        spare = atomic_exchange(place, spare);
    if (spare)
        fl_discard_pages((fl_bytes){spare->copy.data, spare->copy.capacity});
    destroy_batch(spare);
}

void fl_batch_pool_trim(fl_batch_pool *pool, int64_t kept_before)
{
    fl_kept_mappings_trim(&pool->kept, kept_before);
    for (int i = 0; i < SPARE_BATCHES; i++)
        trim_spare(&pool->spares[i], kept_before);
}

/* False if the owner's thread has gone, or is in another process. */
static bool queue_for_owner(fl_batch_pool *pool, feedline_batch *batch)
{
    if (pool->process != getpid())
        return false;
    pool->raising++;
    feedline_batch *top = pool->released;
    do
        batch->next_released = top;
    while (top != &closed && !atomic_compare_exchange_weak(&pool->released, &top, batch));
    if (top != &closed)
        fl_event_raise(pool->event);
    pool->raising--;
    return top != &closed;
}

int fl_batch_pool_leases(const fl_batch_pool *pool)
{
    return pool->leases;
}

static void hand_out(feedline_batch *batch, fl_batch_pool *pool, const fl_manifest *manifest,
                     uint8_t *data)
{
    batch->data = data;
    batch->manifest = *manifest;
    batch->pool = pool;
    pool->references++;
    pool->leases += batch->mapped;
}

fl_status fl_batch_allocate(fl_batch_pool *pool, const fl_manifest *manifest,
                            feedline_batch **batch, fl_error *err)
{
    feedline_batch *b = NULL;
    for (int i = 0; i < SPARE_BATCHES && !b; i++)
        b = atomic_exchange(&pool->spares[i], NULL);
    if (!b && !(b = calloc(1, sizeof *b)))
        return fl_fail_memory(err);
    if (fl_buffer_resize(&b->copy, manifest->bytes, err) != FL_OK) {
        destroy_batch(b);
        return FL_ERR_MEMORY;
    }
    hand_out(*batch = b, pool, manifest, b->copy.data);
    return FL_OK;
}

fl_status fl_batch_map(fl_batch_pool *pool, const fl_manifest *manifest, int descriptor,
                       feedline_batch **batch, fl_error *err)
{
    fl_slot_mapping mapping;
    FL_TRY(fl_slot_map(&pool->kept, descriptor, manifest->bytes, &mapping, err));
    if (!(*batch = calloc(1, sizeof **batch))) {
        fl_slot_unmap(&mapping);
        return fl_fail_memory(err);
    }
    (*batch)->mapped = true;
    (*batch)->mapping = mapping;
    hand_out(*batch, pool, manifest, mapping.data);
    return FL_OK;
}

void feedline_batch_release(feedline_batch **batch)
{
    feedline_batch *b = *batch;
    *batch = NULL;
    if (!b)
        return;
    fl_batch_release_gpu_part(b);
    fl_batch_pool *pool = b->pool;
    if (b->mapped) {
        pool->leases--;
        if (queue_for_owner(pool, b))
            b = NULL;
    } else {
        b->released_at = fl_now();
        for (int i = 0; i < SPARE_BATCHES && b; i++)
            b = atomic_exchange(&pool->spares[i], b);
    }
    destroy_batch(b);
    unreference(pool);
}

const char *feedline_batch_address(const feedline_batch *batch)
{
    return batch->address;
}

const char *feedline_batch_name(const feedline_batch *batch, int number)
{
    return number >= 0 && number < batch->manifest.count ? batch->manifest.tensors[number].name
                                                         : NULL;
}

feedline_status feedline_batch_tensor(const feedline_batch *batch, const char *name,
                                      feedline_tensor *tensor, feedline_error *error)
{
    const char *names[FL_MAX_TENSORS + 1] = {0};
    for (int i = 0; i < batch->manifest.count; i++)
        names[i] = batch->manifest.tensors[i].name;
    int index = fl_text_find(name, names);
    if (index < 0) {
        fl_error err;
        fl_fail(&err, FL_ERR_VALUE, "a batch has no field '%s'", name);
        return fl_api_result(fl_text_suggest(&err, name, names), &err, error);
    }
    const fl_manifest_entry *entry = &batch->manifest.tensors[index];
    *tensor = (feedline_tensor){.data = fl_batch_base(batch, index) + entry->offset,
                                .dtype = (feedline_dtype)entry->dtype,
                                .rank = entry->rank,
                                .shape = entry->dims};
    return FEEDLINE_OK;
}
