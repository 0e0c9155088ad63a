/* Parts of LZW streams, against the data that libtiff compressed into them. */
#include "testing.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include <tiffio.h>

#include "stages/decode/tiff/lzw.h"

enum { SIZE = 60000, GUARD = 0xa5 };

static uint32_t next_random(uint32_t *state)
{
    return (*state = *state * 1664525 + 1013904223) >> 8;
}

/* Each value is repeated up to `longest_run` times. */
static void make_data(int values, int longest_run, uint8_t *data)
{
    uint32_t state = (uint32_t)values;
    for (size_t i = 0; i < SIZE;) {
        size_t run = FL_MIN(1 + next_random(&state) % 1024, (size_t)longest_run);
        memset(data + i, (int)(next_random(&state) % values), FL_MIN(run, SIZE - i));
        i += run;
    }
}

/* The result has exactly the stream's size, so that a sanitizer sees a read past it. */
static uint8_t *compress(uint8_t *data, size_t *size)
{
    FILE *file = tmpfile();
    TIFF *tiff = TIFFFdOpen(dup(fileno(file)), "test", "w");
    TIFFSetField(tiff, TIFFTAG_IMAGEWIDTH, SIZE);
    TIFFSetField(tiff, TIFFTAG_IMAGELENGTH, 1);
    TIFFSetField(tiff, TIFFTAG_BITSPERSAMPLE, 8);
    TIFFSetField(tiff, TIFFTAG_COMPRESSION, COMPRESSION_LZW);
    assert_int_equal(TIFFWriteEncodedStrip(tiff, 0, data, SIZE), SIZE);
    uint8_t *coded = malloc(*size = TIFFGetStrileByteCount(tiff, 0));
    assert_int_equal(pread(fileno(file), coded, *size, (off_t)TIFFGetStrileOffset(tiff, 0)), *size);
    TIFFClose(tiff);
    fclose(file);
    return coded;
}

static bool decode(fl_bytes coded, size_t start, size_t end, uint8_t out[SIZE + 1])
{
    memset(out, GUARD, SIZE + 1);
    bool is_done = fl_lzw_decode(coded, start, end, out);
    for (size_t i = end; i < FL_MIN(end + 64, SIZE + 1); i++)
        assert_int_equal(out[i], GUARD);
    return is_done;
}

static const struct {
    int values, longest_run;
} kinds[] = {{256, 1}, {16, 1}, {2, 1}, {200, 3}, {4, 40}, {3, 1024}, {1, 1}};

static uint8_t data[SIZE], whole[SIZE + 1], part[SIZE + 1];

static void every_part_has_the_bytes_that_were_compressed(void **state)
{
    (void)state;
    uint32_t seed = 1;
    for (size_t k = 0; k < FL_COUNT(kinds); k++) {
        size_t size;
        make_data(kinds[k].values, kinds[k].longest_run, data);
        uint8_t *coded = compress(data, &size);
        for (int i = 0; i < 60; i++) {
            size_t start = i == 0 ? 0 : i == 1 ? SIZE - 1 : next_random(&seed) % SIZE;
            size_t end = i < 10 ? SIZE : start + 1 + next_random(&seed) % (SIZE - start);
            assert_true(decode((fl_bytes){coded, size}, start, end, part));
            assert_memory_equal(part + start, data + start, end - start);
        }
        assert_false(decode((fl_bytes){coded, size - 3}, 0, SIZE, part));
        assert_false(decode((fl_bytes){coded, size / 2}, SIZE - 1, SIZE, part));
        free(coded);
    }
}

static void a_part_of_a_damaged_stream_agrees_with_the_whole(void **state)
{
    (void)state;
    uint32_t seed = 2;
    int refused = 0, taken = 0;
    for (size_t k = 0; k < FL_COUNT(kinds); k++) {
        size_t size;
        make_data(kinds[k].values, kinds[k].longest_run, data);
        uint8_t *coded = compress(data, &size);
        for (int i = 0; i < 100; i++) {
            size_t at = next_random(&seed) % size, start = next_random(&seed) % SIZE;
            uint8_t sound = coded[at];
            coded[at] = (uint8_t)next_random(&seed);
            bool is_whole = decode((fl_bytes){coded, size}, 0, SIZE, whole);
            assert_int_equal(decode((fl_bytes){coded, size}, start, SIZE, part), is_whole);
            if (is_whole)
                assert_memory_equal(part + start, whole + start, SIZE - start);
            ++*(is_whole ? &taken : &refused);
            coded[at] = sound;
        }
        free(coded);
    }
    assert_true(refused > 50 && taken > 50);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_part_has_the_bytes_that_were_compressed),
        cmocka_unit_test(a_part_of_a_damaged_stream_agrees_with_the_whole),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
