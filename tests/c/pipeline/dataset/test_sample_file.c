/* Files that stay in storage, and what becomes of their ranges when storage changes. */
#include "tars.h"

#include <stdio.h>
#include <unistd.h>

#include "pipeline/dataset/sample_file.h"

enum { FILE_BYTES = 100000, PREFIX = sizeof "a.tif=" - 1 };

/* A tar member that starts like a .npy file and holds no zero, since the helpers take text. */
static const char *member_of(char version)
{
    static char member[PREFIX + FILE_BYTES + 1] = "a.tif=\x93NUMPY";
    for (size_t i = sizeof "\x93NUMPY" - 1; i < FILE_BYTES; i++)
        member[PREFIX + i] = (char)(1 + (i * 7 + i / 251 + version) % 255);
    return member;
}

static void write_version(bool is_member, char version)
{
    if (is_member)
        make_tar("s.tar", member_of(version), "a.cls=1");
    else
        write_file("tree/a/a.tif", member_of(version) + PREFIX);
}

typedef struct {
    fl_dataset *dataset;
    fl_sample_file file;
    fl_buffer scratch;
} reading;

static void read_head(reading *r)
{
    fl_error err;
    assert_ok(
        fl_sample_file_read(&r->file, r->dataset, FL_COLUMN_IMAGE, 0, FL_READ_FOR_PIXELS, &err));
    assert_non_null(r->file.sparse);
    assert_int_equal(fl_sample_file_size(&r->file), FILE_BYTES);
}

static reading start_reading(bool is_member)
{
    static fl_source_opts opts;
    opts = *SOURCE(.path = is_member ? "s.tar" : "tree");
    write_version(is_member, 1);
    reading r = {open_source(&opts)};
    read_head(&r);
    return r;
}

static void end_reading(reading *r)
{
    fl_sample_file_free(&r->file);
    fl_buffer_free(&r->scratch);
    fl_dataset_destroy(&r->dataset);
}

static fl_status read_range(reading *r, fl_byte_range range, char version, fl_error *err)
{
    fl_bytes bytes;
    FL_TRY(fl_sparse_file_read(r->file.sparse, range, &r->scratch, &bytes, err));
    assert_memory_equal(bytes.data, member_of(version) + PREFIX + range.offset, range.size);
    return FL_OK;
}

static void wanted_ranges_are_fetched_once_and_others_on_demand(void **state)
{
    (void)state;
    /* Out of order, twice, within another, adjoining, with a small gap, and at the file's end. */
    const fl_byte_range wanted[] = {{50000, 100}, {20000, 500}, {20000, 500}, {20100, 10},
                                    {20500, 100}, {20650, 50},  {99990, 10}};
    for (int is_member = 0; is_member < 2; is_member++) {
        fl_error err;
        reading r = start_reading(is_member);
        for (size_t i = 0; i < FL_COUNT(wanted); i++)
            assert_ok(fl_sparse_file_want(r.file.sparse, wanted[i], &err));
        assert_ok(fl_sparse_file_load(r.file.sparse, &err));
        for (size_t i = 0; i < FL_COUNT(wanted); i++)
            assert_ok(read_range(&r, wanted[i], 1, &err));
        assert_int_equal(r.file.sparse->fetched_bytes, 100 + 700 + 10);

        assert_ok(read_range(&r, (fl_byte_range){49999, 2}, 1, &err));
        r.file.sparse->is_frozen = true;
        assert_ok(read_range(&r, (fl_byte_range){49500, 2}, 1, &err));
        assert_ok(read_range(&r, (fl_byte_range){20699, 2}, 1, &err));
        assert_int_equal(r.file.sparse->fetched_bytes, 810 + 4096 + 2);
        end_reading(&r);
    }
}

/* The shard keeps its index, so only the version can show that the head is another file's. */
static void ranges_of_two_versions_are_never_mixed(void **state)
{
    (void)state;
    const fl_byte_range early = {10000, 10}, late = {90000, 10};
    for (int is_member = 0; is_member < 2; is_member++) {
        fl_error err;
        reading r = start_reading(is_member);
        assert_ok(read_range(&r, early, 1, &err));
        fl_object_info info;
        assert_ok(fl_storage_describe(NULL, is_member ? "s.tar" : "tree/a/a.tif", &info, &err));
        fl_object_await_next_tick(&info);
        write_version(is_member, 2);
        assert_fails(read_range(&r, late, 2, &err), FL_ERR_IO, "changed while it was being read");
        assert_fails(read_range(&r, early, 1, &err), FL_ERR_IO, "changed while it was being read");
        read_head(&r);
        assert_ok(read_range(&r, early, 2, &err));
        assert_ok(read_range(&r, late, 2, &err));
        end_reading(&r);
    }
}

static void a_file_that_is_cut_or_removed_meanwhile_is_no_bad_sample(void **state)
{
    (void)state;
    for (int is_member = 0; is_member < 2; is_member++) {
        const char *path = is_member ? "s.tar" : "tree/a/a.tif";
        fl_error err;
        reading r = start_reading(is_member);
        assert_int_equal(truncate(path, FILE_BYTES / 2), 0);
        assert_fails(read_range(&r, (fl_byte_range){90000, 10}, 1, &err), FL_ERR_IO, "changed");
        write_version(is_member, 1);
        read_head(&r);
        assert_int_equal(remove(path), 0);
        assert_fails(read_range(&r, (fl_byte_range){90000, 10}, 1, &err), FL_ERR_MISSING,
                     "No such");
        end_reading(&r);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        source_test(wanted_ranges_are_fetched_once_and_others_on_demand),
        source_test(ranges_of_two_versions_are_never_mixed),
        source_test(a_file_that_is_cut_or_removed_meanwhile_is_no_bad_sample),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
