/* The conformance table of the operators, against expectations that share no code with them. */
#include "harness.h"
#include "kernels/operators/flatten.h"
#include "kernels/operators/grid_sample.h"
#include "kernels/operators/operands.h"
#include "kernels/operators/resize.h"
#include "runner.h"
#include "testing.h"

#define SHAPE(...) ((fl_shape){FL_COUNT(((int64_t[]){__VA_ARGS__})), {__VA_ARGS__}})
#define LIST(...) ((fl_size_list){(int64_t[]){__VA_ARGS__}, FL_COUNT(((int64_t[]){__VA_ARGS__}))})

static fl_error err;

static int teardown(void **state)
{
    (void)state;
    free_guarded();
    return 0;
}

/* Holds random bytes. */
static fl_tensor tensor(fl_dtype dtype, fl_shape shape)
{
    fl_tensor made = {NULL, dtype, shape};
    made.data = guarded(fl_operand_bytes(&made));
    return made;
}

static void assert_shape(fl_shape got, fl_shape expected)
{
    assert_string_equal(fl_shape_describe(&got).text, fl_shape_describe(&expected).text);
}

static void assert_near(double got, double expected, double tolerance)
{
    if (!(fabs(got - expected) <= tolerance))
        fail_msg("%.9g is not within %g of %.9g", got, tolerance, expected);
}

static fl_tensor resize(fl_tensor x, fl_resize_attrs attrs)
{
    fl_shape shape;
    assert_ok(fl_resize_shape(&x, &attrs, &shape, &err));
    fl_tensor out = tensor(x.dtype, shape);
    run_resize(&attrs.method, &x, &out);
    return out;
}

static void test_resize_int32(void **state)
{
    (void)state;
    fl_tensor x = tensor(FL_INT32, SHAPE(1, 2, 220, 300));
    int32_t (*in)[220][300] = x.data;
    for (int i = 0; i < 2 * 220 * 300; i++)
        ((int32_t *)x.data)[i] = random_int(0, 254);

    int32_t *nearest = resize(x, (fl_resize_attrs){{FL_NEAREST}, LIST(240, 240)}).data;
    for (int i = 0; i < 2 * 240 * 240; i++)
        assert_int_equal(nearest[i], in[i / 57600][i / 240 % 240 * 220 / 240][i % 240 * 300 / 240]);

    /* Every output pixel lands on the centre of an input pixel. */
    for (fl_resize_mode mode = FL_BILINEAR; mode <= FL_BICUBIC; mode++) {
        int32_t *out = resize(x, (fl_resize_attrs){{mode}, LIST(4, 4)}).data;
        for (int i = 0; i < 2 * 4 * 4; i++)
            assert_int_equal(out[i], in[i / 16][27 + i / 4 % 4 * 55][37 + i % 4 * 75]);
    }
}

static int nearest_index(int index, int in, int out, bool align_corners)
{
    if (!align_corners)
        return index * in / out;
    return out == 1 ? 0 : (2 * index * (in - 1) + out - 1) / (2 * (out - 1));
}

static void check_nearest(int height, int width, float scale, bool corners)
{
    fl_tensor x = tensor(FL_FLOAT32, SHAPE(2, 3, 3, 2));
    for (int i = 0; i < 36; i++)
        ((float *)x.data)[i] = 1.1f * (float)i;
    fl_tensor out = resize(
        x,
        (fl_resize_attrs){
            {FL_NEAREST, corners}, LIST(height, width), LIST(2, 4), &scale, scale, height, width});
    assert_shape(out.shape, SHAPE(2, 3, height, width));
    for (int i = 0; i < 6 * height * width; i++) {
        int source = i / (height * width) * 6 +
                     nearest_index(i / width % height, 3, height, corners) * 2 +
                     nearest_index(i % width, 2, width, corners);
        assert_near(((float *)out.data)[i], 1.1 * source, 2e-5);
    }
    free_guarded();
}

static void test_resize_nearest_prefers_size(void **state)
{
    (void)state;
    const int heights[] = {2, 1, 6}, widths[] = {2, 3, 5};
    const float scales[] = {0.123f, 2, 1.2f};
    for (int i = 0; i < 54; i++)
        check_nearest(heights[i % 3], widths[i / 3 % 3], scales[i / 9 % 3], i >= 27);
}

static void test_resize_bilinear(void **state)
{
    (void)state;
    float ramp[] = {5, 6, 7, 8, 9, 10, 11, 12, 13};
    fl_resize_attrs attrs = {{FL_BILINEAR}, .out_size = LIST(6, 6), .scale = 2, 6, 6};
    fl_tensor out = resize((fl_tensor){ramp, FL_FLOAT32, SHAPE(1, 1, 3, 3)}, attrs);
    assert_shape(out.shape, SHAPE(1, 1, 6, 6));
    const double places[] = {0, 0.25, 0.75, 1.25, 1.75, 2};
    for (int i = 0; i < 36; i++)
        assert_near(((float *)out.data)[i], 5 + 3 * places[i / 6] + places[i % 6], 2e-5);
}

static void test_resize_int32_keeps_overshoot_and_saturates(void **state)
{
    (void)state;
    int32_t steps[] = {0, 0, 256, 256, INT32_MIN, INT32_MIN, INT32_MAX, INT32_MAX};
    fl_tensor x = {steps, FL_INT32, SHAPE(1, 2, 1, 4)};
    int32_t *out = resize(x, (fl_resize_attrs){{FL_BICUBIC}, LIST(1, 8)}).data;
    const int32_t expected[] = {0, -9, -27, 58, 198, 283, 265, 256};
    assert_memory_equal(out, expected, sizeof expected);
    assert_true(out[8 + 2] == INT32_MIN && out[8 + 5] == INT32_MAX);
}

static void test_resize_takes_the_first_size_present(void **state)
{
    (void)state;
    fl_tensor x = tensor(FL_UINT8, SHAPE(1, 1, 50, 90));
    fl_resize_attrs attrs = {{FL_BILINEAR}, LIST(1, 2), LIST(3, 4), &(float){0.58f}, 1.3f, 5, 6};
    assert_shape(resize(x, attrs).shape, SHAPE(1, 1, 1, 2));
    attrs.size.at = NULL;
    assert_shape(resize(x, attrs).shape, SHAPE(1, 1, 3, 4));
    attrs.out_size.at = NULL;
    assert_shape(resize(x, attrs).shape, SHAPE(1, 1, 29, 52));
    attrs.scale_input = NULL;
    assert_shape(resize(x, attrs).shape, SHAPE(1, 1, 65, 116));
    attrs.scale = 0;
    assert_shape(resize(x, attrs).shape, SHAPE(1, 1, 5, 6));
}

static void test_resize_refuses(void **state)
{
    (void)state;
    const struct {
        fl_resize_attrs attrs;
        const char *words;
    } cases[] = {
        {{{FL_BILINEAR}}, "no output size"},
        {{{FL_BILINEAR}, LIST(3, 4, 5)}, "size has 3 values"},
        {{{FL_BILINEAR}, .out_size = LIST(3, -1)}, "out_size is [3, -1]"},
        {{{FL_BILINEAR}, LIST(1, 1LL << 31)}, "2147483648"},
        {{{FL_BILINEAR}, LIST(INT32_MAX, INT32_MAX)}, "impossible shape"},
        {{{FL_BILINEAR}, .scale = 0.1f}, "scale 0.1 turns 5 high x 7 wide into a height of 0"},
        {{{FL_BILINEAR}, .scale = INFINITY}, "scale inf"},
        {{{FL_BILINEAR}, .scale = -2}, "scale is -2"},
        {{{FL_BILINEAR}, .out_h = 3}, "[3, 0]"},
        {{{9}, LIST(3, 4)}, "mode 9"},
        {{{FL_BILINEAR, .align_mode = 2}, LIST(3, 4)}, "align_mode is 2"},
        {{{FL_NEAREST_EXACT, true}, LIST(3, 4)}, "nearest_exact"},
        {{{FL_NEAREST, .antialias = true}, LIST(3, 4)}, "not nearest"},
        {{{FL_BICUBIC, true, .antialias = true}, LIST(3, 4)}, "align_corners"},
        {{{FL_BILINEAR, false, 1, true}, LIST(3, 4)}, "align_mode 1"},
        {{{FL_LANCZOS, true, .antialias = true}, LIST(3, 4)}, "not go with mode lanczos"},
        {{{FL_AREA, true, .antialias = true}, LIST(3, 4)}, "not go with mode area"},
    };
    fl_tensor x = tensor(FL_FLOAT32, SHAPE(1, 2, 5, 7));
    fl_shape shape;
    for (size_t i = 0; i < FL_COUNT(cases); i++)
        assert_fails(fl_resize_shape(&x, &cases[i].attrs, &shape, &err), FL_ERR_VALUE,
                     cases[i].words);

    fl_resize_attrs attrs = {{FL_BILINEAR}, LIST(3, 4)};
    x.shape = SHAPE(2, 5, 7);
    assert_fails(fl_resize_shape(&x, &attrs, &shape, &err), FL_ERR_VALUE, "[2, 5, 7]");
    x.shape = SHAPE(1, 2, 0, 7);
    assert_fails(fl_resize_shape(&x, &attrs, &shape, &err), FL_ERR_VALUE, "[1, 2, 0, 7]");
    x.dtype = FL_FLOAT64;
    assert_fails(fl_resize_shape(&x, &attrs, &shape, &err), FL_ERR_TYPE,
                 "float64; it must be uint8, float32 or int32");
}

static fl_tensor grid_sample(fl_tensor x, fl_tensor grid, fl_sampling sampling)
{
    fl_shape shape;
    assert_ok(fl_grid_sample_shape(&x, &grid, &sampling, &shape, &err));
    fl_tensor out = tensor(x.dtype, shape);
    run_grid_sample(&sampling, &x, &grid, &out);
    return out;
}

/* Bilinear as a sum over all 3 x 3 pixels, each under a tent. Within -1..1 and with aligned
 * corners, reflection changes nothing. */
static double sum_of_tents(const double *plane, const double *point, bool corners)
{
    double x = corners ? point[0] + 1 : 1.5 * point[0] + 1;
    double y = corners ? point[1] + 1 : 1.5 * point[1] + 1;
    double sum = 0;
    for (int row = 0; row < 3; row++)
        for (int column = 0; column < 3; column++)
            sum += *plane++ * fmax(1 - fabs(x - column), 0) * fmax(1 - fabs(y - row), 0);
    return sum;
}

static void test_grid_sample_float64(void **state)
{
    (void)state;
    double in[36], points[36];
    for (int i = 0; i < 36; i++) {
        in[i] = random_real(-3, 3);
        points[i] = random_real(-1, 1);
    }
    const fl_sampling cases[] = {{FL_SAMPLE_BILINEAR, FL_PAD_ZEROS, false},
                                 {FL_SAMPLE_BILINEAR, FL_PAD_REFLECTION, true},
                                 {FL_SAMPLE_BILINEAR, FL_PAD_ZEROS, true}};
    for (size_t c = 0; c < FL_COUNT(cases); c++) {
        fl_tensor out = grid_sample((fl_tensor){in, FL_FLOAT64, SHAPE(2, 2, 3, 3)},
                                    (fl_tensor){points, FL_FLOAT64, SHAPE(2, 3, 3, 2)}, cases[c]);
        assert_shape(out.shape, SHAPE(2, 2, 3, 3));
        for (int i = 0; i < 36; i++)
            assert_near(((double *)out.data)[i],
                        sum_of_tents(in + i / 9 * 9, points + i / 18 * 18 + i % 9 * 2,
                                     cases[c].align_corners),
                        1.5e-6);
    }
}

/* A plan's warp and the operator, called at once on the same grid, agree to the byte. */
static void test_grid_sample_planned_and_immediate(void **state)
{
    (void)state;
    enum { HEIGHT = 9, WIDTH = 13, PIXELS = HEIGHT * WIDTH };
    fl_size size = {HEIGHT, WIDTH};
    for (int i = 0; i < 18; i++) {
        uint8_t *bytes = guarded(PIXELS + FL_ROW_SLACK), planned[PIXELS];
        float floats[PIXELS];
        fl_point points[PIXELS];
        for (int p = 0; p < PIXELS; p++) {
            floats[p] = bytes[p];
            points[p] = (fl_point){random_real(-2, 2), random_real(-2, 2)};
        }
        fl_warp warp = {size,
                        size,
                        {i % 3, i / 3 % 3, i >= 9},
                        .grid = points,
                        .projection = {{{1, 0, 0}, {0, 1, 0}, {0, 0, 1}}}};
        fl_rect whole = fl_rect_whole(size);
        fl_warp_run(fl_kernels_for(fl_cpu_features()), &warp, &(fl_patch){bytes, WIDTH, 1, whole},
                    &(fl_patch){planned, WIDTH, 1, whole},
                    guarded(fl_warp_scratch(&warp, whole, 1)));
        fl_tensor x = {floats, FL_FLOAT32, SHAPE(1, 1, HEIGHT, WIDTH)};
        fl_tensor grid = {points, FL_FLOAT32, SHAPE(1, HEIGHT, WIDTH, 2)};
        float *immediate = grid_sample(x, grid, warp.sampling).data;
        for (int p = 0; p < PIXELS; p++)
            assert_near(planned[p], fminf(fmaxf(floorf(immediate[p] + 0.5f), 0), 255), 0);
        free_guarded();
    }
}

static void test_grid_sample_gives_zero_where_the_grid_is_not_finite(void **state)
{
    (void)state;
    float ones[] = {1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1};
    /* The last point overflows only when it is unnormalised. */
    float points[] = {NAN, 0, 0, NAN, INFINITY, 0, 0, -INFINITY, 3e38f, 0};
    for (int i = 0; i < 18; i++) {
        float *out = grid_sample((fl_tensor){ones, FL_FLOAT32, SHAPE(1, 1, 4, 4)},
                                 (fl_tensor){points, FL_FLOAT32, SHAPE(1, 1, 5, 2)},
                                 (fl_sampling){i % 3, i / 3 % 3, i >= 9})
                         .data;
        for (int p = 0; p < 5; p++)
            assert_near(out[p], 0, 0);
    }
}

static void test_grid_sample_refuses(void **state)
{
    (void)state;
    fl_tensor x = tensor(FL_FLOAT64, SHAPE(2, 2, 3, 3)),
              grid = tensor(FL_FLOAT64, SHAPE(2, 3, 3, 2));
    fl_sampling fine = {0};
    fl_shape shape;
    assert_fails(fl_grid_sample_shape(&x, &grid, &(fl_sampling){7}, &shape, &err), FL_ERR_VALUE,
                 "mode 7");
    assert_fails(fl_grid_sample_shape(&x, &grid, &(fl_sampling){0, 8}, &shape, &err), FL_ERR_VALUE,
                 "padding_mode 8");
    assert_fails(fl_grid_sample_shape(&x, NULL, &fine, &shape, &err), FL_ERR_VALUE,
                 "grid is missing");
    grid.shape = SHAPE(1, 3, 3, 2);
    assert_fails(fl_grid_sample_shape(&x, &grid, &fine, &shape, &err), FL_ERR_VALUE,
                 "[1, 3, 3, 2]");
    grid.shape = SHAPE(2, 3, 2, 3);
    assert_fails(fl_grid_sample_shape(&x, &grid, &fine, &shape, &err), FL_ERR_VALUE,
                 "[2, 3, 2, 3]");
    grid.dtype = FL_FLOAT32;
    assert_fails(fl_grid_sample_shape(&x, &grid, &fine, &shape, &err), FL_ERR_TYPE,
                 "grid is float32; it must be float64");
}

static void check_flatten(fl_dtype dtype, fl_shape in, int start, int stop, fl_shape expected)
{
    fl_tensor x = tensor(dtype, in), flat, grad;
    assert_ok(fl_flatten_view(&x, start, stop, &flat, &err));
    assert_shape(flat.shape, expected);
    assert_true(flat.data == x.data && flat.dtype == dtype);

    fl_shape xshape;
    assert_ok(fl_flatten_xshape(&in, &xshape, &err));
    assert_true(xshape.rank == in.rank + 1 && xshape.dims[0] == 0);
    assert_ok(fl_flatten_grad_view(&xshape, &flat, &grad, &err));
    assert_shape(grad.shape, in);
    assert_true(grad.data == x.data && grad.dtype == dtype);
}

static void test_flatten(void **state)
{
    (void)state;
    fl_shape in = SHAPE(3, 2, 5, 4);
    check_flatten(FL_FLOAT64, in, 0, -1, SHAPE(120));
    check_flatten(FL_FLOAT64, in, 1, 2, SHAPE(3, 10, 4));
    check_flatten(FL_FLOAT64, in, 0, 1, SHAPE(6, 5, 4));
    check_flatten(FL_FLOAT64, in, 0, 2, SHAPE(30, 4));
    check_flatten(FL_FLOAT64, in, -2, -1, SHAPE(3, 2, 20));
    check_flatten(FL_FLOAT64, in, 2, 2, in);
    check_flatten(FL_FLOAT64, SHAPE(3, 2, 3, 2, 4, 4), 3, 5, SHAPE(3, 2, 3, 32));
    const fl_dtype others[] = {FL_FLOAT32, FL_INT32, FL_UINT8, FL_INT8, FL_INT64};
    for (size_t i = 0; i < FL_COUNT(others); i++)
        check_flatten(others[i], in, 0, 1, SHAPE(6, 5, 4));
    check_flatten(FL_FLOAT32, SHAPE(2, 3, 4, 4), -2, -1, SHAPE(2, 3, 16));
    check_flatten(FL_FLOAT32, (fl_shape){0}, 0, -1, SHAPE(1));
    check_flatten(FL_FLOAT32, SHAPE(2, 0, 3), 1, 2, SHAPE(2, 0));
}

static void test_flatten_refuses(void **state)
{
    (void)state;
    fl_tensor x = tensor(FL_FLOAT32, SHAPE(2, 3, 4, 4)), out;
    assert_fails(fl_flatten_view(&x, 2, 1, &out, &err), FL_ERR_VALUE, "start_axis 2 comes after");
    assert_fails(fl_flatten_view(&x, 10, 1, &out, &err), FL_ERR_VALUE, "start_axis is 10");
    assert_fails(fl_flatten_view(&x, 2, 10, &out, &err), FL_ERR_VALUE, "stop_axis is 10");
    assert_fails(fl_flatten_view(NULL, 0, -1, &out, &err), FL_ERR_VALUE, "x is missing");
    assert_fails(fl_flatten_grad_view(&SHAPE(0, 5, 5), &x, &out, &err), FL_ERR_VALUE, "[0, 5, 5]");
    assert_fails(fl_flatten_grad_view(&SHAPE(1, 96), &x, &out, &err), FL_ERR_VALUE, "[1, 96]");
    x.shape = SHAPE(0, 1LL << 40, 1LL << 40);
    assert_fails(fl_flatten_view(&x, 1, 2, &out, &err), FL_ERR_VALUE, "2^63");
    x.dtype = FL_FLOAT16;
    assert_fails(fl_flatten_view(&x, 0, -1, &out, &err), FL_ERR_TYPE, "float16");
}

#define TEST(name) cmocka_unit_test_teardown(name, teardown)

int main(void)
{
    seed_random(0);
    const struct CMUnitTest tests[] = {
        TEST(test_resize_int32),
        TEST(test_resize_nearest_prefers_size),
        TEST(test_resize_bilinear),
        TEST(test_resize_int32_keeps_overshoot_and_saturates),
        TEST(test_resize_takes_the_first_size_present),
        TEST(test_resize_refuses),
        TEST(test_grid_sample_float64),
        TEST(test_grid_sample_planned_and_immediate),
        TEST(test_grid_sample_gives_zero_where_the_grid_is_not_finite),
        TEST(test_grid_sample_refuses),
        TEST(test_flatten),
        TEST(test_flatten_refuses),
    };
    return run_suite(tests, FL_COUNT(tests));
}
