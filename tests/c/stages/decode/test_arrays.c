/* TIFF and .npy, the formats of which a rectangle needs only some ranges. */
#include "tiffs.h"

#include <stdio.h>

enum { HEAD_BYTES = 4096 };

static const tiff_layout layouts[] = {
    {COMPRESSION_NONE},
    {COMPRESSION_NONE, .is_tiled = true, .is_planar = true},
    {COMPRESSION_PACKBITS, .is_planar = true},
    {COMPRESSION_LZW, PREDICTOR_HORIZONTAL, .is_tiled = true},
    {COMPRESSION_ADOBE_DEFLATE, PREDICTOR_HORIZONTAL},
    {COMPRESSION_ZSTD, .is_tiled = true},
    {COMPRESSION_JPEG, .is_tiled = true},
};

/* In Fortran order, the same bytes are an array of shape (C, W, H): the image on its side. */
static fl_buffer write_npy(bool is_fortran)
{
    char header[128] = "\x93NUMPY\1\0\x76";
    snprintf(header + 10, sizeof header - 10, "{'descr': '|u1', 'fortran_order': %s}",
             is_fortran ? "True, 'shape': (3, 83, 71)" : "False, 'shape': (71, 83, 3)");
    fl_buffer file = {0};
    append(&file, header, sizeof header);
    append(&file, image_pixels(FL_RGB), (size_t)IMAGE_HEIGHT * IMAGE_WIDTH * FL_RGB);
    return file;
}

static void for_each_file(void (*test)(fl_bytes file))
{
    for (size_t i = 0; i < FL_COUNT(layouts) + 2; i++) {
        fl_buffer file = i < 2 ? write_npy(i) : write_tiff(layouts[i - 2]);
        test(fl_buffer_bytes(&file));
        fl_buffer_free(&file);
    }
}

static void lossless_layouts_give_their_pixels(void **state)
{
    (void)state;
    fl_buffer array = write_npy(false);
    for (size_t i = 0; layouts[i].compression != COMPRESSION_JPEG; i++) {
        fl_buffer file = write_tiff(layouts[i]);
        assert_same_image(fl_buffer_bytes(&file), fl_buffer_bytes(&array));
        fl_buffer_free(&file);
    }
    fl_buffer_free(&array);
}

static void check_crops(fl_bytes file)
{
    assert_crops_match_whole(file, &default_opts);
}

static void a_part_has_the_pixels_of_the_whole(void **state)
{
    (void)state;
    for_each_file(check_crops);
}

static void no_cut_or_damage_goes_wrong_silently(void **state)
{
    (void)state;
    for_each_file(assert_cuts_lose_nothing_silently);
    for_each_file(assert_survives_damage);
}

/* libtiff itself passes the changes that make a stream longer. */
static void every_change_to_deflate_data_is_noticed(void **state)
{
    (void)state;
    fl_buffer file = write_tiff((tiff_layout){COMPRESSION_ADOBE_DEFLATE, .is_tiled = true});
    fl_buffer changed = {0}, pixels = {0};
    for (size_t at = 8; at < file.size - 1000; at += 29) {
        changed.size = 0;
        append(&changed, file.data, file.size);
        changed.data[at] ^= 0x10;
        fl_bytes bytes = fl_buffer_bytes(&changed);
        if (decode_whole(bytes, &default_opts, &pixels, &(fl_size){0}, &(fl_error){0}) == FL_OK)
            assert_same_image(bytes, fl_buffer_bytes(&file));
    }
    fl_buffer_free(&file);
    fl_buffer_free(&changed);
    fl_buffer_free(&pixels);
}

typedef struct {
    fl_sparse_file sparse;
    fl_bytes whole;
} stored_file;

static fl_status fetch(fl_sparse_file *file, const fl_byte_range *ranges, size_t count,
                       uint8_t *out, fl_error *err)
{
    (void)err;
    for (size_t i = 0; i < count; out += ranges[i++].size)
        memcpy(out, ((stored_file *)file)->whole.data + ranges[i].offset, ranges[i].size);
    return FL_OK;
}

static void check_window(fl_bytes file)
{
    const fl_rect rect = {42, 45, 9, 10};
    fl_error err;
    fl_size size;
    fl_patch part, expected;
    stored_file stored = {{fetch, (int64_t)file.size, .max_window_bytes = INT32_MAX}, file};
    fl_decoder *decoder = fl_decoder_new(), *of_whole = fl_decoder_new();
    assert_ok(fl_decoder_probe(of_whole, &default_opts, file, &size, &err));
    assert_ok(fl_decoder_read(of_whole, rect, &expected, &err));

    fl_decode_opts opts = default_opts;
    opts.max_pixels = (int64_t)rect.height * rect.width;
    fl_bytes head = {file.data, FL_MIN(file.size, HEAD_BYTES)};
    assert_ok(fl_decoder_probe_sparse(decoder, &opts, head, &stored.sparse, &size, &err));
    assert_ok(fl_decoder_want(decoder, rect, &err));
    assert_ok(fl_sparse_file_load(&stored.sparse, &err));
    assert_in_range(stored.sparse.window.bytes.size, 1, file.size / 4);

    /* The read finds all that it needs among what was listed. */
    int64_t fetched = stored.sparse.fetched_bytes;
    stored.sparse.is_frozen = true;
    assert_ok(fl_decoder_read(decoder, rect, &part, &err));
    assert_int_equal(stored.sparse.fetched_bytes, fetched);
    for (int y = rect.top; y < rect.top + rect.height; y++)
        assert_memory_equal(fl_patch_at(&part, y, rect.left), fl_patch_at(&expected, y, rect.left),
                            (size_t)rect.width * FL_RGB);
    assert_fails(fl_decoder_read(decoder, fl_rect_whole(size), &part, &err), FL_ERR_BAD_SAMPLE,
                 "max_pixels");
    fl_decoder_destroy(&decoder);
    fl_decoder_destroy(&of_whole);
    fl_sparse_file_free(&stored.sparse);
}

static void a_window_reads_only_the_ranges_that_it_lists(void **state)
{
    (void)state;
    for_each_file(check_window);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(lossless_layouts_give_their_pixels),
        cmocka_unit_test(a_part_has_the_pixels_of_the_whole),
        cmocka_unit_test(no_cut_or_damage_goes_wrong_silently),
        cmocka_unit_test(every_change_to_deflate_data_is_noticed),
        cmocka_unit_test(a_window_reads_only_the_ranges_that_it_lists),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
