#include "../dataset/sources.h"

#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <xxhash.h>

#include "pipeline/storage/mapping.h"
#include "pipeline/storage/record_cache.h"
#include "pipeline/support/clock.h"
#include "pipeline/support/parallel.h"

#define PATH "a/b/records"

enum { LIMIT = 2 << 20, RECORD = 4001, FIT = 480 /* records, with room to spare */ };

static fl_record_cache *open_with(int64_t limit, bool waits)
{
    fl_error err;
    fl_record_cache *cache;
    assert_ok(fl_record_cache_open(&(fl_record_cache_opts){PATH, .limit = limit, .waits = waits},
                                   &cache, &err));
    return cache;
}

static uint64_t key_of(uint64_t number)
{
    return XXH3_64bits(&number, sizeof number);
}

static void fill(uint8_t record[RECORD], uint64_t number)
{
    memset(record, (int)(number % 251), RECORD);
    memcpy(record, &number, sizeof number);
}

static void put(fl_record_cache *cache, uint64_t from, uint64_t to)
{
    uint8_t record[RECORD];
    for (uint64_t number = from; number < to; number++) {
        fill(record, number);
        fl_record_cache_put(cache, key_of(number), (fl_bytes){record, RECORD});
    }
    fl_record_cache_flush(cache);
}

static int count_found(fl_record_cache *cache, uint64_t from, uint64_t to)
{
    uint8_t record[RECORD], expected[RECORD];
    int found = 0;
    for (uint64_t number = from; number < to; number++) {
        fill(expected, number);
        found += fl_record_cache_get(cache, key_of(number), record, RECORD) &&
                 memcmp(record, expected, RECORD) == 0;
    }
    return found;
}

static fl_record_cache_state state_of(fl_record_cache *cache)
{
    fl_record_cache_state state;
    fl_record_cache_describe(cache, &state);
    return state;
}

static void assert_problem(fl_record_cache *cache, const char *words)
{
    fl_record_cache_state state = state_of(cache);
    if (!strstr(state.problem, words))
        fail_msg("\"%s\" does not say \"%s\"", state.problem, words);
}

static void store(uint64_t from, uint64_t to)
{
    fl_record_cache *cache = open_with(LIMIT, true);
    put(cache, from, to);
    fl_record_cache_close(&cache);
}

static int64_t file_size(void)
{
    struct stat about;
    assert_int_equal(stat(PATH, &about), 0);
    return about.st_size;
}

static void records_outlast_their_process_and_are_stored_once(void **state)
{
    (void)state;
    store(0, 100);
    fl_record_cache *cache = open_with(0, true), *other = open_with(0, true);
    assert_int_equal(state_of(cache).limit, LIMIT);
    assert_int_equal(count_found(cache, 0, 200), 100);
    put(cache, 50, 150);
    assert_int_equal(state_of(cache).stored, 50);
    assert_int_equal(state_of(cache).bytes, 150 * fl_record_padded(RECORD));
    assert_int_equal(count_found(other, 0, 200), 150);
    fl_record_cache_close(&cache);
    fl_record_cache_close(&other);
}

static void the_oldest_go_but_never_those_of_the_same_process(void **state)
{
    (void)state;
    for (int run = 0; run < 4; run++)
        store(run * FIT / 2, (run + 1) * FIT / 2);
    fl_record_cache *cache = open_with(LIMIT, true);
    assert_int_equal(count_found(cache, 0, FIT * 3 / 4), 0);
    assert_int_equal(count_found(cache, FIT * 5 / 4, 2 * FIT), FIT * 3 / 4);

    put(cache, 10000, 20000);
    assert_problem(cache, "too small");
    assert_in_range(state_of(cache).stored, FIT * 3 / 4, LIMIT / RECORD);
    assert_in_range(count_found(cache, 10000, 10000 + FIT), FIT * 3 / 4, FIT);
    assert_true(file_size() <= LIMIT);
    fl_record_cache_close(&cache);
}

static void another_limit_starts_an_empty_file(void **state)
{
    (void)state;
    fl_record_cache *old = open_with(LIMIT, true);
    put(old, 0, FIT);
    fl_record_cache *cache = open_with(LIMIT / 2, true);
    assert_int_equal(count_found(old, 0, FIT) + count_found(cache, 0, FIT), 0);
    put(old, 0, 1);
    assert_problem(old, "another size");
    put(cache, 0, FIT);
    assert_true(count_found(cache, 0, FIT) > FIT / 3 && file_size() <= LIMIT / 2);
    fl_record_cache_close(&cache);
    fl_record_cache_close(&old);
}

static fl_status read_or_truncate(void *cache, size_t index, int thread, fl_error *err)
{
    (void)thread, (void)err;
    if (index % 8 == 0 && truncate(PATH, (off_t)(key_of(index) % 200000)) == 0)
        put(cache, index, index + 2);
    count_found(cache, 0, 40);
    return FL_OK;
}

static void a_file_that_is_cut_short_while_it_is_read_only_misses(void **state)
{
    (void)state;
    fl_error err;
    fl_record_cache *cache = open_with(LIMIT, true);
    put(cache, 0, 40);
    assert_ok(fl_parallel_run(&(fl_parallel_work){400, read_or_truncate, cache, 4}, &err));
    assert_int_equal(truncate(PATH, 0), 0);
    assert_int_equal(count_found(cache, 0, 40), 0);
    put(cache, 0, 40);
    assert_int_equal(count_found(cache, 0, 40), 40);
    fl_record_cache_close(&cache);
}

static fl_status copy_pages(void *mapping, size_t index, int thread, fl_error *err)
{
    (void)thread;
    bool is_in_file = index % 2 == 0;
    const fl_bytes *whole = mapping;
    fl_bytes part = {whole->data + (is_in_file ? 0 : whole->size - 1), 1};
    fl_sleep(FL_MILLISECOND); /* so that every thread gets some */
    return fl_mapping_copy(part, &(char){0}) == is_in_file ? FL_OK
                                                           : fl_fail(err, FL_ERR_IO, "wrong");
}

/* The threads start with SIGBUS blocked, as workers do. */
static void a_page_that_is_gone_fails_its_copy_in_any_thread(void **state)
{
    (void)state;
    fl_error err;
    fl_bytes mapping;
    write_file("short", "x");
    int file = open("short", O_RDONLY);
    assert_ok(fl_mapping_open(file, LIMIT, &mapping, &err));
    assert_ok(fl_parallel_run(&(fl_parallel_work){100, copy_pages, &mapping, 4}, &err));
    fl_mapping_close(&mapping);
    close(file);
}

static void any_other_bus_error_still_ends_the_process(void **state)
{
    (void)state;
    write_file("empty", "");
    for (int is_sent = 0; is_sent < 2; is_sent++) {
        pid_t child = fork();
        if (child == 0) {
            fl_bytes mapping;
            signal(SIGBUS, SIG_DFL);
            setrlimit(RLIMIT_CORE, &(struct rlimit){0});
            if (fl_mapping_open(open("empty", O_RDONLY), 1, &mapping, &(fl_error){0}) != FL_OK ||
                fl_mapping_copy(mapping, &(char){0}))
                _exit(1);
            _exit(is_sent ? kill(getpid(), SIGBUS) : *(const volatile uint8_t *)mapping.data);
        }
        int status;
        assert_int_equal(waitpid(child, &status, 0), child);
        assert_true(WIFSIGNALED(status) && WTERMSIG(status) == SIGBUS);
    }
}

static void damage_anywhere_is_repaired_by_storing_again(void **state)
{
    (void)state;
    static const off_t places[] = {0, 8, 16, 24, 4096, 12288, 100000};
    for (size_t i = 0; i < FL_COUNT(places); i++) {
        store(0, 60);
        uint8_t noise[8192];
        for (size_t at = 0; at < sizeof noise; at++)
            noise[at] = (uint8_t)key_of(at + i);
        int file = open(PATH, O_WRONLY);
        assert_int_equal(pwrite(file, noise, sizeof noise, places[i]), sizeof noise);
        close(file);
        fl_record_cache *cache = open_with(LIMIT, true);
        assert_true(count_found(cache, 0, 60) < 60);
        put(cache, 0, 60);
        assert_int_equal(count_found(cache, 0, 60), 60);
        fl_record_cache_close(&cache);
        unlink(PATH);
    }
}

static void a_deleted_file_is_still_read(void **state)
{
    (void)state;
    fl_record_cache *cache = open_with(LIMIT, true);
    put(cache, 0, 10);
    unlink(PATH);
    put(cache, 10, 20);
    assert_problem(cache, "deleted");
    assert_int_equal(count_found(cache, 0, 20), 10);
    fl_record_cache_close(&cache);
}

/* The limit on a file's size stands in for the disk. */
static void storing_goes_on_once_a_full_disk_has_room(void **state)
{
    (void)state;
    fl_record_cache *cache = open_with(LIMIT, true);
    put(cache, 0, 10);
    struct rlimit usual;
    getrlimit(RLIMIT_FSIZE, &usual);
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){file_size() + RECORD / 2, usual.rlim_max});
    put(cache, 10, 2000);
    setrlimit(RLIMIT_FSIZE, &usual);
    assert_problem(cache, "too large");
    assert_int_equal(count_found(cache, 0, 2000), 10);
    put(cache, 10, 100);
    assert_string_equal(state_of(cache).problem, "");
    assert_int_equal(count_found(cache, 0, 2000), 100);
    fl_record_cache_close(&cache);
}

static void a_path_that_cannot_be_used_is_no_failure(void **state)
{
    (void)state;
    write_file("a", "not a folder");
    fl_record_cache *cache = open_with(LIMIT, true);
    put(cache, 0, 10);
    assert_int_equal(count_found(cache, 0, 10), 0);
    assert_problem(cache, "Not a directory");
    fl_record_cache_state seen;
    fl_record_cache_peek(&(fl_record_cache_opts){PATH}, &seen);
    assert_string_equal(seen.problem, state_of(cache).problem);
    fl_record_cache_close(&cache);
}

static void a_read_only_file_is_still_read(void **state)
{
    (void)state;
    enum { NOBODY = 65534 };
    store(0, 10);
    assert_int_equal(chmod(".", 0755) | chmod("a", 0755) | chmod("a/b", 0755) | chmod(PATH, 0444),
                     0);
    bool was_root = geteuid() == 0; /* which may write to any file */
    if (was_root && seteuid(NOBODY) != 0) {
        print_message("root cannot become another user here\n");
        skip();
    }
    fl_record_cache *cache = open_with(LIMIT, true);
    assert_true(!was_root || seteuid(0) == 0);
    put(cache, 10, 20);
    assert_problem(cache, "Permission denied");
    assert_int_equal(count_found(cache, 0, 20), 10);
    fl_record_cache_close(&cache);
}

static void a_stopped_writer_holds_up_no_reader(void **state)
{
    (void)state;
    store(0, 10);
    int stopped = open(PATH, O_RDONLY);
    assert_int_equal(flock(stopped, LOCK_EX), 0);
    /* It waits for the disk, or a page that Linux has just evicted would be a miss. */
    fl_record_cache *cache = open_with(LIMIT, true);
    put(cache, 10, 20);
    assert_problem(cache, "locked");
    assert_int_equal(count_found(cache, 0, 20), 10);
    close(stopped);
    fl_record_cache_close(&cache);
}

static void writers_share_the_file_also_with_some_that_are_killed(void **state)
{
    (void)state;
    enum { WRITERS = 6, EACH = 70, ROOMY = 256 << 20 };
    pid_t writers[WRITERS];
    for (uint64_t w = 0; w < WRITERS; w++) {
        if ((writers[w] = fork()) > 0)
            continue;
        fl_record_cache *cache = open_with(ROOMY, true);
        for (uint64_t i = 0; i < EACH || (w % 2 && i < 10000); i += 2)
            put(cache, w * 100000 + i, w * 100000 + i + 2);
        _exit(0);
    }
    for (int w = 0; w < WRITERS; w++) {
        int status;
        if (w % 2)
            kill(writers[w], SIGKILL);
        assert_int_equal(waitpid(writers[w], &status, 0), writers[w]);
        assert_true(w % 2 || status == 0);
    }
    fl_record_cache *cache = open_with(0, true);
    for (uint64_t w = 0; w < WRITERS; w++) {
        if (w % 2)
            put(cache, w * 100000, w * 100000 + EACH);
        assert_int_equal(count_found(cache, w * 100000, w * 100000 + EACH), EACH);
    }
    fl_record_cache_close(&cache);
}

static void what_is_not_in_memory_misses_and_is_then_read_ahead(void **state)
{
    (void)state;
    store(0, 100);
    int file = open(PATH, O_RDONLY);
    fl_bytes mapping;
    fl_error err;
    assert_ok(fl_mapping_open(file, file_size(), &mapping, &err));
    fsync(file);
    posix_fadvise(file, 0, 0, POSIX_FADV_DONTNEED);
    bool stays_in_memory = fl_mapping_is_resident(mapping);
    fl_mapping_close(&mapping);
    close(file);
    if (stays_in_memory) {
        print_message("the temporary folder is not on a disk\n");
        skip();
    }
    fl_record_cache *cache = open_with(LIMIT, false);
    assert_int_equal(count_found(cache, 99, 100), 0);
    for (int64_t deadline = fl_now() + 60 * FL_SECOND; count_found(cache, 0, 100) < 100;) {
        assert_true(fl_now() < deadline);
        fl_sleep(FL_MILLISECOND);
    }
    fl_record_cache_close(&cache);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        source_test(records_outlast_their_process_and_are_stored_once),
        source_test(the_oldest_go_but_never_those_of_the_same_process),
        source_test(another_limit_starts_an_empty_file),
        source_test(a_file_that_is_cut_short_while_it_is_read_only_misses),
        source_test(a_page_that_is_gone_fails_its_copy_in_any_thread),
        source_test(any_other_bus_error_still_ends_the_process),
        source_test(damage_anywhere_is_repaired_by_storing_again),
        source_test(a_deleted_file_is_still_read),
        source_test(storing_goes_on_once_a_full_disk_has_room),
        source_test(a_path_that_cannot_be_used_is_no_failure),
        source_test(a_read_only_file_is_still_read),
        source_test(a_stopped_writer_holds_up_no_reader),
        source_test(writers_share_the_file_also_with_some_that_are_killed),
        source_test(what_is_not_in_memory_misses_and_is_then_read_ahead),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
