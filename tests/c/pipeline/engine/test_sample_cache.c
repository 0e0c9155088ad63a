#include "testing.h"

#include <pthread.h>

#include "pipeline/engine/cache/sample_cache.h"

enum { PLENTY = 1 << 24, RACERS = 4, RACED_SAMPLES = 3000 };

static fl_sample_cache *new_cache(int64_t length, fl_cache_budget *budget)
{
    fl_sample_cache *cache;
    fl_error err;
    assert_ok(fl_sample_cache_new(length, budget, &cache, &err));
    return cache;
}

static fl_bytes text(const char *words)
{
    return (fl_bytes){(const uint8_t *)words, strlen(words) + 1};
}

static void the_first_blob_of_a_sample_stays(void **state)
{
    (void)state;
    enum { LAST = 13000000 };
    fl_cache_budget budget = {PLENTY};
    fl_sample_cache *cache = new_cache(LAST + 1, &budget);
    assert_null(fl_sample_cache_get(cache, LAST).data);
    fl_sample_cache_put(cache, LAST, text("first"));
    fl_sample_cache_usage usage = fl_sample_cache_usage_of(cache);
    fl_sample_cache_put(cache, LAST, text("second"));

    assert_string_equal((const char *)fl_sample_cache_get(cache, LAST).data, "first");
    assert_int_equal(fl_sample_cache_get(cache, LAST).size, sizeof "first");
    assert_null(fl_sample_cache_get(cache, LAST - 1).data);
    assert_int_equal(fl_sample_cache_usage_of(cache).entries, 1);
    assert_int_equal(fl_sample_cache_usage_of(cache).bytes, usage.bytes);
    assert_int_equal(budget.left, PLENTY - usage.bytes);
    assert_in_range(usage.bytes, 1, 5000);
    fl_sample_cache_destroy(&cache);
    assert_int_equal(budget.left, PLENTY);
}

static void shelves_stop_admitting_when_their_budget_is_spent(void **state)
{
    (void)state;
    static const uint8_t blob[10000];
    fl_cache_budget budget = {5 * sizeof blob};
    fl_sample_cache *one = new_cache(100, &budget), *other = new_cache(100, &budget);
    assert_true(fl_sample_cache_room(other) >= sizeof blob);
    for (int i = 0; i < 100; i++)
        fl_sample_cache_put(one, i, (fl_bytes){blob, sizeof blob});

    assert_int_equal(fl_sample_cache_usage_of(one).entries, 4);
    assert_non_null(fl_sample_cache_get(one, 0).data);
    assert_false(fl_sample_cache_room(other) >= sizeof blob);
    assert_null(fl_sample_cache_reserve(other, sizeof blob));
    fl_sample_cache_destroy(&one);
    assert_true(fl_sample_cache_room(other) >= sizeof blob);
    fl_sample_cache_destroy(&other);
}

/* Gives the cache back only if every sample's blob was right. */
static void *put_and_check(void *cache)
{
    for (int64_t i = 0; i < RACED_SAMPLES; i++) {
        fl_sample_cache_put(cache, i, (fl_bytes){(const uint8_t *)&i, sizeof i});
        if (memcmp(fl_sample_cache_get(cache, i).data, &i, sizeof i) != 0)
            return NULL;
    }
    return cache;
}

static void racing_threads_leave_one_blob_for_each_sample(void **state)
{
    (void)state;
    fl_cache_budget budget = {PLENTY};
    fl_sample_cache *cache = new_cache(RACED_SAMPLES, &budget);
    pthread_t racers[RACERS];
    for (int i = 0; i < RACERS; i++)
        assert_int_equal(pthread_create(&racers[i], NULL, put_and_check, cache), 0);
    for (int i = 0; i < RACERS; i++) {
        void *result;
        pthread_join(racers[i], &result);
        assert_non_null(result);
    }
    assert_int_equal(fl_sample_cache_usage_of(cache).entries, RACED_SAMPLES);
    assert_int_equal(budget.left, PLENTY - fl_sample_cache_usage_of(cache).bytes);
    fl_sample_cache_destroy(&cache);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_first_blob_of_a_sample_stays),
        cmocka_unit_test(shelves_stop_admitting_when_their_budget_is_spent),
        cmocka_unit_test(racing_threads_leave_one_blob_for_each_sample),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
