#include "images.h"

#include <stdlib.h>

const fl_decode_opts default_opts = {
    .channels = 3, .exif = true, .max_pixels = 1 << 20, .max_scans = 256};

static uint32_t scramble(uint32_t x)
{
    x = (x ^ x >> 16) * 0x45d9f3b;
    x = (x ^ x >> 16) * 0x45d9f3b;
    return x ^ x >> 16;
}

const uint8_t *image_pixels(int channels)
{
    static uint8_t pixels[IMAGE_HEIGHT * IMAGE_WIDTH * 4];
    for (int i = 0; i < IMAGE_HEIGHT * IMAGE_WIDTH * channels; i++)
        pixels[i] = scramble(1 + i / channels * 4 + i % channels);
    return pixels;
}

void append(fl_buffer *file, const void *bytes, size_t size)
{
    fl_error err;
    assert_ok(fl_buffer_append(file, bytes, size, &err));
}

void append_bmp(fl_buffer *file, fl_size size)
{
    const uint32_t header[13] = {0, 0, 54, 40, size.width, -size.height, 24 << 16 | 1};
    append(file, "BM", 2);
    append(file, header, sizeof header);
    const uint8_t *rgb = image_pixels(3);
    for (int y = 0; y < size.height; y++) {
        for (int x = 0; x < size.width; x++, rgb += 3)
            append(file, (uint8_t[]){rgb[2], rgb[1], rgb[0]}, 3);
        append(file, "\0\0\0", size.width % 4);
    }
}

fl_status decode_whole(fl_bytes file, const fl_decode_opts *opts, fl_buffer *pixels, fl_size *size,
                       fl_error *err)
{
    /* A copy of the exact size, so that a sanitizer sees any read past the end. */
    uint8_t *copy = malloc(FL_MAX(file.size, 1));
    memcpy(copy, file.data, file.size);
    fl_decoder *decoder = fl_decoder_new();
    fl_patch patch;
    fl_status status = fl_decoder_probe(decoder, opts, (fl_bytes){copy, file.size}, size, err);
    if (status == FL_OK)
        status = fl_decoder_read(decoder, fl_rect_whole(*size), &patch, err);
    pixels->size = 0;
    for (int y = 0; status == FL_OK && y < size->height; y++)
        append(pixels, fl_patch_at(&patch, y, 0),
               (size_t)size->width * fl_patch_pixel_bytes(&patch));
    fl_decoder_destroy(&decoder);
    free(copy);
    return status;
}

void assert_same_image(fl_bytes a, fl_bytes b)
{
    fl_error err;
    fl_buffer in_a = {0}, in_b = {0};
    fl_size size;
    assert_ok(decode_whole(a, &default_opts, &in_a, &size, &err));
    assert_ok(decode_whole(b, &default_opts, &in_b, &size, &err));
    assert_int_equal(in_a.size, in_b.size);
    assert_memory_equal(in_a.data, in_b.data, in_a.size);
    fl_buffer_free(&in_a);
    fl_buffer_free(&in_b);
}

void assert_bad_sample(fl_bytes file, const fl_decode_opts *opts, const char *words)
{
    fl_error err;
    fl_buffer pixels = {0};
    assert_fails(decode_whole(file, opts, &pixels, &(fl_size){0}, &err), FL_ERR_BAD_SAMPLE, words);
    fl_buffer_free(&pixels);
}

static void assert_crop_matches(fl_decoder *decoder, const fl_patch *whole, fl_rect rect)
{
    fl_error err;
    fl_patch crop;
    assert_ok(fl_decoder_read(decoder, rect, &crop, &err));
    assert_memory_equal(&crop.rect, &rect, sizeof rect);
    assert_true(crop.channels == whole->channels && crop.dtype == whole->dtype);
    for (int y = rect.top; y < rect.top + rect.height; y++)
        if (memcmp(fl_patch_at(&crop, y, rect.left), fl_patch_at(whole, y, rect.left),
                   (size_t)rect.width * fl_patch_pixel_bytes(&crop)) != 0)
            fail_msg("row %d of %s at top %d, left %d", y,
                     fl_size_describe((fl_size){rect.height, rect.width}).text, rect.top,
                     rect.left);
}

static bool is_near_block_side(int x, int width)
{
    return (x + 2) % 16 <= 4 || x % 16 == 8 || x >= width - 3;
}

/* Tries one crop in `step`. */
static void compare_crops(fl_bytes file, const fl_decode_opts *opts, int step)
{
    fl_error err;
    fl_buffer pixels = {0};
    fl_size size;
    assert_ok(decode_whole(file, opts, &pixels, &size, &err));
    fl_decoder *decoder = fl_decoder_new();
    assert_ok(fl_decoder_probe(decoder, opts, file, &size, &err));
    fl_patch whole = {pixels.data, (ptrdiff_t)pixels.size / size.height,
                      opts->mask ? 1 : opts->channels, fl_rect_whole(size),
                      fl_decoder_dtype(decoder)};
    int tried = 0;
    for (int left = 0; left < size.width; left++) {
        for (int right = left + 1; right <= size.width; right++) {
            if (!is_near_block_side(left, size.width) || !is_near_block_side(right, size.width))
                continue;
            int top = tried++ % size.height, height = 1 + scramble(tried) % (size.height - top);
            if (tried % step == 0)
                assert_crop_matches(decoder, &whole, (fl_rect){top, left, height, right - left});
        }
    }
    fl_decoder_destroy(&decoder);
    fl_buffer_free(&pixels);
}

void assert_crops_match_whole(fl_bytes file, const fl_decode_opts *opts)
{
    enum { DEEP_STEP = 41 };
    compare_crops(file, opts, 1);
    if (opts->mask)
        return;
    fl_decode_opts deep = fl_decode_opts_as_stored(opts);
    compare_crops(file, &deep, DEEP_STEP);
    deep.dtype = FL_UINT16;
    deep.range = (fl_reals){2, (const double[]){3, 40000}};
    deep.bands = (fl_ints){2, (const int[]){0, 0}};
    deep.channels = deep.bands.count;
    compare_crops(file, &deep, DEEP_STEP);
}

void assert_cuts_lose_nothing_silently(fl_bytes file)
{
    fl_buffer pixels = {0};
    /* Every byte of the header and of the end, and a sample of those between. */
    for (size_t size = 0; size < file.size; size += size < 700 || size + 100 > file.size ? 1 : 61) {
        fl_bytes cut = {file.data, size};
        fl_status status = decode_whole(cut, &default_opts, &pixels, &(fl_size){0}, &(fl_error){0});
        if (status == FL_OK)
            assert_same_image(cut, file);
        else
            assert_int_equal(status, FL_ERR_BAD_SAMPLE);
    }
    fl_buffer_free(&pixels);
}

void assert_survives_damage(fl_bytes file)
{
    fl_buffer damaged = {0}, pixels = {0};
    for (uint32_t round = 0; round < 400; round++) {
        damaged.size = 0;
        append(&damaged, file.data, file.size);
        size_t reach = FL_MIN(file.size, round % 2 ? 64 : round % 4 ? 700 : SIZE_MAX);
        for (uint32_t i = 0; i < 2; i++)
            damaged.data[scramble(4 * round + i) % reach] = scramble(4 * round + 2 + i);
        fl_error err;
        if (decode_whole(fl_buffer_bytes(&damaged), &default_opts, &pixels, &(fl_size){0}, &err))
            assert_int_equal(err.status, FL_ERR_BAD_SAMPLE);
    }
    fl_buffer_free(&damaged);
    fl_buffer_free(&pixels);
}
