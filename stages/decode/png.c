/* PNG. libpng reads the header, and the rows that png_rows.h does not take. Values come back as
 * stored: gamma and color profiles are ignored. */
#include <stdlib.h>
#include <string.h>

#include <png.h>

#include "stages/decode/codec.h"
#include "stages/decode/png_metadata.h"
#include "stages/decode/png_rows.h"

typedef struct {
    png_structp png;
    png_infop info;
    fl_image_file *file;
    size_t position;
    bool out_of_memory;
    fl_error *err;
} png_reader;

static _Noreturn void on_error(png_structp png, const char *reason)
{
    png_reader *reader = png_get_error_ptr(png);
    if (reader->out_of_memory)
        (void)fl_fail_memory(reader->err);
    else
        (void)fl_fail_sample(reader->err, "PNG: %s", reason);
    png_longjmp(png, 1);
}

static void ignore_warning(png_structp png, const char *reason)
{
    (void)png, (void)reason;
}

/* libpng reports a lack of memory like damage, but only damage makes a bad sample. */
static void *allocate(png_structp png, png_alloc_size_t size)
{
    void *memory = malloc(size);
    ((png_reader *)png_get_mem_ptr(png))->out_of_memory |= !memory;
    return memory;
}

static void supply_bytes(png_structp png, png_bytep out, size_t size)
{
    png_reader *reader = png_get_io_ptr(png);
    fl_bytes bytes = reader->file->bytes;
    if (size > bytes.size - reader->position)
        png_error(png, "the file is truncated");
    memcpy(out, bytes.data + reader->position, size);
    reader->position += size;
}

static void read_header(png_reader *reader)
{
    png_set_read_fn(reader->png, reader, supply_bytes);
    png_set_user_limits(reader->png, PNG_UINT_31_MAX, PNG_UINT_31_MAX); /* checked in decoder.c */
    /* Skips all but the chunks that make pixels; compressed text could be of any size. */
    png_set_keep_unknown_chunks(reader->png, PNG_HANDLE_CHUNK_NEVER, NULL, -1);
    png_read_info(reader->png, reader->info);
    reader->file->size = (fl_size){(int)png_get_image_height(reader->png, reader->info),
                                   (int)png_get_image_width(reader->png, reader->info)};
    reader->file->has_palette =
        png_get_color_type(reader->png, reader->info) == PNG_COLOR_TYPE_PALETTE;
    reader->file->has_byte_values = png_get_channels(reader->png, reader->info) == 1 &&
                                    png_get_bit_depth(reader->png, reader->info) <= 8;
}

/* Rows of 16 bits stay as they are stored, and so does grey with alpha if its alpha may be wanted
 * as a second channel. A transparent color becomes alpha only where alpha is wanted. */
static void note_stored_format(const png_reader *reader)
{
    fl_image_file *file = reader->file;
    int type = png_get_color_type(reader->png, reader->info);
    bool is_deep = png_get_bit_depth(reader->png, reader->info) == 16;
    if (!is_deep && (type != PNG_COLOR_TYPE_GRAY_ALPHA || fl_decode_opts_are_plain(file->opts)))
        return;
    bool has_alpha =
        type & PNG_COLOR_MASK_ALPHA ||
        (fl_wants_alpha(file) && png_get_valid(reader->png, reader->info, PNG_INFO_tRNS));
    file->stored =
        (fl_stored_format){.type = is_deep ? FL_STORED_UINT16 : FL_STORED_UINT8,
                           .channels = (type & PNG_COLOR_MASK_COLOR ? FL_RGB : FL_GREY) + has_alpha,
                           .meaning = has_alpha ? FL_COLORS_AND_ALPHA : FL_COLORS,
                           .is_big_endian = true};
}

static void ask_for_stored_values(png_reader *reader)
{
    if (reader->file->stored.meaning == FL_COLORS_AND_ALPHA)
        png_set_tRNS_to_alpha(reader->png);
}

static void ask_for_colors(png_reader *reader)
{
    png_set_expand(reader->png);
    if (!fl_wants_alpha(reader->file))
        png_set_strip_alpha(reader->png);
    if (fl_wants_alpha(reader->file) || !fl_wants_grey(reader->file))
        png_set_gray_to_rgb(reader->png);
}

static void ask_for_mask_values(png_reader *reader)
{
    if (fl_wants_stored_values(reader->file))
        png_set_packing(reader->png);
    else
        png_set_expand(reader->png);
    png_set_strip_alpha(reader->png);
}

static void list_colors(const png_reader *reader, uint8_t colors[256][FL_RGB])
{
    png_colorp palette = NULL;
    int count = 0;
    bool is_grey = !reader->file->has_palette;
    png_get_PLTE(reader->png, reader->info, &palette, &count);
    for (int i = 0; i < 256; i++) {
        png_color color = is_grey ? (png_color){i, i, i} : i < count ? palette[i] : (png_color){0};
        memcpy(colors[i], (uint8_t[]){color.red, color.green, color.blue}, FL_RGB);
    }
}

typedef struct {
    int type, depth, bytes;
} pixel_format;

static pixel_format current_format(const png_reader *reader)
{
    int depth = png_get_bit_depth(reader->png, reader->info);
    return (pixel_format){png_get_color_type(reader->png, reader->info), depth,
                          png_get_channels(reader->png, reader->info) * depth / 8};
}

/* Takes the pixels as they are stored, or else looks up their colors. The decoder drops an image's
 * alpha as libpng would. */
static bool read_without_libpng(const png_reader *reader, pixel_format stored, pixel_format wanted,
                                fl_rect rect, fl_patch *pixels)
{
    fl_image_file *file = reader->file;
    size_t first_chunk = reader->position - FL_PNG_CHUNK_HEAD; /* libpng has read that head */
    fl_png_rows png = {
        {file->bytes.data + first_chunk, file->bytes.size - first_chunk}, file->size, stored.bytes};
    uint8_t colors[256][FL_RGB];
    if (stored.depth < 8 || stored.depth != wanted.depth)
        return false;
    if (stored.bytes == 1 && wanted.type == PNG_COLOR_TYPE_RGB) {
        list_colors(reader, colors);
        png.colors = (const uint8_t (*)[FL_RGB])colors;
    } else if (stored.type != wanted.type &&
               (stored.type != PNG_COLOR_TYPE_RGBA || file->opts->mask)) {
        return false;
    }
    return fl_png_rows_read(&png, rect, &file->pixels, pixels);
}

/* Goes through the rows outside `rect` too, since the checksums come after them. */
static fl_status read_rows(png_reader *reader, fl_rect rect, fl_patch *pixels)
{
    fl_image_file *file = reader->file;
    pixel_format stored = current_format(reader);
    if (file->stored.channels > 0)
        ask_for_stored_values(reader);
    else
        (file->opts->mask ? ask_for_mask_values : ask_for_colors)(reader);
    int passes = png_set_interlace_handling(reader->png);
    png_read_update_info(reader->png, reader->info);
    pixel_format wanted = current_format(reader);
    if (passes == 1 && read_without_libpng(reader, stored, wanted, rect, pixels))
        return FL_OK;
    fl_patch band;
    FL_TRY(fl_buffer_patch(&file->pixels, (fl_rect){rect.top, 0, rect.height, file->size.width},
                           wanted.bytes, &band, reader->err));
    for (int pass = 0; pass < passes; pass++) {
        for (int y = 0; y < file->size.height; y++) {
            bool needed = y >= rect.top && y < rect.top + rect.height;
            png_read_row(reader->png, needed ? fl_patch_at(&band, y, 0) : NULL, NULL);
        }
    }
    *pixels = fl_patch_view(&band, rect);
    return FL_OK;
}

/* GCC 14 fears that longjmp would clobber a rectangle that is passed by value. */
static fl_status read_guarded(png_reader *reader, const fl_rect *rect, fl_patch *pixels)
{
    if (setjmp(png_jmpbuf(reader->png)))
        return reader->err->status;
    read_header(reader);
    note_stored_format(reader);
    return fl_rect_is_empty(*rect) ? FL_OK : read_rows(reader, *rect, pixels);
}

/* With an empty `rect`, reads only the header. */
static fl_status read_png(fl_image_file *file, fl_rect rect, fl_patch *pixels, fl_error *err)
{
    png_reader reader = {.file = file, .err = err};
    reader.png = png_create_read_struct_2(PNG_LIBPNG_VER_STRING, &reader, on_error, ignore_warning,
                                          &reader, allocate, NULL);
    reader.info = png_create_info_struct(reader.png);
    fl_status status = reader.info ? read_guarded(&reader, &rect, pixels) : fl_fail_memory(err);
    png_destroy_read_struct(&reader.png, &reader.info, NULL);
    return status;
}

static fl_status probe_png(fl_image_file *file, fl_error *err)
{
    FL_TRY(fl_png_find_orientation(file->bytes, &file->metadata.orientation, err));
    return read_png(file, (fl_rect){0}, &(fl_patch){0}, err);
}

const fl_codec fl_codec_png = {.probe = probe_png, .read = read_png};
