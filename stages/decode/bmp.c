/* BMP, with the headers of Windows and OS/2. Of an uncompressed file only the rectangle is read.
 * Run lengths are followed to the end, so that no crop hides damage. */
#include <stdlib.h>
#include <string.h>

#include "stages/decode/palette.h"

/* Offsets in the file, and then in its second header. The core header has shorter fields. */
enum { PIXELS_OFFSET_AT = 10, HEADER_AT = 14 };
enum { WIDTH_AT = 4, HEIGHT_AT = 8, BITS_AT = 14, COMPRESSION_AT = 16, COLORS_AT = 32 };
enum { CORE_HEIGHT_AT = 6, CORE_BITS_AT = 10 };

/* Sizes of the second header. Bit masks follow the fields of the info header. */
enum { CORE_HEADER = 12, SHORT_OS2_HEADER = 16, INFO_HEADER = 40, HEADER_WITH_ALPHA = 56 };

enum { UNCOMPRESSED, RLE8, RLE4, BIT_FIELDS, EMBEDDED_JPEG, EMBEDDED_PNG, ALPHA_BIT_FIELDS };

typedef struct {
    fl_size size;
    bool is_top_down;
    uint32_t header_size, bits, compression, color_count;
    uint32_t masks[FL_RGBA]; /* of red, green, blue and alpha, if there is no palette */
    fl_bytes colors, pixels;
} bmp_image;

static uint32_t little_endian(const uint8_t *bytes, int size)
{
    uint32_t value = 0;
    while (size-- > 0)
        value = value << 8 | bytes[size];
    return value;
}

static fl_status fail_truncated(fl_error *err)
{
    return fl_fail_sample(err, "BMP: the file is truncated");
}

static fl_status fail_header(fl_error *err)
{
    return fl_fail_sample(err, "BMP: the header is damaged");
}

static bool has_palette(const bmp_image *bmp)
{
    return bmp->bits <= 8;
}

static bool has_runs(const bmp_image *bmp)
{
    return bmp->compression == RLE8 || bmp->compression == RLE4;
}

static bool has_bit_fields(const bmp_image *bmp)
{
    return bmp->compression == BIT_FIELDS || bmp->compression == ALPHA_BIT_FIELDS;
}

static size_t color_bytes(const bmp_image *bmp)
{
    return bmp->header_size == CORE_HEADER ? 3 : 4;
}

/* The headers */

static fl_status read_fields(const uint8_t *header, bmp_image *bmp, fl_error *err)
{
    if (bmp->header_size == CORE_HEADER) {
        bmp->size = (fl_size){(int)little_endian(header + CORE_HEIGHT_AT, 2),
                              (int)little_endian(header + WIDTH_AT, 2)};
        bmp->bits = little_endian(header + CORE_BITS_AT, 2);
        return FL_OK;
    }
    uint8_t fields[INFO_HEADER] = {0}; /* OS/2 may leave out the last ones */
    memcpy(fields, header, FL_MIN(bmp->header_size, sizeof fields));
    int32_t height = (int32_t)little_endian(fields + HEIGHT_AT, 4);
    if (bmp->header_size < SHORT_OS2_HEADER || height == INT32_MIN)
        return fail_header(err);
    bmp->size = (fl_size){abs(height), (int32_t)little_endian(fields + WIDTH_AT, 4)};
    bmp->is_top_down = height < 0;
    bmp->bits = little_endian(fields + BITS_AT, 2);
    bmp->compression = little_endian(fields + COMPRESSION_AT, 4);
    bmp->color_count = little_endian(fields + COLORS_AT, 4);
    return FL_OK;
}

static fl_status check_kind(const bmp_image *bmp, fl_error *err)
{
    uint32_t bits = bmp->bits, compression = bmp->compression;
    bool is_direct = bits == 16 || bits == 24 || bits == 32;
    bool is_indexed = bits == 1 || bits == 2 || bits == 4 || bits == 8;
    if ((compression == UNCOMPRESSED && (is_direct || is_indexed)) ||
        (has_runs(bmp) && is_indexed) || (has_bit_fields(bmp) && is_direct))
        return FL_OK;
    return fl_fail_sample(err, "BMP: %u bits a pixel under compression %u is not supported", bits,
                          compression);
}

static size_t mask_count(const bmp_image *bmp)
{
    if (!has_bit_fields(bmp))
        return 0;
    bool has_alpha = bmp->compression == ALPHA_BIT_FIELDS || bmp->header_size >= HEADER_WITH_ALPHA;
    return has_alpha ? FL_RGBA : FL_RGB;
}

/* Without bit fields, the fourth byte of a pixel is padding. Pillow takes it for alpha if there are
 * bit fields that are all zero. */
static void read_masks(const uint8_t *header, bmp_image *bmp)
{
    static const uint32_t of_16_bits[] = {0x7c00, 0x3e0, 0x1f},
                          of_bytes[] = {0xff0000, 0xff00, 0xff};
    uint32_t all = 0;
    for (size_t c = 0; c < mask_count(bmp); c++)
        all |= bmp->masks[c] = little_endian(header + INFO_HEADER + 4 * c, 4);
    if (all != 0)
        return;
    memcpy(bmp->masks, bmp->bits == 16 ? of_16_bits : of_bytes, sizeof of_bytes);
    bmp->masks[FL_RGB] = has_bit_fields(bmp) && bmp->bits == 32 ? 0xff000000 : 0;
}

static fl_status find_parts(fl_bytes file, bmp_image *bmp, fl_error *err)
{
    size_t masks_end = mask_count(bmp) > 0 ? INFO_HEADER + 4 * mask_count(bmp) : 0;
    size_t colors_at = HEADER_AT + FL_MAX(bmp->header_size, masks_end), colors_size = 0;
    if (has_palette(bmp))
        colors_size = color_bytes(bmp) * (bmp->color_count ? bmp->color_count : 1U << bmp->bits);
    /* Some writers give no offset, or leave the palette out of it. */
    size_t pixels_at = little_endian(file.data + PIXELS_OFFSET_AT, 4);
    if (pixels_at == 0 || pixels_at == colors_at)
        pixels_at = colors_at + colors_size;
    if (pixels_at < colors_at)
        return fail_header(err);
    if (pixels_at > file.size)
        return fail_truncated(err);
    bmp->colors = (fl_bytes){file.data + colors_at, FL_MIN(colors_size, pixels_at - colors_at)};
    bmp->pixels = (fl_bytes){file.data + pixels_at, file.size - pixels_at};
    return FL_OK;
}

static fl_status read_headers(fl_bytes file, bmp_image *bmp, fl_error *err)
{
    if (file.size < HEADER_AT + CORE_HEADER)
        return fail_truncated(err);
    const uint8_t *header = file.data + HEADER_AT;
    *bmp = (bmp_image){.header_size = little_endian(header, 4)};
    if (bmp->header_size > file.size - HEADER_AT)
        return fail_truncated(err);
    FL_TRY(read_fields(header, bmp, err));
    FL_TRY(check_kind(bmp, err));
    FL_TRY(find_parts(file, bmp, err));
    read_masks(header, bmp);
    return FL_OK;
}

/* Uncompressed rows */

static size_t row_bytes(const bmp_image *bmp)
{
    return ((size_t)bmp->size.width * bmp->bits + 7) / 8;
}

static size_t row_stride(const bmp_image *bmp)
{
    return (row_bytes(bmp) + 3) / 4 * 4;
}

/* Maps a row of the image to its place in the file, and the reverse. */
static int stored_row(const bmp_image *bmp, int y)
{
    return bmp->is_top_down ? y : bmp->size.height - 1 - y;
}

static const uint8_t *row_at(const bmp_image *bmp, int y)
{
    return bmp->pixels.data + stored_row(bmp, y) * row_stride(bmp);
}

/* A byte's first pixel is in its high bits. */
static void unpack_indices(const uint8_t *in, uint32_t bits, size_t first, size_t count,
                           uint8_t *out)
{
    if (bits == 8) {
        memcpy(out, in + first, count);
        return;
    }
    for (size_t i = 0, bit = first * bits; i < count; i++, bit += bits)
        out[i] = (uint8_t)(in[bit / 8] << bit % 8) >> (8 - bits);
}

/* Widens as Pillow does, to value * 255 / largest. */
static void unpack_channel(const uint8_t *in, int pixel_bytes, uint32_t mask, int count,
                           uint8_t *out, size_t channels)
{
    int shift = mask ? __builtin_ctz(mask) : 0;
    uint32_t largest = FL_MAX(mask >> shift, 1);
    if (largest == UINT8_MAX && shift % 8 == 0 && shift / 8 < pixel_bytes) {
        for (int x = 0; x < count; x++, in += pixel_bytes, out += channels)
            *out = in[shift / 8];
        return;
    }
    for (int x = 0; x < count; x++, in += pixel_bytes, out += channels)
        *out = (uint64_t)((little_endian(in, pixel_bytes) & mask) >> shift) * UINT8_MAX / largest;
}

static fl_status read_direct(fl_image_file *file, const bmp_image *bmp, fl_rect rect,
                             fl_patch *pixels, fl_error *err)
{
    int channels = bmp->masks[FL_RGB] && fl_wants_alpha(file) ? FL_RGBA : FL_RGB;
    int pixel_bytes = (int)bmp->bits / 8;
    FL_TRY(fl_buffer_patch(&file->pixels, rect, channels, pixels, err));
    for (int y = rect.top; y < rect.top + rect.height; y++)
        for (int c = 0; c < channels; c++)
            unpack_channel(row_at(bmp, y) + (size_t)rect.left * pixel_bytes, pixel_bytes,
                           bmp->masks[c], rect.width, fl_patch_at(pixels, y, rect.left) + c,
                           channels);
    return FL_OK;
}

/* Run lengths. A command is a count and the byte to repeat, or else zero and one of these. Any
 * larger second byte is a count of pixels that follow as they are. */

enum { END_OF_ROW, END_OF_IMAGE, MOVE };

static size_t operand_bytes(const uint8_t *command, uint32_t bits)
{
    if (command[0] > 0 || command[1] < MOVE)
        return 0;
    return command[1] == MOVE ? 2 : (command[1] * bits + 7) / 8;
}

/* Writes the indices that lie in `pixels`, which may be empty. Those that the commands pass over
 * stay as they are, and those past the end of a row are dropped. */
static fl_status follow_runs(const bmp_image *bmp, const fl_patch *pixels, fl_error *err)
{
    uint32_t bits = bmp->compression == RLE8 ? 8 : 4;
    int width = bmp->size.width, last_row = bmp->size.height - 1, row = 0, x = 0;
    for (size_t at = 0; row < last_row || (row == last_row && x < width);) {
        if (at + 2 > bmp->pixels.size)
            return fail_truncated(err);
        const uint8_t *command = bmp->pixels.data + at, *operand = command + 2;
        size_t operand_size = operand_bytes(command, bits);
        if (at + 2 + operand_size > bmp->pixels.size)
            return fail_truncated(err);
        at += 2 + operand_size + operand_size % 2;

        if (command[0] > 0 || command[1] > MOVE) {
            uint8_t repeated[UINT8_MAX], indices[UINT8_MAX];
            int count = command[0] > 0 ? command[0] : command[1];
            if (command[0] > 0)
                operand = memset(repeated, command[1], count);
            unpack_indices(operand, bits, 0, count, indices);
            fl_palette_put(pixels, stored_row(bmp, row), x, indices, count);
            x = FL_MIN(x + count, width);
        } else if (command[1] == MOVE) {
            x = FL_MIN(x + operand[0], width);
            row += operand[1];
        } else if (command[1] == END_OF_IMAGE && row < last_row) {
            return fl_fail_sample(err, "BMP: the pixels end early");
        } else {
            x = 0;
            row++;
        }
    }
    return FL_OK;
}

/* The codec */

static fl_status read_indexed(fl_image_file *file, const bmp_image *bmp, fl_rect rect,
                              fl_patch *pixels, fl_error *err)
{
    fl_palette palette = {.transparent = -1};
    for (size_t i = 0; i < FL_MIN(bmp->colors.size / color_bytes(bmp), FL_PALETTE_COLORS); i++) {
        const uint8_t *bgr = bmp->colors.data + i * color_bytes(bmp);
        memcpy(palette.colors[i], (uint8_t[]){bgr[2], bgr[1], bgr[0]}, FL_RGB);
    }
    /* The runs are checked before memory is taken for the size that the header claims. */
    if (has_runs(bmp))
        FL_TRY(follow_runs(bmp, &(fl_patch){0}, err));
    FL_TRY(fl_palette_start(file, &palette, rect, 0, pixels, err));
    if (has_runs(bmp))
        FL_TRY(follow_runs(bmp, pixels, err));
    else
        for (int y = rect.top; y < rect.top + rect.height; y++)
            unpack_indices(row_at(bmp, y), bmp->bits, rect.left, rect.width,
                           fl_patch_at(pixels, y, rect.left));
    fl_palette_finish(file, &palette, pixels);
    return FL_OK;
}

static fl_status bmp_probe(fl_image_file *file, fl_error *err)
{
    bmp_image bmp;
    FL_TRY(read_headers(file->bytes, &bmp, err));
    FL_TRY(fl_decode_check_size(file->opts, bmp.size, err));
    file->size = bmp.size;
    file->has_palette = file->has_byte_values = has_palette(&bmp);
    /* The last row may lack its padding. */
    if (!has_runs(&bmp) &&
        (bmp.size.height - 1) * row_stride(&bmp) + row_bytes(&bmp) > bmp.pixels.size)
        return fail_truncated(err);
    return FL_OK;
}

static fl_status bmp_read(fl_image_file *file, fl_rect rect, fl_patch *pixels, fl_error *err)
{
    bmp_image bmp;
    FL_TRY(read_headers(file->bytes, &bmp, err));
    return (has_palette(&bmp) ? read_indexed : read_direct)(file, &bmp, rect, pixels, err);
}

const fl_codec fl_codec_bmp = {.probe = bmp_probe, .read = bmp_read};
