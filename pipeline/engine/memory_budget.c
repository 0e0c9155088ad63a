#include "pipeline/engine/memory_budget.h"

#include <assert.h>
#include <stdalign.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "pipeline/support/clock.h"

/* A spare serves a buffer that is up to this many times smaller. */
enum { MAX_OVERSIZE = 4 };

/* From this size on, huge pages save most of the cost of faulting a mapping in. */
enum { HUGE_PAGES_FROM = 4 << 20 };

/* The head of a large buffer. It comes from mmap, since malloc may keep what is freed. */
struct fl_mapping {
    size_t size; /* with this head */
    fl_buffer *buffer;
    int64_t last_used;
    LIST_ENTRY(fl_mapping) link;
    alignas(FL_BUFFER_ALIGNMENT) uint8_t data[];
};

enum { MAPPING_OVERHEAD = sizeof(fl_mapping) + FL_ROW_SLACK };

/* Whose turn it is. All of this runs under the lock. */

static bool is_first_in_line(const fl_reservation *r)
{
    const fl_reservation *earlier = TAILQ_FIRST(&r->budget->holders);
    while (earlier != r && !(earlier->is_waiting && earlier->group == r->group))
        earlier = TAILQ_NEXT(earlier, link);
    return earlier == r;
}

/* Whether another sample of the group is at work, and so will give memory back. */
static bool others_progress(const fl_reservation *r)
{
    const fl_reservation *other;
    TAILQ_FOREACH (other, &r->budget->holders, link)
        if (other != r && other->group == r->group && !other->is_waiting)
            return true;
    return false;
}

static bool fits(const fl_memory_budget *budget, size_t bytes)
{
    size_t large = budget->used_bytes + bytes;
    return large <= budget->min_room || large + budget->small_bytes <= budget->limit;
}

static bool may_take(const fl_reservation *r, size_t bytes)
{
    return is_first_in_line(r) && (fits(r->budget, bytes) || !others_progress(r));
}

static bool is_cancelled(const fl_reservation *r)
{
    return r->budget->closed || (r->cancelled && *r->cancelled);
}

/* Hundreds of readers may be waiting, so only those that could go on are woken. */
static void wake_waiters(fl_memory_budget *budget)
{
    if (budget->waiting == 0)
        return;
    fl_reservation *r;
    TAILQ_FOREACH (r, &budget->holders, link)
        if (r->is_waiting && (is_cancelled(r) || is_first_in_line(r)))
            pthread_cond_signal(&r->turn);
}

static fl_status wait_for_room(fl_reservation *r, size_t bytes, fl_error *err)
{
    fl_memory_budget *budget = r->budget;
    if (!r->is_holder)
        TAILQ_INSERT_TAIL(&budget->holders, r, link);
    r->is_holder = true;
    if (may_take(r, bytes))
        return FL_OK;

    int64_t began = fl_now();
    r->is_waiting = true;
    budget->waiting++;
    wake_waiters(budget); /* the first in line may have been counting on this sample */
    while (!is_cancelled(r) && !may_take(r, bytes))
        pthread_cond_wait(&r->turn, &budget->lock);
    r->is_waiting = false;
    budget->waiting--;
    wake_waiters(budget);
    r->waited += fl_now() - began;
    return is_cancelled(r) ? fl_fail(err, FL_ERR_REFUSED, "cancelled") : FL_OK;
}

/* Spares. These run under the lock too, and leave the unmapping of `unwanted` to the caller. */

static void remove_spare(fl_memory_budget *budget, fl_mapping *spare)
{
    LIST_REMOVE(spare, link);
    budget->spare_bytes -= spare->size;
}

/* Keeps the most recently used spares that fit. */
static void evict_spares(fl_memory_budget *budget, int64_t used_before, fl_mapping_list *unwanted)
{
    size_t kept = 0;
    for (fl_mapping *spare = LIST_FIRST(&budget->spares), *next; spare; spare = next) {
        next = LIST_NEXT(spare, link);
        if (spare->last_used >= used_before && fits(budget, kept + spare->size)) {
            kept += spare->size;
        } else {
            remove_spare(budget, spare);
            LIST_INSERT_HEAD(unwanted, spare, link);
        }
    }
}

static void evict_excess(fl_memory_budget *budget, fl_mapping_list *unwanted)
{
    if (!fits(budget, budget->spare_bytes))
        evict_spares(budget, INT64_MIN, unwanted);
}

/* The smallest spare that is large enough, or NULL. In that case the largest one that is too small
 * is discarded, so that images of many sizes do not pile up spares. */
static fl_mapping *take_spare(fl_memory_budget *budget, size_t size, fl_mapping_list *unwanted)
{
    fl_mapping *spare, *best = NULL, *too_small = NULL;
    LIST_FOREACH (spare, &budget->spares, link) {
        if (spare->size / MAX_OVERSIZE > size || size / MAX_OVERSIZE > spare->size)
            continue;
        if (spare->size >= size && (!best || spare->size < best->size))
            best = spare;
        if (spare->size < size && (!too_small || spare->size > too_small->size))
            too_small = spare;
    }
    if (best) {
        remove_spare(budget, best);
    } else if (too_small) {
        remove_spare(budget, too_small);
        LIST_INSERT_HEAD(unwanted, too_small, link);
    }
    return best;
}

static void make_spare(fl_memory_budget *budget, fl_mapping *mapping)
{
    LIST_REMOVE(mapping, link);
    mapping->last_used = fl_now();
    LIST_INSERT_HEAD(&budget->spares, mapping, link);
    budget->spare_bytes += mapping->size;
}

static void unlock_and_unmap(fl_memory_budget *budget, fl_mapping_list *unwanted)
{
    pthread_mutex_unlock(&budget->lock);
    for (fl_mapping *mapping = LIST_FIRST(unwanted), *next; mapping; mapping = next) {
        next = LIST_NEXT(mapping, link);
        munmap(mapping, mapping->size);
    }
}

/* Gives all the bytes that the budget counts. */
static size_t note_peak(fl_memory_budget *budget)
{
    size_t bytes = budget->small_bytes + budget->used_bytes + budget->spare_bytes;
    budget->peak_bytes = FL_MAX(budget->peak_bytes, bytes);
    return bytes;
}

/* Taking and giving back. `charge` and `refund` are called with the lock held, and drop it. */

static void charge(fl_reservation *r, size_t bytes, fl_mapping_list *unwanted)
{
    fl_memory_budget *budget = r->budget;
    r->bytes += bytes;
    budget->used_bytes += bytes;
    evict_excess(budget, unwanted);
    note_peak(budget);
    unlock_and_unmap(budget, unwanted);
}

static void refund(fl_reservation *r, size_t bytes)
{
    fl_memory_budget *budget = r->budget;
    fl_mapping_list unwanted = {0};
    r->bytes -= bytes;
    budget->used_bytes -= bytes;
    evict_excess(budget, &unwanted);
    wake_waiters(budget);
    unlock_and_unmap(budget, &unwanted);
}

/* Takes the lock, and keeps it only on success. */
static fl_status lock_with_room(fl_reservation *r, size_t bytes, fl_error *err)
{
    pthread_mutex_lock(&r->budget->lock);
    fl_status status = wait_for_room(r, bytes, err);
    if (status != FL_OK)
        pthread_mutex_unlock(&r->budget->lock);
    return status;
}

static fl_mapping *map(size_t size)
{
    void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED)
        return NULL;
    if (size >= HUGE_PAGES_FROM)
        madvise(memory, size, MADV_HUGEPAGE);
    return memory;
}

static fl_status take_mapping(fl_reservation *r, size_t capacity, fl_mapping **taken, fl_error *err)
{
    fl_memory_budget *budget = r->budget;
    size_t page = (size_t)sysconf(_SC_PAGESIZE);
    size_t size = (capacity + MAPPING_OVERHEAD + page - 1) / page * page;
    fl_mapping_list unwanted = {0};
    FL_TRY(lock_with_room(r, size, err));
    fl_mapping *mapping = take_spare(budget, size, &unwanted);
    /* An oversized spare is kept whole for a larger buffer later, unless memory is short. */
    if (mapping && budget->waiting == 0 && fits(budget, mapping->size))
        size = mapping->size;
    charge(r, size, &unwanted);

    if (mapping && mapping->size > size)
        munmap((uint8_t *)mapping + size, mapping->size - size);
    if (!mapping && !(mapping = map(size))) {
        pthread_mutex_lock(&budget->lock);
        refund(r, size);
        return fl_fail(err, FL_ERR_MEMORY, "out of memory for %zu bytes", capacity);
    }
    mapping->size = size;
    LIST_INSERT_HEAD(&r->mappings, mapping, link);
    *taken = mapping;
    return FL_OK;
}

/* The allocator. */

static fl_reservation *reservation_of(fl_allocator *allocator)
{
    static_assert(offsetof(fl_reservation, allocator) == 0, "the cast needs it to come first");
    return (fl_reservation *)allocator;
}

static void free_buffer(fl_buffer *buffer)
{
    fl_reservation *r = reservation_of(buffer->allocator);
    fl_mapping *mapping = LIST_FIRST(&r->mappings);
    while (mapping && mapping->data != buffer->data)
        mapping = LIST_NEXT(mapping, link);
    if (mapping) {
        pthread_mutex_lock(&r->budget->lock);
        make_spare(r->budget, mapping);
        refund(r, mapping->size);
    } else {
        r->budget->small_bytes -= buffer->capacity;
        fl_buffer_free(&(fl_buffer){.data = buffer->data});
    }
}

static fl_status grow_buffer(fl_buffer *buffer, size_t size, size_t kept, fl_error *err)
{
    fl_reservation *r = reservation_of(buffer->allocator);
    size_t small_size = r->budget->small_size, ample = fl_buffer_next_capacity(buffer, size);
    if (kept == 0)
        fl_buffer_free(buffer); /* so that it is not held during a wait */
    fl_buffer grown = {0};
    if (size <= small_size) {
        FL_TRY(fl_buffer_resize(&grown, FL_MIN(ample, small_size), err));
        r->budget->small_bytes += grown.capacity;
    } else {
        fl_mapping *mapping = NULL;
        FL_TRY(take_mapping(r, kept > 0 ? ample : size, &mapping, err));
        mapping->buffer = buffer;
        grown = (fl_buffer){.data = mapping->data, .capacity = mapping->size - MAPPING_OVERHEAD};
    }
    if (kept > 0) {
        memcpy(grown.data, buffer->data, kept);
        free_buffer(buffer);
    }
    buffer->data = grown.data;
    buffer->capacity = grown.capacity;
    return FL_OK;
}

static fl_status count_library_bytes(fl_allocator *allocator, size_t bytes, fl_error *err)
{
    fl_reservation *r = reservation_of(allocator);
    if (bytes <= r->budget->small_size)
        return FL_OK;
    FL_TRY(lock_with_room(r, bytes, err));
    charge(r, bytes, &(fl_mapping_list){0});
    return FL_OK;
}

void fl_reservation_init(fl_reservation *reservation, fl_memory_budget *budget)
{
    *reservation = (fl_reservation){
        .allocator = {.grow = grow_buffer, .free = free_buffer, .count = count_library_bytes},
        .budget = budget,
        .turn = PTHREAD_COND_INITIALIZER,
    };
}

void fl_reservation_release(fl_reservation *reservation)
{
    fl_memory_budget *budget = reservation->budget;
    if (!reservation->is_holder)
        return;
    pthread_mutex_lock(&budget->lock);
    for (fl_mapping *mapping; (mapping = LIST_FIRST(&reservation->mappings));) {
        *mapping->buffer = (fl_buffer){.allocator = &reservation->allocator};
        make_spare(budget, mapping);
    }
    TAILQ_REMOVE(&budget->holders, reservation, link);
    reservation->is_holder = false;
    refund(reservation, reservation->bytes);
}

void fl_memory_budget_init(fl_memory_budget *budget, size_t small_size, size_t min_room)
{
    *budget = (fl_memory_budget){
        .small_size = small_size,
        .limit = SIZE_MAX,
        .min_room = min_room,
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .holders = TAILQ_HEAD_INITIALIZER(budget->holders),
    };
}

void fl_memory_budget_free(fl_memory_budget *budget)
{
    assert(TAILQ_EMPTY(&budget->holders));
    fl_memory_budget_trim(budget, INT64_MAX);
}

void fl_memory_budget_set_limit(fl_memory_budget *budget, size_t limit)
{
    if (atomic_exchange(&budget->limit, limit) < limit)
        fl_memory_budget_wake(budget);
}

void fl_memory_budget_wake(fl_memory_budget *budget)
{
    pthread_mutex_lock(&budget->lock);
    wake_waiters(budget);
    pthread_mutex_unlock(&budget->lock);
}

void fl_memory_budget_close(fl_memory_budget *budget)
{
    pthread_mutex_lock(&budget->lock);
    budget->closed = true;
    wake_waiters(budget);
    pthread_mutex_unlock(&budget->lock);
}

void fl_memory_budget_trim(fl_memory_budget *budget, int64_t used_before)
{
    fl_mapping_list unwanted = {0};
    pthread_mutex_lock(&budget->lock);
    evict_spares(budget, used_before, &unwanted);
    unlock_and_unmap(budget, &unwanted);
}

fl_memory_usage fl_memory_budget_usage(fl_memory_budget *budget)
{
    pthread_mutex_lock(&budget->lock);
    size_t bytes = note_peak(budget);
    fl_memory_usage usage = {
        .bytes = bytes, .peak_bytes = budget->peak_bytes, .waiting = budget->waiting};
    pthread_mutex_unlock(&budget->lock);
    return usage;
}
