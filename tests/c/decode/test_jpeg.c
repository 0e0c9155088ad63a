#include "pictures.h"

#include <stdio.h>
#include <stdlib.h>

#include <jpeglib.h>

typedef struct {
    J_COLOR_SPACE space;
    int luma[2], chroma[2]; /* horizontal and vertical sampling factors; 0 for 1 */
    bool progressive, arithmetic, scan_per_component, own_tables;
    int restart_interval, orientation;
} jpeg_kind;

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

static void configure(struct jpeg_compress_struct *info, jpeg_kind kind)
{
    static const jpeg_scan_info scans[] = {{1, {0}, 0, 63}, {1, {1}, 0, 63}, {1, {2}, 0, 63}};
    bool inks = kind.space == JCS_CMYK || kind.space == JCS_YCCK,
         grey = kind.space == JCS_GRAYSCALE;
    info->image_width = PICTURE_WIDTH;
    info->image_height = PICTURE_HEIGHT;
    info->input_components = inks ? 4 : grey ? 1 : 3;
    info->in_color_space = inks ? JCS_CMYK : grey ? JCS_GRAYSCALE : JCS_RGB;
    jpeg_set_defaults(info);
    jpeg_set_colorspace(info, kind.space);
    for (int c = 0; c < info->num_components; c++) {
        const int *factors = c == 1 || c == 2 ? kind.chroma : kind.luma;
        info->comp_info[c].h_samp_factor = FL_MAX(factors[0], 1);
        info->comp_info[c].v_samp_factor = FL_MAX(factors[1], 1);
    }
    info->arith_code = kind.arithmetic;
    info->optimize_coding = kind.own_tables;
    info->restart_interval = kind.restart_interval;
    if (kind.progressive)
        jpeg_simple_progression(info);
    if (kind.scan_per_component) {
        info->scan_info = scans;
        info->num_scans = FL_COUNT(scans);
    }
}

/* Lasts until the next call but one. */
static fl_bytes make_jpeg(jpeg_kind kind)
{
    static uint8_t files[2][64 << 10];
    static int turn;
    uint8_t *file = files[turn ^= 1];
    unsigned long size = sizeof *files;
    struct jpeg_error_mgr errors;
    struct jpeg_compress_struct info = {.err = jpeg_std_error(&errors)};
    jpeg_create_compress(&info);
    jpeg_mem_dest(&info, &file, &size);
    configure(&info, kind);
    jpeg_start_compress(&info, TRUE);
    if (kind.orientation > 0) {
        uint8_t exif[32] = "Exif\0\0II*\0\x08\0\0\0\x01\0\x12\x01\x03\0\x01\0\0\0";
        exif[24] = kind.orientation;
        jpeg_write_marker(&info, JPEG_APP0 + 1, exif, sizeof exif);
    }
    const uint8_t *pixels = picture_pixels(info.input_components);
    for (int y = 0; y < PICTURE_HEIGHT; y++)
        jpeg_write_scanlines(
            &info, &(JSAMPROW){(JSAMPROW)pixels + y * PICTURE_WIDTH * info.input_components}, 1);
    jpeg_finish_compress(&info);
    jpeg_destroy_compress(&info);
    return (fl_bytes){file, size};
}

/* The offset of the marker's nth occurrence, counted from 0. */
static size_t find_marker(fl_bytes file, uint8_t marker, int nth)
{
    for (size_t at = 0; at + 1 < file.size; at++)
        if (file.data[at] == 0xff && file.data[at + 1] == marker && nth-- == 0)
            return at;
    fail_msg("no marker %02x", marker);
    return 0;
}

/* The file with `text` in place of the bytes from `start` to `end`. Lasts until the next call. */
static fl_bytes splice(fl_bytes file, size_t start, size_t end, const char *text)
{
    static uint8_t spliced[64 << 10];
    uint8_t *at = mempcpy(mempcpy(spliced, file.data, start), text, strlen(text));
    at = mempcpy(at, file.data + end, file.size - end);
    return (fl_bytes){spliced, at - spliced};
}

enum { FRAME = 0xc0, HUFFMAN_TABLE = 0xc4, RESTART_1 = 0xd1, RESTART_2 = 0xd2, SCAN = 0xda };
#define END_MARKER "\xff\xd9"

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

static void crops_of_a_picture_that_was_never_refined_match_the_whole(void **state)
{
    (void)state;
    fl_bytes file = make_jpeg((jpeg_kind){JCS_YCbCr, {2, 2}, .progressive = true});
    assert_crops_match_whole(splice(file, find_marker(file, SCAN, 1), file.size, END_MARKER),
                             &default_opts);
}

static void each_orientation_turns_the_picture_and_its_crops(void **state)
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
        assert_int_equal(size.width, PICTURE_WIDTH);
        assert_ok(decode_whole(file, &default_opts, &upright, &size, &err));
        assert_int_equal(size.width, value <= 4 ? PICTURE_WIDTH : PICTURE_HEIGHT);
        for (int right = 0; right < 2; right++) {
            int y = corners[value][right][0] * (PICTURE_HEIGHT - 1);
            int x = corners[value][right][1] * (PICTURE_WIDTH - 1);
            assert_memory_equal(upright.data + right * (size.width - 1) * 3,
                                stored.data + (y * PICTURE_WIDTH + x) * 3, 3);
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
    assert_same_picture(file, make_jpeg((jpeg_kind){JCS_YCbCr, {2, 2}, .orientation = 9}));
    assert_same_picture(file, (fl_bytes){file.data, file.size - 2});
    assert_same_picture(file, splice(file, file.size, file.size, "trailing bytes"));
    assert_same_picture(file, splice(file, file.size - 2, file.size - 2, "stray bytes"));
    size_t frame = find_marker(file, FRAME, 0);
    assert_same_picture(file, splice(file, frame, frame, "stray bytes"));

    file = make_jpeg((jpeg_kind){JCS_YCbCr, .progressive = true});
    assert_same_picture(file, (fl_bytes){file.data, file.size - 2});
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
        .channels = 3, .max_pixels = PICTURE_WIDTH * PICTURE_HEIGHT, .max_scans = 10};
    fl_buffer pixels = {0};
    assert_ok(decode_whole(file, &opts, &pixels, &(fl_size){0}, &err));
    fl_buffer_free(&pixels);
    opts.max_scans--;
    assert_bad_sample(file, &opts, "decode.max_scans (9)");
    opts.max_pixels--;
    assert_bad_sample(file, &opts, "83x71 pixels, over decode.max_pixels");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(crops_of_every_kind_match_the_whole),
        cmocka_unit_test(crops_of_a_picture_that_was_never_refined_match_the_whole),
        cmocka_unit_test(each_orientation_turns_the_picture_and_its_crops),
        cmocka_unit_test(harmless_oddities_change_no_pixel),
        cmocka_unit_test(missing_pixels_make_a_bad_sample),
        cmocka_unit_test(no_cut_or_damage_goes_wrong_silently),
        cmocka_unit_test(a_crop_above_the_damage_is_read_after_a_failure),
        cmocka_unit_test(a_file_without_tables_does_not_inherit_the_last_one_s),
        cmocka_unit_test(limits_apply_exactly_and_name_their_option),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
