#include "../dataset/sources.h"

#include <sys/stat.h>

#include "pipeline/storage/remote/disk_cache.h"
#include "pipeline/support/parallel.h"

enum { SIZE = 2 << 20 };

static fl_disk_cache *open_cache(int64_t size)
{
    fl_error err;
    fl_disk_cache *cache;
    assert_ok(fl_disk_cache_open("a/cache", size, &cache, &err));
    return cache;
}

/* Each object is one block, which is filled with its number's last byte. */
static fl_status put(fl_disk_cache *cache, uint64_t object, size_t size, fl_error *err)
{
    uint8_t block[FL_CACHE_BLOCK];
    memset(block, (int)(object % 256), size);
    return fl_disk_cache_put(cache, (fl_block_key){object, 1}, (fl_bytes){block, size}, err);
}

typedef enum { MISS, HIT, WRONG } outcome;

static outcome get(fl_disk_cache *cache, uint64_t object, uint64_t version, size_t size)
{
    uint8_t block[FL_CACHE_BLOCK], expected[FL_CACHE_BLOCK];
    memset(expected, (int)(object % 256), size);
    fl_block_key key = {object, version};
    fl_cache_entry entry;
    if (!fl_disk_cache_find(cache, key, 1, &entry) ||
        !fl_disk_cache_read(cache, key, entry, block, size))
        return MISS;
    return memcmp(block, expected, size) == 0 ? HIT : WRONG;
}

static void the_newest_blocks_stay_and_the_file_keeps_its_bound(void **state)
{
    (void)state;
    fl_error err;
    fl_disk_cache *cache = open_cache(SIZE);
    for (uint64_t object = 1; object <= 200; object++) {
        assert_ok(put(cache, object, FL_CACHE_BLOCK - 1, &err));
        if (object == 60)
            assert_false(fl_disk_cache_has_overflowed(cache));
    }
    assert_true(fl_disk_cache_has_overflowed(cache));
    for (uint64_t object = 1; object <= 200; object++) {
        outcome found = get(cache, object, 1, FL_CACHE_BLOCK - 1);
        assert_true(object > 141 ? found == HIT : object > 136 || found == MISS);
        assert_true(found == HIT || !fl_disk_cache_may_have(cache, (fl_block_key){object}));
        assert_int_equal(get(cache, object, 2, FL_CACHE_BLOCK - 1), MISS);
    }
    struct stat about;
    assert_int_equal(stat("a/cache/blocks-1.cache", &about), 0);
    assert_true(about.st_size <= SIZE);
    fl_disk_cache_close(&cache);
}

static void small_objects_can_fill_it(void **state)
{
    (void)state;
    enum { OBJECT = 3000, COUNT = SIZE / OBJECT * 9 / 10 };
    fl_error err;
    fl_disk_cache *cache = open_cache(SIZE);
    for (uint64_t object = 1; object <= COUNT; object++)
        assert_ok(put(cache, object, OBJECT, &err));
    for (uint64_t object = 1; object <= COUNT; object++)
        assert_int_equal(get(cache, object, 1, OBJECT), HIT);
    fl_disk_cache_close(&cache);
}

static void only_another_size_starts_it_afresh(void **state)
{
    (void)state;
    fl_error err;
    fl_disk_cache *first = open_cache(SIZE), *unsized = open_cache(0);
    assert_ok(put(first, 7, 100, &err));
    assert_int_equal(get(unsized, 7, 1, 100), HIT);
    fl_disk_cache *larger = open_cache(2 * SIZE);
    assert_int_equal(get(larger, 7, 1, 100), MISS);
    assert_int_equal(get(first, 7, 1, 100), HIT);
    fl_disk_cache_close(&first);
    fl_disk_cache_close(&unsized);
    fl_disk_cache_close(&larger);
}

/* Each thread has a descriptor of its own, as a daemon has. The blocks that it looks for are about
 * to be overwritten. */
static fl_status put_and_get(void *caches, size_t index, int thread, fl_error *err)
{
    fl_disk_cache *cache = ((fl_disk_cache **)caches)[thread];
    FL_TRY(put(cache, index + 100, FL_CACHE_BLOCK, err));
    for (uint64_t age = 56; age < 66; age++)
        if (get(cache, index + 100 - age, 1, FL_CACHE_BLOCK) == WRONG)
            return fl_fail(err, FL_ERR_MISMATCH, "a block has another's bytes");
    return FL_OK;
}

static void writers_that_overtake_readers_cause_only_misses(void **state)
{
    (void)state;
    fl_error err;
    fl_disk_cache *caches[4];
    for (size_t i = 0; i < FL_COUNT(caches); i++)
        caches[i] = open_cache(SIZE);
    assert_ok(
        fl_parallel_run(&(fl_parallel_work){2000, put_and_get, caches, FL_COUNT(caches)}, &err));
    assert_int_equal(get(caches[0], 2099, 1, FL_CACHE_BLOCK), HIT);
    for (size_t i = 0; i < FL_COUNT(caches); i++)
        fl_disk_cache_close(&caches[i]);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        source_test(the_newest_blocks_stay_and_the_file_keeps_its_bound),
        source_test(small_objects_can_fill_it),
        source_test(only_another_size_starts_it_afresh),
        source_test(writers_that_overtake_readers_cause_only_misses),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
