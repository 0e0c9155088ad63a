/* The socket thread's work for a batch, with as many sessions and slots as a large host has. */
#include "testing.h"

#include <stdlib.h>
#include <unistd.h>

#include "pipeline/server/session_queue.h"
#include "pipeline/server/slots.h"
#include "stages/random/rng.h"

enum { RANKS = 200, SMALL = 4096 };

static fl_error err;
static fl_sessions sessions;
static fl_slots slots;

static void the_queue_always_gives_the_earliest_session(void **state)
{
    (void)state;
    fl_session *all = calloc(FL_MAX_SESSIONS, sizeof *all);
    static fl_session_queue queue;
    fl_rng rng = fl_rng_at((fl_draw_key){0}, 0);
    for (int turn = 0; turn < 8 * FL_MAX_SESSIONS; turn++) {
        bool is_filling = turn < FL_MAX_SESSIONS;
        fl_session *session = &all[is_filling ? turn : fl_rng_int(&rng, 0, FL_MAX_SESSIONS - 1)];
        if (!is_filling && queue.count > 0 && fl_rng_chance(&rng, 0.5))
            session = fl_session_queue_first(&queue);
        fl_session_queue_remove(&queue, session);
        session->virtual_finish = (uint64_t)fl_rng_int(&rng, 0, turn);
        for (int twice = 0; twice < 2 && (is_filling || fl_rng_chance(&rng, 0.7)); twice++)
            fl_session_queue_add(&queue, session);

        int count = 0;
        for (const fl_session *other = all; other < all + FL_MAX_SESSIONS; other++)
            count += other->queue_position > 0 &&
                     other->virtual_finish >= fl_session_queue_first(&queue)->virtual_finish;
        assert_int_equal(count, queue.count);
    }
    free(all);
}

static int flock_calls;

int __real_flock(int fd, int operation);
int __wrap_flock(int fd, int operation);

int __wrap_flock(int fd, int operation)
{
    flock_calls++;
    return __real_flock(fd, operation);
}

static int start_slots(void **state)
{
    (void)state;
    fl_sessions_init(&sessions);
    fl_slots_init(&slots, SIZE_MAX / 2, &sessions);
    return 0;
}

static int free_slots(void **state)
{
    (void)state;
    fl_slots_free(&slots);
    return slots.bytes != 0 || slots.leased_bytes != 0;
}

static fl_slot *take(int rank, size_t bytes)
{
    fl_slot *slot;
    assert_ok(fl_slots_take(&slots, &(fl_stream){.rank = rank}, bytes, &slot, &err));
    assert_ok(fl_memfd_reserve(&slot->memory, bytes, &err));
    return slot;
}

static int lease(fl_slot *slot)
{
    fl_slots_mark_leased(&slots, slot);
    return fl_memfd_lease(&slot->memory);
}

static void a_batch_examines_few_leases_however_many_there_are(void **state)
{
    (void)state;
    enum { FEW = 40 };
    int leases[RANKS];
    for (int rank = 0; rank < RANKS; rank++) {
        flock_calls = 0;
        fl_slot *slot = take(rank, SMALL);
        assert_in_range(flock_calls, 0, FEW);
        leases[rank] = lease(slot);
    }
    slots.budget = slots.bytes;
    for (int rank = RANKS - 1; rank >= 0; rank--) {
        flock_calls = 0;
        close(leases[rank]);
        fl_slot *slot = take(rank, SMALL);
        assert_false(fl_slots_can_lease(&slots, slot));
        assert_in_range(flock_calls, 1, FEW);
        leases[rank] = lease(slot);
    }
    assert_int_equal(slots.count, RANKS);
    for (int rank = 0; rank < RANKS; rank++)
        close(leases[rank]);
}

static void the_one_free_slot_is_found_before_the_budget_is_passed(void **state)
{
    (void)state;
    int leases[RANKS];
    for (int rank = 0; rank < RANKS; rank++)
        leases[rank] = lease(take(rank, SMALL));
    slots.budget = slots.bytes;
    for (int rank = 0; rank < RANKS; rank += 37) {
        close(leases[rank]);
        leases[rank] = lease(take(RANKS + rank, SMALL));
        assert_int_equal(slots.bytes, slots.budget);
    }
    for (int rank = 0; rank < RANKS; rank++)
        close(leases[rank]);
}

static void a_trainer_gets_the_slot_that_it_has_mapped_unless_memory_is_short(void **state)
{
    (void)state;
    fl_slot *own[2];
    for (int turn = 0; turn < 6; turn++) {
        int rank = turn / 2 % 2;
        fl_slot *slot = take(rank, FL_MIN_KEPT_BYTES);
        if (turn == 0 || turn == 2)
            own[rank] = slot;
        assert_ptr_equal(slot, own[rank]);
        close(lease(slot));
    }
    assert_int_equal(slots.count, 2);
    slots.budget = slots.bytes;
    take(2, FL_MIN_KEPT_BYTES);
    assert_int_equal(slots.count, 2);
}

static void trainers_that_get_copies_use_the_same_slots(void **state)
{
    (void)state;
    for (int rank = 0; rank < RANKS; rank++)
        take(rank, FL_MIN_KEPT_BYTES);
    assert_int_equal(slots.count, 1);
}

#define slots_test(test) cmocka_unit_test_setup_teardown(test, start_slots, free_slots)

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_queue_always_gives_the_earliest_session),
        slots_test(a_batch_examines_few_leases_however_many_there_are),
        slots_test(the_one_free_slot_is_found_before_the_budget_is_passed),
        slots_test(a_trainer_gets_the_slot_that_it_has_mapped_unless_memory_is_short),
        slots_test(trainers_that_get_copies_use_the_same_slots),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
