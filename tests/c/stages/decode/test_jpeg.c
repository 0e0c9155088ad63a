#include "jpegs.h"

#include <stdlib.h>

static const jpeg_kind kinds[] = {
    {JCS_YCbCr},
    {JCS_YCbCr, {2, 2}},
    {JCS_YCbCr, {2, 1}},
    {JCS_YCbCr, {1, 2}},
    {JCS_YCbCr, {4, 1}},
    {JCS_YCbCr, {4, 2}},
    {JCS_YCbCr, {3, 1}},
    {JCS_YCbCr, {2, 1}, {2, 1}},
    {JCS_YCbCr, {2, 2}, {1, 2}},
    {JCS_YCbCr, {4, 1}, {2, 1}},
    {JCS_YCbCr, {1, 1}, {2, 2}},
    {JCS_YCbCr, {2, 2}, .progressive = true},
    {JCS_YCbCr, {2, 2}, .arithmetic = true},
    {JCS_YCbCr, {2, 1}, .arithmetic = true, .progressive = true},
    {JCS_YCbCr, {2, 2}, .restart_interval = 3},
    {JCS_YCbCr, {2, 2}, .scan_per_component = true},
    {JCS_GRAYSCALE},
    {JCS_GRAYSCALE, {2, 2}},
    {JCS_RGB},
    {JCS_CMYK},
    {JCS_YCCK, {2, 2}},
};

static void crops_of_every_kind_match_the_whole(void **state)
{
    (void)state;
    for (size_t i = 0; i < FL_COUNT(kinds); i++)
        assert_crops_match_whole(make_jpeg(kinds[i]), &default_opts);
    fl_decode_opts grey = default_opts;
    grey.channels = 1;
    assert_crops_match_whole(make_jpeg((jpeg_kind){JCS_GRAYSCALE, .orientation = 5}), &grey);
    assert_crops_match_whole(make_jpeg((jpeg_kind){JCS_YCCK, {2, 2}}), &grey);
}

static void crops_of_a_image_that_was_never_refined_match_the_whole(void **state)
{
    (void)state;
    fl_bytes file = make_jpeg((jpeg_kind){JCS_YCbCr, {2, 2}, .progressive = true});
    assert_crops_match_whole(splice(file, find_marker(file, SCAN, 1), file.size, END_MARKER),
                             &default_opts);
}

static void each_orientation_turns_the_image_and_its_crops(void **state)
{
    (void)state;
    /* Which stored corner, as a fraction (y, x), becomes the upright top left and top right. */
    static const int corners[9][2][2] = {
        [1] = {{0, 0}, {0, 1}}, {{0, 1}, {0, 0}}, {{1, 1}, {1, 0}}, {{1, 0}, {1, 1}},
        {{0, 0}, {1, 0}},       {{1, 0}, {0, 0}}, {{1, 1}, {0, 1}}, {{0, 1}, {1, 1}},
    };
    fl_error err;
    fl_buffer stored = {0}, upright = {0};
    fl_decode_opts as_stored = default_opts;
    as_stored.exif = false;
    for (int value = 1; value <= 8; value++) {
        fl_bytes file = make_jpeg((jpeg_kind){JCS_YCbCr, {2, 2}, .orientation = value});
        fl_size size;
        assert_ok(decode_whole(file, &as_stored, &stored, &size, &err));
        assert_int_equal(size.width, IMAGE_WIDTH);
        assert_ok(decode_whole(file, &default_opts, &upright, &size, &err));
        assert_int_equal(size.width, value <= 4 ? IMAGE_WIDTH : IMAGE_HEIGHT);
        for (int right = 0; right < 2; right++) {
            int y = corners[value][right][0] * (IMAGE_HEIGHT - 1);
            int x = corners[value][right][1] * (IMAGE_WIDTH - 1);
            assert_memory_equal(upright.data + right * (size.width - 1) * 3,
                                stored.data + (y * IMAGE_WIDTH + x) * 3, 3);
        }
        assert_crops_match_whole(file, &default_opts);
    }
    fl_buffer_free(&stored);
    fl_buffer_free(&upright);
}

static void harmless_oddities_change_no_pixel(void **state)
{
    (void)state;
    fl_bytes file = make_jpeg((jpeg_kind){JCS_YCbCr, {2, 2}});
    assert_same_image(file, make_jpeg((jpeg_kind){JCS_YCbCr, {2, 2}, .orientation = 9}));
    assert_same_image(file, (fl_bytes){file.data, file.size - 2});
    assert_same_image(file, splice(file, file.size, file.size, "trailing bytes"));
    assert_same_image(file, splice(file, file.size - 2, file.size - 2, "stray bytes"));
    size_t frame = find_marker(file, FRAME, 0);
    assert_same_image(file, splice(file, frame, frame, "stray bytes"));

    file = make_jpeg((jpeg_kind){JCS_YCbCr, .progressive = true});
    assert_same_image(file, (fl_bytes){file.data, file.size - 2});
}

static void missing_pixels_make_a_bad_sample(void **state)
{
    (void)state;
    fl_bytes file = make_jpeg((jpeg_kind){JCS_YCbCr});
    assert_bad_sample((fl_bytes){file.data, file.size / 2}, &default_opts, "truncated");
    assert_bad_sample(splice(file, file.size / 2, file.size, END_MARKER), &default_opts,
                      "premature");

    file = make_jpeg((jpeg_kind){JCS_YCbCr, .progressive = true});
    assert_bad_sample((fl_bytes){file.data, find_marker(file, SCAN, 9)}, &default_opts,
                      "truncated");
    file = make_jpeg((jpeg_kind){JCS_YCbCr, .scan_per_component = true});
    assert_bad_sample(splice(file, find_marker(file, SCAN, 2), file.size, END_MARKER),
                      &default_opts, "between two scans");
    file = make_jpeg((jpeg_kind){JCS_YCbCr, .restart_interval = 3});
    assert_bad_sample(
        splice(file, find_marker(file, RESTART_1, 0), find_marker(file, RESTART_2, 0), ""),
        &default_opts, "instead of RST");
}

static void no_cut_or_damage_goes_wrong_silently(void **state)
{
    (void)state;
    for (size_t i = 0; i < FL_COUNT(kinds); i++) {
        jpeg_kind kind = kinds[i];
        if (i > 0 && !kind.progressive && !kind.arithmetic && !kind.restart_interval &&
            !kind.scan_per_component)
            continue;
        kind.orientation = 6;
        assert_cuts_lose_nothing_silently(make_jpeg(kind));
        assert_survives_damage(make_jpeg(kind));
    }
}

static void a_crop_above_the_damage_is_read_after_a_failure(void **state)
{
    (void)state;
    fl_error err;
    fl_bytes file = make_jpeg((jpeg_kind){JCS_YCbCr});
    fl_buffer sound = {0};
    fl_size size;
    assert_ok(decode_whole(file, &default_opts, &sound, &size, &err));
    fl_decoder *decoder = fl_decoder_new();
    fl_patch patch;
    assert_ok(fl_decoder_probe(decoder, &default_opts, (fl_bytes){file.data, file.size / 2}, &size,
                               &err));
    assert_fails(fl_decoder_read(decoder, fl_rect_whole(size), &patch, &err), FL_ERR_BAD_SAMPLE,
                 "truncated");
    assert_ok(fl_decoder_read(decoder, (fl_rect){0, 0, 8, size.width}, &patch, &err));
    assert_memory_equal(patch.data, sound.data, (size_t)size.width * 3);
    fl_decoder_destroy(&decoder);
    fl_buffer_free(&sound);
}

/* Webcams leave the standard Huffman tables out of their frames. */
static void a_file_without_tables_does_not_inherit_the_last_one_s(void **state)
{
    (void)state;
    fl_error err;
    fl_bytes standard = make_jpeg((jpeg_kind){JCS_YCbCr});
    fl_bytes files[] = {
        make_jpeg((jpeg_kind){JCS_YCbCr, .own_tables = true}),
        splice(standard, find_marker(standard, HUFFMAN_TABLE, 0), find_marker(standard, SCAN, 0),
               ""),
    };
    fl_buffer expected = {0};
    fl_size size;
    assert_ok(decode_whole(standard, &default_opts, &expected, &size, &err));
    fl_decoder *decoder = fl_decoder_new();
    for (size_t i = 0; i < FL_COUNT(files); i++) {
        fl_patch patch;
        assert_ok(fl_decoder_probe(decoder, &default_opts, files[i], &size, &err));
        assert_ok(fl_decoder_read(decoder, fl_rect_whole(size), &patch, &err));
        assert_memory_equal(patch.data, expected.data, (size_t)size.width * 3);
    }
    fl_decoder_destroy(&decoder);
    fl_buffer_free(&expected);
}

static void limits_apply_exactly_and_name_their_option(void **state)
{
    (void)state;
    fl_error err;
    fl_bytes file = make_jpeg((jpeg_kind){JCS_YCbCr, .progressive = true});
    fl_decode_opts opts = {
        .channels = 3, .max_pixels = IMAGE_WIDTH * IMAGE_HEIGHT, .max_scans = 10};
    fl_buffer pixels = {0};
    assert_ok(decode_whole(file, &opts, &pixels, &(fl_size){0}, &err));
    fl_buffer_free(&pixels);
    opts.max_scans--;
    assert_bad_sample(file, &opts, "decode.max_scans (9)");
    opts.max_pixels--;
    assert_bad_sample(file, &opts, "71 high x 83 wide, over decode.max_pixels");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(crops_of_every_kind_match_the_whole),
        cmocka_unit_test(crops_of_a_image_that_was_never_refined_match_the_whole),
        cmocka_unit_test(each_orientation_turns_the_image_and_its_crops),
        cmocka_unit_test(harmless_oddities_change_no_pixel),
        cmocka_unit_test(missing_pixels_make_a_bad_sample),
        cmocka_unit_test(no_cut_or_damage_goes_wrong_silently),
        cmocka_unit_test(a_crop_above_the_damage_is_read_after_a_failure),
        cmocka_unit_test(a_file_without_tables_does_not_inherit_the_last_one_s),
        cmocka_unit_test(limits_apply_exactly_and_name_their_option),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
