/* Coded images, from a file's bytes through the kernels, against libjpeg-turbo's pixels. */
#include "jpegs.h"

#include <stdlib.h>

#include "device.h"
#include "kernels/cuda/launchers.h"

static const jpeg_kind covered[] = {
    {JCS_YCbCr}, {JCS_YCbCr, {2, 1}}, {JCS_YCbCr, {2, 2}}, {JCS_GRAYSCALE}, {JCS_GRAYSCALE, {2, 2}},
};

static const jpeg_kind with_restarts = {JCS_YCbCr, {2, 2}, .restart_interval = 5, .size = {40, 90}};

static fl_error err;
static fl_decoder *plain, *coder; /* libjpeg-turbo alone, and the maker of coded images */
static fl_decode_opts opts;
static fl_bytes file;
static fl_size size;
static fl_buffer seek_index, pixels, changed;

static int setup(void **state)
{
    (void)state;
    plain = fl_decoder_new();
    coder = fl_decoder_new();
    opts = default_opts;
    srand48(1);
    return 0;
}

static int teardown(void **state)
{
    (void)state;
    fl_decoder_destroy(&plain);
    fl_decoder_destroy(&coder);
    fl_buffer_free(&seek_index);
    fl_buffer_free(&pixels);
    fl_buffer_free(&changed);
    return 0;
}

static int below(size_t limit)
{
    return (int)(lrand48() % limit);
}

static fl_rect random_window(void)
{
    int top = below(size.height), left = below(size.width);
    return (fl_rect){top, left, 1 + below(size.height - top), 1 + below(size.width - left)};
}

static bool open_file(fl_bytes bytes)
{
    file = bytes;
    seek_index.size = 0;
    return fl_decoder_probe(plain, &opts, file, &size, &err) == FL_OK;
}

/* The first call for a file makes its index, and the later ones use it. NULL if it is not coded. */
static const fl_coded_image *code(fl_rect window)
{
    fl_seek seek = {.may_make = true, .kernels = fl_kernels_for(0)};
    if (seek_index.size > 0)
        seek.index = fl_buffer_bytes(&seek_index);
    const fl_coded_image *coded;
    assert_ok(fl_decoder_probe(coder, &opts, file, &size, &err));
    if (fl_decoder_read_coded(coder, window, &seek, &coded, &err) != FL_OK || !coded)
        return NULL;
    assert_int_equal(seek.made, seek_index.size == 0);
    if (seek.made)
        append(&seek_index, seek.index.data, seek.index.size);
    assert_ok(fl_coded_check(coded, coded->bytes, opts.channels, &err));
    return coded;
}

/* Fills `pixels`, and is false if the flag rose. Each array has an allocation of its own, of
 * exactly its size, so that going beyond any of them is seen. */
static bool decode_on_device(const fl_coded_image *coded)
{
    uint32_t overflowed = 0, *flag = upload(&overflowed, sizeof overflowed);
    fl_cuda_task task;
    fl_patch out = fl_cuda_task_jpeg(&task, coded, upload(coded, coded->bytes), opts.channels, flag,
                                     &(fl_scratch){.measuring = true});
    fl_cuda_jpeg *jpeg = &task.jpeg;
    jpeg->tables = on_device(coded->table_count * FL_CUDA_HUFFMAN_ENTRIES * sizeof *jpeg->tables);
    jpeg->coefficients = on_device(fl_coded_blocks(coded) * sizeof(fl_block));
    for (fl_patch *plane = jpeg->planes; plane < jpeg->planes + coded->component_count; plane++)
        plane->data = on_device(plane->rect.height * plane->stride);
    assert_ok(fl_buffer_resize(&pixels, out.rect.height * out.stride, &err));
    task.dst.data = on_device(pixels.size);
    fl_cuda_batch batch = {FL_CUDA_JPEG, upload(&task, sizeof task), 1, opts.channels,
                           fl_cuda_tiles(coded->window)};
    assert_ok(fl_cuda_run(&batch, test_stream, &err));
    download(pixels.data, task.dst.data, pixels.size);
    download(&overflowed, flag, sizeof overflowed);
    free_device_memory();
    return !overflowed;
}

/* Unless the flag rises, which gives false, the pixels must be those of a whole decode. */
static bool matches_libjpeg(fl_rect window)
{
    const fl_coded_image *coded = code(window);
    assert_non_null(coded);
    if (!decode_on_device(coded))
        return false;
    fl_patch whole;
    assert_ok(fl_decoder_read(plain, fl_rect_whole(size), &whole, &err));
    size_t stride = (size_t)window.width * opts.channels;
    for (int y = 0; y < window.height; y++)
        if (memcmp(pixels.data + y * stride, fl_patch_at(&whole, window.top + y, window.left),
                   stride) != 0)
            fail_msg("row %d of %s at top %d, left %d", y,
                     fl_size_describe(fl_rect_size(window)).text, window.top, window.left);
    return true;
}

static void assert_windows_match(fl_bytes bytes, int count)
{
    assert_true(open_file(bytes));
    for (int i = 0; i < count; i++)
        assert_true(matches_libjpeg(random_window()));
    assert_true(matches_libjpeg(fl_rect_whole(size)));
}

/* A single pixel has all four of its sides at that place. */
static void test_windows_at_every_row_and_column(void **state)
{
    (void)state;
    for (const jpeg_kind *kind = covered; kind < covered + FL_COUNT(covered); kind++) {
        assert_windows_match(make_jpeg(*kind), 3);
        for (int x = 0; x < IMAGE_WIDTH; x++)
            assert_true(matches_libjpeg((fl_rect){x % IMAGE_HEIGHT, x, 1, 1}));
    }
}

static void test_every_restart_interval_and_quality(void **state)
{
    (void)state;
    static const int intervals[] = {0, 1, 2, 3, 4, 8, 11, 1000}, qualities[] = {10, 30, 90, 100};
    for (size_t i = 0; i < FL_COUNT(covered); i++) {
        for (size_t j = 0; j < FL_COUNT(intervals); j++) {
            jpeg_kind kind = covered[i];
            kind.size = (fl_size){40, 170};
            kind.restart_interval = intervals[j];
            kind.quality = qualities[(i + j) % FL_COUNT(qualities)];
            kind.own_tables = below(2);
            assert_windows_match(make_jpeg(kind), 3);
        }
    }
}

static void test_odd_and_tiny_sizes(void **state)
{
    (void)state;
    static const int sides[] = {1, 2, 3, 4, 5, 6, 8, 9, 15, 16, 17, 18, 33, 64, 65};
    for (size_t i = 0; i < FL_COUNT(covered); i++) {
        for (size_t j = 0; j < FL_COUNT(sides); j++) {
            jpeg_kind kind = covered[i];
            kind.size = (fl_size){sides[(j + 3 * i) % FL_COUNT(sides)], sides[j]};
            assert_true(open_file(make_jpeg(kind)));
            if (kind.space == JCS_YCbCr && sides[j] < 5)
                assert_null(code(fl_rect_whole(size)));
            else
                assert_windows_match(file, 1);
        }
    }
}

static void test_grey_files_give_one_channel_too(void **state)
{
    (void)state;
    opts.channels = 1;
    assert_windows_match(make_jpeg((jpeg_kind){JCS_GRAYSCALE, .restart_interval = 3}), 5);
    assert_true(open_file(make_jpeg((jpeg_kind){JCS_YCbCr})));
    assert_null(code(fl_rect_whole(size)));
}

/* A webcam's frame leaves them out, and libjpeg-turbo supplies the standard ones. */
static void test_a_file_without_huffman_tables(void **state)
{
    (void)state;
    fl_bytes whole = make_jpeg((jpeg_kind){JCS_YCbCr, {2, 1}});
    assert_windows_match(
        splice(whole, find_marker(whole, HUFFMAN_TABLE, 0), find_marker(whole, SCAN, 0), ""), 2);
}

static void test_other_files_are_left_to_the_cpu(void **state)
{
    (void)state;
    static const jpeg_kind others[] = {
        {JCS_YCbCr, {1, 2}},
        {JCS_YCbCr, {4, 1}},
        {JCS_YCbCr, {2, 1}, {2, 1}},
        {JCS_YCbCr, {1, 1}, {2, 2}},
        {JCS_RGB},
        {JCS_CMYK},
        {JCS_YCbCr, .progressive = true},
        {JCS_YCbCr, .arithmetic = true},
        {JCS_YCbCr, .scan_per_component = true},
        {JCS_YCbCr, .orientation = 2},
    };
    opts.exif = opts.downscale = true;
    for (const jpeg_kind *kind = others; kind < others + FL_COUNT(others); kind++) {
        assert_true(open_file(make_jpeg(*kind)));
        assert_null(code(fl_rect_whole(size)));
        assert_ok(fl_decoder_read(coder, fl_rect_whole(size), &(fl_patch){0}, &err));
    }
    assert_true(open_file(make_jpeg(with_restarts)));
    assert_non_null(code(fl_rect_whole(size)));
    assert_int_equal(fl_decoder_shrink(coder, 2), 2);
    fl_seek seek = {fl_buffer_bytes(&seek_index), .kernels = fl_kernels_for(0)};
    const fl_coded_image *coded;
    assert_ok(fl_decoder_read_coded(coder, (fl_rect){0, 0, 9, 9}, &seek, &coded, &err));
    assert_null(coded);
}

static uint8_t *copy_to_change(const void *bytes, size_t count)
{
    changed.size = 0;
    append(&changed, bytes, count);
    return changed.data;
}

/* Larger steps than the encoder used take the samples beyond what the arithmetic holds. */
static void test_the_flag_rises_before_a_pixel_differs(void **state)
{
    (void)state;
    for (int step = 1; step <= UINT8_MAX; step += 1 + step / 3) {
        fl_bytes sound = make_jpeg((jpeg_kind){JCS_YCbCr, {1 + step % 2, 1}, .quality = 100});
        uint8_t *bytes = copy_to_change(sound.data, sound.size);
        memset(bytes + find_marker(sound, QUANTISATION_TABLE, 0) + 5, step, DCTSIZE2);
        assert_true(open_file(fl_buffer_bytes(&changed)));
        bool matches = matches_libjpeg(fl_rect_whole(size));
        if (step <= 2 || step >= 8)
            assert_int_equal(matches, step <= 2);
    }
}

static void test_a_damaged_file_is_coded_only_if_its_pixels_are_sure(void **state)
{
    (void)state;
    enum { ROUNDS = 400 };
    int matched = 0;
    for (int round = 0; round < ROUNDS; round++) {
        jpeg_kind kind = covered[round % FL_COUNT(covered)];
        kind.size = (fl_size){20, 70};
        kind.restart_interval = round % 3;
        fl_bytes sound = make_jpeg(kind);
        copy_to_change(sound.data, sound.size)[below(sound.size)] ^= 1 + below(UINT8_MAX);
        if (open_file(fl_buffer_bytes(&changed)) && code(random_window()))
            matched += matches_libjpeg(fl_rect_whole(size));
    }
    assert_in_range(matched, ROUNDS / 10, ROUNDS - ROUNDS / 10);
}

static void test_only_the_bits_under_the_window_are_taken(void **state)
{
    (void)state;
    assert_true(open_file(make_jpeg((jpeg_kind){JCS_YCbCr, .size = {256, 512}})));
    const fl_coded_image *coded = code((fl_rect){64, 200, 64, 100});
    assert_int_equal(coded->run_count, 8 * 2);
    assert_int_equal(coded->table_count, 4);
    assert_in_range(coded->bytes - fl_coded_bits_offset(coded), file.size / 18, file.size / 15);
}

static fl_coded_image *copy_of_a_coded_image(void)
{
    const fl_coded_image *coded = code((fl_rect){17, 70, 20, 15});
    return (fl_coded_image *)copy_to_change(coded, coded->bytes);
}

static void assert_refused(const fl_coded_image *coded, const char *words)
{
    assert_int_equal(fl_coded_check(coded, changed.size, opts.channels, &err), FL_ERR_VALUE);
    if (!strstr(err.message, words))
        fail_msg("%s", err.message);
}

#define ASSERT_REFUSED(change, words)                    \
    do {                                                 \
        fl_coded_image *coded = copy_of_a_coded_image(); \
        change;                                          \
        assert_refused(coded, words);                    \
    } while (0)

#define RUNS ((fl_coded_run *)fl_coded_runs(coded))

static void test_the_checker_names_each_fault(void **state)
{
    (void)state;
    assert_true(open_file(make_jpeg(with_restarts)));
    ASSERT_REFUSED(coded->bytes += 4, "does not match");
    ASSERT_REFUSED(changed.size = 8, "does not match");
    ASSERT_REFUSED(changed.size--, "aligned");
    ASSERT_REFUSED(coded->run_count = UINT32_MAX, "does not match");
    ASSERT_REFUSED(coded->component_count = 2, "components");
    ASSERT_REFUSED(coded->luma.width = 1, "MCUs of");
    ASSERT_REFUSED(coded->size.height = INT32_MAX, "cannot be");
    ASSERT_REFUSED(coded->window.width = INT32_MAX, "window outside");
    ASSERT_REFUSED(coded->window.top--, "wrong MCUs"); /* for the chroma above it */
    ASSERT_REFUSED(coded->mcus.height = INT32_MAX, "wrong MCUs");
    ASSERT_REFUSED(coded->ac_table[2] = coded->table_count, "lacks a Huffman table");
    ASSERT_REFUSED(((fl_huffman_spec *)(coded + 1))->counts[15] = 255, "codes");
    ASSERT_REFUSED(RUNS[1].first_block--, "blocks in run 1");
    ASSERT_REFUSED(RUNS[0].blocks++, "blocks in run 0");
    ASSERT_REFUSED(RUNS[0].bit = UINT32_MAX, "no bits");
    ASSERT_REFUSED(coded->run_count--, "has runs for");
    ASSERT_REFUSED(opts.channels = 1, "cannot give 1 channels");
}

/* The stand-in or a sanitizer ends the program at the first access that is out of bounds. */
static void test_whatever_the_checker_accepts_stays_in_bounds(void **state)
{
    (void)state;
    enum { ROUNDS = 1200, ROUNDS_PER_FILE = 40 };
    int accepted = 0;
    for (int round = 0; round < ROUNDS; round++) {
        if (round % ROUNDS_PER_FILE == 0) {
            jpeg_kind kind = covered[below(FL_COUNT(covered))];
            kind.size = (fl_size){1 + below(40), 5 + below(90)};
            kind.restart_interval = below(4);
            assert_true(open_file(make_jpeg(kind)));
        }
        const fl_coded_image *sound = code(random_window());
        uint8_t *bytes = copy_to_change(sound, sound->bytes);
        size_t runs = fl_coded_runs_offset(sound), bits = fl_coded_bits_offset(sound);
        for (size_t i = bits; round % 2 && i < sound->bytes; i++)
            bytes[i] = round % 8 == 1 ? UINT8_MAX : lrand48();
        for (int table = 0; round % 4 == 3 && table < sound->table_count; table++)
            for (size_t i = 0; i < sizeof(fl_huffman_spec); i++)
                bytes[sizeof *sound + table * sizeof(fl_huffman_spec) + i] =
                    below(i < FL_MAX_CODE_BITS ? 1 + i : 256);
        size_t place =
            round % 3 ? below(offsetof(fl_coded_image, steps)) : (int)runs + below(bits - runs);
        bytes[place] += below(2) ? below(5) - 2 : below(256);
        if (fl_coded_check(bytes, changed.size, opts.channels, &err) == FL_OK) {
            decode_on_device((const fl_coded_image *)bytes);
            accepted++;
        }
    }
    assert_in_range(accepted, ROUNDS / 10, ROUNDS - ROUNDS / 10);
}

static void test_wrong_seek_points_do_no_harm(void **state)
{
    (void)state;
    fl_jpeg jpeg = {{40, 200}, .component_count = 1, .components[0].sampling = {1, 1}};
    fl_jpeg_find_layout(&jpeg);
    size = jpeg.size;
    fl_seek_point points[5 * 4];
    assert_int_equal(fl_jpeg_point_count(&jpeg), FL_COUNT(points));
    int made = 0;
    for (int round = 0; round < 2000; round++) {
        uint8_t data[300];
        for (size_t i = 0; i < sizeof data; i++)
            data[i] = below(20) ? below(3) * below(128) : UINT8_MAX;
        for (size_t i = 0; i < FL_COUNT(points); i++)
            points[i] = (fl_seek_point){below(20) ? 100 * i : (uint32_t)mrand48() >> below(32)};
        jpeg.restart_interval = 1 + below(200);
        fl_rect window = random_window();
        fl_coded_image *coded = malloc(fl_coded_max_bytes(&jpeg, window, sizeof data));
        if (fl_coded_make(&jpeg, points, data, sizeof data, window, coded)) {
            assert_ok(fl_coded_check(coded, coded->bytes, 1, &err));
            made++;
        }
        free(coded);
    }
    assert_in_range(made, 200, 1900);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, setup, teardown)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(test_windows_at_every_row_and_column),
        TEST(test_every_restart_interval_and_quality),
        TEST(test_odd_and_tiny_sizes),
        TEST(test_grey_files_give_one_channel_too),
        TEST(test_a_file_without_huffman_tables),
        TEST(test_other_files_are_left_to_the_cpu),
        TEST(test_the_flag_rises_before_a_pixel_differs),
        TEST(test_a_damaged_file_is_coded_only_if_its_pixels_are_sure),
        TEST(test_only_the_bits_under_the_window_are_taken),
        TEST(test_the_checker_names_each_fault),
        TEST(test_whatever_the_checker_accepts_stays_in_bounds),
        TEST(test_wrong_seek_points_do_no_harm),
    };
    return run_suite(tests, FL_COUNT(tests));
}
