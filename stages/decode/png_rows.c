#include "stages/decode/png_rows.h"

#include <endian.h>
#include <libdeflate.h>
#include <string.h>

#include "kernels/base/scratch.h"

/* libpng holds only a rectangle's rows, which is worth its time for a larger image. */
enum { MAX_INFLATED_BYTES = 128 << 20 };

enum { TYPE_BYTES = 4, MAX_DEFLATE_RATIO = 1032 };

/* The first byte of a zlib stream with the largest window. libdeflate would let one with a smaller
 * window refer beyond it, which zlib refuses. */
enum { ZLIB_LARGEST_WINDOW = 0x78 };

/* Each row starts with one of these. */
enum { FILTER_NONE, FILTER_SUB, FILTER_UP, FILTER_AVERAGE, FILTER_PAETH, FILTERS };

static uint32_t read_number(const uint8_t *at)
{
    uint32_t number;
    memcpy(&number, at, sizeof number);
    return be32toh(number);
}

bool fl_png_take_chunk(fl_bytes *rest, fl_bytes *data)
{
    if (rest->size < FL_PNG_CHUNK_FRAME ||
        read_number(rest->data) > rest->size - FL_PNG_CHUNK_FRAME)
        return false;
    *data = (fl_bytes){rest->data + FL_PNG_CHUNK_HEAD, read_number(rest->data)};
    rest->data += FL_PNG_CHUNK_FRAME + data->size;
    rest->size -= FL_PNG_CHUNK_FRAME + data->size;
    return true;
}

bool fl_png_chunk_is(fl_bytes data, const char *type)
{
    return memcmp(data.data - TYPE_BYTES, type, TYPE_BYTES) == 0;
}

/* Copies the data of the IDAT chunks to `stream`, and gives its size; 0 if a CRC is wrong. */
static size_t join_chunks(fl_bytes rest, uint8_t *stream)
{
    size_t size = 0;
    for (fl_bytes data; fl_png_take_chunk(&rest, &data) && fl_png_chunk_is(data, "IDAT");) {
        if (libdeflate_crc32(0, data.data - TYPE_BYTES, TYPE_BYTES + data.size) !=
            read_number(data.data + data.size))
            return 0;
        memcpy(stream + size, data.data, data.size);
        size += data.size;
    }
    return size;
}

/* Whether the stream gave exactly `size` bytes with the right checksum. libpng has a limit on a
 * chunk that is longer than what it inflates to, so such a stream is left to it. */
static bool inflate_whole(fl_bytes stream, uint8_t *rows, size_t size)
{
    if (stream.size == 0 || stream.size > size || stream.data[0] != ZLIB_LARGEST_WINDOW)
        return false;
    struct libdeflate_decompressor *inflater = libdeflate_alloc_decompressor();
    bool is_done = inflater && libdeflate_zlib_decompress(inflater, stream.data, stream.size, rows,
                                                          size, NULL) == LIBDEFLATE_SUCCESS;
    libdeflate_free_decompressor(inflater);
    return is_done;
}

/* Unfiltering. Each pixel waits for the one on its left, so a vector holds the bytes of one pixel.
 * Loads take a whole vector, whose further bytes are of no account. */

typedef uint8_t pixel __attribute__((vector_size(8)));
typedef int16_t wide_pixel __attribute__((vector_size(16)));

static inline wide_pixel load_pixel(const uint8_t *at)
{
    pixel bytes;
    memcpy(&bytes, at, sizeof bytes);
    return __builtin_convertvector(bytes, wide_pixel);
}

/* Whichever of the three is nearest to left + above - corner. That is the corner only if
 * 3 corner - left - above lies strictly between the other two, and else the one further from it. */
static inline wide_pixel paeth(wide_pixel left, wide_pixel above, wide_pixel corner)
{
    wide_pixel pivot = (3 * corner - above) - left, either = left ^ above;
    wide_pixel low = left ^ (either & (left > above)), high = low ^ either;
    wide_pixel is_past_low = pivot > low, is_short_of_high = high > pivot;
    return (high & ~is_past_low) |
           (((corner & is_short_of_high) | (low & ~is_short_of_high)) & is_past_low);
}

FL_FORMULA void unfilter_pixels(int filter, size_t pixel_bytes, uint8_t *row, const uint8_t *upper,
                                size_t length)
{
    wide_pixel left = {0}, corner = {0};
    for (size_t i = 0; i < length; i += pixel_bytes) {
        wide_pixel above = load_pixel(upper + i);
        wide_pixel guess = filter == FILTER_SUB       ? left
                           : filter == FILTER_AVERAGE ? (left + above) >> 1
                                                      : paeth(left, above, corner);
        left = (load_pixel(row + i) + guess) & UINT8_MAX;
        corner = above;
        pixel bytes = __builtin_convertvector(left, pixel);
        memcpy(row + i, &bytes, pixel_bytes);
    }
}

/* Where a row equals the one above and has no residual, Paeth's guess is the pixel above. That is
 * most of a mask, and goes eight bytes at a time. */
static void unfilter_grey_paeth(uint8_t *row, const uint8_t *upper, size_t length)
{
    enum { STEP = sizeof(uint64_t) };
    wide_pixel left = {0}, corner = {0};
    for (size_t i = 0; i < length;) {
        uint64_t residuals;
        memcpy(&residuals, row + i, STEP);
        if (residuals == 0 && i + STEP <= length && left[0] == corner[0]) {
            memcpy(row + i, upper + i, STEP);
            i += STEP;
            left = corner = (wide_pixel){upper[i - 1]};
            continue;
        }
        for (size_t end = FL_MIN(i + STEP, length); i < end; i++) {
            wide_pixel above = {upper[i]};
            left = ((wide_pixel){row[i]} + paeth(left, above, corner)) & UINT8_MAX;
            corner = above;
            row[i] = (uint8_t)left[0];
        }
    }
}

FL_FORMULA void unfilter_sized(int filter, size_t pixel_bytes, uint8_t *restrict row,
                               const uint8_t *restrict upper, size_t length)
{
    if (filter == FILTER_UP) {
        for (size_t i = 0; i < length; i++)
            row[i] += upper[i];
    } else if (filter == FILTER_SUB) {
        unfilter_pixels(FILTER_SUB, pixel_bytes, row, upper, length);
    } else if (filter == FILTER_AVERAGE) {
        unfilter_pixels(FILTER_AVERAGE, pixel_bytes, row, upper, length);
    } else if (filter == FILTER_PAETH && pixel_bytes == 1) {
        unfilter_grey_paeth(row, upper, length);
    } else if (filter == FILTER_PAETH) {
        unfilter_pixels(FILTER_PAETH, pixel_bytes, row, upper, length);
    }
}

static void unfilter_row(int pixel_bytes, uint8_t *row, const uint8_t *upper, size_t length)
{
    int filter = row[-1];
    switch (pixel_bytes) {
    case 1:
        unfilter_sized(filter, 1, row, upper, length);
        break;
    case 2:
        unfilter_sized(filter, 2, row, upper, length);
        break;
    case 3:
        unfilter_sized(filter, 3, row, upper, length);
        break;
    case 4:
        unfilter_sized(filter, 4, row, upper, length);
        break;
    default:
        unfilter_sized(filter, pixel_bytes, row, upper, length);
    }
}

/* A row of zeros lies above the image. False if any row has an unknown filter. */
static bool unfilter(const fl_patch *image, fl_rect rect)
{
    int first = 0; /* no filter of a row from here on looks at a row before */
    for (int y = 0; y < image->rect.height; y++) {
        int filter = fl_patch_at(image, y, 0)[-1];
        if (filter >= FILTERS)
            return false;
        if (filter <= FILTER_SUB && y <= rect.top)
            first = y;
    }
    size_t length = (size_t)(rect.left + rect.width) * image->channels;
    for (int y = first; y < rect.top + rect.height; y++) {
        uint8_t *row = fl_patch_at(image, y, 0);
        unfilter_row(image->channels, row, row - image->stride, length);
    }
    return true;
}

static void look_up_colors(const uint8_t (*colors)[3], const fl_patch *from, const fl_patch *to)
{
    size_t width = to->rect.width;
    for (int y = to->rect.top; y < to->rect.top + to->rect.height; y++) {
        const uint8_t *in = fl_patch_at(from, y, to->rect.left);
        uint8_t *out = fl_patch_at(to, y, to->rect.left);
        for (size_t x = 0; x < width; x++)
            memcpy(out + 3 * x, colors[in[x]], 3);
    }
}

bool fl_png_rows_read(const fl_png_rows *png, fl_rect rect, fl_buffer *buffer, fl_patch *pixels)
{
    assert(png->pixel_bytes <= (int)sizeof(pixel) && (!png->colors || png->pixel_bytes == 1));
    size_t stride = 1 + (size_t)png->size.width * png->pixel_bytes;
    size_t inflated = stride * png->size.height;
    if (inflated > MAX_INFLATED_BYTES || inflated / MAX_DEFLATE_RATIO > png->chunks.size)
        return false;

    /* The colors take the place of the stream, once that is inflated. */
    size_t colored = png->colors ? 3 * (size_t)rect.height * rect.width : 0;
    size_t rows_end = fl_scratch_round(stride + inflated);
    if (fl_buffer_resize(buffer, rows_end + FL_MAX(png->chunks.size, colored), &(fl_error){0}) !=
        FL_OK)
        return false;
    uint8_t *rows = buffer->data + stride, *spare = buffer->data + rows_end;
    memset(buffer->data, 0, stride);
    fl_patch image = {rows + 1, (ptrdiff_t)stride, png->pixel_bytes, fl_rect_whole(png->size)};
    if (!inflate_whole((fl_bytes){spare, join_chunks(png->chunks, spare)}, rows, inflated) ||
        !unfilter(&image, rect))
        return false;
    *pixels = fl_patch_view(&image, rect);
    if (png->colors) {
        *pixels = (fl_patch){spare, 3 * (ptrdiff_t)rect.width, 3, rect};
        look_up_colors(png->colors, &image, pixels);
    }
    return true;
}
