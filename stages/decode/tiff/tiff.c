/* TIFF and BigTIFF. libtiff parses the directories and decompresses (library.h), pages.h decides
 * what image they make, and blocks.h moves a window's samples. This file says what those samples
 * mean. Numbers of more than 8 bits are always given as they are stored, and tags that do not
 * concern pixels, such as GeoTIFF's, are ignored. */
#include <stdlib.h>
#include <string.h>

#include "stages/decode/color.h"
#include "stages/decode/tiff/blocks.h"

/* What becomes of samples of up to 8 bits. */
typedef enum { AS_STORED, LEVELS, PALETTE, INKS, PREMULTIPLIED } conversion;

typedef struct {
    fl_libtiff library;
    fl_tiff_image image;
    conversion conversion;
    uint8_t palette[256][FL_RGB];
    fl_buffer xmp;
} tiff_file;

/* The probe */

static fl_status find_type(const fl_tiff_page *page, fl_stored_type *type, fl_error *err)
{
    enum { NONE = FL_STORED_TYPES };
    static const struct {
        int bits, of_unsigned, of_signed, of_real;
    } types[] = {
        {8, FL_STORED_UINT8, FL_STORED_INT8, NONE},
        {16, FL_STORED_UINT16, FL_STORED_INT16, FL_STORED_FLOAT16},
        {32, FL_STORED_UINT32, FL_STORED_INT32, FL_STORED_FLOAT32},
        {64, FL_STORED_UINT64, FL_STORED_INT64, FL_STORED_FLOAT64},
    };
    int format = page->sample_format, found = NONE;
    bool is_unsigned = format == SAMPLEFORMAT_UINT || format == SAMPLEFORMAT_VOID;
    bool is_signed = format == SAMPLEFORMAT_INT, is_real = format == SAMPLEFORMAT_IEEEFP;
    int bits = is_unsigned && page->bits < 16 ? 8 * fl_tiff_value_bytes(page) : page->bits;
    for (size_t i = 0; i < FL_COUNT(types); i++)
        if (types[i].bits == bits && (is_unsigned || is_signed || is_real))
            found = is_real     ? types[i].of_real
                    : is_signed ? types[i].of_signed
                                : types[i].of_unsigned;
    *type = found;
    if (found != NONE)
        return FL_OK;
    return fl_fail_sample(err, "its samples are %s of %d bits, which are not read",
                          is_real       ? "floats"
                          : is_signed   ? "signed integers"
                          : is_unsigned ? "integers"
                                        : "complex numbers",
                          page->bits);
}

/* How many of a pixel's samples are its color, or 0 if they are known to be no grey or RGB. */
static fl_status count_colors(const fl_tiff_page *page, int *colors, fl_error *err)
{
    int space = page->photometric;
    bool gives_rgb = space == PHOTOMETRIC_YCBCR && page->compression->code == COMPRESSION_JPEG &&
                     page->samples == FL_RGB && !page->is_planar;
    *colors = space == PHOTOMETRIC_RGB || gives_rgb ? FL_RGB
              : space == PHOTOMETRIC_SEPARATED      ? 0
                                                    : FL_GREY;
    if (space <= PHOTOMETRIC_SEPARATED || gives_rgb)
        return FL_OK;
    const char *name = space == PHOTOMETRIC_YCBCR    ? "YCbCr outside an ordinary JPEG"
                       : space <= PHOTOMETRIC_ITULAB ? "L*a*b*"
                                                     : "a camera's raw values or another rare kind";
    return fl_fail_sample(err, "its colors are %s (photometric %d); save it as RGB", name, space);
}

static fl_stored_meaning find_meaning(const fl_image_file *file, const fl_tiff_image *image,
                                      int colors)
{
    const fl_tiff_page *page = &image->page;
    if (image->channels != page->samples || colors == 0)
        return FL_BANDS;
    if (page->samples == colors)
        return FL_COLORS;
    /* An unnamed sample after RGB is dropped as alpha is, but it may be infrared: never blend. */
    bool is_alpha =
        page->first_extra != EXTRASAMPLE_UNSPECIFIED || (colors == FL_RGB && !fl_wants_alpha(file));
    return page->samples == colors + 1 && is_alpha ? FL_COLORS_AND_ALPHA : FL_BANDS;
}

/* Its levels should have 16 bits, but some writers give them 8. */
static fl_status read_palette(tiff_file *tiff, fl_error *err)
{
    uint16_t *levels[FL_RGB], all_bits = 0;
    if (!TIFFGetField(tiff->library.handle, TIFFTAG_COLORMAP, &levels[0], &levels[1], &levels[2]))
        return fl_fail_sample(err, "its palette is missing");
    int count = 1 << tiff->image.page.bits;
    for (int i = 0; i < count; i++)
        all_bits |= levels[0][i] | levels[1][i] | levels[2][i];
    for (int i = 0; i < count; i++)
        for (int c = 0; c < FL_RGB; c++)
            tiff->palette[i][c] = (uint8_t)(levels[c][i] >> (all_bits > UINT8_MAX ? 8 : 0));
    return FL_OK;
}

/* A mask's values are labels, which tifffile stores as "white is zero" if they are bool. */
static bool is_inverted(const fl_image_file *file, const fl_tiff_page *page)
{
    return page->photometric == PHOTOMETRIC_MINISWHITE && !file->opts->mask;
}

static conversion choose_conversion(const fl_image_file *file, const fl_tiff_image *image)
{
    const fl_tiff_page *page = &image->page;
    const fl_decode_opts *opts = file->opts;
    fl_stored_format stored = file->stored;
    bool takes_bands = opts->bands.at || opts->channels > FL_RGB || opts->channels == 2;
    if (stored.type != FL_STORED_UINT8)
        return AS_STORED;
    if (page->photometric == PHOTOMETRIC_SEPARATED && page->bits == 8 && page->samples == FL_RGBA &&
        image->channels == FL_RGBA && !takes_bands)
        return INKS;
    if (fl_wants_stored_values(file))
        return AS_STORED;
    if (page->photometric == PHOTOMETRIC_PALETTE)
        return file->has_palette ? PALETTE : AS_STORED;
    if (page->bits < 8 || is_inverted(file, page))
        return LEVELS;
    return stored.is_premultiplied && !takes_bands ? PREMULTIPLIED : AS_STORED;
}

/* libtiff frees a tag's bytes when it turns to another page. */
static fl_status find_orientation(fl_image_file *file, tiff_file *tiff, fl_error *err)
{
    TIFF *handle = tiff->library.handle;
    uint16_t orientation;
    uint32_t size;
    const void *xmp;
    if (TIFFGetField(handle, TIFFTAG_ORIENTATION, &orientation))
        file->metadata.orientation = orientation;
    else if (TIFFGetField(handle, TIFFTAG_XMLPACKET, &size, &xmp))
        FL_TRY(fl_buffer_append(&tiff->xmp, xmp, size, err));
    file->metadata.xmp = fl_buffer_bytes(&tiff->xmp);
    return FL_OK;
}

static fl_status describe_image(fl_image_file *file, tiff_file *tiff, fl_error *err)
{
    const fl_tiff_image *image = &tiff->image;
    const fl_tiff_page *page = &image->page;
    fl_stored_format *stored = &file->stored;
    int colors;
    FL_TRY(fl_libtiff_open(&tiff->library, file, err));
    FL_TRY(fl_tiff_find_image(&tiff->library, &tiff->image, err));
    FL_TRY(find_type(page, &stored->type, err));
    FL_TRY(count_colors(page, &colors, err));
    FL_TRY(fl_tiff_check_blocks(page, file->opts, err));

    stored->channels = image->channels;
    stored->meaning = find_meaning(file, image, colors);
    stored->is_big_endian = fl_tiff_is_plain(page) && TIFFIsBigEndian(tiff->library.handle);
    stored->is_premultiplied = stored->meaning == FL_COLORS_AND_ALPHA &&
                               page->first_extra == EXTRASAMPLE_ASSOCALPHA &&
                               !is_inverted(file, page);
    stored->white = page->bits > 8 && page->bits < 16 ? (1 << page->bits) - 1 : 0;
    file->size = image->size;
    if (!image->has_row_pages && (page->is_tiled || !fl_tiff_is_plain(page)))
        file->block = page->block;
    file->is_lossy = page->compression->code == COMPRESSION_JPEG;
    file->has_byte_values = stored->type == FL_STORED_UINT8 && stored->channels == FL_GREY;
    file->has_palette = page->photometric == PHOTOMETRIC_PALETTE &&
                        stored->type == FL_STORED_UINT8 && stored->meaning != FL_BANDS;
    file->library_bytes = fl_tiff_library_bytes(page);
    tiff->conversion = choose_conversion(file, image);
    if (tiff->conversion == PREMULTIPLIED)
        stored->is_premultiplied = false;
    if (tiff->conversion == PALETTE)
        FL_TRY(read_palette(tiff, err));
    if (tiff->conversion == PALETTE || tiff->conversion == INKS)
        *stored = (fl_stored_format){0};
    return find_orientation(file, tiff, err);
}

static fl_status name_format(fl_status status, fl_error *err)
{
    return status == FL_ERR_BAD_SAMPLE ? fl_error_context(err, "TIFF") : status;
}

static fl_status tiff_probe(fl_image_file *file, fl_error *err)
{
    tiff_file *tiff = file->state = calloc(1, sizeof *tiff);
    return tiff ? name_format(describe_image(file, tiff, err), err) : fl_fail_memory(err);
}

/* Reading */

static void convert_row(const fl_image_file *file, const tiff_file *tiff, uint8_t *row, int width,
                        int size)
{
    const fl_tiff_page *page = &tiff->image.page;
    uint8_t *end = row + (size_t)width * size;
    if (tiff->conversion == PALETTE) {
        for (uint8_t *pixel = row; pixel < end; pixel += size) {
            pixel[size - 1] = size == FL_RGBA ? pixel[1] : 0;
            memcpy(pixel, tiff->palette[*pixel], FL_RGB);
        }
    } else if (tiff->conversion == PREMULTIPLIED) {
        fl_color_divide_by_alpha(&(fl_patch){row, end - row, size, {0, 0, 1, width}});
    } else if (tiff->conversion == INKS) {
        for (uint8_t *ink = row; ink < end; ink++)
            *ink = ~*ink;
    } else {
        int white = (1 << page->bits) - 1, colors = fl_stored_colors(file->stored);
        for (uint8_t *level = row; white < UINT8_MAX && level < end; level++)
            *level = (uint8_t)((*level * UINT8_MAX + white / 2) / white);
        for (uint8_t *pixel = row; is_inverted(file, page) && pixel < end; pixel += size)
            for (int c = 0; c < colors; c++)
                pixel[c] = ~pixel[c];
    }
}

static fl_window window_of(fl_image_file *file, fl_rect rect)
{
    return (fl_window){file, rect, .wants_all = file->stored.channels == 0};
}

static fl_status tiff_list_ranges(fl_image_file *file, fl_rect rect, fl_error *err)
{
    tiff_file *tiff = file->state;
    fl_window window = window_of(file, rect);
    return name_format(fl_tiff_list_blocks(&tiff->library, &tiff->image, &window, err), err);
}

static fl_status tiff_read(fl_image_file *file, fl_rect rect, fl_patch *pixels, fl_error *err)
{
    tiff_file *tiff = file->state;
    const fl_tiff_image *image = &tiff->image;
    fl_window window = window_of(file, rect);
    int pixel_bytes = image->channels * fl_tiff_value_bytes(&image->page);
    if (tiff->conversion == PALETTE)
        pixel_bytes += FL_RGB - 1;
    FL_TRY(name_format(fl_tiff_read_blocks(&tiff->library, image, pixel_bytes, &window, err), err));
    *pixels = window.out;
    for (int y = 0; tiff->conversion != AS_STORED && y < rect.height; y++)
        convert_row(file, tiff, pixels->data + y * pixels->stride, rect.width, pixel_bytes);
    if (tiff->conversion == INKS)
        fl_color_from_inks(pixels);
    return FL_OK;
}

static void tiff_close(fl_image_file *file)
{
    tiff_file *tiff = file->state;
    fl_libtiff_close(&tiff->library);
    fl_buffer_free(&tiff->xmp);
    free(tiff);
}

const fl_codec fl_codec_tiff = {
    .probe = tiff_probe, .read = tiff_read, .list_ranges = tiff_list_ranges, .close = tiff_close};
