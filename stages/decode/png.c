/* PNG, through libpng. Values come back as stored: gamma and color profiles are ignored. */
#include <stdlib.h>
#include <string.h>

#include <png.h>

#include "stages/decode/codec.h"

enum { SIGNATURE_BYTES = 8, CHUNK_HEAD_BYTES = 8, CHUNK_FRAME_BYTES = 12 };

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

static void ask_for_8_bits(png_reader *reader)
{
    const fl_decode_opts *opts = reader->file->opts;
    bool blends = opts->background.count > 0;
    png_set_expand(reader->png);
    png_set_strip_16(reader->png);
    if (!blends)
        png_set_strip_alpha(reader->png);
    if (blends || opts->channels == FL_RGB)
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

/* Goes through the rows outside `rect` too, since the checksums come after them. */
static fl_status read_rows(png_reader *reader, fl_rect rect, fl_patch *pixels)
{
    fl_image_file *file = reader->file;
    (file->opts->mask ? ask_for_mask_values : ask_for_8_bits)(reader);
    int passes = png_set_interlace_handling(reader->png);
    png_read_update_info(reader->png, reader->info);
    int pixel_bytes = png_get_channels(reader->png, reader->info) *
                      png_get_bit_depth(reader->png, reader->info) / 8;
    fl_patch band;
    FL_TRY(fl_buffer_patch(&file->pixels, (fl_rect){rect.top, 0, rect.height, file->size.width},
                           pixel_bytes, &band, reader->err));
    for (int pass = 0; pass < passes; pass++) {
        for (int y = 0; y < file->size.height; y++) {
            bool needed = y >= rect.top && y < rect.top + rect.height;
            png_read_row(reader->png, needed ? fl_patch_at(&band, y, 0) : NULL, NULL);
        }
    }
    *pixels = fl_patch_view(&band, rect);
    return FL_OK;
}

static fl_status read_guarded(png_reader *reader, fl_rect rect, fl_patch *pixels)
{
    if (setjmp(png_jmpbuf(reader->png)))
        return reader->err->status;
    read_header(reader);
    return fl_rect_is_empty(rect) ? FL_OK : read_rows(reader, rect, pixels);
}

/* With an empty `rect`, reads only the header. */
static fl_status read_png(fl_image_file *file, fl_rect rect, fl_patch *pixels, fl_error *err)
{
    png_reader reader = {.file = file, .err = err};
    reader.png = png_create_read_struct_2(PNG_LIBPNG_VER_STRING, &reader, on_error, ignore_warning,
                                          &reader, allocate, NULL);
    reader.info = png_create_info_struct(reader.png);
    fl_status status = reader.info ? read_guarded(&reader, rect, pixels) : fl_fail_memory(err);
    png_destroy_read_struct(&reader.png, &reader.info, NULL);
    return status;
}

/* The chunk may follow the pixels, where libpng would meet it only after decoding them. */
static fl_bytes find_exif(fl_bytes bytes)
{
    for (size_t at = SIGNATURE_BYTES; at + CHUNK_FRAME_BYTES <= bytes.size;) {
        const uint8_t *chunk = bytes.data + at;
        size_t length = png_get_uint_32(chunk);
        if (length > bytes.size - at - CHUNK_FRAME_BYTES || memcmp(chunk + 4, "IEND", 4) == 0)
            break;
        if (memcmp(chunk + 4, "eXIf", 4) == 0)
            return (fl_bytes){chunk + CHUNK_HEAD_BYTES, length};
        at += CHUNK_FRAME_BYTES + length;
    }
    return (fl_bytes){0};
}

static fl_status probe_png(fl_image_file *file, fl_error *err)
{
    file->exif = find_exif(file->bytes);
    return read_png(file, (fl_rect){0}, &(fl_patch){0}, err);
}

const fl_codec fl_codec_png = {.probe = probe_png, .read = read_png};
