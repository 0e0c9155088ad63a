#include "testing.h"

#include <errno.h>
#include <sys/mman.h>
#include <unistd.h>

#include "pipeline/engine/memory_budget.h"
#include "pipeline/support/clock.h"
#include "pipeline/support/thread.h"
#include "stages/random/rng.h"

#define MB ((size_t)1 << 20)

/* ROUNDING is more than a few mappings' heads and last pages. */
enum { SMALL = 4096, FIELDS = 3, ROUNDING = 256 << 10 };

static fl_memory_budget budget;
static fl_error err;

typedef struct {
    fl_reservation memory;
    fl_buffer fields[FIELDS];
    atomic_bool cancelled;

    /* For growing a field on another thread. */
    pthread_t thread;
    size_t size;
    int field;
    fl_status status;
} sample;

static sample a, b, c;

static void init_sample(sample *s)
{
    *s = (sample){0};
    fl_reservation_init(&s->memory, &budget);
    s->memory.cancelled = &s->cancelled;
    for (int i = 0; i < FIELDS; i++)
        s->fields[i].allocator = &s->memory.allocator;
}

static void free_sample(sample *s)
{
    fl_reservation_release(&s->memory);
    for (int i = 0; i < FIELDS; i++)
        fl_buffer_free(&s->fields[i]);
}

static fl_memory_usage usage(void)
{
    return fl_memory_budget_usage(&budget);
}

static int set_up(void **state)
{
    (void)state;
    fl_memory_budget_init(&budget, SMALL, 0);
    fl_memory_budget_set_limit(&budget, 10 * MB);
    init_sample(&a), init_sample(&b), init_sample(&c);
    return 0;
}

/* Fails unless every byte has come back. */
static int tear_down(void **state)
{
    (void)state;
    free_sample(&a), free_sample(&b), free_sample(&c);
    fl_memory_budget_free(&budget);
    return usage().bytes != 0;
}

static void take(sample *s, int field, size_t size)
{
    assert_ok(fl_buffer_resize(&s->fields[field], size, &err));
}

static void *grow(void *argument)
{
    sample *s = argument;
    s->status = fl_buffer_resize(&s->fields[s->field], s->size, &(fl_error){0});
    return NULL;
}

/* Returns once the sample waits. */
static void queue_for(sample *s, int field, size_t size)
{
    int waiting = usage().waiting;
    s->field = field;
    s->size = size;
    assert_ok(fl_thread_start(&s->thread, "sample", grow, s, &err));
    for (int64_t deadline = fl_now() + 20 * FL_SECOND; usage().waiting == waiting;) {
        assert_true(fl_now() < deadline);
        fl_sleep(FL_MILLISECOND);
    }
}

static fl_status outcome(sample *s)
{
    pthread_join(s->thread, NULL);
    return s->status;
}

static bool is_mapped(const void *address)
{
    const char *page = (const char *)address - (uintptr_t)address % sysconf(_SC_PAGESIZE);
    return msync((void *)page, 1, MS_ASYNC) == 0 || errno != ENOMEM;
}

static void small_buffers_are_counted_and_kept_without_the_lock(void **state)
{
    (void)state;
    fl_memory_budget_set_limit(&budget, 0);
    pthread_mutex_lock(&budget.lock);
    take(&a, 0, SMALL - 1);
    take(&a, 0, SMALL);
    take(&a, 1, 100);
    assert_ok(a.memory.allocator.count(&a.memory.allocator, SMALL, &err));
    fl_reservation_release(&a.memory);
    pthread_mutex_unlock(&budget.lock);
    assert_int_equal(a.fields[0].size, SMALL);
    assert_int_equal(usage().bytes, SMALL + 100);
}

static void small_buffers_take_room_from_large_ones_down_to_the_minimum(void **state)
{
    (void)state;
    budget.small_size = 2 * MB;
    budget.min_room = 7 * MB;
    for (int field = 0; field < FIELDS; field++)
        take(&a, field, 2 * MB);
    take(&b, 0, 3 * MB);
    take(&c, 0, 3 * MB);
    queue_for(&c, 1, 3 * MB);
    fl_reservation_release(&b.memory);
    assert_int_equal(outcome(&c), FL_OK);
}

static void appending_keeps_the_bytes_as_a_buffer_becomes_large(void **state)
{
    (void)state;
    enum { COUNT = 100000 };
    for (int i = 0; i < COUNT; i++)
        assert_ok(fl_buffer_append(&a.fields[0], &i, sizeof i, &err));
    assert_int_equal((uintptr_t)a.fields[0].data % FL_BUFFER_ALIGNMENT, 0);
    for (int i = 0; i < COUNT; i++)
        assert_int_equal(((const int *)a.fields[0].data)[i], i);
    assert_int_equal(budget.small_bytes, 0);
}

static void a_spare_is_reused_and_then_unmapped(void **state)
{
    (void)state;
    take(&a, 0, 6 * MB);
    const uint8_t *data = a.fields[0].data;
    fl_reservation_release(&a.memory);
    assert_null(a.fields[0].data);
    take(&b, 0, 5 * MB);
    assert_ptr_equal(b.fields[0].data, data);
    int64_t before = fl_now();
    fl_reservation_release(&b.memory);

    fl_memory_budget_trim(&budget, before);
    assert_in_range(usage().bytes, 6 * MB, 6 * MB + ROUNDING);
    assert_true(is_mapped(data));
    fl_memory_budget_trim(&budget, fl_now() + 1);
    assert_int_equal(usage().bytes, 0);
    assert_false(is_mapped(data));
}

static void spares_make_way_for_what_a_library_takes(void **state)
{
    (void)state;
    take(&a, 0, 6 * MB);
    fl_reservation_release(&a.memory);
    assert_ok(b.memory.allocator.count(&b.memory.allocator, 7 * MB, &err));
    assert_int_equal(usage().peak_bytes, 7 * MB);
}

static void a_smaller_request_does_not_overtake_one_that_waits(void **state)
{
    (void)state;
    take(&a, 0, 6 * MB);
    queue_for(&b, 0, 6 * MB);
    queue_for(&c, 0, MB);
    fl_reservation_release(&a.memory);
    assert_int_equal(outcome(&b), FL_OK);
    assert_int_equal(outcome(&c), FL_OK);
    assert_true(b.memory.waited > 0);
    assert_true(usage().peak_bytes <= 10 * MB);
}

static void one_sample_may_pass_the_limit(void **state)
{
    (void)state;
    take(&a, 0, 30 * MB);
    take(&a, 1, 30 * MB);
    fl_reservation_release(&a.memory);
    assert_int_equal(usage().bytes, 0);
}

static void the_oldest_goes_on_when_all_hold_some_and_want_more(void **state)
{
    (void)state;
    take(&a, 0, 4 * MB);
    take(&b, 0, 4 * MB);
    queue_for(&b, 1, 4 * MB);
    take(&a, 1, 4 * MB);
    assert_int_equal(usage().waiting, 1);
    fl_reservation_release(&a.memory);
    assert_int_equal(outcome(&b), FL_OK);
}

static void no_group_depends_on_another(void **state)
{
    (void)state;
    c.memory.group = &c;
    take(&a, 0, 9 * MB);
    queue_for(&b, 0, 9 * MB);
    take(&c, 0, 9 * MB);
    assert_int_equal(usage().waiting, 1);
    fl_reservation_release(&a.memory);
    assert_int_equal(outcome(&b), FL_OK);
}

static void a_wait_ends_with_a_cancel_a_higher_limit_or_the_budget(void **state)
{
    (void)state;
    take(&a, 0, 9 * MB);
    queue_for(&b, 0, 9 * MB);
    queue_for(&c, 0, 9 * MB);
    c.cancelled = true;
    fl_memory_budget_wake(&budget);
    assert_int_equal(outcome(&c), FL_ERR_REFUSED);
    fl_reservation_release(&c.memory);

    fl_memory_budget_set_limit(&budget, 20 * MB);
    assert_int_equal(outcome(&b), FL_OK);

    queue_for(&b, 1, 9 * MB);
    fl_memory_budget_close(&budget);
    assert_int_equal(outcome(&b), FL_ERR_REFUSED);
}

static void a_mapping_that_fails_is_refunded(void **state)
{
    (void)state;
    assert_int_equal(fl_buffer_resize(&a.fields[0], PTRDIFF_MAX / 2, &err), FL_ERR_MEMORY);
    assert_int_equal(usage().bytes, 0);
}

/* `field` is the thread's mark, and `size` the largest that a field gets. */
static void *make_samples(void *argument)
{
    sample *s = argument;
    fl_rng rng = fl_rng_at((fl_draw_key){.seed = s->field}, 0);
    for (int round = 0; round < 30 && s->status == FL_OK; round++) {
        for (fl_buffer *f = s->fields; f < s->fields + FIELDS && s->status == FL_OK; f++) {
            s->status = fl_buffer_resize(f, fl_rng_int(&rng, 1, (int64_t)s->size), &(fl_error){0});
            if (s->status == FL_OK)
                f->data[0] = f->data[f->size - 1] = (uint8_t)s->field;
        }
        for (fl_buffer *f = s->fields; f < s->fields + FIELDS && s->status == FL_OK; f++)
            if (f->data[0] != s->field || f->data[f->size - 1] != s->field)
                s->status = FL_ERR_MISMATCH;
        fl_reservation_release(&s->memory);
    }
    return NULL;
}

static void many_threads_pass_the_limit_by_one_sample_at_most(void **state)
{
    (void)state;
    static sample samples[100];
    for (int i = 0; i < (int)FL_COUNT(samples); i++) {
        init_sample(&samples[i]);
        samples[i].field = i;
        samples[i].size = 2 * MB;
        assert_ok(fl_thread_start(&samples[i].thread, "sample", make_samples, &samples[i], &err));
    }
    for (sample *s = samples; s < samples + FL_COUNT(samples); s++) {
        assert_int_equal(outcome(s), FL_OK);
        free_sample(s);
    }
    assert_true(usage().peak_bytes <= 10 * MB + FIELDS * 2 * MB + ROUNDING);
}

#define budget_test(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        budget_test(small_buffers_are_counted_and_kept_without_the_lock),
        budget_test(small_buffers_take_room_from_large_ones_down_to_the_minimum),
        budget_test(appending_keeps_the_bytes_as_a_buffer_becomes_large),
        budget_test(a_spare_is_reused_and_then_unmapped),
        budget_test(spares_make_way_for_what_a_library_takes),
        budget_test(a_smaller_request_does_not_overtake_one_that_waits),
        budget_test(one_sample_may_pass_the_limit),
        budget_test(the_oldest_goes_on_when_all_hold_some_and_want_more),
        budget_test(no_group_depends_on_another),
        budget_test(a_wait_ends_with_a_cancel_a_higher_limit_or_the_budget),
        budget_test(a_mapping_that_fails_is_refunded),
        budget_test(many_threads_pass_the_limit_by_one_sample_at_most),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
