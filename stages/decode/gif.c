/* GIF. stb_image gets the first frame alone, under a palette that leaves the indexes as they are:
 * by itself it makes up missing pixels, blackens transparent ones, and swaps red and blue around a
 * frame that is smaller than the image. */
#include <string.h>

#include "stages/decode/stb.h"

enum { SCREEN_SIZE_AT = 6, SCREEN_FLAGS_AT = 10, SCREEN_BYTES = 13 };
enum { FRAME_PLACE_AT = 1, FRAME_SIZE_AT = 5, FRAME_FLAGS_AT = 9, FRAME_BYTES = 10 };
enum { CONTROL_FLAGS_AT = 3, CONTROL_INDEX_AT = 6 };
enum { EXTENSION = 0x21, CONTROL = 0xf9, FRAME = 0x2c };
enum { HAS_PALETTE = 0x80, INTERLACED = 0x40, PALETTE_DEPTH = 7, HAS_TRANSPARENCY = 1 };
enum { MAX_COLORS = 256, HEAD_BYTES = SCREEN_BYTES + MAX_COLORS * FL_RGB + FRAME_BYTES };

typedef struct {
    const uint8_t *descriptor;
    fl_rect rect;
    fl_bytes palette, codes;
    int transparent; /* an index, or -1 */
} gif_frame;

static int number_at(const uint8_t *bytes)
{
    return (int)fl_little_endian(bytes, 2);
}

static size_t palette_bytes(int flags)
{
    return flags & HAS_PALETTE ? FL_RGB * (2 << (flags & PALETTE_DEPTH)) : 0;
}

/* Gives the offset of the first other block, which may lie past the end. */
static size_t read_extensions(fl_bytes gif, size_t at, int *transparent)
{
    *transparent = -1;
    for (; at + CONTROL_INDEX_AT < gif.size && gif.data[at] == EXTENSION; at++) {
        if (gif.data[at + 1] == CONTROL && gif.data[at + CONTROL_FLAGS_AT] & HAS_TRANSPARENCY)
            *transparent = gif.data[at + CONTROL_INDEX_AT];
        for (at += 2; at < gif.size && gif.data[at] > 0;)
            at += 1 + gif.data[at];
    }
    return at;
}

static fl_status find_frame(fl_bytes gif, gif_frame *frame, fl_error *err)
{
    if (gif.size < SCREEN_BYTES)
        return fl_fail_sample(err, "GIF: the file is truncated");
    frame->palette = (fl_bytes){gif.data + SCREEN_BYTES, palette_bytes(gif.data[SCREEN_FLAGS_AT])};
    size_t at = read_extensions(gif, SCREEN_BYTES + frame->palette.size, &frame->transparent);
    if (at + FRAME_BYTES > gif.size)
        return fl_fail_sample(err, "GIF: the file is truncated");
    const uint8_t *head = frame->descriptor = gif.data + at;
    frame->rect = (fl_rect){number_at(head + FRAME_PLACE_AT + 2), number_at(head + FRAME_PLACE_AT),
                            number_at(head + FRAME_SIZE_AT + 2), number_at(head + FRAME_SIZE_AT)};
    size_t own_palette = palette_bytes(head[FRAME_FLAGS_AT]);
    if (own_palette > 0)
        frame->palette = (fl_bytes){head + FRAME_BYTES, own_palette};
    if (*head != FRAME || frame->palette.size == 0 || fl_rect_is_empty(frame->rect))
        return fl_fail_sample(err, "GIF: the header is damaged");
    at += FRAME_BYTES + own_palette;
    if (at > gif.size)
        return fl_fail_sample(err, "GIF: the file is truncated");
    frame->codes = (fl_bytes){gif.data + at, gif.size - at};
    return FL_OK;
}

/* As in Pillow, the image grows to hold a frame that reaches past it. */
static fl_status gif_probe(fl_image_file *file, fl_error *err)
{
    gif_frame frame;
    FL_TRY(find_frame(file->bytes, &frame, err));
    const uint8_t *screen = file->bytes.data + SCREEN_SIZE_AT;
    file->size = (fl_size){FL_MAX(number_at(screen + 2), frame.rect.top + frame.rect.height),
                           FL_MAX(number_at(screen), frame.rect.left + frame.rect.width)};
    file->has_palette = file->has_byte_values = true;
    /* stb_image keeps the frame, its background, and a byte that says if a pixel was drawn. */
    file->library_bytes =
        fl_pixel_count((fl_size){frame.rect.height, frame.rect.width}) * (2 * FL_RGBA + 1);
    return FL_OK;
}

/* A pixel's first channel is its index, and its alpha is 0 if the codes ended before it. */
static fl_status decode_indexes(const gif_frame *frame, fl_patch *indexes, fl_error *err)
{
    uint8_t head[HEAD_BYTES] = "GIF89a", *descriptor = head + HEAD_BYTES - FRAME_BYTES;
    memcpy(head + SCREEN_SIZE_AT, frame->descriptor + FRAME_SIZE_AT, 4);
    head[SCREEN_FLAGS_AT] = HAS_PALETTE | PALETTE_DEPTH;
    for (int index = 0; index < MAX_COLORS; index++)
        head[SCREEN_BYTES + index * FL_RGB] = index;
    *descriptor = FRAME;
    memcpy(descriptor + FRAME_SIZE_AT, frame->descriptor + FRAME_SIZE_AT, 4);
    descriptor[FRAME_FLAGS_AT] = frame->descriptor[FRAME_FLAGS_AT] & INTERLACED;
    return fl_stb_decode((fl_stb_file){"GIF", {head, sizeof head}, frame->codes}, FL_RGBA, indexes,
                         err);
}

static fl_status check_complete(const fl_patch *indexes, fl_error *err)
{
    for (int y = 0; y < indexes->rect.height; y++)
        if (fl_patch_at(indexes, y, indexes->rect.width - 1)[FL_RGB] == 0)
            return fl_fail_sample(err, "GIF: the pixels end early");
    return FL_OK;
}

/* Around the frame lies the transparent color, or else the first. */
static size_t index_at(const gif_frame *frame, const fl_patch *indexes, int y, int x)
{
    y -= frame->rect.top;
    x -= frame->rect.left;
    bool inside = y >= 0 && y < frame->rect.height && x >= 0 && x < frame->rect.width;
    return inside ? *fl_patch_at(indexes, y, x) : FL_MAX(frame->transparent, 0);
}

/* Colors that the palette lacks are black. */
static void apply_palette(const gif_frame *frame, bool keeps_indexes, const fl_patch *indexes,
                          const fl_patch *pixels)
{
    uint8_t colors[MAX_COLORS][FL_RGBA] = {0};
    for (int index = 0; index < MAX_COLORS; index++) {
        if (keeps_indexes)
            memset(colors[index], index, FL_RGB);
        else if ((size_t)index < frame->palette.size / FL_RGB)
            memcpy(colors[index], frame->palette.data + index * FL_RGB, FL_RGB);
        colors[index][FL_RGB] = index == frame->transparent ? 0 : 255;
    }
    fl_rect rect = pixels->rect;
    for (int y = rect.top; y < rect.top + rect.height; y++)
        for (int x = rect.left; x < rect.left + rect.width; x++)
            memcpy(fl_patch_at(pixels, y, x), colors[index_at(frame, indexes, y, x)], FL_RGBA);
}

static fl_status gif_read(fl_image_file *file, fl_rect rect, fl_patch *pixels, fl_error *err)
{
    gif_frame frame;
    fl_patch indexes;
    FL_TRY(find_frame(file->bytes, &frame, err));
    FL_TRY(decode_indexes(&frame, &indexes, err));
    fl_status status = check_complete(&indexes, err);
    if (status == FL_OK)
        status = fl_buffer_patch(&file->pixels, rect, FL_RGBA, pixels, err);
    if (status == FL_OK)
        apply_palette(&frame, fl_wants_stored_values(file), &indexes, pixels);
    fl_stb_free(&indexes);
    return status;
}

const fl_codec fl_codec_gif = {.probe = gif_probe, .read = gif_read};
