/* Every variant gives the values that formulas/deep.h defines, for every deep format and any
 * window, within its buffers. */
#include "harness.h"
#include "kernels/deep/deep.h"
#include "kernels/effects/turn.h"
#include "kernels/formulas/deep.h"
#include "kernels/image/compose.h"
#include "kernels/image/crop.h"
#include "kernels/image/flip.h"
#include "kernels/image/mix.h"
#include "testing.h"

static const variant *variants;
static int variant_count, seed;

static void repeat(int cases, void (*check)(void))
{
    for (seed = 0; seed < cases; seed++) {
        seed_random(seed);
        check();
        free_guarded();
    }
}

/* An image whose height makes up for its channels, so that no case takes long. */
static fl_patch random_image(void)
{
    static const fl_dtype dtypes[] = {FL_UINT16, FL_FLOAT32, FL_UINT8};
    static const int counts[] = {1, 1, 1, 2, 3, 4, 7, 8, 9, 13, 16, 63, 64};
    fl_patch format = {.dtype = dtypes[seed % 3]};
    do
        format.channels = counts[random_int(0, FL_COUNT(counts) - 1)];
    while (!fl_patch_is_deep(&format));
    fl_size size = {random_int(1, 3 + 40 / format.channels)};
    size.width = random_length();
    fl_patch image = random_patch_like(&format, fl_rect_whole(size), FL_ROW_SLACK);
    fill_values(image.data, image.dtype, patch_bytes(&image));
    return image;
}

static fl_size random_size(void)
{
    int height = random_int(1, 20);
    return (fl_size){height, random_length()};
}

/* A window for a variant to fill, and what it must then hold, the gaps between its rows too. */
typedef struct {
    fl_patch got, expected;
} comparison;

static comparison start_comparison(const fl_patch *format, fl_rect window)
{
    comparison c = {random_patch_like(format, window, 0)};
    c.expected = c.got;
    c.expected.data = memcpy(guarded(patch_bytes(&c.got)), c.got.data, patch_bytes(&c.got));
    return c;
}

static void assert_same(int v, const void *got, const void *expected, size_t size)
{
    if (memcmp(got, expected, size) != 0)
        fail_msg("%s differs from the formula with seed %d", variants[v].name, seed);
}

/* Also spoils the result, so that the next variant cannot pass by writing nothing. */
static void compare(int v, const comparison *c)
{
    assert_same(v, c->got.data, c->expected.data, patch_bytes(&c->got));
    for (int y = 0; y < c->got.rect.height; y++)
        memset(c->got.data + y * c->got.stride, 0xa5,
               (size_t)c->got.rect.width * fl_patch_pixel_bytes(&c->got));
}

#define FOR_PIXELS(y, x, rect)                                         \
    for (int(y) = (rect).top; (y) < (rect).top + (rect).height; (y)++) \
        for (int(x) = (rect).left; (x) < (rect).left + (rect).width; (x)++)

static void resize_pixel(const fl_resample *resample, const fl_patch *src, int y, int x, void *dst)
{
    enum { MAX_TAPS = 256 };
    fl_deep_tap rows[MAX_TAPS] = {0}, columns[MAX_TAPS] = {0};
    fl_filter down = fl_resample_down(resample), across = fl_resample_across(resample);
    int row_count = fl_deep_taps(&resample->method, &down, y, rows, 1);
    int column_count =
        fl_deep_taps(&resample->method, &across, fl_resample_column(resample, x), columns, 1);
    assert_true(row_count >= 1 && row_count <= fl_wide_max_taps(&resample->method, &down));
    if (resample->method.mode <= FL_NEAREST_EXACT) {
        memcpy(dst, fl_patch_at(src, rows->index, columns->index), fl_patch_pixel_bytes(src));
        return;
    }
    for (int c = 0; c < src->channels; c++) {
        float sum = FL_EMPTY_SUM;
        for (int k = 0; k < column_count; k++) {
            float column = FL_EMPTY_SUM;
            for (int j = 0; j < row_count; j++)
                column = fl_deep_add(
                    column, rows[j].weight,
                    fl_deep_load(fl_patch_at(src, rows[j].index, columns[k].index), src->dtype, c));
            sum = fl_deep_add(sum, columns[k].weight, column);
        }
        fl_deep_store(dst, src->dtype, c, sum);
    }
}

static void check_resample(void)
{
    fl_patch image = random_image();
    fl_resample resample = {random_method(), fl_rect_size(image.rect)};
    resample.out = random_size();
    resample.mirror = random_int(0, 1);
    if (random_int(0, 7) == 0)
        resample.out.width = resample.in.width;
    fl_rect window = random_window(resample.out);
    fl_patch src = copy_patch(&image, fl_resample_source(&resample, window), 0);
    comparison c = start_comparison(&src, window);
    FOR_PIXELS (y, x, window)
        resize_pixel(&resample, &image, y, x, fl_patch_at(&c.expected, y, x));
    void *scratch = guarded(fl_deep_resample_scratch(&resample, window, src.channels));
    for (int v = 0; v < variant_count; v++) {
        fl_deep_resample_run(fl_kernels_for(variants[v].features), &resample, &src, &c.got,
                             scratch);
        compare(v, &c);
    }
}

static void test_resample(void **state)
{
    (void)state;
    repeat(900, check_resample);
}

static void warp_pixel(const fl_warp *warp, const fl_patch *src, int y, int x, void *dst)
{
    fl_point p = fl_projection_apply(&warp->projection, fl_projection_is_affine(&warp->projection),
                                     (fl_point){(float)x, (float)y});
    int count = warp->sampling.mode == FL_SAMPLE_BICUBIC    ? 4
                : warp->sampling.mode == FL_SAMPLE_BILINEAR ? 2
                                                            : 1;
    if (!isfinite(p.x) || !isfinite(p.y)) {
        memcpy(dst, warp->fill, fl_patch_pixel_bytes(src));
        return;
    }
    fl_taps_f32 across, down;
    fl_sample_taps_f32(&warp->sampling, count, p.x, warp->in.width, &across);
    fl_sample_taps_f32(&warp->sampling, count, p.y, warp->in.height, &down);
    if (count == 1)
        memcpy(dst, fl_deep_pixel(src, *down.index, *across.index, warp->fill),
               fl_patch_pixel_bytes(src));
    for (int c = 0; count > 1 && c < src->channels; c++)
        fl_deep_store(dst, src->dtype, c,
                      fl_deep_sample(count, &across, &down, src, c, warp->fill));
}

/* Whole shifts give taps of weight 0, and a perspective gives positions that are not finite. */
static fl_projection random_projection(void)
{
    fl_projection map = {{{1, 0, (float)random_int(-3, 3)}, {0, 1, 1}, {0, 0, 1}}};
    int kind = random_int(0, 5);
    for (int i = 0; kind > 0 && i < 6; i++)
        map.m[i / 3][i % 3] += random_real(-0.7f, 0.7f);
    if (kind == 1)
        map.m[2][0] = -0.125f;
    return map;
}

static void check_warp(void)
{
    fl_patch image = random_image();
    fl_warp warp = {fl_rect_size(image.rect), random_size(), {random_int(0, 2)}};
    warp.sampling.padding_mode = random_int(0, 2);
    warp.sampling.align_corners = random_int(0, 1);
    warp.projection = random_projection();
    for (int c = 0; c < image.channels; c++)
        fl_deep_store(warp.fill, image.dtype, c,
                      image.dtype == FL_FLOAT32 && seed % 2 ? NAN : random_real(0, 255));
    fl_rect window = random_window(warp.out);
    fl_patch src = copy_patch(&image, fl_warp_source(&warp, window), FL_ROW_SLACK);
    comparison c = start_comparison(&src, window);
    FOR_PIXELS (y, x, window)
        warp_pixel(&warp, &image, y, x, fl_patch_at(&c.expected, y, x));
    void *scratch = guarded(fl_deep_warp_scratch(window, src.channels));
    for (int v = 0; v < variant_count; v++) {
        fl_deep_warp_run(fl_kernels_for(variants[v].features), &warp, &src, &c.got, scratch);
        compare(v, &c);
    }
}

static void test_warp(void **state)
{
    (void)state;
    repeat(900, check_warp);
}

static void check_turn(void)
{
    fl_patch image = random_image();
    int bits = random_int(0, 7);
    fl_turn turn = {bits & 1, bits & 2, bits & 4};
    fl_size out = fl_turn_size(turn, fl_rect_size(image.rect));
    fl_rect window = random_window(out);
    fl_patch src = copy_patch(&image, fl_turn_source(turn, out, window), FL_ROW_SLACK);
    comparison c = start_comparison(&src, window);
    FOR_PIXELS (y, x, window) {
        int row = turn.mirrors_y ? out.height - 1 - y : y;
        int column = turn.mirrors_x ? out.width - 1 - x : x;
        memcpy(fl_patch_at(&c.expected, y, x),
               turn.transposes ? fl_patch_at(&image, column, row)
                               : fl_patch_at(&image, row, column),
               fl_patch_pixel_bytes(&src));
    }
    for (int v = 0; v < variant_count; v++) {
        const fl_kernels *kernels = fl_kernels_for(variants[v].features);
        fl_turn_run(kernels, turn, out, &src, &c.got);
        compare(v, &c);
        if (!turn.transposes && turn.mirrors_x != turn.mirrors_y) {
            fl_flip_run(kernels, turn.mirrors_x ? FL_HORIZONTAL : FL_VERTICAL, out, &src, &c.got);
            compare(v, &c);
        }
    }
}

static void test_turns_and_flips(void **state)
{
    (void)state;
    repeat(600, check_turn);
}

static void check_crop(void)
{
    fl_patch src = random_image();
    const uint8_t *fill = guarded(fl_patch_pixel_bytes(&src));
    int top = random_int(-9, 9), left = random_int(-20, 20);
    comparison c = start_comparison(&src, random_window(random_size()));
    FOR_PIXELS (y, x, c.got.rect) {
        bool is_inside = fl_rect_holds(src.rect, y + top, x + left);
        memcpy(fl_patch_at(&c.expected, y, x),
               is_inside ? fl_patch_at(&src, y + top, x + left) : fill, fl_patch_pixel_bytes(&src));
    }
    fl_crop_run(&src, top, left, fill, &c.got);
    compare(0, &c);
}

static void test_crop(void **state)
{
    (void)state;
    repeat(150, check_crop);
}

static void check_pack(void)
{
    fl_patch src = random_image();
    /* Large enough to be written past the cache. */
    if (seed % 50 < 3)
        src = random_patch_like(&src, (fl_rect){0, 0, 1 + 1100 / src.channels, 128}, FL_ROW_SLACK);
    fl_pack pack = {random_int(FL_NCHW, FL_NHWC)};
    pack.dtype = random_int(0, 3) ? (fl_dtype)random_int(FL_FLOAT32, FL_BFLOAT16) : src.dtype;
    pack.normalize = fl_pack_holds_floats(&pack) && random_int(0, 2);
    for (int c = 0; c < src.channels; c++) {
        pack.mean[c] = random_real(0, 1);
        pack.std[c] = random_real(0.01f, 1);
    }
    fl_size padded = fl_rect_size(src.rect);
    padded.height += random_int(0, 1);
    padded.width += random_int(0, 1) * (seed % 2 ? 32 : 3);
    fl_pack_steps steps = fl_pack_steps_for(pack.layout, padded.height, padded.width, src.channels);
    size_t bytes = fl_dtype_size(pack.dtype) * padded.height * padded.width * src.channels;
    void *expected = memset(guarded(bytes), 0, bytes);
    FOR_PIXELS (y, x, src.rect)
        for (int c = 0; c < src.channels; c++)
            fl_pack_store(expected, pack.dtype, fl_pack_place(steps, y, x, c),
                          fl_deep_pack(&pack, src.dtype, c,
                                       fl_deep_load(fl_patch_at(&src, y, x), src.dtype, c)));
    for (int v = 0; v < variant_count; v++) {
        void *got = guarded(bytes);
        fl_pack_run(fl_kernels_for(variants[v].features), &pack, &src, padded, got);
        assert_same(v, got, expected, bytes);
    }
}

static void test_pack(void **state)
{
    (void)state;
    repeat(900, check_pack);
}

/* Random bits hold NaNs and infinities. */
static void check_mix(void)
{
    fl_dtype dtype = FL_FLOAT32 + seed % 3;
    size_t count = 1000 + random_length(), bytes = count * fl_dtype_size(dtype);
    uint8_t *own = guarded(bytes), *partner = guarded(bytes), *expected = NULL;
    fill_values(own, dtype, bytes);
    float weight = seed % 4 ? random_real(0, 1) : 0;
    for (int v = 0; v < variant_count; v++) {
        uint8_t *got = memcpy(guarded(bytes), own, bytes);
        fl_mix_blend(fl_kernels_for(variants[v].features), dtype,
                     (fl_mix_weights){weight, 1 - weight}, got, partner, count);
        expected = expected ? expected : got;
        assert_same(v, got, expected, bytes);
    }
}

static void test_mix_takes_any_float(void **state)
{
    (void)state;
    repeat(300, check_mix);
    assert_true(isinf(fl_from_float16(0xfc00)) && isnan(fl_from_float16(0x7c01)));
    assert_int_equal(fl_to_float16(-NAN), 0x7e00);
    assert_int_equal(fl_to_bfloat16(fl_float_from_bits(UINT32_MAX)), 0x7fc0);
}

static void test_a_layer_blends_values_and_not_bytes(void **state)
{
    (void)state;
    const fl_rect rect = {0, 0, 1, 2};
    uint16_t below[] = {1000, 0, 7, 7}, above[] = {60000, 255, 9, 9};
    fl_layer layer = {.area = rect, .weight = FL_OPAQUE / 4, .mask = (const uint8_t[]){1, 0}};
    fl_layer_draw(&layer, &(fl_patch){(uint8_t *)above, sizeof above, 2, rect, FL_UINT16},
                  &(fl_patch){(uint8_t *)below, sizeof below, 2, rect, FL_UINT16});
    assert_memory_equal(below, ((uint16_t[]){15750, 64, 7, 7}), sizeof below);
    assert_true(fl_deep_blend(5, NAN, 0) == 5 && isnan(fl_deep_blend(5, NAN, 1)));
}

int main(void)
{
    variant_count = list_variants(&variants);
    report_variants();
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_resample),
        cmocka_unit_test(test_warp),
        cmocka_unit_test(test_turns_and_flips),
        cmocka_unit_test(test_crop),
        cmocka_unit_test(test_pack),
        cmocka_unit_test(test_mix_takes_any_float),
        cmocka_unit_test(test_a_layer_blends_values_and_not_bytes),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
