/* The rows of a PNG come out as libpng gives them. A mutated file would seldom get past its
 * checksums, so the target writes the file itself. The input's first bytes pick the format, the
 * size and the options. The rest, repeated, is the palette and the filtered rows. */
#include <libdeflate.h>
#include <string.h>

#include <png.h>

#include "fuzzing.h"
#include "stages/decode/decoder.h"

enum { GREY = 1, BLENDS = 2, MASK = 4, THRESHOLD = 8, TRANSPARENT = 16, ANY_FILTER = 32 };
enum { MAX_SIDE = 40, MAX_ROWS_BYTES = MAX_SIDE * (1 + 8 * MAX_SIDE), FILTERS = 5 };

/* Two heads for one zlib stream. Only libpng takes the second, whose window is 16 KiB. */
static const uint8_t zlib_heads[2][2] = {{0x78, 0x01}, {0x68, 0x05}};
_Static_assert(MAX_ROWS_BYTES <= 16 << 10, "the smaller window must hold all rows");

typedef struct {
    uint8_t type, depth, channels;
} format;

static const format formats[] = {
    {PNG_COLOR_TYPE_GRAY, 8, 1}, {PNG_COLOR_TYPE_GRAY, 16, 1}, {PNG_COLOR_TYPE_PALETTE, 8, 1},
    {PNG_COLOR_TYPE_GA, 8, 2},   {PNG_COLOR_TYPE_GA, 16, 2},   {PNG_COLOR_TYPE_RGB, 8, 3},
    {PNG_COLOR_TYPE_RGB, 16, 3}, {PNG_COLOR_TYPE_RGBA, 8, 4},  {PNG_COLOR_TYPE_RGBA, 16, 4},
};

typedef struct {
    int flags, colors;
    format format;
    fl_size size;
    uint8_t rows[MAX_ROWS_BYTES], stream[2 * MAX_ROWS_BYTES];
    size_t stream_size;
} picture;

static void take_picture(picture *p, fl_bytes input)
{
    p->flags = take_byte(&input);
    p->format = formats[take_byte(&input) % FL_COUNT(formats)];
    p->size.height = 1 + take_byte(&input) % MAX_SIDE;
    p->size.width = 1 + take_byte(&input) % MAX_SIDE;
    p->colors = 1 + take_byte(&input);
    size_t stride = 1 + (size_t)p->size.width * p->format.channels * p->format.depth / 8;
    for (size_t i = 0; i < sizeof p->rows; i++)
        p->rows[i] = input.size > 0 ? input.data[i % input.size] : 0;
    for (int y = 0; y < p->size.height && !(p->flags & ANY_FILTER); y++)
        p->rows[y * stride] %= FILTERS;
    struct libdeflate_compressor *deflater = libdeflate_alloc_compressor(1);
    p->stream_size = libdeflate_zlib_compress(deflater, p->rows, stride * p->size.height, p->stream,
                                              sizeof p->stream);
    libdeflate_free_compressor(deflater);
}

static void append_chunk(fl_buffer *file, const char *type, const uint8_t *data, size_t size)
{
    uint8_t head[8], crc[4];
    png_save_uint_32(head, size);
    memcpy(head + 4, type, 4);
    png_save_uint_32(crc, libdeflate_crc32(libdeflate_crc32(0, type, 4), data, size));
    fl_error err;
    require_ok(fl_buffer_append(file, head, sizeof head, &err));
    require_ok(fl_buffer_append(file, data, size, &err));
    require_ok(fl_buffer_append(file, crc, sizeof crc, &err));
}

static fl_buffer write_file(const picture *p, const uint8_t zlib_head[2])
{
    fl_buffer file = {0};
    fl_error err;
    uint8_t header[13] = {[8] = p->format.depth, p->format.type};
    png_save_uint_32(header, p->size.width);
    png_save_uint_32(header + 4, p->size.height);
    require_ok(fl_buffer_append(&file, "\x89PNG\r\n\x1a\n", 8, &err));
    append_chunk(&file, "IHDR", header, sizeof header);
    bool has_palette = p->format.type == PNG_COLOR_TYPE_PALETTE;
    if (has_palette)
        append_chunk(&file, "PLTE", p->rows, 3 * (size_t)p->colors);
    if (p->flags & TRANSPARENT)
        append_chunk(&file, "tRNS", p->rows + 1, has_palette ? p->colors : 2 * p->format.channels);
    append_chunk(&file, "IDAT", zlib_head, 2);
    append_chunk(&file, "IDAT", p->stream + 2, p->stream_size - 2);
    return file;
}

static fl_decode_opts opts_for(int flags)
{
    static const int background[] = {10, 128, 250};
    static const fl_mask_rule stored, threshold = {.threshold = 128};
    fl_decode_opts opts = {.channels = flags & GREY ? 1 : 3,
                           .background = {flags & BLENDS ? 3 : 0, background},
                           .max_pixels = MAX_SIDE * MAX_SIDE};
    return flags & MASK ? fl_decode_opts_for_masks(&opts, flags & THRESHOLD ? &threshold : &stored)
                        : opts;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t length)
{
    static picture p;
    seed_from((fl_bytes){data, length});
    take_picture(&p, (fl_bytes){data, length});
    fl_decode_opts opts = opts_for(p.flags);
    fl_rect rect = random_rect(p.size);
    fl_buffer files[2];
    fl_decoder *decoders[2];
    fl_status status[2];
    fl_patch pixels[2];
    for (int i = 0; i < 2; i++) {
        fl_error err;
        files[i] = write_file(&p, zlib_heads[i]);
        decoders[i] = fl_decoder_new();
        require_ok(
            fl_decoder_probe(decoders[i], &opts, fl_buffer_bytes(&files[i]), &(fl_size){0}, &err));
        status[i] = fl_decoder_read(decoders[i], rect, &pixels[i], &err);
    }
    require(status[0] == status[1]);
    if (status[0] == FL_OK)
        require_same_pixels(&pixels[1], &pixels[0], rect);
    else
        require(p.flags & (MASK | ANY_FILTER));
    for (int i = 0; i < 2; i++) {
        fl_decoder_destroy(&decoders[i]);
        fl_buffer_free(&files[i]);
    }
    return 0;
}
