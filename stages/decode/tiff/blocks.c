#include "stages/decode/tiff/blocks.h"

#include <stdlib.h>
#include <string.h>

#include <libdeflate.h>

#include "kernels/base/scratch.h"
#include "kernels/formulas/packing.h"
#include "stages/decode/tiff/lerc.h"
#include "stages/decode/tiff/lzw.h"
#include "stages/decode/tiff/predictor.h"
#include "stages/decode/webp.h"

/* A block may be as large as an RGBA image of decode.max_pixels, and always as large as this. */
enum { ORDINARY_BLOCK_BYTES = 64 << 20 };

/* The shape of a page's blocks */

static int block_samples(const fl_tiff_page *page)
{
    return page->is_planar ? 1 : page->samples;
}

static size_t row_values(const fl_tiff_page *page)
{
    return (size_t)page->block.width * block_samples(page);
}

static size_t row_bytes(const fl_tiff_page *page)
{
    return (row_values(page) * page->bits + 7) / 8;
}

static size_t block_bytes(const fl_tiff_page *page)
{
    return row_bytes(page) * page->block.height;
}

bool fl_tiff_is_plain(const fl_tiff_page *page)
{
    return page->compression->code == COMPRESSION_NONE && page->bits % 8 == 0 &&
           page->fill_order == FILLORDER_MSB2LSB;
}

fl_status fl_tiff_check_blocks(const fl_tiff_page *page, const fl_decode_opts *opts, fl_error *err)
{
    bool is_real = page->sample_format == SAMPLEFORMAT_IEEEFP;
    if (page->predictor != PREDICTOR_NONE &&
        !(page->predictor == PREDICTOR_HORIZONTAL && page->bits % 8 == 0) &&
        !(page->predictor == PREDICTOR_FLOATINGPOINT && is_real))
        return fl_fail_sample(err, "it has predictor %d for samples of %d bits, which is not read",
                              page->predictor, page->bits);
    double size = (double)row_bytes(page) * page->block.height;
    double limit = FL_MAX((double)opts->max_pixels * FL_RGBA, ORDINARY_BLOCK_BYTES);
    /* Of a plain strip only the window is read, and the image's sides bound its size. */
    if (size > limit && (page->is_tiled || !fl_tiff_is_plain(page)))
        return fl_fail_sample(err,
                              "each of its %s is %s and takes %.0f bytes, over what "
                              "decode.max_pixels allows (%.0f); save it in smaller tiles",
                              page->is_tiled ? "tiles" : "strips",
                              fl_size_describe(page->block).text, size, limit);
    return FL_OK;
}

size_t fl_tiff_library_bytes(const fl_tiff_page *page)
{
    int code = page->compression->code;
    return code == COMPRESSION_WEBP || code == COMPRESSION_LERC ? 2 * block_bytes(page) : 0;
}

/* One block */

typedef enum { CHECKING, LISTING, READING } pass;

typedef struct {
    fl_libtiff *tiff;
    const fl_tiff_image *image;
    const fl_tiff_page *page;
    fl_window *window;
    pass pass;
    uint8_t *decoded, *rows[2]; /* a block, and two of its rows, each with slack */
    bool has_file_order;        /* of bytes, in that block; libtiff gives the native one */
    struct libdeflate_decompressor *inflater;
} block_reader;

/* A page's own coordinates are the image's, unless the page is one row of it. */
typedef struct {
    int directory;
    fl_rect rect;   /* of the page; a tile may reach beyond it */
    fl_rect needed; /* the part of that which the window has */
} block;

/* The values of `rect` of the block, which lie as the block's do, as a part of the image. */
static fl_array place_in_image(const block_reader *reader, const block *b, int first_channel,
                               fl_rect rect)
{
    int size = fl_tiff_value_bytes(reader->page), samples = block_samples(reader->page);
    int64_t line = (int64_t)row_values(reader->page) * size;
    if (!reader->image->has_row_pages)
        return (fl_array){rect, first_channel, samples, size, line, (int64_t)samples * size, size};
    return (fl_array){.rect = {b->directory, rect.top, 1, rect.height},
                      .first_channel = rect.left,
                      .channels = FL_MIN(rect.width, reader->image->channels - rect.left),
                      .value_bytes = size,
                      .row_step = line * rect.height,
                      .pixel_step = line,
                      .channel_step = size};
}

static void swap_bytes(uint8_t *values, size_t count, int size)
{
    if (size == 2)
        TIFFSwabArrayOfShort((uint16_t *)values, (tmsize_t)count);
    else if (size == 4)
        TIFFSwabArrayOfLong((uint32_t *)values, (tmsize_t)count);
    else if (size == 8)
        TIFFSwabArrayOfLong8((uint64_t *)values, (tmsize_t)count);
}

/* GDAL leaves out a block that has only its "no data" value, or zeros if there is none. Older
 * versions of libtiff do not know that tag, and give such a tag's length before its text. */
static double find_no_data(TIFF *handle)
{
    const TIFFField *field = TIFFFindField(handle, TIFFTAG_GDAL_NODATA, TIFF_ASCII);
    const char *text = NULL;
    uint32_t length = 0;
    char copy[64] = "";
    if (field && !TIFFFieldPassCount(field) && TIFFGetField(handle, TIFFTAG_GDAL_NODATA, &text))
        length = text ? strlen(text) : 0;
    else if (field && TIFFFieldPassCount(field))
        TIFFGetField(handle, TIFFTAG_GDAL_NODATA, &length, &text);
    if (text)
        memcpy(copy, text, FL_MIN(length, sizeof copy - 1));
    return strtod(copy, NULL);
}

static void fill_absent_block(const block_reader *reader, fl_array array)
{
    double number = find_no_data(reader->tiff->handle);
    union {
        uint8_t bytes[8];
        int64_t integer; /* whose low bytes come first */
        uint16_t half;
        float single;
        double twice;
    } value = {.twice = number};
    if (reader->page->sample_format != SAMPLEFORMAT_IEEEFP)
        value.integer = fabs(number) < 0x1p63 ? (int64_t)number : 0;
    else if (array.value_bytes == sizeof value.single)
        value.single = (float)number;
    else if (array.value_bytes == sizeof value.half)
        value.half = fl_to_float16((float)number);
    if (reader->page->bits < 8 * array.value_bytes)
        value.integer &= (1 << reader->page->bits) - 1;
    if (reader->window->file->stored.is_big_endian)
        swap_bytes(value.bytes, 1, array.value_bytes);
    array.row_step = array.pixel_step = array.channel_step = 0;
    fl_window_copy(reader->window, &array, value.bytes);
}

static fl_status start_inflater(block_reader *reader, fl_error *err)
{
    if (!reader->inflater && !(reader->inflater = libdeflate_alloc_decompressor()))
        return fl_fail_memory(err);
    return FL_OK;
}

/* Finding out takes time and memory, and matters only for a mask. */
static bool looks_for_lerc_loss(const block_reader *reader)
{
    return reader->page->compression->code == COMPRESSION_LERC && reader->window->file->opts->mask;
}

/* Some compressions say only in each block whether they changed its values. */
static fl_status note_loss(block_reader *reader, fl_bytes coded, fl_error *err)
{
    bool *is_lossy = &reader->window->file->is_lossy;
    if (reader->page->compression->code == COMPRESSION_WEBP)
        *is_lossy |= fl_webp_is_lossy(coded);
    if (looks_for_lerc_loss(reader)) {
        FL_TRY(start_inflater(reader, err));
        *is_lossy |= fl_lerc_is_lossy(coded, reader->inflater, reader->decoded,
                                      fl_lerc_scratch(block_bytes(reader->page)));
    }
    return FL_OK;
}

/* libtiff takes a stream that damage has made too long, without looking at its checksum. */
static fl_status inflate_block(block_reader *reader, fl_bytes coded, size_t size, fl_error *err)
{
    FL_TRY(start_inflater(reader, err));
    size_t inflated;
    if (libdeflate_zlib_decompress(reader->inflater, coded.data, coded.size, reader->decoded,
                                   block_bytes(reader->page), &inflated) != LIBDEFLATE_SUCCESS ||
        inflated < size)
        return fl_fail_sample(err, "its Deflate data is damaged");
    return FL_OK;
}

/* Gives at least the block's bytes from `start` up to `size`. */
static fl_status decompress(block_reader *reader, uint32_t number, fl_bytes coded, size_t start,
                            size_t size, fl_error *err)
{
    const fl_tiff_page *page = reader->page;
    int code = page->fill_order == FILLORDER_MSB2LSB ? page->compression->code : 0;
    reader->has_file_order = true;
    if (code == COMPRESSION_ADOBE_DEFLATE)
        return inflate_block(reader, coded, size, err);
    if (code == COMPRESSION_LZW && fl_lzw_decode(coded, start, size, reader->decoded))
        return FL_OK;
    FL_TRY(note_loss(reader, coded, err));
    reader->has_file_order = false;
    return fl_libtiff_decode(reader->tiff, number, coded, reader->decoded, size, err);
}

/* Samples whose bits are no multiple of 8 follow each other from each byte's highest bit. */
static void unpack_bits(const uint8_t *in, int bits, size_t first, size_t end, uint8_t *out)
{
    for (size_t i = first; i < end; i++) {
        const uint8_t *at = in + i * bits / 8;
        uint32_t word = at[0] << 16 | at[1] << 8 | at[2];
        uint16_t value = word >> (24 - i * bits % 8 - bits) & ((1 << bits) - 1);
        if (bits < 8)
            out[i] = (uint8_t)value;
        else
            memcpy(out + i * sizeof value, &value, sizeof value);
    }
}

/* Gives a decompressed row as native values, of which those from `first` up to `end` are right. */
static const uint8_t *restore_row(const block_reader *reader, uint8_t *row, size_t first,
                                  size_t end)
{
    const fl_tiff_page *page = reader->page;
    int size = fl_tiff_value_bytes(page), samples = block_samples(page);
    if (page->bits % 8 != 0) {
        unpack_bits(row, page->bits, first, end, reader->rows[0]);
        return reader->rows[0];
    }
    /* libtiff has swapped what it decoded, but the predictor of reals needs the file's bytes. */
    bool is_split = page->predictor == PREDICTOR_FLOATINGPOINT;
    if (TIFFIsByteSwapped(reader->tiff->handle) && reader->has_file_order != is_split)
        swap_bytes(row, is_split ? row_values(page) : end, size);
    if (page->predictor == PREDICTOR_NONE)
        return row;
    if (!is_split) {
        fl_tiff_sum_differences(row, end * size, size, samples * size, reader->rows[0]);
        return reader->rows[0];
    }
    fl_tiff_sum_differences(row, row_bytes(page), 1, samples, reader->rows[0]);
    fl_tiff_join_bytes(reader->rows[0], row_values(page), first, end, size, reader->rows[1]);
    return reader->rows[1];
}

/* How many of the block's rows its data must hold. The last strip has only the image's. */
static int stored_rows(const fl_tiff_page *page, const block *b)
{
    return page->is_tiled ? b->rect.height
                          : FL_MIN(b->rect.height, page->size.height - b->rect.top);
}

static fl_status decode_block(block_reader *reader, const block *b, uint32_t number,
                              int first_channel, fl_byte_range range, fl_error *err)
{
    const fl_tiff_page *page = reader->page;
    int bottom = b->needed.top + b->needed.height;
    size_t line = row_bytes(page), samples = block_samples(page);
    size_t size =
        line * (page->compression->decodes_whole ? stored_rows(page, b) : bottom - b->rect.top);
    fl_bytes coded;
    FL_TRY(fl_file_get(reader->window->file, range, &coded, err));
    FL_TRY(decompress(reader, number, coded, line * (b->needed.top - b->rect.top), size, err));

    size_t first = (b->needed.left - b->rect.left) * samples;
    for (int y = b->needed.top; y < bottom; y++) {
        fl_array row =
            place_in_image(reader, b, first_channel, (fl_rect){y, b->rect.left, 1, b->rect.width});
        fl_window_copy(reader->window, &row,
                       restore_row(reader, reader->decoded + (y - b->rect.top) * line, first,
                                   first + b->needed.width * samples));
    }
    return FL_OK;
}

static fl_status visit_block(block_reader *reader, const block *b, uint32_t number,
                             int first_channel, fl_error *err)
{
    const fl_tiff_page *page = reader->page;
    fl_array array = place_in_image(reader, b, first_channel, b->rect);
    fl_byte_range range;
    FL_TRY(fl_libtiff_locate(reader->tiff, number, &range, err));
    if (range.size == 0) {
        if (reader->pass == READING)
            fill_absent_block(reader, array);
        return FL_OK;
    }
    size_t size = row_bytes(page) * stored_rows(page, b), ratio = page->compression->max_ratio;
    if (ratio > 0 && size / ratio > (size_t)range.size)
        return fl_fail_sample(err, "its %lld bytes are too few to hold %zu with %s",
                              (long long)range.size, size, page->compression->name);
    if (reader->pass == CHECKING)
        return FL_OK;
    if (fl_tiff_is_plain(page))
        return fl_window_read(reader->window, &array, range.offset, err);
    if (reader->pass == LISTING)
        return fl_file_want(reader->window->file, range, err);
    return decode_block(reader, b, number, first_channel, range, err);
}

/* All the blocks */

/* The planes of one place follow each other, so that its part of the window stays in the cache. */
static fl_status visit_planes(block_reader *reader, const block *b, int first_channel,
                              fl_error *err)
{
    const fl_tiff_page *page = reader->page;
    TIFF *handle = reader->tiff->handle;
    for (int plane = 0; plane < (page->is_planar ? page->samples : 1); plane++) {
        if (page->is_planar && !fl_window_wants(reader->window, first_channel + plane, 1))
            continue;
        uint32_t number = page->is_tiled
                              ? TIFFComputeTile(handle, b->rect.left, b->rect.top, 0, plane)
                              : TIFFComputeStrip(handle, b->rect.top, plane);
        if (visit_block(reader, b, number, first_channel + plane, err) != FL_OK)
            return fl_error_context(err, "%s %u", page->is_tiled ? "tile" : "strip", number);
    }
    return FL_OK;
}

/* `rect` is the window in the page's coordinates. */
static fl_status visit_page(block_reader *reader, int directory, int first_channel, fl_rect rect,
                            fl_error *err)
{
    FL_TRY(fl_tiff_turn_to(reader->tiff, reader->image, directory, err));
    fl_size step = reader->page->block;
    for (int top = rect.top - rect.top % step.height; top < rect.top + rect.height;
         top += step.height) {
        for (int left = rect.left - rect.left % step.width; left < rect.left + rect.width;
             left += step.width) {
            block b = {directory, {top, left, step.height, step.width}};
            b.needed = fl_rect_intersect(b.rect, rect);
            FL_TRY(visit_planes(reader, &b, first_channel, err));
        }
    }
    return FL_OK;
}

static fl_status visit_blocks(block_reader *reader, pass now, fl_error *err)
{
    const fl_tiff_image *image = reader->image;
    fl_rect rect = reader->window->rect;
    reader->pass = now;
    for (int y = rect.top; image->has_row_pages && y < rect.top + rect.height; y++)
        FL_TRY(visit_page(reader, y, 0, (fl_rect){rect.left, 0, rect.width, image->channels}, err));
    for (int i = 0, samples = reader->page->samples; i < image->page_count; i++)
        if (fl_window_wants(reader->window, i * samples, samples))
            FL_TRY(visit_page(reader, image->directories[i], i * samples, rect, err));
    return FL_OK;
}

fl_status fl_tiff_list_blocks(fl_libtiff *tiff, const fl_tiff_image *image, fl_window *window,
                              fl_error *err)
{
    return visit_blocks(&(block_reader){tiff, image, &image->page, window}, LISTING, err);
}

fl_status fl_tiff_read_blocks(fl_libtiff *tiff, const fl_tiff_image *image, int pixel_bytes,
                              fl_window *window, fl_error *err)
{
    const fl_tiff_page *page = &image->page;
    block_reader reader = {tiff, image, page, window};
    FL_TRY(visit_blocks(&reader, CHECKING, err));

    size_t block_size = 0, row_size = 0;
    if (!fl_tiff_is_plain(page)) {
        block_size =
            looks_for_lerc_loss(&reader) ? fl_lerc_scratch(block_bytes(page)) : block_bytes(page);
        block_size = fl_scratch_round(block_size + FL_PREDICTOR_SLACK);
        row_size =
            fl_scratch_round(row_values(page) * fl_tiff_value_bytes(page) + FL_PREDICTOR_SLACK);
    }
    FL_TRY(
        fl_window_allocate(window, pixel_bytes, block_size + 2 * row_size, &reader.decoded, err));
    reader.rows[0] = reader.decoded + block_size;
    reader.rows[1] = reader.rows[0] + row_size;
    fl_status status = visit_blocks(&reader, READING, err);
    libdeflate_free_decompressor(reader.inflater);
    return status;
}
