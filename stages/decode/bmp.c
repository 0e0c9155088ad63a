/* BMP. stb_image gets every kind of header as version 4 with a full palette: by itself it reads
 * uninitialised memory for a color past the palette, or for the last four of an OS/2 file, and
 * refuses a gap before the pixels. */
#include <stdlib.h>
#include <string.h>

#include "stages/decode/stb.h"

/* Offsets in the file. Those from HEIGHT_AT on differ under the core header. */
enum {
    OFFSET_AT = 10,
    HEADER_AT = 14,
    WIDTH_AT = 18,
    HEIGHT_AT = 22,
    PLANES_AT = 26,
    BITS_AT = 28,
    COMPRESSION_AT = 30,
    MASKS_AT = 54,
};
enum { CORE_HEADER = 12, INFO_HEADER = 40, HEADER_WITH_ALPHA = 56, V4_HEADER = 108 };
enum { UNCOMPRESSED, RUNS_OF_8_BITS, RUNS_OF_4_BITS, BIT_FIELDS };
enum { MAX_COLORS = 256, COLOR_BYTES = 4, MASK_BYTES = 4, PALETTE_AT = HEADER_AT + V4_HEADER };

typedef struct {
    uint32_t size, offset, bits, compression;
    int32_t width, height; /* negative in an image stored from the top */
    size_t mask_bytes;
} bmp_header;

static void read_fields(const uint8_t *file, bmp_header *header)
{
    if (header->size == CORE_HEADER) {
        header->width = (int32_t)fl_little_endian(file + WIDTH_AT, 2);
        header->height = (int32_t)fl_little_endian(file + WIDTH_AT + 2, 2);
        header->bits = fl_little_endian(file + WIDTH_AT + 6, 2);
        return;
    }
    header->width = (int32_t)fl_little_endian(file + WIDTH_AT, 4);
    header->height = (int32_t)fl_little_endian(file + HEIGHT_AT, 4);
    header->bits = fl_little_endian(file + BITS_AT, 2);
    header->compression = fl_little_endian(file + COMPRESSION_AT, 4);
    if (header->compression == BIT_FIELDS)
        header->mask_bytes = MASK_BYTES * (header->size < HEADER_WITH_ALPHA ? FL_RGB : FL_RGBA);
}

static fl_status check_kind(const bmp_header *header, fl_error *err)
{
    uint32_t bits = header->bits, compression = header->compression;
    if (compression == RUNS_OF_8_BITS || compression == RUNS_OF_4_BITS)
        return fl_fail_sample(err, "BMP: run-length encoding is not supported");
    bool may_have_masks = bits == 16 || bits == 32;
    bool is_plain = may_have_masks || bits == 1 || bits == 4 || bits == 8 || bits == 24;
    if (compression == BIT_FIELDS ? !may_have_masks : compression != UNCOMPRESSED || !is_plain)
        return fl_fail_sample(err, "BMP: %u bits a pixel under compression %u is not supported",
                              bits, compression);
    return FL_OK;
}

static fl_status read_header(fl_bytes file, bmp_header *header, fl_error *err)
{
    if (file.size < WIDTH_AT)
        return fl_fail_sample(err, "BMP: the file is truncated");
    *header = (bmp_header){.size = fl_little_endian(file.data + HEADER_AT, 4),
                           .offset = fl_little_endian(file.data + OFFSET_AT, 4)};
    if ((header->size != CORE_HEADER && header->size < INFO_HEADER) ||
        header->offset < (uint64_t)HEADER_AT + header->size)
        return fl_fail_sample(err, "BMP: the header is damaged");
    if (header->offset > file.size)
        return fl_fail_sample(err, "BMP: the file is truncated");
    read_fields(file.data, header);
    FL_TRY(check_kind(header, err));
    bool lacks_palette = header->bits <= 8 && header->offset == HEADER_AT + header->size;
    bool lacks_masks = header->mask_bytes > 0 && header->offset < MASKS_AT + header->mask_bytes;
    if (lacks_palette || lacks_masks || header->height == INT32_MIN)
        return fl_fail_sample(err, "BMP: the header is damaged");
    return FL_OK;
}

static int channels_wanted(const fl_image_file *file)
{
    return file->opts->background.count > 0 ? FL_RGBA : FL_RGB;
}

static fl_status bmp_probe(fl_image_file *file, fl_error *err)
{
    bmp_header header;
    FL_TRY(read_header(file->bytes, &header, err));
    file->size = (fl_size){abs(header.height), header.width};
    file->has_palette = file->has_byte_values = header.bits <= 8;
    /* stb_image would allocate and fill the whole image before it ran out of bytes. */
    if ((double)file->size.width * file->size.height * header.bits / 8 >
        (double)(file->bytes.size - header.offset))
        return fl_fail_sample(err, "BMP: the file is truncated");
    file->library_bytes = fl_pixel_count(file->size) * channels_wanted(file);
    return FL_OK;
}

static void put(uint8_t *at, uint32_t value)
{
    for (int i = 0; i < 4; i++)
        at[i] = (uint8_t)(value >> 8 * i);
}

/* `head` starts zeroed, so colors that the palette lacks are black, as in Pillow. */
static fl_bytes write_head(const uint8_t *file, const bmp_header *header, uint8_t *head)
{
    size_t size = PALETTE_AT + (header->bits <= 8 ? MAX_COLORS * COLOR_BYTES : 0);
    memcpy(head, file, OFFSET_AT);
    put(head + OFFSET_AT, size);
    put(head + HEADER_AT, V4_HEADER);
    put(head + WIDTH_AT, header->width);
    put(head + HEIGHT_AT, header->height);
    head[PLANES_AT] = 1;
    head[BITS_AT] = header->bits;
    head[COMPRESSION_AT] = header->compression;
    if (header->mask_bytes > 0)
        memcpy(head + MASKS_AT, file + MASKS_AT, header->mask_bytes);

    size_t step = header->size == CORE_HEADER ? FL_RGB : COLOR_BYTES;
    for (size_t from = HEADER_AT + header->size, to = PALETTE_AT;
         to < size && from + step <= header->offset; from += step, to += COLOR_BYTES)
        memcpy(head + to, file + from, FL_RGB);
    return (fl_bytes){head, size};
}

static fl_status copy_rect(fl_image_file *file, const fl_patch *whole, fl_rect rect,
                           fl_patch *pixels, fl_error *err)
{
    FL_TRY(fl_buffer_patch(&file->pixels, rect, whole->channels, pixels, err));
    for (int y = rect.top; y < rect.top + rect.height; y++)
        memcpy(fl_patch_at(pixels, y, rect.left), fl_patch_at(whole, y, rect.left),
               (size_t)rect.width * whole->channels);
    return FL_OK;
}

static fl_status bmp_read(fl_image_file *file, fl_rect rect, fl_patch *pixels, fl_error *err)
{
    bmp_header header;
    FL_TRY(read_header(file->bytes, &header, err));
    uint8_t head[PALETTE_AT + MAX_COLORS * COLOR_BYTES] = {0};
    fl_stb_file tidy = {"BMP",
                        write_head(file->bytes.data, &header, head),
                        {file->bytes.data + header.offset, file->bytes.size - header.offset}};
    for (int index = 0; fl_wants_stored_values(file) && index < MAX_COLORS; index++)
        memset(head + PALETTE_AT + index * COLOR_BYTES, index, FL_RGB);
    fl_patch whole;
    FL_TRY(fl_stb_decode(tidy, channels_wanted(file), &whole, err));
    fl_status status = copy_rect(file, &whole, rect, pixels, err);
    fl_stb_free(&whole);
    return status;
}

const fl_codec fl_codec_bmp = {.probe = bmp_probe, .read = bmp_read};
