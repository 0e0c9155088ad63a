/* What a C caller can get wrong, or right, that Python never does. */
#include <feedline.h>

#include "testing.h"

#define TENSOR(data, dtype, ...)                                           \
    (&(feedline_tensor){data, dtype, FL_COUNT(((int64_t[]){__VA_ARGS__})), \
                        (int64_t[]){__VA_ARGS__}})
#define FLOATS(data, ...) TENSOR(data, FEEDLINE_FLOAT32, __VA_ARGS__)
#define assert_done(call) assert_int_equal(call, FEEDLINE_OK)

static feedline_error err;

static void test_resize(void **state)
{
    (void)state;
    float in[] = {0, 4}, out[4];
    int64_t shape[4];
    feedline_resize_options options = FEEDLINE_RESIZE_OPTIONS_INIT;
    options.out_h = 1;
    options.out_w = 4;
    assert_done(feedline_resize_shape(FLOATS(in, 1, 1, 1, 2), &options, shape, NULL));
    assert_memory_equal(shape, ((int64_t[]){1, 1, 1, 4}), sizeof shape);
    assert_done(feedline_resize(FLOATS(in, 1, 1, 1, 2), &options, FLOATS(out, 1, 1, 1, 4), NULL));
    assert_memory_equal(out, ((float[]){0, 1, 3, 4}), sizeof out);
}

/* Filtering down first leaves the row 1, 0, which rounds to 1. Filtering across first leaves the
 * column 0, 1, 0, 0, which rounds to 0. */
static void test_a_program_built_before_pillow_was_an_option_keeps_its_bytes(void **state)
{
    (void)state;
    uint8_t in[] = {0, 0, 2, 0, 0, 0, 0, 0}, out;
    const feedline_tensor *x = TENSOR(in, FEEDLINE_UINT8, 1, 1, 4, 2);
    const feedline_tensor *result = TENSOR(&out, FEEDLINE_UINT8, 1, 1, 1, 1);
    feedline_resize_options options = FEEDLINE_RESIZE_OPTIONS_INIT;
    options.antialias = true;
    options.out_h = options.out_w = 1;
    assert_done(feedline_resize(x, &options, result, NULL));
    assert_int_equal(out, 0);
    options.pillow = 13;
    assert_done(feedline_resize(x, &options, result, NULL));
    assert_int_equal(out, 1);
    options.struct_size = offsetof(feedline_resize_options, pillow);
    assert_done(feedline_resize(x, &options, result, NULL));
    assert_int_equal(out, 0);
}

static void test_a_failed_call_names_the_fault_and_writes_nothing(void **state)
{
    (void)state;
    float in[5] = {0}, out[4] = {7, 7, 7, 7};
    const feedline_tensor *x = FLOATS(in, 1, 1, 1, 1), *fine = FLOATS(out, 1, 1, 2, 2);
    const struct {
        const feedline_tensor *x, *out;
        const char *words;
    } cases[] = {
        {NULL, fine, "x is missing"},
        {x, NULL, "out is missing"},
        {FLOATS(NULL, 1, 1, 1, 1), fine, "no data"},
        {FLOATS((char *)in + 1, 1, 1, 1, 1), fine, "not aligned"},
        {FLOATS(in, -1, 1, 1, 1), fine, "[-1, 1, 1, 1]"},
        {&(feedline_tensor){in, FEEDLINE_FLOAT32, 4, NULL}, fine, "no shape"},
        {&(feedline_tensor){in, FEEDLINE_FLOAT32, 65, x->shape}, fine, "rank 65"},
        {x, FLOATS(out, 1, 1, 1, 4), "it must be [1, 1, 2, 2]"},
        {FLOATS(out + 3, 1, 1, 1, 1), fine, "out overlaps x"},
    };
    feedline_resize_options options = FEEDLINE_RESIZE_OPTIONS_INIT;
    options.scale = 2;
    for (size_t i = 0; i < FL_COUNT(cases); i++)
        assert_fails(feedline_resize(cases[i].x, &options, cases[i].out, &err),
                     FEEDLINE_INVALID_VALUE, cases[i].words);
    assert_fails(feedline_resize(x, &options, TENSOR(out, FEEDLINE_INT32, 1, 1, 2, 2), &err),
                 FEEDLINE_INVALID_TYPE, "out is int32");
    assert_fails(feedline_resize(TENSOR(in, 99, 1, 1, 1, 1), &options, fine, &err),
                 FEEDLINE_INVALID_TYPE, "99");
    assert_fails(feedline_resize(x, NULL, fine, &err), FEEDLINE_INVALID_VALUE, "_INIT");
    assert_fails(feedline_resize_shape(x, &options, NULL, &err), FEEDLINE_INVALID_VALUE, "NULL");
    assert_memory_equal(out, ((float[]){7, 7, 7, 7}), sizeof out);
}

static void test_grid_sample(void **state)
{
    (void)state;
    float in[] = {2, 4}, points[] = {1, 0}, out;
    const feedline_tensor *x = FLOATS(in, 1, 1, 1, 2), *grid = FLOATS(points, 1, 1, 1, 2);
    feedline_grid_sample_options options = FEEDLINE_GRID_SAMPLE_OPTIONS_INIT;
    assert_done(feedline_grid_sample(x, grid, &options, FLOATS(&out, 1, 1, 1, 1), &err));
    assert_true(out == 4);
    options.align_corners = false;
    assert_done(feedline_grid_sample(x, grid, &options, FLOATS(&out, 1, 1, 1, 1), &err));
    assert_true(out == 2);
    assert_fails(feedline_grid_sample(x, grid, &options, FLOATS(points, 1, 1, 1, 1), &err),
                 FEEDLINE_INVALID_VALUE, "out overlaps grid");

    int64_t shape[4];
    options.padding_mode = "VALID";
    assert_fails(feedline_grid_sample_shape(x, grid, &options, shape, &err), FEEDLINE_INVALID_VALUE,
                 "padding_mode is 'VALID'");
    options.mode = "VALID";
    options.padding_mode = NULL;
    assert_fails(feedline_grid_sample_shape(x, grid, &options, shape, &err), FEEDLINE_INVALID_VALUE,
                 "mode is 'VALID'");
}

static void test_flatten_copying_and_in_place(void **state)
{
    (void)state;
    float in[97], out[96] = {0}, grad[96] = {0};
    for (int i = 0; i < 97; i++)
        in[i] = (float)i;
    const feedline_tensor *x = FLOATS(in, 2, 3, 4, 4);
    int64_t shape[4] = {0}, xshape[5];
    int rank;
    assert_done(feedline_flatten_shape(x, -2, -1, shape, &rank, &err));
    assert_int_equal(rank, 3);
    assert_memory_equal(shape, ((int64_t[]){2, 3, 16, 0}), sizeof shape);

    assert_done(feedline_flatten(x, -2, -1, FLOATS(out, 2, 3, 16), &err));
    assert_done(feedline_flatten(x, -2, -1, FLOATS(in, 2, 3, 16), &err));
    assert_fails(feedline_flatten(x, -2, -1, FLOATS(in + 1, 2, 3, 16), &err),
                 FEEDLINE_INVALID_VALUE, "overlaps");
    assert_done(feedline_flatten_xshape(x, xshape, &err));
    assert_done(
        feedline_flatten_grad(FLOATS(out, 2, 3, 16), xshape, 5, FLOATS(grad, 2, 3, 4, 4), &err));
    for (int i = 0; i < 96; i++)
        assert_true(in[i] == (float)i && out[i] == (float)i && grad[i] == (float)i);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_resize),
        cmocka_unit_test(test_a_program_built_before_pillow_was_an_option_keeps_its_bytes),
        cmocka_unit_test(test_a_failed_call_names_the_fault_and_writes_nothing),
        cmocka_unit_test(test_grid_sample),
        cmocka_unit_test(test_flatten_copying_and_in_place),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
