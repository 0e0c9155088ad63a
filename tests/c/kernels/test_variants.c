/* Every variant of every kernel gives plain C's bytes, for any window, within its buffers.
 * With --time, prints how fast they are instead. */
#include "harness.h"
#include "kernels/image/color.h"
#include "kernels/image/crop.h"
#include "kernels/image/filter.h"
#include "kernels/image/flip.h"
#include "kernels/image/mix.h"
#include "kernels/image/pack.h"
#include "kernels/image/resample.h"
#include "kernels/image/separable_warp.h"
#include "kernels/image/tone.h"
#include "kernels/image/warp.h"
#include "kernels/operators/grid_sample.h"
#include "kernels/operators/operands.h"
#include "testing.h"
#include "timing.h"

static const variant *variants;
static int variant_count, seed;

/* Runs one seeded case after another. */
static void repeat(int cases, void (*check)(void))
{
    for (seed = 0; seed < cases; seed++) {
        seed_random(seed);
        check();
        free_guarded();
    }
}

static void assert_same(int v, const void *got, const void *expected, size_t size)
{
    const uint8_t *a = got, *b = expected;
    for (size_t i = 0; i < size; i++)
        if (a[i] != b[i])
            fail_msg("%s, seed %d: byte %zu is %d, not %d", variants[v].name, seed, i, a[i], b[i]);
}

static fl_size random_size(void)
{
    int height = random_length();
    return (fl_size){height, random_length()};
}

static int random_channels(void)
{
    return random_int(0, 2) ? 3 : 1;
}

/* Black and white pixels drive the cubic filters past both ends of a byte. */
static fl_patch random_image(fl_size size)
{
    fl_patch image = random_patch(fl_rect_whole(size), random_channels(), FL_ROW_SLACK);
    if (random_int(0, 3) == 0)
        for (size_t i = 0; i < patch_bytes(&image); i++)
            image.data[i] = image.data[i] & 1 ? 255 : 0;
    return image;
}

/* A kernel that fills a window of its output. */
typedef struct {
    fl_rect (*source)(const void *op, fl_rect window);
    void (*run)(const fl_kernels *kernels, const void *op, const fl_patch *src,
                const fl_patch *dst);
    size_t slack;
} windowed;

/* Each variant, given only the source of a window, must give that window of `whole` and leave the
 * gaps between its rows alone. */
static void check_windows(windowed kernel, const void *op, const fl_patch *src,
                          const fl_patch *whole, fl_rect window)
{
    fl_patch needed = copy_patch(src, kernel.source(op, window), kernel.slack);
    for (int v = 0; v < variant_count; v++) {
        fl_patch got = random_patch(window, src->channels, 0), expected = got;
        expected.data = memcpy(guarded(patch_bytes(&got)), got.data, patch_bytes(&got));
        fl_crop_run(whole, 0, 0, (uint8_t[FL_COLOR_CHANNELS]){0}, &expected);
        kernel.run(fl_kernels_for(variants[v].features), op, &needed, &got);
        assert_same(v, got.data, expected.data, patch_bytes(&got));
    }
}

static void check_against_plain(windowed kernel, const void *op, fl_size in, fl_size out)
{
    fl_patch src = random_image(in), whole = random_patch(fl_rect_whole(out), src.channels, 0);
    kernel.run(fl_kernels_for(0), op, &src, &whole);
    check_windows(kernel, op, &src, &whole, random_window(out));
}

static fl_rect resample_source(const void *op, fl_rect window)
{
    return fl_resample_source(op, window);
}

static void resample_run(const fl_kernels *kernels, const void *op, const fl_patch *src,
                         const fl_patch *dst)
{
    fl_resample_run(kernels, op, src, dst,
                    guarded(fl_resample_scratch(op, dst->rect, dst->channels)));
}

static const windowed resample_kernel = {resample_source, resample_run, 0};

static void check_resample(void)
{
    fl_resample resample = {random_method()};
    resample.in = random_size();
    resample.out = random_size();
    fl_patch src = random_image(resample.in);
    fl_patch whole = random_patch(fl_rect_whole(resample.out), src.channels, 0);
    resample_run(fl_kernels_for(0), &resample, &src, &whole);
    resample.mirror = random_int(0, 1);
    if (resample.mirror) {
        fl_patch straight = copy_patch(&whole, whole.rect, FL_ROW_SLACK);
        fl_flip_run(fl_kernels_for(0), FL_HORIZONTAL, resample.out, &straight, &whole);
    }
    check_windows(resample_kernel, &resample, &src, &whole, random_window(resample.out));
}

static void test_resample(void **state)
{
    (void)state;
    repeat(2000, check_resample);
}

static uint8_t bilinear_at(const fl_resample *resample, const fl_patch *src, int y, int x, int c)
{
    const fl_resize_method *method = &resample->method;
    fl_taps_f32 down = fl_resize_taps(method, resample->in.height, resample->out.height, y);
    fl_taps_f32 across = fl_resize_taps(method, resample->in.width, resample->out.width,
                                        fl_resample_column(resample, x));
    float columns[2];
    for (int k = 0; k < 2; k++)
        columns[k] = down.weight[0] * fl_patch_at(src, down.index[0], across.index[k])[c] +
                     down.weight[1] * fl_patch_at(src, down.index[1], across.index[k])[c];
    return fl_round_to_uint8(fl_blend_f32(2, across.weight, columns));
}

/* Every width around a block and a vector, at ratios on both sides of what a shuffle can reach. */
static void check_bilinear(void)
{
    fl_resample resample = {{FL_BILINEAR}, .mirror = random_int(0, 1)};
    resample.out = (fl_size){3, 1 + seed % 70};
    resample.in = (fl_size){5, random_int(1, 6 * resample.out.width)};
    if (seed % 4 == 0) { /* Far down, the rows' weights have few bits, and integers blend them. */
        resample.in.height = random_int(129, 400);
        resample.out.height = random_int(3, 40);
    }
    fl_patch src = random_image(resample.in);
    fl_patch whole = random_patch(fl_rect_whole(resample.out), src.channels, 0);
    for (int y = 0; y < resample.out.height; y++)
        for (int x = 0; x < resample.out.width; x++)
            for (int c = 0; c < src.channels; c++)
                fl_patch_at(&whole, y, x)[c] = bilinear_at(&resample, &src, y, x, c);
    check_windows(resample_kernel, &resample, &src, &whole, whole.rect);
}

static void test_bilinear_follows_its_formula_either_way(void **state)
{
    (void)state;
    repeat(700, check_bilinear);
}

/* A resample of one axis alone leaves the other as it is, so two of them fix the order. */
static void check_vertical_first(void)
{
    fl_resample both = {{random_int(FL_BILINEAR, FL_LANCZOS), .antialias = true, .pillow = 13}};
    do {
        both.in = random_size();
        both.out = random_size();
    } while (!fl_resample_vertical_first(&both));
    fl_resize_method method = {both.method.mode, .antialias = true};
    fl_size between = {both.out.height, both.in.width};
    fl_patch src = random_image(both.in);
    fl_patch half = random_patch(fl_rect_whole(between), src.channels, 0);
    fl_patch whole = random_patch(fl_rect_whole(both.out), src.channels, 0);
    resample_run(fl_kernels_for(0), &(fl_resample){method, both.in, between}, &src, &half);
    resample_run(fl_kernels_for(0), &(fl_resample){method, between, both.out}, &half, &whole);
    check_windows(resample_kernel, &both, &src, &whole, random_window(both.out));
}

static void test_vertical_first_is_a_pass_down_and_then_a_pass_across(void **state)
{
    (void)state;
    repeat(400, check_vertical_first);
}

/* Pillow's formula, with the C library's sine. */
static double sinc(double x)
{
    return x == 0 ? 1 : sin(x * M_PI) / (x * M_PI);
}

static void test_lanczos_needs_no_sine(void **state)
{
    (void)state;
    enum { STEPS = 300000 };
    for (int i = 0; i < STEPS; i++) {
        double x = 3.0 * i / STEPS;
        assert_true(fabs(fl_lanczos(x) - sinc(x) * sinc(x / 3)) < 1e-15);
    }
}

static void check_resample_of_a_sliver(void)
{
    fl_resample resample = {random_method(), {3, 4000}, {256, 341333}};
    fl_rect window = {16, random_int(0, resample.out.width - 224), 224, 224};
    int widest = resample.method.mode == FL_LANCZOS ? 10 : 8; /* it reaches one further each way */
    assert_in_range(fl_resample_source(&resample, window).width, 1, widest);
    assert_in_range(fl_resample_scratch(&resample, window, 3), 1, 64 * 1024);

    fl_patch src = random_image(resample.in), around = random_patch(window, src.channels, 0);
    resample_run(fl_kernels_for(0), &resample, &src, &around);
    check_windows(resample_kernel, &resample, &src, &around,
                  (fl_rect){window.top + 3, window.left + 5, 100, 200});
}

static void test_resample_costs_only_its_window(void **state)
{
    (void)state;
    repeat(20, check_resample_of_a_sliver);
}

static fl_sampling random_sampling(void)
{
    fl_sampling sampling = {random_int(FL_SAMPLE_BILINEAR, FL_SAMPLE_BICUBIC)};
    sampling.padding_mode = random_int(FL_PAD_ZEROS, FL_PAD_REFLECTION);
    sampling.align_corners = random_int(0, 1);
    return sampling;
}

/* Mostly within `reach`, but also on ties and edges, far away, and not a number. */
static float *random_coordinates(size_t count, float reach)
{
    static const float odd[] = {-1, 1, 0, 0.5f, 3, -7, 999.9f, 3e4f, -3e6f, 1e30f, INFINITY, NAN};
    float *values = guarded(count * sizeof *values);
    for (size_t i = 0; i < count; i++)
        values[i] =
            random_int(0, 30) ? random_real(-reach, reach) : odd[random_int(0, FL_COUNT(odd) - 1)];
    return values;
}

static fl_projection random_affine(fl_size size)
{
    /* Halves put every position on a pixel or on a tie. */
    bool halves = random_int(0, 3) == 0;
    fl_projection projection = {{{1, 0, 0}, {0, 1, 0}, {0, 0, 1}}};
    for (int i = 0; i < 2; i++) {
        for (int j = 0; j < 3; j++) {
            float reach = j < 2 ? 0.6f : (float)(i ? size.height : size.width) / 2;
            float change = random_real(-reach, reach);
            projection.m[i][j] += halves ? rintf(2 * change) / 2 : change;
        }
    }
    return projection;
}

static void add_curves(fl_warp *warp)
{
    if (random_int(0, 1)) {
        warp->out = random_size();
        size_t count = (size_t)warp->out.height * warp->out.width;
        warp->grid = (fl_point *)random_coordinates(2 * count, 1.3f);
    }
    if (random_int(0, 1)) {
        size_t side = (warp->elastic.cells = random_int(1, 9)) + 3;
        warp->elastic.knots = (fl_point *)random_coordinates(2 * side * side, 6);
    }
    if (random_int(0, 1))
        warp->lens = (fl_lens){{9.5f, 12}, random_real(-1e-3f, 1e-3f)};
    for (int j = 0; j < 2; j++)
        warp->projection.m[2][j] = random_int(0, 1) ? random_real(-0.02f, 0.02f) : 0;
}

static fl_rect warp_source(const void *op, fl_rect window)
{
    return fl_warp_source(op, window);
}

static void warp_run(const fl_kernels *kernels, const void *op, const fl_patch *src,
                     const fl_patch *dst)
{
    fl_warp_run(kernels, op, src, dst, guarded(fl_warp_scratch(op, dst->rect, dst->channels)));
}

static void check_warp(void)
{
    fl_warp warp = {.sampling = random_sampling(), .fill = {200, 7, 99}};
    warp.in = warp.out = random_size();
    warp.projection = random_affine(warp.in);
    if (random_int(0, 1))
        add_curves(&warp);
    check_against_plain((windowed){warp_source, warp_run, FL_ROW_SLACK}, &warp, warp.in, warp.out);
}

static void test_warp(void **state)
{
    (void)state;
    repeat(1500, check_warp);
}

/* A lattice of zeros moves nothing, but makes the warp take the general way. */
static void check_separable_warp(void)
{
    static const fl_point still[4 * 4];
    fl_warp warp = {.fill = {200, 7, 99}, .projection = {{{0}, {0}, {0, 0, 1}}}};
    warp.in = random_size();
    warp.out = random_size();
    for (int i = 0; i < 2; i++) {
        float *row = warp.projection.m[i], side = (float)(i ? warp.in.height : warp.in.width);
        row[i] = seed % 4 ? random_real(0.05f, 2.75f) : (float)random_int(1, 11) / 4;
        row[2] = seed % 4 ? random_real(-side, side) : (float)random_int(-9, 9) / 2;
    }
    if (seed % 7 == 0)
        warp.projection.m[1][1] *= -1;
    fl_warp general = warp;
    general.elastic = (fl_lattice){1, still};
    assert_true(fl_warp_is_separable(&warp) && !fl_warp_is_separable(&general));

    fl_patch src = random_image(warp.in);
    fl_patch whole = random_patch(fl_rect_whole(warp.out), src.channels, 0);
    warp_run(fl_kernels_for(0), &general, &src, &whole);
    check_windows((windowed){warp_source, warp_run, FL_ROW_SLACK}, &warp, &src, &whole,
                  seed % 2 ? whole.rect : random_window(warp.out));
}

static void test_separable_warp_gives_the_general_bytes(void **state)
{
    (void)state;
    repeat(1000, check_separable_warp);
}

static void test_affine_warp_reads_only_near_its_window(void **state)
{
    (void)state;
    fl_warp warp = {
        {256, 341333}, {256, 341333}, .projection = {{{1, 0, 9}, {0, 1, 0}, {0, 0, 1}}}};
    fl_rect source = fl_warp_source(&warp, (fl_rect){16, 170000, 224, 224});
    assert_in_range(source.left, 170000, 170009);
    assert_in_range(source.width, 224, 232);
}

static void check_grid_sample(void)
{
    fl_sampling sampling = random_sampling();
    fl_size in = random_size();
    int64_t images = random_int(1, 2), channels = random_int(1, 4), points = random_length();
    fl_tensor x = {NULL, FL_FLOAT32, {4, {images, channels, in.height, in.width}}};
    fl_tensor grid = {NULL, FL_FLOAT32, {4, {images, 1, points, 2}}};
    size_t count = fl_operand_bytes(&x) / sizeof(float);
    float *values = x.data = guarded(count * sizeof(float));
    for (size_t i = 0; i < count; i++)
        values[i] = random_real(-9, 9);
    grid.data = random_coordinates(images * points * 2, random_int(0, 1) ? 0.9f : 4);

    fl_tensor expected = {NULL, FL_FLOAT32, {4, {images, channels, 1, points}}}, got = expected;
    expected.data = guarded(fl_operand_bytes(&expected));
    fl_grid_sample_run(fl_kernels_for(0), &sampling, &x, &grid, &expected);
    for (int v = 0; v < variant_count; v++) {
        got.data = guarded(fl_operand_bytes(&got));
        fl_grid_sample_run(fl_kernels_for(variants[v].features), &sampling, &x, &grid, &got);
        assert_same(v, got.data, expected.data, fl_operand_bytes(&got));
    }
}

static void test_grid_sample(void **state)
{
    (void)state;
    repeat(1500, check_grid_sample);
}

typedef struct {
    fl_axis axis;
    fl_size size;
} flip_op;

static fl_rect flip_source(const void *op, fl_rect window)
{
    const flip_op *flip = op;
    return fl_flip_source(flip->axis, flip->size, window);
}

static void flip_run(const fl_kernels *kernels, const void *op, const fl_patch *src,
                     const fl_patch *dst)
{
    const flip_op *flip = op;
    fl_flip_run(kernels, flip->axis, flip->size, src, dst);
}

static void check_flip(void)
{
    flip_op flip = {random_int(FL_HORIZONTAL, FL_VERTICAL)};
    fl_size size = flip.size = random_size();
    fl_patch src = random_image(size), whole = random_patch(src.rect, src.channels, 0);
    for (int y = 0; y < size.height; y++)
        for (int x = 0; x < size.width; x++)
            memcpy(fl_patch_at(&whole, y, x),
                   flip.axis == FL_HORIZONTAL ? fl_patch_at(&src, y, size.width - 1 - x)
                                              : fl_patch_at(&src, size.height - 1 - y, x),
                   src.channels);
    check_windows((windowed){flip_source, flip_run, FL_ROW_SLACK}, &flip, &src, &whole,
                  random_window(size));
}

static void test_flip(void **state)
{
    (void)state;
    repeat(300, check_flip);
}

static void check_crop(void)
{
    const uint8_t fill[] = {9, random_int(9, 10), 9};
    fl_patch src = random_image(random_size());
    fl_patch got = random_patch(random_window(random_size()), src.channels, 0);
    int top = random_int(-20, 20), left = random_int(-20, 20);
    if (random_int(0, 9) == 0)
        src = (fl_patch){.channels = src.channels};
    fl_crop_run(&src, top, left, fill, &got);
    for (int y = got.rect.top; y < got.rect.top + got.rect.height; y++) {
        for (int x = got.rect.left; x < got.rect.left + got.rect.width; x++) {
            fl_rect pixel = {y + top, x + left, 1, 1};
            bool outside = fl_rect_is_empty(fl_rect_intersect(pixel, src.rect));
            assert_same(0, fl_patch_at(&got, y, x),
                        outside ? fill : fl_patch_at(&src, pixel.top, pixel.left), src.channels);
        }
    }
}

static void test_crop(void **state)
{
    (void)state;
    repeat(300, check_crop);
}

static void check_pack(void)
{
    fl_pack pack = {random_int(FL_NCHW, FL_NHWC)};
    pack.dtype = random_int(FL_UINT8, FL_BFLOAT16);
    pack.normalize = pack.dtype != FL_UINT8 && random_int(0, 3);
    for (int c = 0; c < FL_COLOR_CHANNELS; c++) {
        /* The spread reaches the subnormals and the infinities of float16. */
        pack.std[c] = ldexpf(random_real(0.1f, 1), random_int(0, 1) ? 0 : random_int(-20, 24));
        pack.mean[c] = random_real(0, 1);
    }
    if (seed % 20 == 1) /* its reciprocal overflows, so a variant has to divide */
        pack.std[0] = 0x1.8p-129f;
    /* Only a large image with whole vectors in a row is streamed. */
    fl_patch src = random_image(seed % 10 == 0 ? (fl_size){224, 224} : random_size());
    fl_size padded = fl_rect_size(src.rect);
    if (random_int(0, 2) == 0)
        padded = (fl_size){padded.height + random_int(0, 3), padded.width + random_int(0, 16)};
    size_t size = fl_dtype_size(pack.dtype) * padded.height * padded.width * src.channels;
    void *expected = guarded(size);
    fl_pack_run(fl_kernels_for(0), &pack, &src, padded, expected);
    for (int v = 0; v < variant_count; v++) {
        size_t misaligned = random_int(0, 2) ? 0 : fl_dtype_size(pack.dtype);
        char *got = (char *)guarded(size + misaligned) + misaligned;
        fl_pack_run(fl_kernels_for(variants[v].features), &pack, &src, padded, got);
        assert_same(v, got, expected, size);
    }
}

static void test_pack(void **state)
{
    (void)state;
    repeat(600, check_pack);
}

/* Both rows come from packing, so they are what a batch can hold. */
static void check_mix(void)
{
    fl_pack pack = {FL_NCHW, random_int(FL_FLOAT32, FL_BFLOAT16), true, {random_real(0, 1)}};
    pack.std[0] = ldexpf(random_real(0.1f, 1), random_int(0, 1) * random_int(-10, 24));
    fl_size size = {1, random_length()};
    size_t bytes = fl_dtype_size(pack.dtype) * size.width;
    void *rows[2] = {guarded(bytes), guarded(bytes)};
    for (int i = 0; i < 2; i++) {
        fl_patch src = random_patch(fl_rect_whole(size), 1, FL_ROW_SLACK);
        fl_pack_run(fl_kernels_for(0), &pack, &src, size, rows[i]);
    }
    float weight = seed % 4 ? random_real(0, 1) : 0.5f; /* which gives ties */
    void *expected = NULL;
    for (int v = 0; v < variant_count; v++) {
        void *got = memcpy(guarded(bytes), rows[0], bytes);
        fl_mix_blend(fl_kernels_for(variants[v].features), pack.dtype,
                     (fl_mix_weights){weight, 1 - weight}, got, rows[1], size.width);
        expected = expected ? expected : got;
        assert_same(v, got, expected, bytes);
    }
}

static void test_mix(void **state)
{
    (void)state;
    repeat(600, check_mix);
}

/* An op that keeps the image's size. */
typedef struct {
    fl_size size;
    fl_tone tone;
    float sharpness;
    fl_blur blur;
} filter;

static fl_rect tone_source(const void *op, fl_rect window)
{
    const filter *f = op;
    return fl_tone_source(&f->tone, f->size, window);
}

static void tone_run(const fl_kernels *kernels, const void *op, const fl_patch *src,
                     const fl_patch *dst)
{
    const filter *f = op;
    fl_tone_run(kernels, &f->tone, f->size, src, dst);
}

static void check_tone(void)
{
    filter f = {random_size(), .tone = random_tone(seed % 4)};
    check_against_plain((windowed){tone_source, tone_run}, &f, f.size, f.size);
}

static void test_tone(void **state)
{
    (void)state;
    repeat(400, check_tone);
}

static fl_rect sharpen_source(const void *op, fl_rect window)
{
    return fl_sharpen_source(((const filter *)op)->size, window);
}

static void sharpen_run(const fl_kernels *kernels, const void *op, const fl_patch *src,
                        const fl_patch *dst)
{
    const filter *f = op;
    fl_sharpen_run(kernels, f->sharpness, f->size, src, dst);
}

static void check_sharpen(void)
{
    filter f = {random_size(), .sharpness = random_real(0, 3)};
    check_against_plain((windowed){sharpen_source, sharpen_run}, &f, f.size, f.size);
}

static void test_sharpen(void **state)
{
    (void)state;
    repeat(300, check_sharpen);
}

static fl_rect blur_source(const void *op, fl_rect window)
{
    const filter *f = op;
    return fl_blur_source(&f->blur, f->size, window);
}

static void blur_run(const fl_kernels *kernels, const void *op, const fl_patch *src,
                     const fl_patch *dst)
{
    const filter *f = op;
    fl_blur_run(kernels, &f->blur, f->size, src, dst,
                guarded(fl_blur_scratch(&f->blur, dst->rect, dst->channels)));
}

static void check_blur(void)
{
    filter f = {random_size(), .blur = random_blur()};
    check_against_plain((windowed){blur_source, blur_run}, &f, f.size, f.size);
}

static void test_blur(void **state)
{
    (void)state;
    repeat(400, check_blur);
}

static fl_rect color_source(const void *op, fl_rect window)
{
    (void)op;
    return window;
}

static void color_run(const fl_kernels *kernels, const void *op, const fl_patch *src,
                      const fl_patch *dst)
{
    fl_color_run(kernels, op, src, dst);
}

static void check_color(void)
{
    fl_color color = random_color(seed % FL_COLOR_KINDS);
    fl_size size = random_size();
    fl_patch src = random_patch(fl_rect_whole(size), 3, 0), whole = random_patch(src.rect, 3, 0);
    color_run(fl_kernels_for(0), &color, &src, &whole);
    check_windows((windowed){color_source, color_run}, &color, &src, &whole, random_window(size));
}

static void test_color(void **state)
{
    (void)state;
    repeat(400, check_color);
}

/* The vector code divides in float32 and the formula in integers. Between them, these rows have
 * every value with every chroma. */
static void test_hsv_gains_agree_for_every_value_and_chroma(void **state)
{
    (void)state;
    uint8_t src[FL_LEVELS][3], expected[FL_LEVELS][3], got[FL_LEVELS][3];
    fl_patch from = {src[0], sizeof src, 3, {0, 0, 1, FL_LEVELS}}, to = from;
    fl_color color = {FL_COLOR_HSV, .gains = {177, 1 << FL_GAIN_BITS, 1 << FL_GAIN_BITS}};
    for (seed = 0; seed < 3 * FL_LEVELS * FL_LEVELS; seed++) {
        int first = seed % 3, high = seed / 3 / FL_LEVELS, low = seed / 3 % FL_LEVELS;
        if (low > high || (low > 0 && first > 0))
            continue;
        for (int i = 0; i < FL_LEVELS; i++) {
            src[i][first] = (uint8_t)high;
            src[i][(first + 1 + high % 2) % 3] = (uint8_t)low;
            src[i][(first + 2 - high % 2) % 3] = (uint8_t)i;
        }
        to.data = expected[0];
        color_run(fl_kernels_for(0), &color, &from, &to);
        to.data = got[0];
        color_run(fl_kernels_for(variants[variant_count - 1].features), &color, &from, &to);
        assert_same(variant_count - 1, got, expected, sizeof got);
    }
}

/* The vector code rounds differently on the way. Each row is turned by another number of steps. */
static void test_hue_agrees_for_every_color(void **state)
{
    (void)state;
    uint8_t src[FL_LEVELS][3], expected[FL_LEVELS][3], got[FL_LEVELS][3];
    fl_patch from = {src[0], sizeof src, 3, {0, 0, 1, FL_LEVELS}}, to = from;
    for (seed = 0; seed < FL_LEVELS * FL_LEVELS; seed++) {
        fl_color color = {FL_COLOR_TURN_HUE, .steps = seed % 257 - 128};
        for (int i = 0; i < FL_LEVELS; i++)
            fl_rgb_store((fl_rgb){seed / FL_LEVELS, seed % FL_LEVELS, i}, src[i]);
        to.data = expected[0];
        color_run(fl_kernels_for(0), &color, &from, &to);
        to.data = got[0];
        color_run(fl_kernels_for(variants[variant_count - 1].features), &color, &from, &to);
        assert_same(variant_count - 1, got, expected, sizeof got);
    }
}

/* Enlarging has two taps, for which the vector code splits the weights. The rows differ by every
 * amount, and the tall output gives thousands of weights. */
static void test_two_taps_agree_for_every_difference(void **state)
{
    (void)state;
    fl_resample resample = {{FL_BILINEAR, .antialias = true}, {3, FL_LEVELS}, {4099, FL_LEVELS}};
    fl_patch src = random_patch(fl_rect_whole(resample.in), 1, 0);
    for (int x = 0; x < FL_LEVELS; x++)
        for (int y = 0; y < resample.in.height; y++)
            *fl_patch_at(&src, y, x) = (uint8_t)(y == 1 ? x : 0);
    fl_patch whole = random_patch(fl_rect_whole(resample.out), 1, 0);
    resample_run(fl_kernels_for(0), &resample, &src, &whole);
    check_windows(resample_kernel, &resample, &src, &whole, whole.rect);
    free_guarded();
}

static void test_each_variant_has_its_own_kernels(void **state)
{
    (void)state;
    for (int v = 0; v < variant_count; v++)
        assert_string_equal(fl_kernels_name(fl_kernels_for(variants[v].features)),
                            variants[v].name);
}

int main(int argc, char **argv)
{
    if (argc >= 2 && strcmp(argv[1], "--time") == 0) {
        time_variants(argv[2]);
        return 0;
    }
    variant_count = list_variants(&variants);
    report_variants();
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_each_variant_has_its_own_kernels),
        cmocka_unit_test(test_resample),
        cmocka_unit_test(test_bilinear_follows_its_formula_either_way),
        cmocka_unit_test(test_vertical_first_is_a_pass_down_and_then_a_pass_across),
        cmocka_unit_test(test_lanczos_needs_no_sine),
        cmocka_unit_test(test_resample_costs_only_its_window),
        cmocka_unit_test(test_warp),
        cmocka_unit_test(test_separable_warp_gives_the_general_bytes),
        cmocka_unit_test(test_affine_warp_reads_only_near_its_window),
        cmocka_unit_test(test_grid_sample),
        cmocka_unit_test(test_flip),
        cmocka_unit_test(test_crop),
        cmocka_unit_test(test_pack),
        cmocka_unit_test(test_mix),
        cmocka_unit_test(test_tone),
        cmocka_unit_test(test_color),
        cmocka_unit_test(test_hsv_gains_agree_for_every_value_and_chroma),
        cmocka_unit_test(test_hue_agrees_for_every_color),
        cmocka_unit_test(test_two_taps_agree_for_every_difference),
        cmocka_unit_test(test_sharpen),
        cmocka_unit_test(test_blur),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
