/* How the server divides --memory, gets the memory of slots, and gives it back. */
#include "testing.h"

#include <errno.h>
#include <fcntl.h>
#include <semaphore.h>
#include <sys/stat.h>

#include "pipeline/server/memory_shares.h"
#include "pipeline/server/slots.h"

enum { HUGE_PAGE = 2 << 20 };

static fl_error err;

static void expect_shares(fl_memory_shares ceilings, fl_memory_shares used, fl_memory_shares limits)
{
    fl_memory_shares got = fl_memory_divide(ceilings, used);
    assert_int_equal(got.slots, limits.slots);
    assert_int_equal(got.indexes, limits.indexes);
    assert_int_equal(got.buffers, limits.buffers);
}

#define SHARES(slots, indexes, buffers) ((fl_memory_shares){slots, indexes, buffers})

static void buffers_get_what_is_left_and_are_assured_of_a_quarter(void **state)
{
    (void)state;
    fl_memory_shares halves = {.slots = 50, .indexes = 50};
    expect_shares(halves, SHARES(10, 5, 80), SHARES(50, 50, 85));
    expect_shares(halves, SHARES(10, 50, 2), SHARES(48, 50, 40));
    expect_shares(halves, SHARES(10, 50, 80), SHARES(25, 50, 40));
    expect_shares(halves, SHARES(50, 5, 80), SHARES(50, 25, 45));
    expect_shares(SHARES(100, 0, 0), SHARES(75, 0, 80), SHARES(75, 0, 25));
}

static void buffers_make_up_for_slots_above_their_ceiling_but_keep_a_quarter(void **state)
{
    (void)state;
    fl_memory_shares halves = {.slots = 50, .indexes = 50};
    expect_shares(halves, SHARES(60, 5, 80), SHARES(50, 25, 35));
    expect_shares(halves, SHARES(300, 5, 80), SHARES(50, 25, 25));
    expect_shares(halves, SHARES(300, 40, 10), SHARES(50, 40, 10));
}

static void growing_indexes_do_not_crowd_out_the_downloads(void **state)
{
    (void)state;
    enum { PEAK = 30 };
    fl_memory_shares halves = {.slots = 800, .indexes = 800}, limits = {0};
    size_t downloads = 0;
    for (size_t indexes = 0; indexes <= limits.indexes; indexes++) {
        limits = fl_memory_divide(halves, SHARES(800, indexes, PEAK + downloads));
        downloads = fl_memory_for_downloads(halves, limits.buffers);
    }
    assert_int_equal(downloads, 1600 / 16);
    assert_int_equal(limits.buffers - downloads, PEAK);
    assert_int_equal(fl_memory_for_downloads(halves, 1000), 250);
}

/* Every other call of fallocate fails with this, unless it is 0. */
static int fallocate_error;

int __real_fallocate(int fd, int mode, off_t offset, off_t length);
int __wrap_fallocate(int fd, int mode, off_t offset, off_t length);

int __wrap_fallocate(int fd, int mode, off_t offset, off_t length)
{
    static int calls;
    if (fallocate_error == 0 || calls++ % 2 == 1)
        return __real_fallocate(fd, mode, offset, length);
    errno = fallocate_error;
    return -1;
}

static void an_interrupted_fallocate_goes_on_but_a_shortage_fails(void **state)
{
    (void)state;
    enum { SIZE = (9 << 20) + 5 };
    fl_memfd memory = {0};
    struct stat about;
    fallocate_error = EINTR;
    assert_ok(fl_memfd_reserve(&memory, SIZE, &err));
    assert_int_equal(fstat(memory.descriptor, &about), 0);
    assert_in_range(about.st_blocks * 512, SIZE, SIZE + HUGE_PAGE);
    fl_memfd_free(&memory);

    fallocate_error = ENOSPC;
    assert_int_equal(fl_memfd_reserve(&memory, SIZE, &err), FL_ERR_MEMORY);
    fallocate_error = 0;
}

static void memory_grows_in_place_and_survives_a_shortage(void **state)
{
    (void)state;
    enum { SIZE = (1 << 20) + 5 };
    fl_memfd memory = {0};
    assert_ok(fl_memfd_reserve(&memory, SIZE, &err));
    uint8_t *data = memory.data;
    data[SIZE - 1] = 7;
    assert_ok(fl_memfd_reserve(&memory, 2 * SIZE, &err));
    data[2 * SIZE - 1] = 8;

    fallocate_error = ENOSPC; /* two steps, so one of them fails */
    assert_int_equal(fl_memfd_reserve(&memory, 7 * SIZE, &err), FL_ERR_MEMORY);
    fallocate_error = 0;
    assert_ptr_equal(memory.data, data);
    assert_int_equal(memory.size, 2 * SIZE);
    assert_int_equal(data[SIZE - 1] + data[2 * SIZE - 1], 15);
    fl_memfd_free(&memory);
}

static void wait_for(void *semaphore)
{
    sem_wait(*(sem_t **)semaphore);
}

/* Frees a slot as the socket thread does, and gives the descriptor of its memory. */
static int trim_a_slot(fl_background *reclaimer)
{
    fl_sessions sessions;
    fl_sessions_init(&sessions);
    fl_slots slots;
    fl_slot *slot;
    fl_slots_init(&slots, 1 << 20, &sessions);
    slots.reclaimer = reclaimer;
    assert_ok(fl_slots_take(&slots, &(fl_stream){0}, 4096, &slot, &err));
    assert_ok(fl_memfd_reserve(&slot->memory, 4096, &err));
    int descriptor = slot->memory.descriptor;
    fl_slots_trim(&slots);
    assert_int_equal(slots.count, 0);
    return descriptor;
}

static bool is_open(int descriptor)
{
    return fcntl(descriptor, F_GETFD) >= 0;
}

static void slots_are_freed_in_the_background_unless_it_is_far_behind(void **state)
{
    (void)state;
    sem_t semaphore, *semaphore_address = &semaphore;
    fl_background *reclaimer;
    sem_init(&semaphore, 0, 0);
    assert_ok(fl_background_new("reclaimer", 2, &reclaimer, &err));
    assert_true(fl_background_post(reclaimer, wait_for, &semaphore_address, sizeof(sem_t *)));
    int queued = trim_a_slot(reclaimer);
    assert_true(is_open(queued));
    assert_false(is_open(trim_a_slot(reclaimer)));
    sem_post(&semaphore);
    fl_background_destroy(&reclaimer);
    assert_false(is_open(queued));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(buffers_get_what_is_left_and_are_assured_of_a_quarter),
        cmocka_unit_test(buffers_make_up_for_slots_above_their_ceiling_but_keep_a_quarter),
        cmocka_unit_test(growing_indexes_do_not_crowd_out_the_downloads),
        cmocka_unit_test(an_interrupted_fallocate_goes_on_but_a_shortage_fails),
        cmocka_unit_test(memory_grows_in_place_and_survives_a_shortage),
        cmocka_unit_test(slots_are_freed_in_the_background_unless_it_is_far_behind),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
