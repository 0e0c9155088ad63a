/* Shards and lists that change while a dataset uses them. */
#include "tars.h"

#include <fcntl.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#define MEMBERS "a.jpg", "a.cls=1", "a.seg.png", "b.jpg", "b.cls=2", "b.seg.png"

static const fl_source_opts opts = {
    .path = "s.tar", .mask_column = "seg.png", .index_cache = "cache", .max_file_size = 1000};

static void assert_reads_fail(const fl_dataset *dataset, fl_status status, const char *words)
{
    fl_error err;
    fl_buffer bytes = {0};
    for (int64_t i = 0; i < fl_dataset_size(dataset); i++) {
        assert_fails(read_image(dataset, i, &bytes, &err), status, words);
        assert_fails(read_mask(dataset, i, &bytes, &err), status, words);
    }
    fl_buffer_free(&bytes);
}

static void a_shard_with_other_members_or_labels_is_not_read(void **state)
{
    (void)state;
    const fl_texts others[] = {
        TEXTS("b.jpg", "b.cls=2", "b.seg.png", "a.jpg", "a.cls=1", "a.seg.png"),
        TEXTS("a.jpg", "a.cls=2", "a.seg.png", "b.jpg", "b.cls=1", "b.seg.png"),
        TEXTS(MEMBERS, "a.cls=3"),
    };
    for (size_t i = 0; i < 4 * FL_COUNT(others); i++) {
        bool is_in_place = i & 1, is_from_cache = i & 2;
        make_tar("s.tar", MEMBERS);
        if (is_from_cache)
            fingerprint_of(&opts);
        fl_dataset *dataset = open_source(&opts);
        write_tar(is_in_place ? "s.tar" : "new", ARCHIVE_FORMAT_TAR_USTAR, others[i / 4]);
        assert_true(is_in_place || rename("new", "s.tar") == 0);
        assert_reads_fail(dataset, FL_ERR_MISMATCH, "the shard has changed since it was listed");

        make_tar("s.tar", MEMBERS);
        assert_contents(dataset, 1, "b.jpg");
        fl_dataset_destroy(&dataset);
    }
}

static void a_change_shows_even_if_size_and_time_are_kept(void **state)
{
    (void)state;
    struct stat about;
    make_tar("s.tar", MEMBERS);
    assert_int_equal(stat("s.tar", &about), 0);
    fl_dataset *dataset = open_source(&opts);
    make_tar("s.tar", "a.jpg", "a.cls=7", "a.seg.png", "b.jpg", "b.cls=2", "b.seg.png");
    assert_int_equal(
        utimensat(AT_FDCWD, "s.tar", (struct timespec[]){about.st_atim, about.st_mtim}, 0), 0);
    assert_reads_fail(dataset, FL_ERR_MISMATCH, "its members or labels differ");
    fl_dataset_destroy(&dataset);
}

static void a_shard_with_the_same_index_is_read_on(void **state)
{
    (void)state;
    make_tar("s.tar", MEMBERS);
    fl_dataset *dataset = open_source(&opts);
    assert_int_equal(chmod("s.tar", 0400), 0);
    assert_contents(dataset, 0, "a.jpg");
    make_tar("new", MEMBERS);
    assert_int_equal(rename("new", "s.tar"), 0);
    assert_contents(dataset, 1, "b.jpg");
    fl_dataset_destroy(&dataset);
}

static void a_shard_cut_while_in_use_is_an_io_error(void **state)
{
    (void)state;
    make_tar("s.tar", MEMBERS);
    fl_dataset *dataset = open_source(&opts);
    const off_t sizes[] = {TAR_BLOCK + 2, 0};
    for (size_t i = 0; i < FL_COUNT(sizes); i++) {
        assert_int_equal(truncate("s.tar", sizes[i]), 0);
        assert_reads_fail(dataset, FL_ERR_IO, "is now truncated");
    }
    fl_dataset_destroy(&dataset);
}

typedef struct {
    const fl_dataset *dataset;
    atomic_bool stop;
    atomic_int right, wrong;
} readers;

static void *read_until_stopped(void *context)
{
    readers *r = context;
    fl_buffer bytes = {0};
    while (!r->stop)
        if (read_image(r->dataset, 0, &bytes, &(fl_error){0}) == FL_OK)
            atomic_fetch_add(memcmp(bytes.data, "a.jpg", 5) == 0 ? &r->right : &r->wrong, 1);
    fl_buffer_free(&bytes);
    return NULL;
}

static void readers_get_no_wrong_bytes_while_a_shard_is_rewritten(void **state)
{
    (void)state;
    make_tar("s.tar", MEMBERS);
    fl_dataset *dataset = open_source(&opts);
    readers r = {.dataset = dataset};
    pthread_t threads[4];
    for (size_t i = 0; i < FL_COUNT(threads); i++)
        assert_int_equal(pthread_create(&threads[i], NULL, read_until_stopped, &r), 0);
    for (int round = 0; round < 10; round++) {
        make_tar("s.tar", "b.jpg", "b.cls=2", "b.seg.png", "a.jpg", "a.cls=1", "a.seg.png");
        usleep(2000 * round);
        make_tar("s.tar", MEMBERS);
        for (int before = r.right; r.right < before + 10;)
            usleep(1000);
    }
    r.stop = true;
    for (size_t i = 0; i < FL_COUNT(threads); i++)
        pthread_join(threads[i], NULL);
    assert_int_equal(r.wrong, 0);
    fl_dataset_destroy(&dataset);
}

static void append_to(void *path, const char *line)
{
    (void)line;
    FILE *file = fopen(path, "ab");
    fputs("7\n", file);
    fclose(file);
}

/* Both sources log a line in the middle of their reading, and the log here writes to them. */
static void a_file_that_is_still_being_written_is_not_listed(void **state)
{
    (void)state;
    write_file("list", "a.jpg 1");
    make_tar("s.tar", MEMBERS);
    assert_int_equal(truncate("s.tar", 7 * TAR_BLOCK + 2), 0);
    char *const paths[] = {"list", "s.tar"};
    for (size_t i = 0; i < FL_COUNT(paths); i++) {
        fl_error err;
        fl_dataset *dataset;
        fl_log log = {.line = append_to, .context = paths[i]};
        assert_fails(fl_dataset_open(SOURCE(.path = paths[i]), &log, &dataset, &err), FL_ERR_IO,
                     "changed while it was being");
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        source_test(a_shard_with_other_members_or_labels_is_not_read),
        source_test(a_change_shows_even_if_size_and_time_are_kept),
        source_test(a_shard_with_the_same_index_is_read_on),
        source_test(a_shard_cut_while_in_use_is_an_io_error),
        source_test(readers_get_no_wrong_bytes_while_a_shard_is_rewritten),
        source_test(a_file_that_is_still_being_written_is_not_listed),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
