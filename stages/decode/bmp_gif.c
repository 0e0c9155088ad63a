/* BMP and GIF, through stb_image. */
#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include <stb_image.h>

#include "stages/decode/codec.h"

enum { GIF_SCREEN_FLAGS_AT = 10, GIF_PALETTE_AT = 13, GIF_EXTENSION = 0x21, GIF_CONTROL = 0xf9 };

/* stb_image takes missing bytes for zeros. Feeding it through callbacks shows when it does. */
typedef struct {
    fl_bytes bytes;
    size_t position;
    size_t make_opaque_at; /* the offset of a GIF's transparency flag to clear, or 0 */
    bool ran_out;
} byte_feed;

static int feed_bytes(void *context, char *out, int wanted)
{
    byte_feed *feed = context;
    size_t size = FL_MIN((size_t)wanted, feed->bytes.size - feed->position);
    memcpy(out, feed->bytes.data + feed->position, size);
    if (feed->make_opaque_at > 0 && feed->make_opaque_at - feed->position < size)
        out[feed->make_opaque_at - feed->position] &= ~1;
    feed->position += size;
    feed->ran_out |= size == 0;
    return (int)size;
}

static void skip_bytes(void *context, int count)
{
    byte_feed *feed = context;
    feed->position += FL_MIN((size_t)count, feed->bytes.size - feed->position);
}

static int is_at_end(void *context)
{
    const byte_feed *feed = context;
    return feed->position == feed->bytes.size;
}

static fl_status read_size(fl_image_file *file, const char *name, fl_error *err)
{
    int width, height, channels;
    int size = (int)FL_MIN(file->bytes.size, INT_MAX);
    if (!stbi_info_from_memory(file->bytes.data, size, &width, &height, &channels) ||
        height == INT_MIN)
        return fl_fail_sample(
            err, "%s: the header is damaged or of an unsupported kind, such as RLE", name);
    file->size = (fl_size){abs(height), width}; /* negative in a BMP stored from the top */
    return FL_OK;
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

static fl_status read_pixels(fl_image_file *file, const char *name, byte_feed feed, fl_rect rect,
                             fl_patch *pixels, fl_error *err)
{
    static const stbi_io_callbacks callbacks = {feed_bytes, skip_bytes, is_at_end};
    fl_patch whole = {.channels = file->opts->background.count > 0 ? FL_RGBA : FL_RGB};
    whole.data = stbi_load_from_callbacks(&callbacks, &feed, &whole.rect.width, &whole.rect.height,
                                          NULL, whole.channels);
    whole.stride = (ptrdiff_t)whole.rect.width * whole.channels;
    const char *reason = stbi_failure_reason();
    fl_status status;
    if (feed.ran_out)
        status = fl_fail_sample(err, "%s: the file is truncated", name);
    else if (whole.data)
        status = copy_rect(file, &whole, rect, pixels, err);
    else if (reason && strcmp(reason, "outofmem") == 0)
        status = fl_fail_memory(err);
    else
        status = fl_fail_sample(err, "%s: the file is damaged", name);
    stbi_image_free(whole.data);
    return status;
}

static fl_status bmp_probe(fl_image_file *file, fl_error *err)
{
    FL_TRY(read_size(file, "BMP", err));
    /* At a bit a pixel; stb_image would fill the whole picture before we learnt of it. */
    if ((int64_t)file->size.width * file->size.height / 8 > (int64_t)file->bytes.size)
        return fl_fail_sample(err, "BMP: the file is truncated");
    return FL_OK;
}

static fl_status bmp_read(fl_image_file *file, fl_rect rect, fl_patch *pixels, fl_error *err)
{
    return read_pixels(file, "BMP", (byte_feed){file->bytes}, rect, pixels, err);
}

static fl_status gif_probe(fl_image_file *file, fl_error *err)
{
    if (file->bytes.size < GIF_PALETTE_AT)
        return fl_fail_sample(err, "GIF: the file is truncated");
    return read_size(file, "GIF", err);
}

/* The offset of the flags in the extension that controls the first frame, or 0. */
static size_t find_control_flags(fl_bytes gif)
{
    int screen = gif.data[GIF_SCREEN_FLAGS_AT];
    size_t at = GIF_PALETTE_AT + (screen & 0x80 ? FL_RGB * (2 << (screen & 7)) : 0);
    for (; at + 3 < gif.size && gif.data[at] == GIF_EXTENSION; at++) {
        if (gif.data[at + 1] == GIF_CONTROL)
            return at + 3;
        for (at += 2; at < gif.size && gif.data[at] > 0;)
            at += 1 + gif.data[at];
    }
    return 0;
}

/* stb_image leaves transparent pixels black, but dropping alpha must show their own colour. */
static fl_status gif_read(fl_image_file *file, fl_rect rect, fl_patch *pixels, fl_error *err)
{
    byte_feed feed = {file->bytes};
    if (file->opts->background.count == 0)
        feed.make_opaque_at = find_control_flags(file->bytes);
    return read_pixels(file, "GIF", feed, rect, pixels, err);
}

const fl_codec fl_codec_bmp = {bmp_probe, bmp_read};
const fl_codec fl_codec_gif = {gif_probe, gif_read};
