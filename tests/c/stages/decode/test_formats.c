/* The formats other than JPEG. tests/python/stages/test_formats.py compares many more kinds with
 * Pillow.
 */
#include "images.h"

#include <stdio.h>

#include <gif_lib.h>
#include <png.h>
#include <webp/encode.h>

#define TEXT(text) ((fl_bytes){(const uint8_t *)(text), sizeof(text) - 1})

static void append_for_png(png_structp png, png_bytep bytes, size_t size)
{
    append(png_get_io_ptr(png), bytes, size);
}

static void write_png(fl_buffer *file, int interlace)
{
    png_structp png = png_create_write_struct(PNG_LIBPNG_VER_STRING, NULL, NULL, NULL);
    png_infop info = png_create_info_struct(png);
    png_set_write_fn(png, file, append_for_png, NULL);
    png_set_IHDR(png, info, IMAGE_WIDTH, IMAGE_HEIGHT, 8, PNG_COLOR_TYPE_RGBA, interlace, 0, 0);
    png_bytep rows[IMAGE_HEIGHT], pixels = (png_bytep)image_pixels(4);
    for (int y = 0; y < IMAGE_HEIGHT; y++)
        rows[y] = pixels + y * IMAGE_WIDTH * 4;
    png_set_rows(png, info, rows);
    png_write_png(png, info, PNG_TRANSFORM_IDENTITY, NULL);
    png_destroy_write_struct(&png, &info);
}

static void make_png(fl_buffer *file)
{
    write_png(file, PNG_INTERLACE_NONE);
}

static void make_interlaced_png(fl_buffer *file)
{
    write_png(file, PNG_INTERLACE_ADAM7);
}

static void make_webp(fl_buffer *file)
{
    uint8_t *bytes;
    size_t size =
        WebPEncodeLosslessRGB(image_pixels(3), IMAGE_WIDTH, IMAGE_HEIGHT, IMAGE_WIDTH * 3, &bytes);
    append(file, bytes, size);
    WebPFree(bytes);
}

static void make_bmp(fl_buffer *file)
{
    append_bmp(file, (fl_size){IMAGE_HEIGHT, IMAGE_WIDTH});
}

static void make_ppm(fl_buffer *file)
{
    char header[64];
    append(file, header,
           sprintf(header, "P6\n# a comment\n%d %d\n255\n", IMAGE_WIDTH, IMAGE_HEIGHT));
    append(file, image_pixels(3), IMAGE_WIDTH * IMAGE_HEIGHT * 3);
}

static void (*const makers[])(fl_buffer *) = {make_png, make_interlaced_png, make_webp, make_bmp,
                                              make_ppm};

static void assert_pixels(fl_bytes file, const fl_decode_opts *opts, fl_bytes expected)
{
    fl_error err;
    fl_buffer pixels = {0};
    assert_ok(decode_whole(file, opts, &pixels, &(fl_size){0}, &err));
    assert_int_equal(pixels.size, expected.size);
    assert_memory_equal(pixels.data, expected.data, expected.size);
    fl_buffer_free(&pixels);
}

static void lossless_formats_give_their_pixels_whole_and_in_part(void **state)
{
    (void)state;
    for (size_t i = 0; i < FL_COUNT(makers); i++) {
        fl_buffer file = {0};
        makers[i](&file);
        assert_pixels(fl_buffer_bytes(&file), &default_opts,
                      (fl_bytes){image_pixels(3), IMAGE_WIDTH * IMAGE_HEIGHT * 3});
        assert_crops_match_whole(fl_buffer_bytes(&file), &default_opts);
        fl_buffer_free(&file);
    }
}

static void a_part_of_a_deep_pnm_has_the_pixels_of_the_whole(void **state)
{
    (void)state;
    char header[64];
    fl_buffer file = {0};
    append(&file, header, sprintf(header, "P6 %d %d 65535\n", IMAGE_WIDTH, IMAGE_HEIGHT / 2));
    append(&file, image_pixels(3), IMAGE_WIDTH * (IMAGE_HEIGHT / 2) * 6);
    assert_crops_match_whole(fl_buffer_bytes(&file), &default_opts);
    const fl_mask_rule rule = {.threshold = 50000};
    fl_decode_opts mask = fl_decode_opts_for_masks(&default_opts, &rule);
    assert_crops_match_whole(fl_buffer_bytes(&file), &mask);
    assert_survives_damage(fl_buffer_bytes(&file));
    fl_buffer_free(&file);
}

/* Two by one: a red pixel, and a blue one that is transparent. */
#define GIF                  \
    "GIF89a\2\0\1\0\x80\0\0" \
    "\xff\0\0\0\0\xff"       \
    "\x21\xfe\2hi\0"         \
    "\x21\xf9\4\1\0\0\1\0"   \
    "\x2c\0\0\0\0\2\0\1\0\0" \
    "\2\2\x44\x0a\0;"

static void no_cut_or_damage_goes_wrong_silently(void **state)
{
    (void)state;
    for (size_t i = 0; i < FL_COUNT(makers); i++) {
        fl_buffer file = {0};
        makers[i](&file);
        assert_cuts_lose_nothing_silently(fl_buffer_bytes(&file));
        assert_survives_damage(fl_buffer_bytes(&file));
        fl_buffer_free(&file);
    }
    assert_cuts_lose_nothing_silently(TEXT(GIF));
    assert_survives_damage(TEXT(GIF));
    assert_survives_damage(TEXT("P2 2 2 100 0 20 50 100"));
}

static void a_changed_byte_below_the_crop_fails_a_png(void **state)
{
    (void)state;
    fl_error err;
    fl_buffer file = {0};
    make_png(&file);
    file.data[file.size - 100] ^= 1;
    fl_decoder *decoder = fl_decoder_new();
    assert_ok(
        fl_decoder_probe(decoder, &default_opts, fl_buffer_bytes(&file), &(fl_size){0}, &err));
    assert_fails(fl_decoder_read(decoder, (fl_rect){0, 0, 1, 1}, &(fl_patch){0}, &err),
                 FL_ERR_BAD_SAMPLE, "PNG: ");
    fl_decoder_destroy(&decoder);
    fl_buffer_free(&file);
}

static void alpha_is_dropped_or_blended(void **state)
{
    (void)state;
    assert_pixels(TEXT(GIF), &default_opts, TEXT("\xff\0\0\0\0\xff"));
    fl_decode_opts opts = default_opts;
    opts.background = (fl_ints){3, (const int[]){1, 2, 3}};
    assert_pixels(TEXT(GIF), &opts, TEXT("\xff\0\0\1\2\3"));
    opts.background = (fl_ints){1, (const int[]){9}};
    opts.channels = 1;
    assert_pixels(TEXT(GIF), &opts, TEXT("\x4c\x09"));
}

#define RED_AND_BLUE "\xff\0\0\0\0\xff"
#define CODES_FOR_TWO "\2\2\x44\x0a\0;"
#define TWO_BY_ONE "\x2c\0\0\0\0\2\0\1\0\0" CODES_FOR_TWO

static void a_gif_whose_codes_end_early_is_a_bad_sample(void **state)
{
    (void)state;
    assert_bad_sample(
        TEXT("GIF89a\3\0\1\0\x80\0\0" RED_AND_BLUE "\x2c\0\0\0\0\3\0\1\0\0" CODES_FOR_TWO),
        &default_opts, "the pixels end early");
}

/* An image of four by one, with a background of blue, around a frame of two by one. */
#define SMALL_FRAME_GIF "GIF89a\4\0\1\0\x80\1\0" RED_AND_BLUE "\x2c\1\0\0\0\2\0\1\0\0" CODES_FOR_TWO

static void a_gif_s_frame_may_differ_from_its_image(void **state)
{
    (void)state;
    assert_pixels(TEXT(SMALL_FRAME_GIF), &default_opts, TEXT("\xff\0\0" RED_AND_BLUE "\xff\0\0"));
    assert_pixels(TEXT("GIF89a\1\0\1\0\x80\0\0" RED_AND_BLUE TWO_BY_ONE), &default_opts,
                  TEXT(RED_AND_BLUE));
    assert_survives_damage(TEXT(SMALL_FRAME_GIF));
}

static int append_for_gif(GifFileType *gif, const GifByteType *bytes, int size)
{
    append(gif->UserData, bytes, size);
    return size;
}

static void a_part_of_an_interlaced_gif_has_the_pixels_of_the_whole(void **state)
{
    (void)state;
    fl_buffer file = {0};
    GifFileType *gif = EGifOpen(&file, append_for_gif, NULL);
    ColorMapObject *colors = GifMakeMapObject(256, (const GifColorType *)image_pixels(3));
    assert_true(EGifPutScreenDesc(gif, IMAGE_WIDTH + 9, IMAGE_HEIGHT + 7, 8, 0, colors));
    assert_true(EGifPutImageDesc(gif, 5, 3, IMAGE_WIDTH, IMAGE_HEIGHT, true, NULL));
    assert_true(EGifPutLine(gif, (GifPixelType *)image_pixels(1), IMAGE_WIDTH * IMAGE_HEIGHT));
    assert_true(EGifCloseFile(gif, NULL));
    GifFreeMapObject(colors);
    assert_crops_match_whole(fl_buffer_bytes(&file), &default_opts);
    assert_cuts_lose_nothing_silently(fl_buffer_bytes(&file));
    assert_survives_damage(fl_buffer_bytes(&file));
    fl_buffer_free(&file);
}

/* Two by one pixels. Each argument is a byte. */
#define BMP_HEAD(offset, header_size, bits, compression)                               \
    "BM\0\0\0\0\0\0\0\0" offset "\0\0\0" header_size "\0\0\0\2\0\0\0\1\0\0\0\1\0" bits \
    "\0" compression "\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0"
#define BLUE_LAST "\0\0\xff\0\xff\0\0\0"
#define MASKS_565 "\0\xf8\0\0\xe0\7\0\0\x1f\0\0\0"

static void every_kind_of_bmp_header_is_read(void **state)
{
    (void)state;
    const fl_bytes files[] = {
        TEXT("BM\0\0\0\0\0\0\0\0\x20\0\0\0\x0c\0\0\0\2\0\1\0\1\0\1\0"
             "\0\0\xff\xff\0\0\x40\0\0\0"),
        TEXT(BMP_HEAD("\x3a", "\x28", "\x18", "\0") "gap!\0\0\xff\xff\0\0\0\0"),
        TEXT(BMP_HEAD("\x42", "\x28", "\x10", "\3") MASKS_565 "\0\xf8\x1f\0"),
        TEXT(BMP_HEAD("\x46", "\x38", "\x10", "\3") MASKS_565 "\0\0\0\0\0\xf8\x1f\0"),
        TEXT(BMP_HEAD("\x3e", "\x28", "\x08", "\1") BLUE_LAST "\1\0\1\1\0\1"),
        TEXT(BMP_HEAD("\x3e", "\x28", "\x04", "\2") BLUE_LAST "\2\x01\0\1"),
        TEXT(BMP_HEAD("\x3e", "\x28", "\x08", "\1") BLUE_LAST "\0\2\1\0\0\3\1\0\0\0"),
    };
    for (size_t i = 0; i < FL_COUNT(files); i++) {
        assert_pixels(files[i], &default_opts, TEXT(RED_AND_BLUE));
        assert_cuts_lose_nothing_silently(files[i]);
        assert_survives_damage(files[i]);
    }
    assert_bad_sample(TEXT(BMP_HEAD("\x3a", "\x28", "\0", "\4") "\0\0\0\0\2\0\0\1"), &default_opts,
                      "compression 4 is not supported");
}

static void a_color_past_a_bmp_s_palette_is_black(void **state)
{
    (void)state;
    /* The first file's second color must not show in the second file. */
    assert_pixels(TEXT(BMP_HEAD("\x3e", "\x28", "\x08", "\0") "\0\0\xff\0\xff\0\0\0\0\1\0\0"),
                  &default_opts, TEXT(RED_AND_BLUE));
    assert_pixels(TEXT(BMP_HEAD("\x3a", "\x28", "\x08", "\0") "\0\0\xff\0\0\1\0\0"), &default_opts,
                  TEXT("\xff\0\0\0\0\0"));
    assert_bad_sample(TEXT(BMP_HEAD("\x20", "\x28", "\x08", "\0") "\0\1\0\0"), &default_opts,
                      "the header is damaged");
}

static void every_kind_of_pnm_scales_to_8_bits(void **state)
{
    (void)state;
    fl_decode_opts grey = default_opts;
    grey.channels = 1;
    assert_pixels(TEXT("P1 3 1 010"), &grey, TEXT("\xff\0\xff"));
    assert_pixels(TEXT("P4 3 2\n\x40\x80"), &grey, TEXT("\xff\0\xff\0\xff\xff"));
    assert_pixels(TEXT("P2 3 1 15\r\n0 # note\r\n 1 15"), &grey, TEXT("\0\x11\xff"));
    assert_pixels(TEXT("P5 2 1 65535\n\x12\x12\xff\xff"), &grey, TEXT("\x12\xff"));
    assert_pixels(TEXT("P5 1 1 255\n\n"), &default_opts, TEXT("\n\n\n"));
    assert_pixels(TEXT("P3 1 1 1023 0 341 1023"), &default_opts, TEXT("\0\x55\xff"));
    assert_bad_sample(TEXT("P2 2 1 255 1 x"), &grey, "damaged");
    assert_bad_sample(TEXT("P2 2 2 255 100 200"), &grey, "truncated");
}

static void what_cannot_be_read_is_named(void **state)
{
    (void)state;
    assert_bad_sample(TEXT(""), &default_opts, "empty");
    assert_bad_sample(TEXT("\0\0\0\030ftypheic"), &default_opts, "is HEIC");
    assert_bad_sample(TEXT("\0\0\0\030ftypmif1\0\0\0\0mif1heic"), &default_opts, "is HEIF");
    assert_bad_sample(TEXT("\0\0\0\030ftypmif1\0\0\0\0mif1avif"), &default_opts, "AVIF");
    assert_bad_sample(TEXT("II*\0\x10\0\0\0CR\2\0"), &default_opts, "is a camera's raw image");
    uint8_t dicom[132] = {[128] = 'D', 'I', 'C', 'M'};
    assert_bad_sample((fl_bytes){dicom, sizeof dicom}, &default_opts, "is DICOM");
    assert_bad_sample(TEXT("<!DOCTYPE html>"), &default_opts, "is HTML");
    assert_bad_sample(TEXT("Not found"), &default_opts, "starts with 4e 6f 74");
}

static void huge_headers_are_refused(void **state)
{
    (void)state;
    assert_bad_sample(TEXT("GIF89a\x60\xea\x60\xea\x80\0\0" RED_AND_BLUE TWO_BY_ONE), &default_opts,
                      "60000 high x 60000 wide");
    fl_buffer file = {0};
    append(&file, "P4 65536 1\n", 11);
    append(&file, image_pixels(4), 65536 / 8);
    assert_bad_sample(fl_buffer_bytes(&file), &default_opts, "a side must be 1 to 65535");
    fl_buffer_free(&file);
}

static void impossible_options_are_refused(void **state)
{
    (void)state;
    fl_error err;
    assert_ok(fl_decode_opts_check(&default_opts, &err));
    fl_decode_opts reversed = {.channels = 3, .range = {2, (const double[]){9, 1}}};
    assert_fails(fl_decode_opts_check(&reversed, &err), FL_ERR_VALUE, "[low, high]");
    fl_decode_opts opts = {.channels = 3, .background = {2, (const int[]){0, 0}}};
    assert_fails(fl_decode_opts_check(&opts, &err), FL_ERR_VALUE, "background");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(lossless_formats_give_their_pixels_whole_and_in_part),
        cmocka_unit_test(a_part_of_a_deep_pnm_has_the_pixels_of_the_whole),
        cmocka_unit_test(no_cut_or_damage_goes_wrong_silently),
        cmocka_unit_test(a_changed_byte_below_the_crop_fails_a_png),
        cmocka_unit_test(alpha_is_dropped_or_blended),
        cmocka_unit_test(a_gif_whose_codes_end_early_is_a_bad_sample),
        cmocka_unit_test(a_gif_s_frame_may_differ_from_its_image),
        cmocka_unit_test(a_part_of_an_interlaced_gif_has_the_pixels_of_the_whole),
        cmocka_unit_test(every_kind_of_bmp_header_is_read),
        cmocka_unit_test(a_color_past_a_bmp_s_palette_is_black),
        cmocka_unit_test(every_kind_of_pnm_scales_to_8_bits),
        cmocka_unit_test(what_cannot_be_read_is_named),
        cmocka_unit_test(huge_headers_are_refused),
        cmocka_unit_test(impossible_options_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
