#include <stdlib.h>

#include "stages/geometry/grid_file.h"
#include "testing.h"

#define HEADER(descr, order, shape) \
    "{'descr': " descr ", 'fortran_order': " order ", 'shape': " shape ", }   \n"

enum { MAX_SIDE = 100 };

static fl_arena arena;
static fl_error err;
static fl_grid grid;
static uint8_t file[512];

/* Returns the file's size. */
static size_t write_file(int version, const char *header, const void *body, size_t body_size)
{
    size_t length = strlen(header), start = version == 1 ? 10 : 12;
    const uint8_t preamble[] = {0x93, 'N', 'U', 'M', 'P', 'Y', version, 0, length, 0, 0, 0};
    memcpy(file, preamble, start);
    memcpy(file + start, header, length + 1);
    memcpy(file + start + length, body, body_size);
    return start + length + body_size;
}

/* From a copy of the exact size, so that the sanitizer sees any read past the end. */
static fl_status parse(size_t size)
{
    uint8_t *exact = malloc(FL_MAX(size, 1));
    memcpy(exact, file, size);
    fl_arena_reset(&arena);
    fl_status status = fl_grid_parse((fl_bytes){exact, size}, MAX_SIDE, &arena, &grid, &err);
    free(exact);
    return status;
}

static const float singles[] = {-1, 1, 0.25f, -0.5f};
static const double doubles[] = {-1, 1, 0.25, -0.5};

static void test_reads_both_dtypes_versions_and_ranks(void **state)
{
    (void)state;
    assert_ok(parse(write_file(1, HEADER("'<f4'", "False", "(1, 2, 2)"), singles, sizeof singles)));
    assert_true(fl_size_equal(grid.size, (fl_size){1, 2}));
    assert_memory_equal(grid.points, singles, sizeof singles);

    assert_ok(
        parse(write_file(2, HEADER("'<f8'", "False", "(1, 2, 1, 2)"), doubles, sizeof doubles)));
    assert_true(fl_size_equal(grid.size, (fl_size){2, 1}));
    assert_memory_equal(grid.points, singles, sizeof singles);
}

static void test_names_what_is_wrong(void **state)
{
    (void)state;
    const char *const cases[][2] = {
        {HEADER("'<i4'", "False", "(1, 2, 2)"), "'<i4'"},
        {HEADER("'>f4'", "False", "(1, 2, 2)"), "'>f4'"},
        {HEADER("'<f4'", "True", "(1, 2, 2)"), "C order"},
        {HEADER("'<f4'", "False", "()"), "shape is ()"},
        {HEADER("'<f4'", "False", "(2, 2)"), "(2, 2)"},
        {HEADER("'<f4'", "False", "(2, 2, 1)"), "(2, 2, 1)"},
        {HEADER("'<f4'", "False", "(2, 1, 1, 2)"), "(2, 1, 1, 2)"},
        {HEADER("'<f4'", "False", "(1, 1, 1, 2, 2)"), "(1, 1, 1, 2, 2)"},
        {HEADER("'<f4'", "False", "(0, 2, 2)"), "(0, 2, 2)"},
        {HEADER("'<f4'", "False", "(101, 1, 2)"), "from 1 to 100"},
        {HEADER("'<f4'", "False", "(99999999999999999999, 1, 2)"), "from 1 to 100"},
        {HEADER("'<f4'", "False", "(3, 2, 2)"), "16 bytes of data, but its shape needs 48"},
    };
    for (size_t i = 0; i < FL_COUNT(cases); i++)
        assert_fails(parse(write_file(1, cases[i][0], singles, sizeof singles)), FL_ERR_VALUE,
                     cases[i][1]);
}

static void test_survives_any_cut_and_any_damaged_byte(void **state)
{
    (void)state;
    size_t size = write_file(1, HEADER("'<f4'", "False", "(1, 2, 2)"), singles, sizeof singles);
    for (size_t cut = 0; cut < size; cut++)
        assert_int_equal(parse(cut), FL_ERR_VALUE);
    for (size_t at = 0; at < size; at++) {
        for (int step = 0; step < 256; step++) {
            file[at]++;
            if (parse(size) == FL_OK)
                assert_int_equal(grid.size.height * grid.size.width, 2);
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_reads_both_dtypes_versions_and_ranks),
        cmocka_unit_test(test_names_what_is_wrong),
        cmocka_unit_test(test_survives_any_cut_and_any_damaged_byte),
    };
    int failed = cmocka_run_group_tests(tests, NULL, NULL);
    fl_arena_free(&arena);
    return failed;
}
