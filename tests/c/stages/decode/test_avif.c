/* tests/python/stages/test_avif.py compares the pixels with Pillow's. */
#include "images.h"

#include <avif/avif.h>

/* Wider than one span of the conversion, and with odd sides. */
enum { WIDTH = 275, HEIGHT = 5 };

static fl_buffer make_avif(int depth, avifPixelFormat sampling)
{
    avifImage *image = avifImageCreate(WIDTH, HEIGHT, depth, sampling);
    avifRGBImage rgb;
    avifRGBImageSetDefaults(&rgb, image);
    rgb.depth = 8;
    rgb.pixels = (uint8_t *)image_pixels(4);
    rgb.rowBytes = WIDTH * 4;
    assert_int_equal(avifImageRGBToYUV(image, &rgb), AVIF_RESULT_OK);
    avifEncoder *encoder = avifEncoderCreate();
    encoder->speed = AVIF_SPEED_FASTEST;
    avifRWData bytes = AVIF_DATA_EMPTY;
    assert_int_equal(avifEncoderWrite(encoder, image, &bytes), AVIF_RESULT_OK);
    fl_buffer file = {0};
    append(&file, bytes.data, bytes.size);
    avifRWDataFree(&bytes);
    avifEncoderDestroy(encoder);
    avifImageDestroy(image);
    return file;
}

static void a_part_has_the_pixels_of_the_whole(void **state)
{
    (void)state;
    fl_decode_opts blending = default_opts;
    blending.background = (fl_ints){1, (const int[]){9}};
    for (int sampling = AVIF_PIXEL_FORMAT_YUV444; sampling < AVIF_PIXEL_FORMAT_COUNT; sampling++) {
        int deepest = sampling == AVIF_PIXEL_FORMAT_YUV420 ? 12 : 10; /* whose chroma is repeated */
        for (int depth = 8; depth <= deepest; depth += 2) {
            fl_buffer file = make_avif(depth, sampling);
            assert_crops_match_whole(fl_buffer_bytes(&file), depth > 8 ? &blending : &default_opts);
            fl_buffer_free(&file);
        }
    }
}

static void no_cut_or_damage_goes_wrong_silently(void **state)
{
    (void)state;
    fl_buffer file = make_avif(8, AVIF_PIXEL_FORMAT_YUV420);
    assert_cuts_lose_nothing_silently(fl_buffer_bytes(&file));
    assert_survives_damage(fl_buffer_bytes(&file));
    assert_bad_sample((fl_bytes){file.data, file.size - 1}, &default_opts, "truncated");
    fl_buffer_free(&file);
}

static void a_huge_header_is_refused(void **state)
{
    (void)state;
    fl_buffer file = make_avif(8, AVIF_PIXEL_FORMAT_YUV420);
    uint8_t *width = (uint8_t *)memmem(file.data, file.size, "ispe", 4) + 8;
    width[2] = width[6] = 0x20;
    assert_bad_sample(fl_buffer_bytes(&file), &default_opts, "over decode.max_pixels");
    width[2] = width[6] = 0xf0;
    assert_bad_sample(fl_buffer_bytes(&file), &default_opts, "too large");
    fl_buffer_free(&file);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_part_has_the_pixels_of_the_whole),
        cmocka_unit_test(no_cut_or_damage_goes_wrong_silently),
        cmocka_unit_test(a_huge_header_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
