/* The first frame of a GIF, through giflib. All of the frame is decoded and checked, but only the
 * rectangle is kept. */
#include <errno.h>
#include <string.h>

#include <gif_lib.h>

#include "stages/decode/palette.h"

/* A code of 12 bits stands for fewer than 4,096 pixels. */
enum { MAX_PIXELS_PER_BYTE = 4096 * 8 / 12 + 1 };

typedef struct {
    GifFileType *gif;
    fl_bytes rest;
    bool is_before_length; /* the next byte is surely the length of a block of codes */
    bool ran_out;
    fl_rect frame;
    fl_palette palette;
} gif_reader;

static int supply_bytes(GifFileType *gif, GifByteType *out, int size)
{
    gif_reader *reader = gif->UserData;
    bool may_end = reader->is_before_length;
    reader->is_before_length = false;
    if ((size_t)size > reader->rest.size) {
        /* giflib insists on the empty block after the last pixel, which Pillow does without. */
        reader->ran_out = true;
        *out = 0;
        return may_end;
    }
    memcpy(out, reader->rest.data, size);
    reader->rest = (fl_bytes){reader->rest.data + size, reader->rest.size - size};
    reader->is_before_length = !fl_rect_is_empty(reader->frame) && !may_end;
    return size;
}

/* giflib reports some failures to allocate like damage, so `errno` is cleared before it starts. */
static fl_status fail_gif(const gif_reader *reader, const char *reason, fl_error *err)
{
    if (errno == ENOMEM)
        return fl_fail_memory(err);
    return fl_fail_sample(err, "GIF: %s", reader->ran_out ? "the file is truncated" : reason);
}

static bool read_extension(gif_reader *reader)
{
    int kind;
    GifByteType *block; /* its length, and then its bytes */
    GraphicsControlBlock control;
    bool is_read = DGifGetExtension(reader->gif, &kind, &block);
    if (is_read && block && kind == GRAPHICS_EXT_FUNC_CODE &&
        DGifExtensionToGCB(block[0], block + 1, &control) && control.TransparentColor >= 0)
        reader->palette.transparent = control.TransparentColor;
    while (is_read && block)
        is_read = DGifGetExtensionNext(reader->gif, &block);
    return is_read;
}

/* Stray bytes between the blocks are passed over, as in Pillow. */
static bool find_frame(gif_reader *reader)
{
    GifRecordType record = UNDEFINED_RECORD_TYPE;
    while (record != IMAGE_DESC_RECORD_TYPE) {
        DGifGetRecordType(reader->gif, &record);
        if (reader->ran_out || record == TERMINATE_RECORD_TYPE ||
            (record == EXTENSION_RECORD_TYPE && !read_extension(reader)))
            return false;
    }
    return DGifGetImageHeader(reader->gif) && !reader->ran_out;
}

/* Without any palette, an index is a grey level. */
static void copy_colors(const GifFileType *gif, fl_palette *palette)
{
    const ColorMapObject *map = gif->Image.ColorMap ? gif->Image.ColorMap : gif->SColorMap;
    for (int i = 0; i < (map ? map->ColorCount : FL_PALETTE_COLORS); i++) {
        GifColorType color = map ? map->Colors[i] : (GifColorType){i, i, i};
        memcpy(palette->colors[i], (uint8_t[]){color.Red, color.Green, color.Blue}, FL_RGB);
    }
}

/* Reads up to the first frame's pixels. The caller closes `reader->gif`, also after a failure. */
static fl_status open_frame(fl_bytes bytes, gif_reader *reader, fl_error *err)
{
    *reader = (gif_reader){.rest = bytes, .palette.transparent = -1};
    errno = 0;
    reader->gif = DGifOpen(reader, supply_bytes, &(int){0});
    if (!reader->gif || !find_frame(reader))
        return fail_gif(reader, "the header is damaged", err);
    const GifImageDesc *frame = &reader->gif->Image;
    reader->frame = (fl_rect){frame->Top, frame->Left, frame->Height, frame->Width};
    reader->is_before_length = true;
    if (fl_rect_is_empty(reader->frame))
        return fl_fail_sample(err, "GIF: the header is damaged");
    if ((size_t)frame->Height * frame->Width / MAX_PIXELS_PER_BYTE > reader->rest.size)
        return fl_fail_sample(err, "GIF: the file is truncated");
    copy_colors(reader->gif, &reader->palette);
    return FL_OK;
}

/* As in Pillow, the image grows to hold a frame that reaches past it. */
static fl_status gif_probe(fl_image_file *file, fl_error *err)
{
    gif_reader reader;
    fl_status status = open_frame(file->bytes, &reader, err);
    if (status == FL_OK)
        file->size = (fl_size){FL_MAX(reader.gif->SHeight, reader.frame.top + reader.frame.height),
                               FL_MAX(reader.gif->SWidth, reader.frame.left + reader.frame.width)};
    file->has_palette = file->has_byte_values = true;
    DGifCloseFile(reader.gif, NULL);
    return status;
}

static fl_status read_row(const gif_reader *reader, int row, const fl_patch *pixels, fl_error *err)
{
    fl_rect frame = reader->frame;
    uint8_t indices[4096];
    for (int x = 0, count; x < frame.width; x += count) {
        count = FL_MIN(frame.width - x, (int)sizeof indices);
        errno = 0;
        if (!DGifGetLine(reader->gif, indices, count))
            return fail_gif(reader,
                            reader->gif->Error == D_GIF_ERR_EOF_TOO_SOON ? "the pixels end early"
                                                                         : "the pixels are damaged",
                            err);
        fl_palette_put(pixels, frame.top + row, frame.left + x, indices, count);
    }
    return FL_OK;
}

static fl_status read_frame(fl_image_file *file, const gif_reader *reader, fl_rect rect,
                            fl_patch *pixels, fl_error *err)
{
    typedef struct {
        int first, step;
    } pass;
    static const pass interlaced[] = {{0, 8}, {4, 8}, {2, 4}, {1, 2}, {0}}, plain[] = {{0, 1}, {0}};

    /* Around the frame lies the transparent color, or else the first. */
    int around = FL_MAX(reader->palette.transparent, 0);
    FL_TRY(fl_palette_start(file, &reader->palette, rect, around, pixels, err));
    for (const pass *p = reader->gif->Image.Interlace ? interlaced : plain; p->step > 0; p++)
        for (int row = p->first; row < reader->frame.height; row += p->step)
            FL_TRY(read_row(reader, row, pixels, err));
    fl_palette_finish(file, &reader->palette, pixels);
    return FL_OK;
}

static fl_status gif_read(fl_image_file *file, fl_rect rect, fl_patch *pixels, fl_error *err)
{
    gif_reader reader;
    fl_status status = open_frame(file->bytes, &reader, err);
    if (status == FL_OK)
        status = read_frame(file, &reader, rect, pixels, err);
    DGifCloseFile(reader.gif, NULL);
    return status;
}

const fl_codec fl_codec_gif = {.probe = gif_probe, .read = gif_read};
