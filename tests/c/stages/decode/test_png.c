/* PNG rows that do not go through libpng have its pixels and its verdicts. */
#include "images.h"

#include <libdeflate.h>
#include <stdlib.h>

#include <png.h>

#include "stages/decode/png_rows.h"

typedef struct {
    int type, depth, channels;
} format;

static const format formats[] = {
    {PNG_COLOR_TYPE_GRAY, 8, 1}, {PNG_COLOR_TYPE_PALETTE, 8, 1}, {PNG_COLOR_TYPE_GA, 8, 2},
    {PNG_COLOR_TYPE_RGB, 8, 3},  {PNG_COLOR_TYPE_RGBA, 8, 4},    {PNG_COLOR_TYPE_GRAY, 16, 1},
    {PNG_COLOR_TYPE_RGB, 16, 3}, {PNG_COLOR_TYPE_RGBA, 16, 4},
};

static const int filters[] = {PNG_FILTER_NONE, PNG_FILTER_SUB,   PNG_FILTER_UP,
                              PNG_FILTER_AVG,  PNG_FILTER_PAETH, PNG_ALL_FILTERS};

/* Large enough for zlib's largest window even in grey. */
enum { HEIGHT = 131, WIDTH = 141, MAX_PIXEL_BYTES = 8, SIGNATURE_BYTES = 8 };

static uint8_t pixels[HEIGHT][WIDTH * MAX_PIXEL_BYTES];

static int below(size_t limit)
{
    return (int)(lrand48() % limit);
}

static int pixel_bytes(format f)
{
    return f.channels * f.depth / 8;
}

/* Flat areas as in a mask, faint noise that makes ties for Paeth, and noise of any size. */
static int make_pixels(void **state)
{
    (void)state;
    for (int y = 0; y < HEIGHT; y++)
        for (int x = 0; x < WIDTH * MAX_PIXEL_BYTES; x++)
            pixels[y][x] = y % 30 < 15 ? (x + y / 4) / 37 * 50 : below(y % 30 < 25 ? 5 : 256);
    return 0;
}

static void append_for_png(png_structp png, png_bytep bytes, size_t size)
{
    append(png_get_io_ptr(png), bytes, size);
}

/* An interlaced file has the same pixels, and is always read by libpng. */
static fl_bytes write_png(fl_buffer *file, format f, int filter, int interlace, bool transparent)
{
    enum { COLORS = 200 }; /* so that some indices have none */
    file->size = 0;
    png_structp png = png_create_write_struct(PNG_LIBPNG_VER_STRING, NULL, NULL, NULL);
    png_infop info = png_create_info_struct(png);
    png_set_write_fn(png, file, append_for_png, NULL);
    png_set_compression_buffer_size(png, 1000);
    png_set_filter(png, 0, filter);
    png_set_check_for_invalid_index(png, 0);
    png_set_IHDR(png, info, WIDTH, HEIGHT, f.depth, f.type, interlace, 0, 0);
    if (f.type == PNG_COLOR_TYPE_PALETTE)
        png_set_PLTE(png, info, (png_const_colorp)image_pixels(3), COLORS);
    if (transparent && !(f.type & PNG_COLOR_MASK_ALPHA))
        png_set_tRNS(png, info, image_pixels(1), COLORS, &(png_color_16){0});
    png_bytep rows[HEIGHT];
    for (int y = 0; y < HEIGHT; y++)
        rows[y] = pixels[y];
    png_set_rows(png, info, rows);
    png_write_png(png, info, PNG_TRANSFORM_IDENTITY, NULL);
    png_destroy_write_struct(&png, &info);
    return fl_buffer_bytes(file);
}

static fl_png_rows rows_of(fl_bytes file, format f)
{
    fl_bytes rest = {file.data + SIGNATURE_BYTES, file.size - SIGNATURE_BYTES}, chunks = rest, data;
    while (fl_png_take_chunk(&rest, &data) && !fl_png_chunk_is(data, "IDAT"))
        chunks = rest;
    return (fl_png_rows){chunks, {HEIGHT, WIDTH}, pixel_bytes(f)};
}

static fl_rect random_rect(void)
{
    int top = below(HEIGHT), left = below(WIDTH);
    return (fl_rect){top, left, 1 + below(HEIGHT - top), 1 + below(WIDTH - left)};
}

static void assert_same_pixels(const fl_patch *a, const fl_patch *b, fl_rect rect)
{
    assert_true(a->channels == b->channels && a->dtype == b->dtype);
    for (int y = rect.top; y < rect.top + rect.height; y++)
        assert_memory_equal(fl_patch_at(a, y, rect.left), fl_patch_at(b, y, rect.left),
                            (size_t)rect.width * fl_patch_pixel_bytes(a));
}

static void every_filter_and_format_gives_the_stored_pixels(void **state)
{
    (void)state;
    fl_buffer file = {0}, memory = {0};
    for (const format *f = formats; f < formats + FL_COUNT(formats); f++) {
        fl_patch whole = {pixels[0], sizeof *pixels, pixel_bytes(*f), {0, 0, HEIGHT, WIDTH}}, got;
        for (size_t i = 0; i < FL_COUNT(filters); i++) {
            fl_png_rows png =
                rows_of(write_png(&file, *f, filters[i], PNG_INTERLACE_NONE, false), *f);
            for (int crop = 0; crop < 8; crop++) {
                fl_rect rect = crop == 0 ? whole.rect : random_rect();
                assert_true(fl_png_rows_read(&png, rect, &memory, &got));
                assert_same_pixels(&whole, &got, rect);
            }
        }
    }
    fl_buffer_free(&file);
    fl_buffer_free(&memory);
}

static void every_option_converts_as_libpng_does(void **state)
{
    (void)state;
    const fl_mask_rule by_value = {0}, by_threshold = {.threshold = 3};
    fl_decode_opts opts[] = {default_opts,
                             default_opts,
                             default_opts,
                             fl_decode_opts_as_stored(&default_opts),
                             fl_decode_opts_for_masks(&default_opts, &by_value),
                             fl_decode_opts_for_masks(&default_opts, &by_threshold)};
    opts[1].channels = 1;
    opts[2].background = (fl_ints){3, (const int[]){10, 120, 250}};
    fl_buffer files[2] = {0};
    fl_decoder *decoders[2] = {fl_decoder_new(), fl_decoder_new()};
    for (size_t i = 0; i < 2 * FL_COUNT(formats); i++) {
        for (int interlace = 0; interlace < 2; interlace++)
            write_png(&files[interlace], formats[i / 2], PNG_ALL_FILTERS, interlace, i % 2);
        for (const fl_decode_opts *o = opts; o < opts + FL_COUNT(opts); o++) {
            fl_rect rect = random_rect();
            fl_patch got[2];
            fl_status status[2];
            fl_error err;
            for (int j = 0; j < 2; j++) {
                assert_ok(fl_decoder_probe(decoders[j], o, fl_buffer_bytes(&files[j]),
                                           &(fl_size){0}, &err));
                status[j] = fl_decoder_read(decoders[j], rect, &got[j], &err);
            }
            assert_int_equal(status[0], status[1]);
            assert_true(status[0] == FL_OK || o->mask == &by_value);
            if (status[0] == FL_OK)
                assert_same_pixels(&got[0], &got[1], rect);
        }
    }
    for (int j = 0; j < 2; j++) {
        fl_buffer_free(&files[j]);
        fl_decoder_destroy(&decoders[j]);
    }
}

static void append_chunk(fl_buffer *file, const char *type, const void *data, size_t size)
{
    uint8_t number[4];
    png_save_uint_32(number, size);
    append(file, number, sizeof number);
    append(file, type, 4);
    append(file, data, size);
    png_save_uint_32(number, libdeflate_crc32(0, file->data + file->size - size - 4, size + 4));
    append(file, number, sizeof number);
}

typedef enum {
    NO_FLAW,
    BAD_FILTER,
    ROW_MISSING,
    BAD_DATA,
    BAD_CRC,
    CUT,
    CHUNK_BETWEEN,
    FLAWS
} flaw;

/* A grey image whose flaw lies in its last rows. Unless the flaw is a CRC, all of those are right.
 */
static fl_bytes write_flawed(fl_buffer *file, flaw kind)
{
    static uint8_t rows[HEIGHT][1 + WIDTH], stream[sizeof rows];
    for (int y = 0; y < HEIGHT; y++)
        memcpy(rows[y] + 1, pixels[y], WIDTH);
    rows[HEIGHT - 1][0] = kind == BAD_FILTER ? 5 : 0;
    struct libdeflate_compressor *deflater = libdeflate_alloc_compressor(6);
    size_t size = libdeflate_zlib_compress(
        deflater, rows, sizeof rows - (kind == ROW_MISSING) * sizeof *rows, stream, sizeof stream);
    libdeflate_free_compressor(deflater);
    stream[size - 20] ^= kind == BAD_DATA ? 0x55 : 0;

    fl_bytes model = write_png(file, formats[0], PNG_FILTER_NONE, PNG_INTERLACE_NONE, false);
    file->size = rows_of(model, formats[0]).chunks.data - model.data;
    append_chunk(file, "IDAT", stream, size - 100);
    if (kind == CHUNK_BETWEEN)
        append_chunk(file, "tEXt", "a\0b", 3);
    append_chunk(file, "IDAT", stream + size - 100, 100);
    file->data[file->size - 1] ^= kind == BAD_CRC;
    file->size -= kind == CUT;
    return fl_buffer_bytes(file);
}

static void a_flaw_below_the_crop_is_left_to_libpng(void **state)
{
    (void)state;
    const fl_rect corner = {0, 0, 4, 4};
    fl_buffer file = {0}, memory = {0};
    fl_decoder *decoder = fl_decoder_new();
    for (flaw kind = NO_FLAW; kind < FLAWS; kind++) {
        fl_error err;
        fl_patch got;
        fl_bytes bytes = write_flawed(&file, kind);
        fl_png_rows png = rows_of(bytes, formats[0]);
        assert_int_equal(fl_png_rows_read(&png, corner, &memory, &got), kind == NO_FLAW);
        assert_ok(fl_decoder_probe(decoder, &default_opts, bytes, &(fl_size){0}, &err));
        if (kind == NO_FLAW)
            assert_ok(fl_decoder_read(decoder, corner, &got, &err));
        else
            assert_fails(fl_decoder_read(decoder, corner, &got, &err), FL_ERR_BAD_SAMPLE, "PNG: ");
    }
    fl_decoder_destroy(&decoder);
    fl_buffer_free(&file);
    fl_buffer_free(&memory);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_filter_and_format_gives_the_stored_pixels),
        cmocka_unit_test(every_option_converts_as_libpng_does),
        cmocka_unit_test(a_flaw_below_the_crop_is_left_to_libpng),
    };
    return cmocka_run_group_tests(tests, make_pixels, NULL);
}
