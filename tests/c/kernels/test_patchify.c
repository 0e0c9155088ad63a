/* Every value of an image lands where the patches' order says, within the buffers. */
#include "harness.h"
#include "kernels/operators/patchify.h"
#include "testing.h"

/* Two channels of 2 x 4 pixels, numbered in NCHW order. */
static const uint8_t numbered[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};

static void assert_patches(fl_patchify patchify, const uint8_t *expected, size_t count)
{
    fl_packed_image src = {numbered, FL_UINT8, {2, 4}, 2, fl_pack_steps_for(FL_NCHW, 2, 4, 2)};
    uint8_t *dst = guarded(count);
    fl_patchify_run(&patchify, &src, dst);
    assert_memory_equal(dst, expected, count);
    free_guarded();
}

#define ASSERT_PATCHES(patchify, ...) \
    assert_patches(patchify, (const uint8_t[]){__VA_ARGS__}, sizeof(uint8_t[]){__VA_ARGS__})

static void test_small_examples(void **state)
{
    (void)state;
    fl_patchify interleaved = {2, 1, 1, FL_NHWC}, doubled = {2, 1, 2, FL_NCHW};
    fl_patchify merged = {1, 2, 1, FL_NCHW};
    ASSERT_PATCHES(interleaved, 0, 8, 1, 9, 4, 12, 5, 13, 2, 10, 3, 11, 6, 14, 7, 15);
    ASSERT_PATCHES(doubled, 0, 1, 4, 5, 0, 1, 4, 5, 8, 9, 12, 13, 8, 9, 12, 13, 2, 3, 6, 7, 2, 3, 6,
                   7, 10, 11, 14, 15, 10, 11, 14, 15);
    ASSERT_PATCHES(merged, 0, 8, 1, 9, 4, 12, 5, 13, 2, 10, 3, 11, 6, 14, 7, 15);
}

static void test_sizes(void **state)
{
    (void)state;
    fl_patchify qwen = {14, 2, 2, FL_NCHW}, siglip = {16, 1, 1, FL_NHWC};
    assert_int_equal(fl_patchify_length(&qwen, 3), 1176);
    assert_int_equal(fl_patchify_length(&siglip, 3), 768);
    assert_true(fl_size_equal(fl_patchify_grid(&qwen, (fl_size){364, 504}), (fl_size){26, 36}));
    assert_false(fl_patchify_fits(&qwen, (fl_size){42, 28}));
    assert_false(fl_patchify_fits(&qwen, (fl_size){28, 42}));
}

static void check_random_image(void)
{
    fl_patchify p = {0};
    p.side = random_int(1, 16);
    p.merge = random_int(1, 3);
    p.frames = random_int(1, 3);
    p.layout = random_int(FL_NCHW, FL_NHWC);
    fl_packed_image src = {.dtype = random_int(FL_UINT8, FL_BFLOAT16)};
    src.channels = random_int(0, 2) ? 3 : 1;
    src.size.height = p.side * p.merge * random_int(1, 3);
    src.size.width = p.side * p.merge * random_int(1, 3);
    int padding = random_int(0, 2);
    fl_size padded = {src.size.height + padding, src.size.width + 2 * padding};
    src.steps =
        fl_pack_steps_for(random_int(FL_NCHW, FL_NHWC), padded.height, padded.width, src.channels);
    size_t width = fl_dtype_size(src.dtype);
    const char *in = src.data = guarded(width * padded.height * padded.width * src.channels);
    char *out = guarded(width * src.size.height * src.size.width * src.channels * p.frames);
    fl_patchify_run(&p, &src, out);

    for (int at = 0; at < src.size.height * src.size.width; at++) {
        int y = at / src.size.width, x = at % src.size.width;
        fl_pixel_place place = fl_pixel_place_of(&p, p.layout, src.size, src.channels, y, x);
        for (int c = 0; c < src.channels; c++)
            for (int frame = 0; frame < p.frames; frame++)
                assert_memory_equal(out + (place.first + c * place.channel + frame * place.frame) *
                                              width,
                                    in + fl_pack_place(src.steps, y, x, c) * width, width);
    }
}

static void test_any_layout_dtype_and_padding(void **state)
{
    (void)state;
    for (int seed = 0; seed < 300; seed++) {
        seed_random(seed);
        check_random_image();
        free_guarded();
    }
}

static void check_packing_in_tiles(void)
{
    fl_pack pack = {random_int(FL_NCHW, FL_NHWC), .mean = {0.4f, 0.5f, 0.6f},
                    .std = {0.2f, 0.3f, 1}};
    pack.dtype = random_int(FL_UINT8, FL_BFLOAT16);
    pack.normalize = pack.dtype != FL_UINT8 && random_int(0, 3);
    fl_patchify p = {.layout = pack.layout};
    p.side = random_int(1, 24);
    p.merge = random_int(1, 3);
    p.frames = random_int(1, 3);
    int channels = random_int(0, 2) ? 3 : 1;
    fl_rect rect = {.top = 3, .left = 5, .height = p.side * p.merge * random_int(1, 2)};
    rect.width = p.side * p.merge * random_int(1, 14);
    fl_patch src = random_patch(rect, channels, FL_ROW_SLACK);
    size_t width = fl_dtype_size(pack.dtype), bytes = width * rect.height * rect.width * channels;
    void *whole = guarded(bytes), *expected = guarded(bytes * p.frames);
    fl_pack_run(fl_kernels_for(0), &pack, &src, fl_rect_size(rect), whole);
    fl_packed_image packed = fl_packed_image_of(&pack, fl_rect_size(rect), channels, whole);
    fl_patchify_run(&p, &packed, expected);

    size_t room = fl_patchify_pack_scratch(&p, &pack, channels) + FL_ROW_SLACK;
    void *scratch = guarded((room + 63) / 64 * 64);
    const variant *variants;
    for (int v = list_variants(&variants) - 1; v >= 0; v--) {
        void *got = guarded(bytes * p.frames);
        fl_patchify_pack(fl_kernels_for(variants[v].features), &p, &pack, &src, scratch, got);
        assert_memory_equal(got, expected, bytes * p.frames);
    }
}

static void test_packing_in_tiles_changes_no_byte(void **state)
{
    (void)state;
    for (int seed = 0; seed < 300; seed++) {
        seed_random(seed);
        check_packing_in_tiles();
        free_guarded();
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_small_examples),
        cmocka_unit_test(test_sizes),
        cmocka_unit_test(test_any_layout_dtype_and_padding),
        cmocka_unit_test(test_packing_in_tiles_changes_no_byte),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
