/* Every stored type, in both byte orders and at any alignment, against the formulas that the manual
 * gives. The rows are longer than the pieces in which they are converted. */
#include "images.h"

#include <math.h>

#include "stages/decode/conversion.h"

enum { WIDTH = 700, HEIGHT = 2, STORED = 5, MOST_BYTES = 8 };

/* Every type holds these exactly. */
static int value_at(fl_stored_type type, int y, int x, int channel)
{
    bool is_unsigned = fl_stored_type_names[type][0] == 'u';
    return (y * 31 + x * 7 + channel * 13) % 120 - (is_unsigned ? 0 : 60);
}

static uint64_t bits_of(fl_stored_type type, int value)
{
    uint32_t single;
    uint64_t twice;
    memcpy(&single, &(float){(float)value}, sizeof single);
    memcpy(&twice, &(double){value}, sizeof twice);
    if (type == FL_STORED_FLOAT16) /* the exponent's bias is 15 in place of 127 */
        return value ? (single >> 16 & 0x8000) | (((single & INT32_MAX) >> 13) - (112 << 10)) : 0;
    return type == FL_STORED_FLOAT32 ? single : type == FL_STORED_FLOAT64 ? twice : (uint64_t)value;
}

/* Lasts until the next call. */
static fl_patch store(fl_stored_format format, int misalignment)
{
    _Alignas(MOST_BYTES) static uint8_t memory[1 + HEIGHT * WIDTH * STORED * MOST_BYTES];
    int size = fl_stored_type_bytes(format.type);
    uint8_t *out = memory + misalignment;
    for (int i = 0; i < HEIGHT * WIDTH * STORED; i++, out += size) {
        int value = value_at(format.type, i / STORED / WIDTH, i / STORED % WIDTH, i % STORED);
        for (int byte = 0; byte < size; byte++)
            out[format.is_big_endian ? size - 1 - byte : byte] =
                bits_of(format.type, value) >> 8 * byte;
    }
    return (fl_patch){
        memory + misalignment, WIDTH * STORED * size, STORED * size, {0, 0, HEIGHT, WIDTH}};
}

static double expected_of(const fl_decode_opts *opts, double value)
{
    if (opts->range.count > 0) {
        double share = (value - opts->range.at[0]) / (opts->range.at[1] - opts->range.at[0]);
        if (opts->dtype == FL_UINT8)
            return fmin(fmax(floor(share * 256), 0), 255);
        value = fmin(fmax(share, 0), 1) * fl_full_scale(opts->dtype);
    }
    return opts->dtype == FL_FLOAT32 ? (float)value : rint(value);
}

static void assert_converts(const fl_decode_opts *opts, fl_stored_format format, int misalignment)
{
    fl_error err;
    fl_conversion conversion;
    fl_buffer buffer = {0};
    fl_patch pixels = store(format, misalignment);
    assert_ok(fl_conversion_plan(opts, format, &conversion, &err));
    assert_ok(fl_conversion_run(&conversion, true, &buffer, &pixels, &err));
    assert_true(pixels.dtype == opts->dtype && pixels.channels == opts->channels);
    assert_int_equal((uintptr_t)pixels.data % fl_value_bytes(pixels.dtype), 0);
    for (int i = 0; i < HEIGHT * WIDTH * opts->channels; i++) {
        int c = i % opts->channels, x = i / opts->channels % WIDTH, y = i / opts->channels / WIDTH;
        const void *pixel = fl_patch_at(&pixels, y, x);
        double got = opts->dtype == FL_UINT8    ? (double)((const uint8_t *)pixel)[c]
                     : opts->dtype == FL_UINT16 ? (double)((const uint16_t *)pixel)[c]
                                                : (double)((const float *)pixel)[c];
        int band = opts->bands.at ? opts->bands.at[c] : c;
        if (got != expected_of(opts, value_at(format.type, y, x, band)))
            fail_msg("%s as %s has %g at %d", fl_stored_type_names[format.type],
                     fl_dtype_names[opts->dtype], got, i);
    }
    fl_buffer_free(&buffer);
}

static void every_stored_type_converts_by_the_formula(void **state)
{
    (void)state;
    const fl_ints bands = {3, (const int[]){4, 0, 2}};
    const fl_reals range = {2, (const double[]){-10, 50}};
    const fl_decode_opts options[] = {
        {.channels = STORED, .dtype = FL_FLOAT32},
        {.channels = 3, .bands = bands, .dtype = FL_FLOAT32},
        {.channels = STORED, .dtype = FL_FLOAT32, .range = range},
        {.channels = STORED, .dtype = FL_UINT16, .range = range},
        {.channels = 3, .bands = bands, .dtype = FL_UINT8, .range = range},
    };
    for (fl_stored_type type = 0; type < FL_STORED_TYPES; type++) {
        for (int variant = 0; variant < 4; variant++) {
            fl_stored_format format = {type, STORED, FL_BANDS, .is_big_endian = variant & 1};
            for (size_t i = 0; i < FL_COUNT(options); i++)
                assert_converts(&options[i], format, variant / 2);
            if (fl_stored_fits_uint16(type))
                assert_converts(&(fl_decode_opts){.channels = STORED, .dtype = FL_UINT16}, format,
                                variant / 2);
        }
    }
}

static void a_large_image_has_the_values_of_its_rows(void **state)
{
    (void)state;
    enum { ROWS = 512, COLUMNS = 256 }; /* enough for a table, which a single row does not get */
    static uint16_t words[ROWS][COLUMNS];
    for (int i = 0; i < ROWS * COLUMNS; i++)
        words[i / COLUMNS][i % COLUMNS] = (uint16_t)i;
    const fl_patch stored = {(uint8_t *)words, sizeof *words, 2, {0, 0, ROWS, COLUMNS}};
    const fl_dtype dtypes[] = {FL_UINT8, FL_UINT16, FL_FLOAT32};
    const fl_stored_type types[] = {FL_STORED_UINT16, FL_STORED_INT16, FL_STORED_FLOAT16};
    fl_buffer buffers[2] = {0};
    for (size_t i = 0; i < FL_COUNT(dtypes) * FL_COUNT(types); i++) {
        fl_decode_opts opts = {.channels = 1,
                               .dtype = dtypes[i % FL_COUNT(dtypes)],
                               .range = {2, (const double[]){-300, 40000}},
                               .nodata = {1, (const double[]){7}}};
        fl_stored_format format = {types[i / FL_COUNT(dtypes)], 1, .is_big_endian = i % 2};
        fl_error err;
        fl_conversion conversion;
        fl_patch whole = stored;
        assert_ok(fl_conversion_plan(&opts, format, &conversion, &err));
        assert_ok(fl_conversion_run(&conversion, false, &buffers[0], &whole, &err));
        for (int y = 0; y < ROWS; y++) {
            fl_patch row = fl_patch_view(&stored, (fl_rect){y, 0, 1, COLUMNS});
            assert_ok(fl_conversion_run(&conversion, false, &buffers[1], &row, &err));
            assert_memory_equal(row.data, fl_patch_at(&whole, y, 0), whole.stride);
        }
    }
    fl_buffer_free(&buffers[0]);
    fl_buffer_free(&buffers[1]);
}

static void only_unsigned_values_of_16_bits_become_integers_without_a_range(void **state)
{
    (void)state;
    for (fl_stored_type type = 0; type < FL_STORED_TYPES; type++) {
        bool fits = type == FL_STORED_UINT8 || type == FL_STORED_UINT16;
        for (int i = 0; i < 2; i++) {
            fl_decode_opts opts = {.channels = 1, .dtype = i ? FL_UINT16 : FL_UINT8};
            assert_int_equal(fl_conversion_plan(&opts, (fl_stored_format){type, 1},
                                                &(fl_conversion){0}, &(fl_error){0}),
                             fits ? FL_OK : FL_ERR_BAD_SAMPLE);
        }
    }
}

static void three_bands_are_never_mixed_to_grey(void **state)
{
    (void)state;
    fl_error err;
    assert_fails(fl_conversion_plan(&(fl_decode_opts){.channels = 1},
                                    (fl_stored_format){FL_STORED_UINT8, 3, FL_BANDS},
                                    &(fl_conversion){0}, &err),
                 FL_ERR_BAD_SAMPLE, "it has 3 channels");
}

static void the_extremes_of_float16_keep_their_values(void **state)
{
    (void)state;
    uint16_t halves[] = {0x0001, 0x83ff, 0x7bff, 0xfc00, 0x7e00};
    fl_error err;
    fl_conversion conversion;
    fl_buffer buffer = {0};
    fl_decode_opts opts = {.channels = 1, .dtype = FL_FLOAT32};
    fl_patch pixels = {(uint8_t *)halves, sizeof halves, 2, {0, 0, 1, FL_COUNT(halves)}};
    assert_ok(
        fl_conversion_plan(&opts, (fl_stored_format){FL_STORED_FLOAT16, 1}, &conversion, &err));
    assert_ok(fl_conversion_run(&conversion, false, &buffer, &pixels, &err));
    const float expected[] = {0x1p-24f, -1023 * 0x1p-24f, 65504, -INFINITY};
    assert_memory_equal(pixels.data, expected, sizeof expected);
    assert_true(isnan(((const float *)pixels.data)[4]));
    fl_buffer_free(&buffer);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_stored_type_converts_by_the_formula),
        cmocka_unit_test(a_large_image_has_the_values_of_its_rows),
        cmocka_unit_test(only_unsigned_values_of_16_bits_become_integers_without_a_range),
        cmocka_unit_test(three_bands_are_never_mixed_to_grey),
        cmocka_unit_test(the_extremes_of_float16_keep_their_values),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
