/* The Parquet container, on pages made by hand. test_parquet_pages.py has those of real writers. */
#include "sources.h"

#include <stdio.h>
#include <stdlib.h>
#include <utime.h>

#include "parquet_pages.h"
#include "pipeline/dataset/containers/parquet/parquet.h"
#include "pipeline/dataset/containers/parquet/parquet_page.h"
#include "pipeline/storage/files.h"
#include "pipeline/support/clock.h"

#define parquet_test(name) cmocka_unit_test_setup_teardown(name, enter_scratch, forget_table)
#define PAGE(...) put_page(&file, chunk.codec, (page_spec){__VA_ARGS__})

/* The plain values "a", "" and "bcd". */
#define THREE_VALUES BYTES("\1\0\0\0a\0\0\0\0\3\0\0\0bcd")

enum { BLOCK = 64 << 10 };

static const char path[] = "t.parquet";
static const char *const codecs[] = {"UNCOMPRESSED", "SNAPPY", "ZSTD", NULL};

/* The table that a test works on. Its one chunk reaches to the end of the file. */
static fl_buffer file, extents, value, contents;
static fl_parquet_chunk chunk;
static fl_parquet_indexing how;
static char logged[FL_MESSAGE_SIZE];
static int index_reads, remote_reads;
static int64_t read_delay, remote_bytes;

/* NOLINTBEGIN(bugprone-reserved-identifier): the linker's names */
__typeof__(fl_object_read_range) __real_fl_object_read_range, __wrap_fl_object_read_range;

fl_status __wrap_fl_object_read_range(fl_object object, int64_t offset, int64_t size,
                                      fl_buffer *bytes, fl_error *err)
{
    index_reads++;
    if (read_delay)
        fl_sleep(read_delay);
    return __real_fl_object_read_range(object, offset, size, bytes, err);
}
/* NOLINTEND(bugprone-reserved-identifier) */

static fl_status read_remote(fl_object object, int64_t offset, void *out, size_t size, size_t *got,
                             fl_error *err)
{
    remote_reads++;
    remote_bytes += (int64_t)size;
    return fl_file_storage.read(object, offset, out, size, got, err);
}

/* It only counts its reads. */
static const fl_storage *remote_storage(void)
{
    static fl_storage storage;
    storage = fl_file_storage;
    storage.read = read_remote;
    return &storage;
}

static void keep_line(void *context, const char *line)
{
    (void)context;
    snprintf(logged, sizeof logged, "%s", line);
}

static void start_table(const char *codec, int rows, int max_definition_level)
{
    static const fl_log log = {.line = keep_line};
    file.size = contents.size = 0;
    put_bytes(&file, BYTES("PAR1"));
    chunk = (fl_parquet_chunk){(int64_t)file.size, 0, rows, codec, max_definition_level};
    how = (fl_parquet_indexing){.log = &log};
    *logged = 0;
    read_delay = 0;
}

static int forget_table(void **state)
{
    fl_buffer_free(&file);
    fl_buffer_free(&extents);
    fl_buffer_free(&value);
    fl_buffer_free(&contents);
    return leave_scratch(state);
}

/* Each version gets another time in the past, so that indexing need not wait for the clock. */
static void save(void)
{
    static time_t modified;
    remove(path);
    FILE *stream = fopen(path, "wb");
    assert_non_null(stream);
    assert_int_equal(fwrite(file.data, 1, file.size, stream), file.size);
    assert_int_equal(fclose(stream), 0);
    assert_int_equal(utime(path, &(struct utimbuf){.modtime = ++modified}), 0);
    chunk.size = (int64_t)file.size - chunk.offset;
}

static fl_status index_saved(fl_error *err)
{
    extents.size = index_reads = remote_reads = 0;
    return fl_parquet_index(path, &chunk, 1, &how, &extents, err);
}

static fl_status index_table(fl_error *err)
{
    save();
    return index_saved(err);
}

static fl_extent extent_of(int row)
{
    assert_int_equal(extents.size, chunk.rows * sizeof(fl_extent));
    return ((const fl_extent *)extents.data)[row];
}

static fl_status read_extent(fl_extent extent, fl_error *err)
{
    fl_object object;
    FL_TRY(fl_storage_open(how.storage, path, &object, err));
    fl_status status = fl_container_parquet.read(NULL, object, extent, &value, err);
    fl_object_close(object);
    return status;
}

/* `expected` has each value and a comma, with "-" for a null. */
static void assert_rows(const char *expected)
{
    fl_error err;
    char found[256] = "";
    assert_ok(index_table(&err));
    for (int row = 0; row < chunk.rows; row++) {
        fl_bytes text = BYTES("-");
        if (extent_of(row).size != -1) {
            assert_ok(read_extent(extent_of(row), &err));
            text = fl_buffer_bytes(&value);
        }
        snprintf(found + strlen(found), sizeof found - strlen(found), "%.*s,", (int)text.size,
                 (const char *)text.data);
    }
    assert_string_equal(found, expected);
}

static void assert_table_refused(const char *words)
{
    fl_error err;
    assert_fails(index_table(&err), FL_ERR_VALUE, words);
    assert_int_equal(extents.size, 0);
}

/* Adds a value to `contents`. Its first half is noise, and its second half can be compressed. */
static void add_value(size_t size)
{
    fl_error err;
    assert_ok(fl_buffer_resize(&value, size, &err));
    for (size_t i = 0; i < size; i++)
        value.data[i] = i < size / 2 ? (size_t)lrand48() : i % 61;
    put_value(&contents, fl_buffer_bytes(&value));
}

static void assert_rows_are_contents(void)
{
    fl_error err;
    fl_buffer found = {0};
    for (int row = 0; row < chunk.rows; row++) {
        assert_ok(read_extent(extent_of(row), &err));
        put_value(&found, fl_buffer_bytes(&value));
    }
    assert_int_equal(found.size, contents.size);
    assert_memory_equal(found.data, contents.data, found.size);
    fl_buffer_free(&found);
}

static void make_one_page(const char *codec, int rows, size_t value_size)
{
    start_table(codec, rows, 0);
    for (int row = 0; row < rows; row++)
        add_value(value_size);
    PAGE(DATA_PAGE, rows, PLAIN, .contents = fl_buffer_bytes(&contents));
}

static void plain_pages_of_both_versions_are_read(void **state)
{
    (void)state;
    for (const char *const *codec = codecs; *codec; codec++) {
        start_table(*codec, 9, 0);
        PAGE(DATA_PAGE, 3, PLAIN, .contents = THREE_VALUES);
        PAGE(INDEX_PAGE, .contents = BYTES("passed over"));
        PAGE(DATA_PAGE, 0, PLAIN);
        PAGE(DATA_PAGE_V2, 3, PLAIN, .contents = THREE_VALUES);
        PAGE(DATA_PAGE_V2, 3, PLAIN, .contents = THREE_VALUES, .is_uncompressed = true);
        assert_rows("a,,bcd,a,,bcd,a,,bcd,");
    }
}

static void dictionary_pages_may_give_way_to_plain_ones(void **state)
{
    (void)state;
    for (const char *const *codec = codecs; *codec; codec++) {
        start_table(*codec, 13, 0);
        PAGE(DICTIONARY_PAGE, 3, PLAIN, .contents = THREE_VALUES);
        /* Two of index 2, and then 0, 1, 2, 0 in a bit-packed run that is cut short. */
        PAGE(DATA_PAGE, 6, PLAIN_DICTIONARY, .contents = BYTES("\2\4\2\3\x24"));
        PAGE(DATA_PAGE_V2, 2, RLE_DICTIONARY, .contents = BYTES("\0\4"));
        PAGE(DATA_PAGE, 2, RLE_DICTIONARY, .contents = BYTES("\x20\3\2\0\0\0\0\0\0\0"));
        PAGE(DATA_PAGE, 3, PLAIN, .contents = THREE_VALUES);
        assert_rows("bcd,bcd,a,,bcd,a,a,a,bcd,a,a,,bcd,");
    }
}

static void a_row_is_null_at_any_lower_level(void **state)
{
    (void)state;
    const fl_bytes levels = BYTES("\3\x73\x0e"); /* 3, 0, 3, 1, 2, 3 */
    for (const char *const *codec = codecs; *codec; codec++) {
        for (int type = DATA_PAGE; type <= DATA_PAGE_V2; type += DATA_PAGE_V2) {
            start_table(*codec, 16, 3);
            PAGE(DICTIONARY_PAGE, 3, PLAIN_DICTIONARY, .contents = THREE_VALUES);
            PAGE(type, 6, RLE_DICTIONARY, levels, BYTES("\2\3\x22"), .nulls = 3);
            PAGE(type, 2, RLE_DICTIONARY, BYTES("\4\2"), .nulls = 2);
            PAGE(type, 2, PLAIN, BYTES("\4\0"), .nulls = 2);
            PAGE(type, 6, PLAIN, levels, THREE_VALUES, .nulls = 3);
            assert_rows("bcd,-,a,-,-,bcd,-,-,-,-,a,-,,-,-,bcd,");
        }
    }
}

static void unknown_fields_of_a_header_are_passed_over(void **state)
{
    (void)state;
    start_table("UNCOMPRESSED", 3, 0);
    /* A binary with an id of its own, a list of two i64, a map, a double, and a struct. */
    PAGE(DATA_PAGE, 3, PLAIN, .contents = THREE_VALUES,
         .more_fields = BYTES("\x08\x40\2hi"
                              "\x19\x26\x81\1\2"
                              "\x1b\1\x58\2\1x"
                              "\x17zzzzzzzz"
                              "\x1c\x11\x15\2\0"));
    assert_rows("a,,bcd,");

    start_table("UNCOMPRESSED", 3, 0);
    for (int depth = 0; depth < 100000; depth++)
        put_bytes(&file, BYTES("\x9c"));
    assert_table_refused("no valid header");
}

static void values_may_lie_anywhere_among_blocks(void **state)
{
    (void)state;
    for (const char *const *codec = codecs; *codec; codec++) {
        /* The second value's length moves over the end of the first block. */
        for (int first = BLOCK - 9; first <= BLOCK - 3; first++) {
            const int sizes[] = {first, 5, 0, 3 * BLOCK, 100, BLOCK, 2 * BLOCK + 7, 0};
            start_table(*codec, FL_COUNT(sizes), 0);
            for (size_t i = 0; i < FL_COUNT(sizes); i++)
                add_value(sizes[i]);
            PAGE(DATA_PAGE, FL_COUNT(sizes), PLAIN, .contents = fl_buffer_bytes(&contents));
            fl_error err;
            assert_ok(index_table(&err));
            assert_rows_are_contents();
        }
    }
}

static void a_zstd_page_may_have_several_frames(void **state)
{
    (void)state;
    fl_buffer stored = {0};
    put_compressed(&stored, "ZSTD", BYTES("\1\0\0\0a\0\0"));
    put_compressed(&stored, "ZSTD", BYTES("\0\0\3\0\0\0bcd"));
    start_table("ZSTD", 3, 0);
    PAGE(DATA_PAGE, 3, PLAIN, .contents = THREE_VALUES, .stored = fl_buffer_bytes(&stored));
    fl_buffer_free(&stored);
    assert_rows("a,,bcd,");
}

/* Makes a page of values of 60 bytes, each but the first of which is a copy of the one before. */
static void make_dependent_snappy(int rows)
{
    fl_buffer stored = {0};
    start_table("SNAPPY", rows, 0);
    add_value(60);
    put_varint(&stored, rows * contents.size);
    put_bytes(&stored, BYTES("\xf0\x3f"));
    put_bytes(&stored, fl_buffer_bytes(&contents));
    for (int row = 1; row < rows; row++) {
        put_bytes(&stored, BYTES("\xfe\x40\0"));
        put_value(&contents, fl_buffer_bytes(&value));
    }
    PAGE(DATA_PAGE, rows, PLAIN, .claimed_size = (int)contents.size,
         .stored = fl_buffer_bytes(&stored));
    fl_buffer_free(&stored);
}

static void snappy_blocks_that_depend_on_others_are_read_from_the_start(void **state)
{
    (void)state;
    fl_error err;
    make_dependent_snappy(2100);
    assert_ok(index_table(&err));
    assert_rows_are_contents();
    assert_int_equal(extent_of(2099).skipped, 2099 * 64);

    make_dependent_snappy(FL_PARQUET_MAX_DEPENDENT_SNAPPY_PAGE / 64 + 1);
    assert_table_refused("without independent blocks has 65 MiB");
}

static void limits_are_checked_before_anything_is_inflated(void **state)
{
    (void)state;
    start_table("ZSTD", 1, 0);
    PAGE(DATA_PAGE, 1, PLAIN, .stored = BYTES("?"), .claimed_size = FL_PARQUET_MAX_ZSTD_PAGE + 1);
    assert_table_refused("the limit is 256 MiB");

    start_table("ZSTD", 1, 0);
    PAGE(DICTIONARY_PAGE, FL_PARQUET_MAX_DICTIONARY_VALUES + 1, PLAIN, .stored = BYTES("?"));
    assert_table_refused("the limit is 4194304");

    start_table("ZSTD", FL_PARQUET_MAX_ROWS + 1, 0);
    assert_table_refused("more than 67108864 rows");
}

static void a_large_page_that_is_inflated_from_its_start_gets_a_warning(void **state)
{
    (void)state;
    for (const char *const *codec = codecs; *codec; codec++) {
        fl_error err;
        make_one_page(*codec, 10, 1 << 20);
        assert_ok(index_table(&err));
        assert_int_equal(strstr(logged, "which is slow") != NULL, strcmp(*codec, "ZSTD") == 0);
    }
}

static void other_encodings_and_codecs_are_named(void **state)
{
    (void)state;
    start_table("BROTLI", 3, 0);
    assert_table_refused("compressed with BROTLI");
    start_table("SNAPPY", 3, 0);
    PAGE(DATA_PAGE_V2, 3, 7, .contents = THREE_VALUES);
    assert_table_refused("encoding DELTA_BYTE_ARRAY");
    start_table("SNAPPY", 3, 0);
    PAGE(DICTIONARY_PAGE, 3, 77, .contents = THREE_VALUES);
    assert_table_refused("encoding number 77");
    start_table("SNAPPY", 3, 1);
    PAGE(DATA_PAGE, 3, PLAIN, BYTES("\7"), THREE_VALUES, .level_encoding = BIT_PACKED);
    assert_table_refused("encoding BIT_PACKED");
}

static void counts_that_disagree_are_refused(void **state)
{
    (void)state;
    const struct {
        int rows, level;
        page_spec page;
        const char *words;
    } cases[] = {
        {4, 0, {DATA_PAGE, 3, PLAIN, .contents = THREE_VALUES}, "fewer rows than the footer"},
        {2, 0, {DATA_PAGE, 3, PLAIN, .contents = THREE_VALUES}, "more rows than the footer"},
        {4, 0, {DATA_PAGE, 4, PLAIN, .contents = THREE_VALUES}, "ends before its values"},
        {2, 0, {DATA_PAGE, 2, PLAIN, .contents = THREE_VALUES}, "more values than it says"},
        {3, 0, {DATA_PAGE, -3, PLAIN, .contents = THREE_VALUES}, "no valid header"},
        {3, 1, {DATA_PAGE, 3, PLAIN, BYTES("\3\6"), THREE_VALUES}, "more values than it says"},
        {3, 1, {DATA_PAGE, 3, PLAIN, BYTES("\6\2"), THREE_VALUES}, "invalid definition levels"},
        {3, 1, {DATA_PAGE, 3, PLAIN, BYTES("\4\1"), THREE_VALUES}, "invalid definition levels"},
        {3, 1, {DATA_PAGE_V2, 3, PLAIN, BYTES("\6\1"), THREE_VALUES, 1}, "number of nulls"},
        {1,
         0,
         {DATA_PAGE, 1, RLE_DICTIONARY, .contents = BYTES("\2\2\3")},
         "not in the dictionary"},
        {1, 0, {DATA_PAGE, 1, RLE_DICTIONARY, .contents = BYTES("\x21\2")}, "too wide"},
        {1, 0, {DICTIONARY_PAGE, 3, PLAIN, .contents = THREE_VALUES}, "two dictionaries"},
        {3, 0, {DATA_PAGE, 3, PLAIN, .contents = THREE_VALUES, .claimed_size = 15}, "corrupt"},
        {3, 0, {DATA_PAGE, 3, PLAIN, .contents = THREE_VALUES, .claimed_size = 17}, "corrupt"},
    };
    for (const char *const *codec = codecs; *codec; codec++) {
        for (size_t i = 0; i < FL_COUNT(cases); i++) {
            start_table(*codec, cases[i].rows, cases[i].level);
            PAGE(DICTIONARY_PAGE, 3, PLAIN, .contents = THREE_VALUES);
            put_page(&file, *codec, cases[i].page);
            assert_table_refused(cases[i].words);
        }
    }
}

static void a_file_that_is_cut_anywhere_is_refused(void **state)
{
    (void)state;
    for (const char *const *codec = codecs; *codec; codec++) {
        start_table(*codec, 5, 1);
        PAGE(DICTIONARY_PAGE, 3, PLAIN, .contents = THREE_VALUES);
        PAGE(DATA_PAGE, 2, RLE_DICTIONARY, BYTES("\4\1"), BYTES("\2\4\2"));
        PAGE(DATA_PAGE_V2, 3, PLAIN, BYTES("\6\1"), THREE_VALUES);
        assert_rows("bcd,bcd,a,,bcd,");
        while ((int64_t)--file.size >= chunk.offset) {
            fl_error err;
            assert_table_refused("corrupt");
            chunk.size++;
            assert_fails(index_saved(&err), FL_ERR_VALUE, "truncated");
        }
    }
}

static void row_groups_are_joined_and_may_not_overlap(void **state)
{
    (void)state;
    fl_error err;
    start_table("SNAPPY", 1, 0);
    PAGE(DICTIONARY_PAGE, 3, PLAIN, .contents = THREE_VALUES);
    PAGE(DATA_PAGE, 1, RLE_DICTIONARY, .contents = BYTES("\0\2"));
    fl_parquet_chunk chunks[] = {{4, (int64_t)file.size - 4, 1, "SNAPPY"}, {.codec = "GZIP"}, {0}};
    chunk = (fl_parquet_chunk){(int64_t)file.size, 0, 1, "ZSTD"};
    PAGE(DICTIONARY_PAGE, 1, PLAIN, .contents = BYTES("\1\0\0\0z"));
    PAGE(DATA_PAGE, 1, RLE_DICTIONARY, .contents = BYTES("\0\2"));
    save();
    chunks[2] = chunk;
    chunk.rows = 2;
    assert_ok(fl_parquet_index(path, chunks, 3, &how, &extents, &err));
    for (int row = 0; row < 2; row++) {
        assert_ok(read_extent(extent_of(row), &err));
        assert_memory_equal(value.data, &"az"[row], 1);
    }
    chunks[1] = chunks[0];
    assert_fails(fl_parquet_index(path, chunks, 3, &how, &extents, &err), FL_ERR_VALUE, "overlap");
    assert_int_equal(extents.size, 2 * sizeof(fl_extent));
}

static void a_wrong_extent_makes_a_bad_sample(void **state)
{
    (void)state;
    for (const char *const *codec = codecs; *codec; codec++) {
        fl_error err;
        make_one_page(*codec, 3, 1000);
        assert_ok(index_table(&err));
        fl_extent right = extent_of(1), wrong[] = {right, right, right, right, right};
        wrong[0].offset++;
        wrong[1].offset = -1;
        wrong[2].size--;
        wrong[3].size = INT64_MAX;
        wrong[4].detail = 3;
        for (size_t i = 0; i < FL_COUNT(wrong); i++)
            assert_fails(read_extent(wrong[i], &err), FL_ERR_BAD_SAMPLE, "corrupt");
        assert_rows_are_contents();
        file.size /= 3;
        save();
        assert_fails(read_extent(right, &err), FL_ERR_BAD_SAMPLE, "corrupt");
    }
}

static void indexing_takes_few_remote_reads_and_a_value_takes_one(void **state)
{
    (void)state;
    enum { ROWS = 100, SIZE = 100000 };
    for (const char *const *codec = codecs; *codec; codec++) {
        fl_error err;
        start_table(*codec, ROWS, 0);
        for (int row = 0; row < ROWS; row++)
            add_value(SIZE);
        /* A zstd page is kept small, as Polars keeps it. */
        int rows = strcmp(*codec, "ZSTD") == 0 ? 2 : ROWS;
        size_t size = contents.size / ROWS * rows;
        for (size_t at = 0; at < contents.size; at += size)
            PAGE(DATA_PAGE, rows, PLAIN, .contents = {contents.data + at, size});
        how.storage = remote_storage();
        assert_ok(index_table(&err));
        assert_in_range(remote_reads, 1, 2);
        remote_bytes = remote_reads = 0;
        assert_rows_are_contents();
        assert_int_equal(remote_reads, ROWS);
        assert_in_range(remote_bytes, 1, ROWS * (SIZE + BLOCK));
    }
}

static void reads_of_a_slow_file_system_become_large(void **state)
{
    (void)state;
    fl_error err;
    make_one_page("UNCOMPRESSED", 100, 10000);
    read_delay = 3 * FL_MILLISECOND;
    assert_ok(index_table(&err));
    assert_int_equal(index_reads, 4);
    assert_rows_are_contents();
}

static void an_index_is_cached_for_one_column_of_one_version(void **state)
{
    (void)state;
    fl_error err;
    make_one_page("SNAPPY", 3, 10);
    how.storage = remote_storage();
    how.cache_folder = "cache";
    assert_ok(index_table(&err));
    assert_int_equal(remote_reads, 1);
    assert_ok(index_saved(&err));
    assert_int_equal(remote_reads, 0);
    assert_rows_are_contents();

    chunk.max_definition_level = 1;
    assert_fails(index_saved(&err), FL_ERR_VALUE, "corrupt");
    chunk.max_definition_level = 0;
    assert_ok(index_table(&err));
    assert_int_equal(remote_reads, 1);

    how.cache_folder = "t.parquet/cache";
    assert_ok(index_saved(&err));
    assert_non_null(strstr(logged, "source.index_cache"));
    assert_rows_are_contents();
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        parquet_test(plain_pages_of_both_versions_are_read),
        parquet_test(dictionary_pages_may_give_way_to_plain_ones),
        parquet_test(a_row_is_null_at_any_lower_level),
        parquet_test(unknown_fields_of_a_header_are_passed_over),
        parquet_test(values_may_lie_anywhere_among_blocks),
        parquet_test(a_zstd_page_may_have_several_frames),
        parquet_test(snappy_blocks_that_depend_on_others_are_read_from_the_start),
        parquet_test(limits_are_checked_before_anything_is_inflated),
        parquet_test(a_large_page_that_is_inflated_from_its_start_gets_a_warning),
        parquet_test(other_encodings_and_codecs_are_named),
        parquet_test(counts_that_disagree_are_refused),
        parquet_test(a_file_that_is_cut_anywhere_is_refused),
        parquet_test(row_groups_are_joined_and_may_not_overlap),
        parquet_test(a_wrong_extent_makes_a_bad_sample),
        parquet_test(indexing_takes_few_remote_reads_and_a_value_takes_one),
        parquet_test(reads_of_a_slow_file_system_become_large),
        parquet_test(an_index_is_cached_for_one_column_of_one_version),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
