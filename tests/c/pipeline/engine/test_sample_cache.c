#include "testing.h"

#include <pthread.h>

#include "pipeline/engine/cache/sample_cache.h"

enum { PLENTY = 1 << 24, RACERS = 4, RACED_SAMPLES = 3000 };

static fl_shelf *new_shelf(int64_t length, fl_allowance *allowance)
{
    fl_shelf *shelf;
    fl_error err;
    assert_ok(fl_shelf_new(length, allowance, &shelf, &err));
    return shelf;
}

static fl_bytes text(const char *words)
{
    return (fl_bytes){(const uint8_t *)words, strlen(words) + 1};
}

static void the_first_blob_of_a_sample_stays(void **state)
{
    (void)state;
    enum { LAST = 13000000 };
    fl_allowance allowance = {PLENTY};
    fl_shelf *shelf = new_shelf(LAST + 1, &allowance);
    assert_null(fl_shelf_get(shelf, LAST).data);
    fl_shelf_put(shelf, LAST, text("first"));
    fl_shelf_usage usage = fl_shelf_usage_of(shelf);
    fl_shelf_put(shelf, LAST, text("second"));

    assert_string_equal((const char *)fl_shelf_get(shelf, LAST).data, "first");
    assert_int_equal(fl_shelf_get(shelf, LAST).size, sizeof "first");
    assert_null(fl_shelf_get(shelf, LAST - 1).data);
    assert_int_equal(fl_shelf_usage_of(shelf).entries, 1);
    assert_int_equal(fl_shelf_usage_of(shelf).bytes, usage.bytes);
    assert_int_equal(allowance.left, PLENTY - usage.bytes);
    assert_in_range(usage.bytes, 1, 5000);
    fl_shelf_destroy(&shelf);
    assert_int_equal(allowance.left, PLENTY);
}

static void shelves_stop_admitting_when_their_allowance_is_spent(void **state)
{
    (void)state;
    static const uint8_t blob[10000];
    fl_allowance allowance = {5 * sizeof blob};
    fl_shelf *one = new_shelf(100, &allowance), *other = new_shelf(100, &allowance);
    assert_true(fl_shelf_room(other) >= sizeof blob);
    for (int i = 0; i < 100; i++)
        fl_shelf_put(one, i, (fl_bytes){blob, sizeof blob});

    assert_int_equal(fl_shelf_usage_of(one).entries, 4);
    assert_non_null(fl_shelf_get(one, 0).data);
    assert_false(fl_shelf_room(other) >= sizeof blob);
    assert_null(fl_shelf_reserve(other, sizeof blob));
    fl_shelf_destroy(&one);
    assert_true(fl_shelf_room(other) >= sizeof blob);
    fl_shelf_destroy(&other);
}

/* Gives the shelf back only if every sample's blob was right. */
static void *put_and_check(void *shelf)
{
    for (int64_t i = 0; i < RACED_SAMPLES; i++) {
        fl_shelf_put(shelf, i, (fl_bytes){(const uint8_t *)&i, sizeof i});
        if (memcmp(fl_shelf_get(shelf, i).data, &i, sizeof i) != 0)
            return NULL;
    }
    return shelf;
}

static void racing_threads_leave_one_blob_for_each_sample(void **state)
{
    (void)state;
    fl_allowance allowance = {PLENTY};
    fl_shelf *shelf = new_shelf(RACED_SAMPLES, &allowance);
    pthread_t racers[RACERS];
    for (int i = 0; i < RACERS; i++)
        assert_int_equal(pthread_create(&racers[i], NULL, put_and_check, shelf), 0);
    for (int i = 0; i < RACERS; i++) {
        void *result;
        pthread_join(racers[i], &result);
        assert_non_null(result);
    }
    assert_int_equal(fl_shelf_usage_of(shelf).entries, RACED_SAMPLES);
    assert_int_equal(allowance.left, PLENTY - fl_shelf_usage_of(shelf).bytes);
    fl_shelf_destroy(&shelf);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_first_blob_of_a_sample_stays),
        cmocka_unit_test(shelves_stop_admitting_when_their_allowance_is_spent),
        cmocka_unit_test(racing_threads_leave_one_blob_for_each_sample),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
