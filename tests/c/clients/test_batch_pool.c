/* The memory of copied batches, which the pool keeps for a while after their release. */
#include "testing.h"

#include <malloc.h>
#include <sys/mman.h>
#include <unistd.h>

#include "clients/c/transport/batch.h"
#include "pipeline/support/clock.h"

enum { SIZE = 1 << 20 };

static fl_error err;
static fl_batch_pool *pool;

static int open_pool(void **state)
{
    (void)state;
    return fl_batch_pool_new(&pool, &err);
}

static int close_pool(void **state)
{
    (void)state;
    fl_batch_pool_close(&pool);
    return 0;
}

static feedline_batch *receive(size_t size)
{
    feedline_batch *batch;
    assert_ok(fl_batch_allocate(pool, &(fl_manifest){.bytes = size}, &batch, &err));
    memset(batch->data, 1, size);
    return batch;
}

static bool is_resident(const uint8_t *byte)
{
    unsigned char state = 0;
    const uint8_t *page = byte - (uintptr_t)byte % sysconf(_SC_PAGESIZE);
    return mincore((void *)page, 1, &state) == 0 && (state & 1);
}

static void only_copies_that_were_released_before_the_time_are_freed(void **state)
{
    (void)state;
    feedline_batch *early = receive(SIZE), *late = receive(SIZE), *held = receive(SIZE);
    const uint8_t *late_data = late->data;
    feedline_batch_release(&early);
    usleep(1); /* so that the clock moves on */
    int64_t between = fl_now();
    feedline_batch_release(&late);
    fl_batch_pool_trim(pool, between);

    feedline_batch *reused = receive(1), *fresh = receive(1);
    assert_ptr_equal(reused->data, late_data);
    assert_int_equal(reused->copy.capacity, SIZE);
    assert_int_equal(fresh->copy.capacity, 1);
    assert_int_equal(held->data[SIZE / 2], 1);
    feedline_batch_release(&reused);
    feedline_batch_release(&fresh);
    feedline_batch_release(&held);
}

static void a_freed_copy_leaves_the_process(void **state)
{
    (void)state;
    /* After its first large blocks, malloc keeps such memory unless it is told otherwise. */
    mallopt(M_MMAP_THRESHOLD, 4 * SIZE);
    mallopt(M_TRIM_THRESHOLD, 8 * SIZE);
    feedline_batch *batch = receive(SIZE);
    const uint8_t *middle = batch->data + SIZE / 2;
    assert_true(is_resident(middle));
    feedline_batch_release(&batch);
    fl_batch_pool_trim(pool, INT64_MAX);
    assert_false(is_resident(middle));
}

#define pool_test(test) cmocka_unit_test_setup_teardown(test, open_pool, close_pool)

int main(void)
{
    const struct CMUnitTest tests[] = {
        pool_test(only_copies_that_were_released_before_the_time_are_freed),
        pool_test(a_freed_copy_leaves_the_process),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
