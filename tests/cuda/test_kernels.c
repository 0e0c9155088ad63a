/* Every CUDA kernel against the plain C that defines it, to the byte, on seeded random cases. */
#include <feedline_cuda.h>

#include "device.h"
#include "harness.h"
#include "kernels/cuda/launchers.h"
#include "kernels/deep/deep.h"
#include "kernels/image/crop.h"
#include "kernels/operators/operands.h"

enum { IMAGES = 3, ROUNDS = 72, DEEP_ROUNDS = 36 };

static fl_error err;

static fl_size random_size(void)
{
    return (fl_size){random_length(), random_length()};
}

static fl_resize_method nth_method(int n)
{
    /* Four with antialiasing, three with aligned corners, then plain, the last with align_mode 1.
     */
    static const fl_resize_mode modes[] = {FL_BILINEAR,      FL_BICUBIC,  FL_LANCZOS, FL_AREA,
                                           FL_NEAREST,       FL_BILINEAR, FL_BICUBIC, FL_NEAREST,
                                           FL_NEAREST_EXACT, FL_BILINEAR, FL_BICUBIC, FL_BILINEAR};
    n %= FL_COUNT(modes);
    return (fl_resize_method){modes[n], .align_corners = n >= 4 && n < 7, .align_mode = n == 11,
                              .antialias = n < 4, .pillow = 13};
}

static fl_sampling nth_sampling(int n)
{
    return (fl_sampling){n % 3, n / 3 % 3, n / 9 % 2};
}

/* A format is a patch that has only its dtype and channels. */
static fl_patch random_deep_format(void)
{
    static const fl_patch formats[] = {
        {.dtype = FL_UINT16, .channels = 1},  {.dtype = FL_UINT16, .channels = 3},
        {.dtype = FL_UINT16, .channels = 13}, {.dtype = FL_FLOAT32, .channels = 1},
        {.dtype = FL_FLOAT32, .channels = 2}, {.dtype = FL_FLOAT32, .channels = 5},
        {.dtype = FL_UINT8, .channels = 4}};
    fl_patch format = formats[random_int(0, FL_COUNT(formats) - 1)];
    format.channels = random_int(0, 19) ? format.channels : FL_MAX_CHANNELS;
    return format;
}

static fl_pack random_pack(fl_dtype of_pixels)
{
    const fl_dtype dtypes[] = {of_pixels, FL_FLOAT32, FL_FLOAT16, FL_BFLOAT16};
    fl_pack pack = {random_int(FL_NCHW, FL_NHWC), dtypes[random_int(0, 3)]};
    pack.normalize = fl_pack_holds_floats(&pack) && random_int(0, 3) > 0;
    for (int c = 0; c < FL_COLOR_CHANNELS; c++) {
        pack.mean[c] = random_real(0, 1);
        pack.std[c] = random_real(0.01f, 1);
    }
    return pack;
}

/* One op on one image. */
typedef struct {
    int round;
    fl_patch format;
    fl_pack pack;
    fl_cuda_task task;
    fl_cuda_kernel kernel;
    fl_patch expected;
} example;

static fl_patch random_pixels(const example *e, fl_rect rect)
{
    fl_patch pixels = random_patch_like(&e->format, rect, FL_ROW_SLACK);
    fill_values(pixels.data, pixels.dtype, patch_bytes(&pixels));
    return pixels;
}

static void set_fill(const example *e, uint8_t fill[FL_MAX_PIXEL_BYTES])
{
    memcpy(fill, random_pixels(e, (fl_rect){0, 0, 1, 1}).data, fl_patch_pixel_bytes(&e->format));
}

/* Sets the example's window, and gives the host's copy of its source. */
static fl_patch make_images(example *e, fl_rect source, fl_rect window)
{
    fl_patch src = e->task.src = random_pixels(e, source);
    e->task.src.data = upload(src.data, patch_bytes(&src));
    e->task.dst.window = window;
    e->expected = random_pixels(e, window);
    return src;
}

static void make_crop(example *e)
{
    uint8_t fill[FL_MAX_PIXEL_BYTES] = {0};
    set_fill(e, fill);
    int top = random_int(-20, 20), left = random_int(-20, 20);
    fl_patch src = make_images(e, random_window(random_size()), random_window(random_size()));
    fl_crop_run(&src, top, left, fill, &e->expected);
    e->kernel = fl_cuda_task_crop(&e->task, top, left, fill);
}

static void make_compose(example *e)
{
    fl_rect window = random_window(random_size());
    fl_patch src = make_images(e, window, window);
    fl_patch_copy(&src, &e->expected);
    enum { LAYERS = 3 };
    fl_cuda_layer *layers = guarded(LAYERS * sizeof *layers);
    for (int i = 0; i < LAYERS; i++) {
        fl_rect own = random_window(random_size());
        fl_layer layer = {window.top - own.top + random_int(-9, 9),
                          window.left - own.left + random_int(-9, 9), own,
                          random_int(0, 1) ? FL_OPAQUE : random_int(0, FL_OPAQUE)};
        layer.area.top += layer.top;
        layer.area.left += layer.left;
        fl_patch pixels = random_pixels(e, own);
        layers[i] = (fl_cuda_layer){layer, pixels};
        layers[i].pixels.data = upload(pixels.data, patch_bytes(&pixels));
        if (random_int(0, 1)) {
            size_t area = (size_t)own.height * own.width;
            uint8_t *mask = guarded(area);
            for (size_t at = 0; at < area; at++)
                mask[at] = (uint8_t)random_int(0, 2);
            layer.mask = mask;
            layers[i].layer.mask = upload(mask, area);
        }
        fl_layer_draw(&layer, &pixels, &e->expected);
    }
    e->kernel = fl_cuda_task_compose(&e->task, upload(layers, LAYERS * sizeof *layers), LAYERS);
}

static void make_flip(example *e)
{
    fl_size size = random_size();
    fl_rect window = random_window(size);
    fl_axis axis = random_int(FL_HORIZONTAL, FL_VERTICAL);
    fl_patch src = make_images(e, fl_flip_source(axis, size, window), window);
    fl_flip_run(fl_kernels_for(0), axis, size, &src, &e->expected);
    e->kernel = fl_cuda_task_flip(&e->task, axis, size);
}

static void make_turn(example *e)
{
    fl_turn turn = {e->round & 1, e->round & 2, e->round & 4};
    fl_size out = random_size();
    fl_rect window = random_window(out);
    fl_patch src = make_images(e, fl_turn_source(turn, out, window), window);
    fl_turn_run(fl_kernels_for(0), turn, out, &src, &e->expected);
    e->kernel = fl_cuda_task_turn(&e->task, turn, out);
}

static void make_resample(example *e)
{
    fl_resample op = {nth_method(e->round), random_size(), random_size(), random_int(0, 1)};
    fl_rect window = random_window(op.out);
    fl_patch src = make_images(e, fl_resample_source(&op, window), window);
    if (fl_patch_is_deep(&src))
        fl_deep_resample_run(fl_kernels_for(0), &op, &src, &e->expected,
                             guarded(fl_deep_resample_scratch(&op, window, src.channels)));
    else
        fl_resample_run(fl_kernels_for(0), &op, &src, &e->expected,
                        guarded(fl_resample_scratch(&op, window, src.channels)));
    fl_scratch needed = {.measuring = true};
    fl_cuda_task_resample(&e->task, &op, &needed);
    e->kernel = fl_cuda_task_resample(&e->task, &op, &(fl_scratch){on_device(needed.used)});
}

/* Points from -reach to reach, on the host and on the device. */
static void make_points(size_t count, float reach, const fl_point **host, const fl_point **device)
{
    fl_point *points = guarded(count * sizeof *points);
    for (size_t i = 0; i < count; i++)
        points[i] = (fl_point){random_real(-reach, reach), random_real(-reach, reach)};
    points[0].x = random_int(0, 1) ? NAN : points[0].x;
    *host = points;
    *device = upload(points, count * sizeof *points);
}

static fl_projection random_projection(void)
{
    float lean = random_int(0, 2) ? 0 : 0.01f;
    return (fl_projection){{{random_real(0.5f, 2), random_real(-1, 1), random_real(-30, 30)},
                            {random_real(-1, 1), random_real(0.5f, 2), random_real(-30, 30)},
                            {random_real(-lean, lean), random_real(-lean, lean), 1}}};
}

static void make_warp(example *e)
{
    fl_warp op = {random_size(), random_size(), nth_sampling(e->round)};
    set_fill(e, op.fill);
    op.projection = random_projection();
    op.elastic.cells = random_int(1, 6);
    if (random_int(0, 2) == 0)
        op.lens = (fl_lens){{20, 30}, random_real(-1e-4f, 1e-4f)};
    fl_warp uploaded = op;
    size_t side = op.elastic.cells + 3;
    if (random_int(0, 2) == 0)
        make_points((size_t)op.out.height * op.out.width, 1.5f, &op.grid, &uploaded.grid);
    if (random_int(0, 2) == 0)
        make_points(side * side, 9, &op.elastic.knots, &uploaded.elastic.knots);
    fl_rect window = random_window(op.out);
    fl_patch src = make_images(e, fl_warp_source(&op, window), window);
    if (fl_patch_is_deep(&src))
        fl_deep_warp_run(fl_kernels_for(0), &op, &src, &e->expected,
                         guarded(fl_deep_warp_scratch(window, src.channels)));
    else
        fl_warp_run(fl_kernels_for(0), &op, &src, &e->expected,
                    guarded(fl_warp_scratch(&op, window, src.channels)));
    e->kernel = fl_cuda_task_warp(&e->task, &uploaded);
}

static void make_tone(example *e)
{
    fl_tone op = random_tone(e->round % 4);
    fl_size size = random_size();
    fl_rect window = random_window(size);
    fl_patch src = make_images(e, fl_tone_source(&op, size, window), window);
    fl_tone_run(fl_kernels_for(0), &op, size, &src, &e->expected);
    size_t bytes = sizeof(fl_cuda_tone_work);
    e->kernel =
        fl_cuda_task_tone(&e->task, &op, size, &(fl_scratch){upload(guarded(bytes), bytes)});
}

static void make_color(example *e)
{
    fl_color op = random_color(e->round % FL_COLOR_KINDS);
    fl_rect window = random_window(random_size());
    fl_patch src = make_images(e, window, window);
    fl_color_run(fl_kernels_for(0), &op, &src, &e->expected);
    e->kernel = fl_cuda_task_color(&e->task, &op);
}

static void make_sharpen(example *e)
{
    float factor = random_real(0, 3);
    fl_size size = random_size();
    fl_rect window = random_window(size);
    fl_patch src = make_images(e, fl_sharpen_source(size, window), window);
    fl_sharpen_run(fl_kernels_for(0), factor, size, &src, &e->expected);
    e->kernel = fl_cuda_task_sharpen(&e->task, factor, size);
}

static void make_blur(example *e)
{
    fl_blur op = random_blur();
    fl_size size = random_size();
    fl_rect window = random_window(size);
    fl_patch src = make_images(e, fl_blur_source(&op, size, window), window);
    fl_blur_run(fl_kernels_for(0), &op, size, &src, &e->expected,
                guarded(fl_blur_scratch(&op, window, src.channels)));
    e->kernel = fl_cuda_task_blur(&e->task, &op, size);
}

static size_t packed_bytes(const example *e)
{
    fl_rect window = e->task.dst.window;
    return fl_dtype_size(e->pack.dtype) * window.height * window.width * e->format.channels;
}

static example start_example(int round, fl_patch format)
{
    fl_pack pack = random_pack(format.dtype);
    fl_cuda_packing packing = {0};
    fl_cuda_packing_fill(&packing, &pack, format.channels);
    fl_cuda_target dst = {
        .layout = pack.layout, .dtype = pack.dtype, .packing = upload(&packing, sizeof packing)};
    return (example){round, format, pack, {format, dst}};
}

/* One launch, over images of differing sizes. */
static void check_launch(void (*make)(example *), int round, fl_patch format)
{
    example examples[IMAGES];
    fl_cuda_task tasks[IMAGES];
    fl_cuda_batch batch = {.count = IMAGES, .channels = format.channels, .dtype = format.dtype};
    for (int i = 0; i < IMAGES; i++) {
        example *e = &examples[i];
        *e = start_example(round, format);
        make(e);
        e->task.dst.data = on_device(packed_bytes(e));
        tasks[i] = e->task;
        batch.tiles += fl_cuda_tiles(e->task.dst.window);
        assert_true(e->kernel == examples[0].kernel);
    }
    batch.tasks = upload(tasks, sizeof tasks);
    batch.kernel = examples[0].kernel;
    assert_ok(fl_cuda_run(&batch, test_stream, &err));
    for (example *e = examples; e < examples + IMAGES; e++) {
        void *expected = guarded(packed_bytes(e)), *got = guarded(packed_bytes(e));
        fl_pack_run(fl_kernels_for(0), &e->pack, &e->expected, fl_rect_size(e->expected.rect),
                    expected);
        download(got, e->task.dst.data, packed_bytes(e));
        assert_memory_equal(got, expected, packed_bytes(e));
    }
    free_device_memory();
    free_guarded();
}

static void check_launches(void (*make)(example *))
{
    for (int round = 0; round < ROUNDS; round++) {
        bool grey = random_int(0, 2) == 0 && make != make_color;
        check_launch(make, round, (fl_patch){.channels = grey ? 1 : 3});
    }
}

#define TEST_OF_LAUNCHES(op)            \
    static void test_##op(void **state) \
    {                                   \
        (void)state;                    \
        check_launches(make_##op);      \
    }

#define TEST_OF_DEEP_LAUNCHES(op)                                 \
    static void test_deep_##op(void **state)                      \
    {                                                             \
        (void)state;                                              \
        for (int round = 0; round < DEEP_ROUNDS; round++)         \
            check_launch(make_##op, round, random_deep_format()); \
    }

TEST_OF_LAUNCHES(crop)
TEST_OF_LAUNCHES(flip)
TEST_OF_LAUNCHES(turn)
TEST_OF_LAUNCHES(compose)
TEST_OF_LAUNCHES(resample)
TEST_OF_LAUNCHES(warp)
TEST_OF_LAUNCHES(tone)
TEST_OF_LAUNCHES(color)
TEST_OF_LAUNCHES(sharpen)
TEST_OF_LAUNCHES(blur)
TEST_OF_DEEP_LAUNCHES(crop)
TEST_OF_DEEP_LAUNCHES(turn)
TEST_OF_DEEP_LAUNCHES(compose)
TEST_OF_DEEP_LAUNCHES(resample)
TEST_OF_DEEP_LAUNCHES(warp)

static void test_erase(void **state)
{
    (void)state;
    for (int round = 0; round < ROUNDS; round++) {
        fl_size size = random_size();
        fl_patch format =
            round % 3 ? (fl_patch){.channels = round % 3 * 2 - 1} : random_deep_format();
        example e = start_example(round, format);
        e.task.dst.window = fl_rect_whole(size);
        fl_erase op = {random_window(size), e.pack.normalize && round % 2, round};
        for (int c = 0; c < format.channels; c++)
            op.value[c] = (float)random_int(0, format.dtype == FL_UINT8 ? UINT8_MAX : UINT16_MAX);
        size_t bytes = packed_bytes(&e);
        void *expected = guarded(bytes), *got = guarded(bytes);
        e.task.dst.data = upload(expected, bytes);
        fl_cuda_kernel kernel = fl_cuda_task_erase(&e.task, &op);
        fl_cuda_batch batch = {kernel,          upload(&e.task, sizeof e.task),   1,
                               format.channels, fl_cuda_tiles(e.task.dst.window), format.dtype};
        assert_ok(fl_cuda_run(&batch, test_stream, &err));
        download(got, e.task.dst.data, bytes);
        fl_erase_run(&op, &e.pack, size, format.channels, expected);
        assert_memory_equal(got, expected, bytes);
        free_device_memory();
        free_guarded();
    }
}

static void blend_value(const fl_cuda_mix *mix, const void *own, const void *partner, void *out)
{
    const uint16_t *a = own, *b = partner;
    fl_mix_weights weights = fl_image_mix_weights(&mix->drawn);
    if (mix->pack.dtype == FL_FLOAT32)
        *(float *)out = fl_mix_float32(*(const float *)own, *(const float *)partner, weights);
    else if (mix->pack.dtype == FL_FLOAT16)
        *(uint16_t *)out = fl_mix_float16(*a, *b, weights);
    else
        *(uint16_t *)out = fl_mix_bfloat16(*a, *b, weights);
}

static void mix_on_host(const fl_cuda_mix *mix, const char *images, char *out)
{
    int64_t values = (int64_t)mix->size.height * mix->size.width * mix->channels;
    size_t size = fl_dtype_size(mix->pack.dtype);
    for (int64_t at = 0; at < mix->count * values; at++) {
        int64_t image = at / values, value = at % values;
        int64_t other =
            mix->drawn.reverse ? mix->count - 1 - image : (image + mix->count - 1) % mix->count;
        int64_t pixel = mix->pack.layout == FL_NCHW ? value : value / mix->channels;
        int y = (int)(pixel / mix->size.width % mix->size.height),
            x = (int)(pixel % mix->size.width);
        const char *own = images + at * size, *partner = images + (other * values + value) * size;
        if (mix->drawn.kind == FL_MIX_PASTE)
            memcpy(out + at * size, fl_rect_holds(mix->drawn.box, y, x) ? partner : own, size);
        else
            blend_value(mix, own, partner, out + at * size);
    }
}

static void test_mix(void **state)
{
    (void)state;
    for (int round = 0; round < ROUNDS; round++) {
        fl_cuda_mix mix = {.count = random_int(1, 5),
                           .channels = random_int(1, 4),
                           .size = random_size(),
                           .pack = random_pack(round % 3 ? FL_UINT8 : FL_UINT16),
                           .drawn = {.reverse = random_int(0, 1), .weight = random_real(0, 1)}};
        mix.drawn.kind = fl_pack_holds_floats(&mix.pack) && round % 2 ? FL_MIX_BLEND : FL_MIX_PASTE;
        mix.drawn.box = random_window(mix.size);
        size_t values = (size_t)mix.count * mix.size.height * mix.size.width * mix.channels;
        size_t bytes = values * fl_dtype_size(mix.pack.dtype);
        void *images = guarded(bytes), *expected = guarded(bytes), *got = guarded(bytes);
        for (size_t at = 0; at < values; at++)
            fl_pack_store(images, mix.pack.dtype, (int64_t)at,
                          mix.drawn.kind == FL_MIX_BLEND && at % 97 == 0 ? -NAN
                                                                         : random_real(0, 255));
        mix_on_host(&mix, images, expected);
        mix.data = upload(images, bytes);
        assert_ok(fl_cuda_run_mix(&mix, test_stream, &err));
        download(got, mix.data, bytes);
        assert_memory_equal(got, expected, bytes);
        free_device_memory();
        free_guarded();
    }
}

/* Integers are random bits; reals are from -reach to reach. */
static fl_tensor random_tensor(fl_dtype dtype, fl_shape shape, float reach)
{
    fl_tensor made = {NULL, dtype, shape};
    size_t bytes = fl_operand_bytes(&made);
    made.data = guarded(bytes);
    for (size_t i = 0; i < bytes / fl_dtype_size(dtype); i++) {
        if (dtype == FL_FLOAT32)
            ((float *)made.data)[i] = random_real(-reach, reach);
        if (dtype == FL_FLOAT64)
            ((double *)made.data)[i] = random_real(-reach, reach) / 1.01;
    }
    return made;
}

static void check_resize(fl_resize_method method, fl_dtype dtype, int64_t images, fl_size in,
                         fl_size out)
{
    fl_tensor x = random_tensor(dtype, (fl_shape){4, {images, 2, in.height, in.width}}, 100);
    fl_shape shape = {4, {images, 2, out.height, out.width}};
    fl_tensor expected = random_tensor(dtype, shape, 1), got = random_tensor(dtype, shape, 1);
    fl_resize_run(fl_kernels_for(0), &method, &x, &expected,
                  guarded(fl_resize_scratch(&method, &x, &expected)));
    run_resize(&method, &x, &got);
    assert_memory_equal(got.data, expected.data, fl_operand_bytes(&got));
    free_guarded();
}

static void test_resize_operator(void **state)
{
    (void)state;
    const fl_dtype dtypes[] = {FL_UINT8, FL_INT32, FL_FLOAT32};
    for (int round = 0; round < 108; round++)
        check_resize(nth_method(round / 3), dtypes[round % 3], random_int(0, 2), random_size(),
                     random_size());
    /* The area filter has one rule for shrinking, and another if a side grows. */
    for (int round = 0; round < 6; round++)
        check_resize((fl_resize_method){FL_AREA, .antialias = true}, dtypes[round % 3], 1,
                     (fl_size){190, 40}, (fl_size){21, round < 3 ? 17 : 57});
    /* Version 13 filters both of these vertically first, and version 12 only the second. */
    const fl_size sources[] = {{90, 40}, {701, 7}};
    const int versions[] = {0, 12, 13};
    for (size_t i = 0; i < FL_COUNT(sources); i++)
        for (size_t v = 0; v < FL_COUNT(versions); v++)
            check_resize((fl_resize_method){FL_BICUBIC, .antialias = true, .pillow = versions[v]},
                         FL_UINT8, 1, sources[i], (fl_size){37, 33});
}

static void check_grid_sample(fl_sampling sampling, fl_dtype dtype, int64_t images, fl_size in,
                              fl_size out)
{
    fl_tensor x = random_tensor(dtype, (fl_shape){4, {images, 2, in.height, in.width}}, 100);
    fl_tensor grid = random_tensor(dtype, (fl_shape){4, {images, out.height, out.width, 2}}, 3);
    fl_shape shape = {4, {images, 2, out.height, out.width}};
    fl_tensor expected = random_tensor(dtype, shape, 1), got = random_tensor(dtype, shape, 1);
    fl_grid_sample_run(fl_kernels_for(0), &sampling, &x, &grid, &expected);
    run_grid_sample(&sampling, &x, &grid, &got);
    assert_memory_equal(got.data, expected.data, fl_operand_bytes(&got));
    free_guarded();
}

static void test_grid_sample_operator(void **state)
{
    (void)state;
    for (int round = 0; round < ROUNDS; round++)
        check_grid_sample(nth_sampling(round), round / 18 % 2 ? FL_FLOAT64 : FL_FLOAT32,
                          random_int(0, 2), random_size(), random_size());
}

static void test_more_images_than_a_grid_has_rows(void **state)
{
    (void)state;
    check_resize(nth_method(0), FL_UINT8, 32800, (fl_size){2, 3}, (fl_size){1, 2});
}

static void test_resize_refuses_bad_scratch(void **state)
{
    (void)state;
    feedline_tensor x = {on_device(1), FEEDLINE_UINT8, 4, (int64_t[]){1, 1, 1, 1}};
    feedline_tensor out = {on_device(4), FEEDLINE_UINT8, 4, (int64_t[]){1, 1, 2, 2}};
    feedline_resize_options options = FEEDLINE_RESIZE_OPTIONS_INIT;
    options.scale = 2;
    char *scratch = on_device(4096);
    feedline_error error;
    assert_int_equal(feedline_cuda_resize(&x, &options, &out, scratch, 7, test_stream, &error),
                     FEEDLINE_INVALID_VALUE);
    assert_non_null(strstr(error.message, "scratch has 7 bytes"));
    assert_int_equal(
        feedline_cuda_resize(&x, &options, &out, scratch + 8, 4000, test_stream, &error),
        FEEDLINE_INVALID_VALUE);
    assert_non_null(strstr(error.message, "not aligned"));
    free_device_memory();
}

int main(void)
{
    seed_random(0);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_crop),
        cmocka_unit_test(test_flip),
        cmocka_unit_test(test_turn),
        cmocka_unit_test(test_compose),
        cmocka_unit_test(test_resample),
        cmocka_unit_test(test_warp),
        cmocka_unit_test(test_tone),
        cmocka_unit_test(test_color),
        cmocka_unit_test(test_sharpen),
        cmocka_unit_test(test_blur),
        cmocka_unit_test(test_deep_crop),
        cmocka_unit_test(test_deep_turn),
        cmocka_unit_test(test_deep_compose),
        cmocka_unit_test(test_deep_resample),
        cmocka_unit_test(test_deep_warp),
        cmocka_unit_test(test_erase),
        cmocka_unit_test(test_mix),
        cmocka_unit_test(test_resize_operator),
        cmocka_unit_test(test_grid_sample_operator),
        cmocka_unit_test(test_more_images_than_a_grid_has_rows),
        cmocka_unit_test(test_resize_refuses_bad_scratch),
    };
    return run_suite(tests, FL_COUNT(tests));
}
