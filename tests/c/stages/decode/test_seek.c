#include "jpegs.h"

#include <stdlib.h>

#include "kernels/dispatch.h"
#include "kernels/jpeg/progressive.h"
#include "stages/decode/jpeg/seek_index.h"

static const jpeg_kind samplings[] = {
    {JCS_YCbCr},
    {JCS_YCbCr, {2, 2}},
    {JCS_YCbCr, {2, 1}},
    {JCS_YCbCr, {1, 2}},
    {JCS_YCbCr, {4, 1}},
    {JCS_YCbCr, {1, 4}},
    {JCS_YCbCr, {4, 2}},
    {JCS_YCbCr, {3, 1}},
    {JCS_YCbCr, {2, 3}},
    {JCS_YCbCr, {2, 1}, {2, 1}},
    {JCS_YCbCr, {2, 2}, {1, 2}},
    {JCS_YCbCr, {2, 2}, {2, 1}},
    {JCS_YCbCr, {4, 1}, {2, 1}},
    {JCS_YCbCr, {1, 1}, {2, 2}},
    {JCS_GRAYSCALE},
    {JCS_GRAYSCALE, {2, 2}},
    {JCS_RGB},
    {JCS_CMYK},
    {JCS_YCCK, {2, 2}},
};

enum { COMMON_SAMPLINGS = 3 }; /* the first of those */

static const jpeg_kind with_restarts = {JCS_YCbCr, {2, 2}, .restart_interval = 5};

/* The AVX-512 decoder looks up a window that may have run out of bits, with zeros in their place.
 * It takes the symbol if that is no longer than the bits that were left. */
static const fl_symbol *find_as_a_lane_does(const fl_huffman *table, uint64_t window, int bits_left)
{
    const fl_symbol *symbol = fl_huffman_find(table, window & ~(UINT64_MAX >> bits_left));
    return symbol->length <= bits_left ? symbol : fl_huffman_find(table, window);
}

/* The simplest decoder of runs, so that a processor without AVX-512 tests the strips too. */
static void decode_runs(const fl_scan *scan, const fl_runs *runs)
{
    for (int i = 0; i < runs->count; i++) {
        const fl_mcu_block *kind = scan->mcu;
        size_t bit = runs->bits[i];
        for (uint32_t at = runs->starts[i]; at < runs->ends[i]; at += FL_BLOCK_SIZE) {
            bit = FL_MIN(bit, scan->bits);
            for (int k = -1; k < FL_LAST_COEFFICIENT;) {
                uint64_t window = fl_window_at(scan->stream, bit);
                const fl_symbol *symbol = find_as_a_lane_does(k < 0 ? kind->dc : kind->ac, window,
                                                              bit % FL_MAX_SYMBOL_BITS);
                bit += symbol->length;
                if ((k += symbol->advance) <= FL_LAST_COEFFICIENT)
                    runs->coefficients[at + k] = fl_symbol_value(symbol, window);
            }
            kind = scan->mcu + kind->next;
        }
    }
}

static void take_block(int16_t *to, const int16_t *from)
{
    for (int i = 0; i < FL_BLOCK_SIZE; i++)
        to[i] = from[fl_stream_order[i]];
}

static void decode_row_in_runs(fl_blocks *blocks)
{
    fl_decode_row_in_runs(blocks, decode_runs, take_block);
}

enum { VARIANTS = 4 };

/* This processor's best kernels, plain C with libjpeg's reconstruction, plain C with its own and
 * by way of strips, and the processor's best without AVX-512. */
static const fl_kernels *variant(int n)
{
    static fl_kernels all_plain;
    all_plain = *fl_kernels_for(0);
    all_plain.jpeg_reconstruct_is_fast = true;
    all_plain.jpeg_decode_row = decode_row_in_runs;
    all_plain.jpeg_decodes_strips = true;
    const fl_kernels *variants[VARIANTS] = {fl_kernels_for(fl_cpu_features()), fl_kernels_for(0),
                                            &all_plain,
                                            fl_kernels_for(fl_cpu_features() & ~FL_CPU_AVX512)};
    return variants[n % VARIANTS];
}

/* One decoder reads the ordinary way and the other by the index. */
typedef struct {
    fl_decoder *plain, *seeking;
    fl_buffer index;
    fl_size size;
    int shrink; /* to ask for at each probe */
} pair;

static int make_pair(void **state)
{
    pair *p = *state = calloc(1, sizeof *p);
    *p = (pair){fl_decoder_new(), fl_decoder_new()};
    srand48(1);
    return 0;
}

static int free_pair(void **state)
{
    pair *p = *state;
    fl_decoder_destroy(&p->plain);
    fl_decoder_destroy(&p->seeking);
    fl_buffer_free(&p->index);
    free(p);
    return 0;
}

static bool probe(pair *p, fl_bytes file)
{
    static fl_decode_opts opts;
    opts = default_opts;
    opts.downscale = true;
    fl_error err;
    if (fl_decoder_probe(p->plain, &opts, file, &p->size, &err) != FL_OK)
        return false;
    assert_ok(fl_decoder_probe(p->seeking, &opts, file, &p->size, &err));
    fl_decoder_shrink(p->seeking, p->shrink);
    p->size = fl_size_shrunk(p->size, fl_decoder_shrink(p->plain, p->shrink));
    return true;
}

static int below(size_t limit)
{
    return (int)(lrand48() % limit);
}

static fl_rect random_rect(fl_size size)
{
    int top = below(size.height), left = below(size.width);
    return (fl_rect){top, left, 1 + below(size.height - top), 1 + below(size.width - left)};
}

static void assert_same_pixels(const fl_patch *a, const fl_patch *b, fl_rect rect)
{
    for (int y = rect.top; y < rect.top + rect.height; y++)
        if (memcmp(fl_patch_at(a, y, rect.left), fl_patch_at(b, y, rect.left),
                   (size_t)rect.width * a->channels) != 0)
            fail_msg("row %d of %s at top %d, left %d", y,
                     fl_size_describe((fl_size){rect.height, rect.width}).text, rect.top,
                     rect.left);
}

/* Both decoders must give the same pixels or the same failure. Keeps a new index. */
static fl_seek assert_agreement(pair *p, fl_rect rect, fl_seek seek)
{
    fl_error expected_err, err;
    fl_patch expected, pixels;
    if (!seek.kernels)
        seek.kernels = variant(0);
    fl_status status = fl_decoder_read(p->plain, rect, &expected, &expected_err);
    assert_int_equal(fl_decoder_read_indexed(p->seeking, rect, &seek, &pixels, &err), status);
    if (status == FL_OK)
        assert_same_pixels(&expected, &pixels, rect);
    else
        assert_string_equal(err.message, expected_err.message);
    if (seek.made) {
        p->index.size = 0;
        append(&p->index, seek.index.data, seek.index.size);
    }
    return seek;
}

static bool gets_an_index(pair *p, fl_bytes file)
{
    return probe(p, file) &&
           assert_agreement(p, random_rect(p->size), (fl_seek){.may_make = true}).made;
}

static void assert_indexed_crop(pair *p, const fl_patch *whole, fl_rect rect)
{
    fl_error err;
    fl_patch pixels;
    for (int n = 0; n < VARIANTS; n++) {
        fl_seek seek = {fl_buffer_bytes(&p->index), .kernels = variant(n)};
        assert_ok(fl_decoder_read_indexed(p->seeking, rect, &seek, &pixels, &err));
        assert_true(seek.used && !seek.made);
        assert_memory_equal(&pixels.rect, &rect, sizeof rect);
        assert_same_pixels(whole, &pixels, rect);
    }
}

static fl_patch index_and_decode_whole(pair *p, jpeg_kind kind)
{
    fl_error err;
    fl_patch whole;
    assert_true(gets_an_index(p, make_jpeg(kind)));
    assert_ok(fl_decoder_read(p->plain, fl_rect_whole(p->size), &whole, &err));
    return whole;
}

static void assert_random_crops_match(pair *p, jpeg_kind kind, int count)
{
    fl_patch whole = index_and_decode_whole(p, kind);
    assert_indexed_crop(p, &whole, whole.rect);
    for (int i = 0; i < count; i++)
        assert_indexed_crop(p, &whole, random_rect(p->size));
}

/* A single row or column has both of its sides at that place. */
static void every_row_and_column_of_every_sampling_matches_the_whole(void **state)
{
    for (size_t i = 0; i < FL_COUNT(samplings); i++) {
        fl_patch whole = index_and_decode_whole(*state, samplings[i]);
        for (int x = 0; x < IMAGE_WIDTH; x++)
            assert_indexed_crop(*state, &whole, (fl_rect){0, x, IMAGE_HEIGHT, 1});
        for (int y = 0; y < IMAGE_HEIGHT; y++)
            assert_indexed_crop(*state, &whole, (fl_rect){y, 0, 1, IMAGE_WIDTH});
    }
}

static void crops_match_at_every_restart_interval_and_quality(void **state)
{
    static const int intervals[] = {0, 1, 2, 3, 4, 8, 11, 1000}, qualities[] = {1, 30, 90, 100};
    for (size_t i = 0; i < FL_COUNT(samplings); i++) {
        for (size_t j = 0; j < FL_COUNT(intervals); j++) {
            jpeg_kind kind = samplings[i];
            kind.size = (fl_size){40, 170};
            kind.restart_interval = intervals[j];
            kind.quality = qualities[(i + j) % FL_COUNT(qualities)];
            kind.own_tables = below(2);
            kind.orientation = below(9);
            assert_random_crops_match(*state, kind, 5);
        }
    }
}

static void codes_that_a_file_has_and_may_not_use_change_nothing(void **state)
{
    assert_random_crops_match(*state, (jpeg_kind){JCS_YCbCr, {2, 2}, .codes_every_byte = true}, 5);
}

static void crops_match_at_every_size(void **state)
{
    static const int sides[] = {1, 2, 3, 4, 5, 8, 9, 16, 17, 18, 19, 20, 21, 64, 65, 68};
    for (size_t i = 0; i < FL_COUNT(samplings); i++) {
        for (size_t j = 0; j < FL_COUNT(sides); j++) {
            jpeg_kind kind = samplings[i];
            kind.size = (fl_size){sides[below(FL_COUNT(sides))], sides[j]};
            fl_patch whole = index_and_decode_whole(*state, kind);
            for (int x = FL_MAX(sides[j] - 6, 0); x < sides[j]; x++)
                assert_indexed_crop(*state, &whole, (fl_rect){0, x, kind.size.height, 1});
        }
    }
    /* These take several strips. */
    assert_random_crops_match(*state, (jpeg_kind){JCS_YCbCr, {2, 2}, .size = {700, 600}}, 5);
    assert_random_crops_match(*state, (jpeg_kind){JCS_YCbCr, {1, 4}, .size = {100, 4000}}, 5);
}

static void shrunk_crops_match_with_and_without_an_index(void **state)
{
    pair *p = *state;
    for (size_t i = 0; i < FL_COUNT(samplings); i++) {
        for (p->shrink = 2; p->shrink <= 8; p->shrink *= 2) {
            jpeg_kind kind = samplings[i];
            kind.size = (fl_size){90 + below(32), 130 + below(32)};
            assert_random_crops_match(p, kind, 30);
            bool can_shrink = kind.luma[0] <= 2 && kind.luma[1] <= 2;
            assert_true(
                fl_size_equal(p->size, fl_size_shrunk(kind.size, can_shrink ? p->shrink : 1)));
            fl_seek known = {fl_buffer_bytes(&p->index)};
            for (int x = 0; x < p->size.width; x++) {
                int y = x % p->size.height;
                assert_agreement(p, (fl_rect){y, x, p->size.height - y, 1}, known);
            }
        }
    }
}

static fl_jpeg_reconstruct_fn *watched_reconstruct;
static int reconstructed;

static bool count_reconstruct(fl_blocks *blocks, const fl_patch *pixels, void *scratch)
{
    bool done = watched_reconstruct(blocks, pixels, scratch);
    reconstructed += done;
    return done;
}

/* Falling back on libjpeg gives the same pixels, so comparing them alone would not show it. */
static void the_common_samplings_are_reconstructed_without_libjpeg(void **state)
{
    pair *p = *state;
    for (size_t i = 0; i < FL_COUNT(samplings); i++) {
        assert_true(gets_an_index(p, make_jpeg(samplings[i])));
        for (int n = 0; n < VARIANTS; n++) {
            fl_kernels watched = *variant(n);
            watched_reconstruct = watched.jpeg_reconstruct;
            watched.jpeg_reconstruct = count_reconstruct;
            reconstructed = 0;
            fl_seek known = {fl_buffer_bytes(&p->index), .kernels = &watched};
            assert_true(assert_agreement(p, fl_rect_whole(p->size), known).used);
            assert_int_equal(reconstructed,
                             i < COMMON_SAMPLINGS && watched.jpeg_reconstruct_is_fast);
        }
    }
}

/* Larger steps than the encoder used take the samples beyond what the arithmetic holds. */
static void samples_that_overflow_do_so_as_in_libjpeg(void **state)
{
    pair *p = *state;
    fl_buffer copy = {0};
    for (int step = 1; step <= UINT8_MAX; step += 1 + step / 3) {
        fl_bytes file = make_jpeg((jpeg_kind){JCS_YCbCr, {1 + step % 2, 1}, .quality = 100});
        copy.size = 0;
        append(&copy, file.data, file.size);
        memset(copy.data + find_marker(file, QUANTISATION_TABLE, 0) + 5, step, DCTSIZE2);
        assert_true(gets_an_index(p, fl_buffer_bytes(&copy)));
        for (int n = 0; n < VARIANTS; n++) {
            fl_seek known = {fl_buffer_bytes(&p->index), .kernels = variant(n)};
            assert_true(assert_agreement(p, fl_rect_whole(p->size), known).used);
        }
    }
    fl_buffer_free(&copy);
}

static void unusual_files_get_no_index(void **state)
{
    assert_false(gets_an_index(*state, make_jpeg((jpeg_kind){JCS_YCbCr, .progressive = true})));
    assert_false(gets_an_index(*state, make_jpeg((jpeg_kind){JCS_YCbCr, .arithmetic = true})));
    assert_false(
        gets_an_index(*state, make_jpeg((jpeg_kind){JCS_YCbCr, .scan_per_component = true})));

    fl_bytes file = make_jpeg(with_restarts);
    size_t restart = find_marker(file, RESTART_1, 0), end = file.size - 2;
    assert_true(gets_an_index(*state, file));
    assert_true(gets_an_index(*state, splice(file, file.size, file.size, "trailing bytes")));
    assert_false(gets_an_index(*state, splice(file, end, file.size, "")));
    assert_false(gets_an_index(*state, splice(file, end - 1, end, "")));
    assert_false(gets_an_index(*state, splice(file, restart, restart, "stray")));
    assert_false(gets_an_index(*state, splice(file, restart, restart + 2, "")));
    assert_false(gets_an_index(*state, splice(file, restart, restart + 2, "\xff\xd2")));
}

static bool load_copy(void *context, uint64_t key, void *index, size_t size)
{
    const fl_buffer *stored = context;
    assert_int_equal(key, ((const fl_seek_index *)stored->data)->file_hash[0]);
    assert_int_equal(size, stored->size);
    memcpy(index, stored->data, size);
    return true;
}

static void an_index_is_loaded_or_made_only_as_the_caller_allows(void **state)
{
    pair *p = *state;
    assert_true(gets_an_index(p, make_jpeg(with_restarts)));
    fl_rect rect = random_rect(p->size);
    fl_seek seek = assert_agreement(p, rect, (fl_seek){0});
    assert_false(seek.made || seek.used);
    const fl_seek loading = {.load = load_copy, .context = &p->index, .may_make = true};
    seek = assert_agreement(p, rect, loading);
    assert_true(seek.loaded && seek.used && !seek.made);
    p->index.data[p->index.size / 2] ^= 1;
    seek = assert_agreement(p, rect, loading);
    assert_true(seek.made && seek.used && !seek.loaded);
}

static fl_bytes damage(fl_bytes original, size_t from, fl_buffer *copy)
{
    copy->size = 0;
    append(copy, original.data, original.size);
    copy->data[from + below(original.size - from)] ^= 1 + below(UINT8_MAX);
    return fl_buffer_bytes(copy);
}

static void damaged_files_have_the_same_pixels_and_verdicts(void **state)
{
    enum { ROUNDS = 1500 };
    pair *p = *state;
    fl_buffer copy = {0};
    int indexed = 0;
    for (int round = 0; round < ROUNDS; round++) {
        jpeg_kind kind = samplings[round % FL_COUNT(samplings)];
        kind.size = (fl_size){20, 70};
        kind.restart_interval = round % 3;
        if (!gets_an_index(p, damage(make_jpeg(kind), 0, &copy)))
            continue;
        indexed++;
        fl_seek known = {fl_buffer_bytes(&p->index), .kernels = variant(round / 3)};
        assert_true(assert_agreement(p, fl_rect_whole(p->size), known).used);
    }
    assert_in_range(indexed, ROUNDS / 10, ROUNDS - ROUNDS / 10);
    fl_buffer_free(&copy);
}

/* Whether the pixels came without libjpeg. They and the verdict are libjpeg's either way. */
static bool reads_progressively(pair *p, fl_rect rect, int n)
{
    fl_kernels watched = *variant(n);
    watched_reconstruct = watched.jpeg_reconstruct;
    watched.jpeg_reconstruct = count_reconstruct;
    watched.jpeg_reconstruct_is_fast = true;
    reconstructed = 0;
    assert_agreement(p, rect, (fl_seek){.kernels = &watched});
    return reconstructed > 0;
}

/* DC apart for some components, several bands, and several refinements. */
static const jpeg_scan_info many_scans[] = {
    {1, {0}, 0, 0, 0, 2},  {2, {1, 2}, 0, 0, 0, 0}, {1, {0}, 1, 1, 0, 0},  {1, {0}, 2, 8, 0, 3},
    {1, {1}, 1, 63, 0, 0}, {1, {0}, 9, 63, 0, 3},   {1, {2}, 1, 63, 0, 2}, {1, {0}, 2, 63, 3, 2},
    {1, {0}, 0, 0, 2, 1},  {1, {0}, 2, 63, 2, 1},   {1, {2}, 1, 63, 2, 1}, {1, {0}, 2, 40, 1, 0},
    {1, {0}, 0, 0, 1, 0},  {1, {0}, 41, 63, 1, 0},  {1, {2}, 1, 63, 1, 0}, {0}};

static jpeg_kind progressive_kind(int number)
{
    static const int qualities[] = {5, 40, 75, 95, 100};
    jpeg_kind kind = samplings[number % COMMON_SAMPLINGS];
    kind.progressive = true;
    kind.scans = number % 2 ? many_scans : NULL;
    kind.quality = qualities[number % FL_COUNT(qualities)];
    kind.size = (fl_size){1 + below(50), FL_MIN_SMOOTH_WIDTH + below(70)};
    return kind;
}

static void progressive_crops_match_without_libjpeg(void **state)
{
    pair *p = *state;
    for (int i = 0; i < 120; i++) {
        assert_true(probe(p, make_jpeg(progressive_kind(i))));
        for (int crop = 0; crop < 6; crop++)
            assert_true(
                reads_progressively(p, crop ? random_rect(p->size) : fl_rect_whole(p->size), crop));
    }
}

static void unusual_progressive_files_are_left_to_libjpeg(void **state)
{
    static const jpeg_scan_info unrefined[] = {
        {3, {0, 1, 2}}, {1, {0}, 1, 63, 0, 1}, {1, {1}, 1, 63}, {1, {2}, 1, 63}, {0}};
    const jpeg_kind kinds[] = {{JCS_YCbCr, .progressive = true, .restart_interval = 3},
                               {JCS_YCbCr, .progressive = true, .arithmetic = true},
                               {JCS_YCbCr, {4, 1}, .progressive = true},
                               {JCS_YCbCr, .scans = unrefined},
                               {JCS_GRAYSCALE, .progressive = true},
                               {JCS_CMYK, .progressive = true}};
    pair *p = *state;
    for (size_t i = 0; i < FL_COUNT(kinds); i++) {
        assert_true(probe(p, make_jpeg(kinds[i])));
        assert_false(reads_progressively(p, random_rect(p->size), 0));
    }
}

static void damaged_progressive_files_have_the_same_pixels_and_verdicts(void **state)
{
    enum { FILES = 30, ROUNDS = 100 };
    pair *p = *state;
    fl_buffer copy = {0};
    int taken = 0;
    for (int i = 0; i < FILES; i++) {
        fl_bytes file = make_jpeg(progressive_kind(i));
        for (int round = 0; round < ROUNDS; round++) {
            fl_bytes cut = {file.data, below(file.size)};
            if (probe(p, round % 10 ? damage(file, 0, &copy) : cut))
                taken += reads_progressively(p, random_rect(p->size), 0);
        }
    }
    assert_in_range(taken, FILES * ROUNDS / 20, FILES * ROUNDS * 9 / 10);
    fl_buffer_free(&copy);
}

static void a_progressive_file_too_short_for_its_size_touches_no_memory(void **state)
{
    (void)state;
    fl_jpeg jpeg = {.size = {4000, 4000}, .component_count = 3};
    for (int c = 0; c < jpeg.component_count; c++)
        jpeg.components[c].sampling = (fl_size){1, 1};
    fl_jpeg_find_layout(&jpeg);
    fl_progressive source = {
        &jpeg, {1, 2, 3}, make_jpeg((jpeg_kind){JCS_YCbCr, .progressive = true}), 100};
    const fl_rect mcus = {0, 0, 1, 1};
    fl_buffer scratch = {0};
    fl_error err;
    assert_ok(fl_buffer_resize(&scratch, fl_progressive_scratch(&source, mcus), &err));
    memset(scratch.data, 1, scratch.size);
    assert_null(fl_progressive_decode(&source, mcus, scratch.data));
    assert_null(memchr(scratch.data, 0, scratch.size));
    fl_buffer_free(&scratch);
}

static void a_changed_file_is_read_without_its_old_index(void **state)
{
    pair *p = *state;
    fl_buffer copy = {0};
    fl_bytes file = make_jpeg(with_restarts);
    assert_true(gets_an_index(p, file));
    for (int round = 0; round < 100; round++) {
        assert_true(probe(p, damage(file, find_marker(file, SCAN, 0) + 14, &copy)));
        fl_seek stale = {fl_buffer_bytes(&p->index)};
        stale = assert_agreement(p, random_rect(p->size), stale);
        assert_false(stale.used || stale.made);
    }
    fl_buffer_free(&copy);
}

static void an_index_with_any_bit_flipped_is_made_again(void **state)
{
    pair *p = *state;
    assert_true(gets_an_index(p, make_jpeg(with_restarts)));
    for (size_t i = 0; i < p->index.size; i++) {
        p->index.data[i] ^= 1 << below(8);
        fl_seek damaged = {fl_buffer_bytes(&p->index), .may_make = true};
        assert_true(assert_agreement(p, random_rect(p->size), damaged).made);
    }
}

/* Only a forgery gets past the checksum. */
static void wrong_points_do_no_harm(void **state)
{
    pair *p = *state;
    fl_error err;
    assert_true(gets_an_index(p, make_jpeg(with_restarts)));
    fl_seek cut = {{p->index.data, p->index.size - 1}};
    assert_false(assert_agreement(p, fl_rect_whole(p->size), cut).used);
    for (int round = 0; round < 500; round++) {
        /* Small numbers stay within the data. */
        for (size_t i = sizeof(fl_seek_index); i < p->index.size; i++)
            p->index.data[i] = i % 4 == 0 || below(4) <= round % 4 ? lrand48() >> i % 4 * 9 : 0;
        fl_seek_index_seal((fl_seek_index *)p->index.data, p->index.size);
        fl_seek seek = {fl_buffer_bytes(&p->index), .kernels = variant(below(VARIANTS))};
        assert_ok(
            fl_decoder_read_indexed(p->seeking, random_rect(p->size), &seek, &(fl_patch){0}, &err));
        assert_true(seek.used);
    }
}

#define seek_test(name) cmocka_unit_test_setup_teardown(name, make_pair, free_pair)

int main(void)
{
    const struct CMUnitTest tests[] = {
        seek_test(every_row_and_column_of_every_sampling_matches_the_whole),
        seek_test(crops_match_at_every_restart_interval_and_quality),
        seek_test(codes_that_a_file_has_and_may_not_use_change_nothing),
        seek_test(crops_match_at_every_size),
        seek_test(shrunk_crops_match_with_and_without_an_index),
        seek_test(the_common_samplings_are_reconstructed_without_libjpeg),
        seek_test(samples_that_overflow_do_so_as_in_libjpeg),
        seek_test(unusual_files_get_no_index),
        seek_test(an_index_is_loaded_or_made_only_as_the_caller_allows),
        seek_test(damaged_files_have_the_same_pixels_and_verdicts),
        seek_test(progressive_crops_match_without_libjpeg),
        seek_test(unusual_progressive_files_are_left_to_libjpeg),
        seek_test(damaged_progressive_files_have_the_same_pixels_and_verdicts),
        seek_test(a_progressive_file_too_short_for_its_size_touches_no_memory),
        seek_test(a_changed_file_is_read_without_its_old_index),
        seek_test(an_index_with_any_bit_flipped_is_made_again),
        seek_test(wrong_points_do_no_harm),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
