#include "stages/decode/stb.h"

#include <string.h>

#include <stb_image.h>

/* stb_image reads zeros past the end of a file, without a sign. Giving it the bytes through
 * callbacks shows when that happens. */
typedef struct {
    fl_bytes head, body; /* what is left of each */
    bool ran_out;
} byte_source;

/* Only passes over the bytes if `out` is NULL. */
static size_t take(fl_bytes *from, char *out, size_t wanted)
{
    size_t size = FL_MIN(wanted, from->size);
    if (out)
        memcpy(out, from->data, size);
    *from = (fl_bytes){from->data + size, from->size - size};
    return size;
}

static int read_bytes(void *context, char *out, int wanted)
{
    byte_source *source = context;
    size_t size = take(&source->head, out, wanted);
    size += take(&source->body, out + size, wanted - size);
    source->ran_out |= size == 0;
    return (int)size;
}

static void skip_bytes(void *context, int count)
{
    byte_source *source = context;
    take(&source->body, NULL, count - take(&source->head, NULL, count));
}

static int is_at_end(void *context)
{
    const byte_source *source = context;
    return source->head.size + source->body.size == 0;
}

fl_status fl_stb_decode(fl_stb_file file, int channels, fl_patch *whole, fl_error *err)
{
    static const stbi_io_callbacks callbacks = {read_bytes, skip_bytes, is_at_end};
    byte_source source = {file.head, file.body};
    *whole = (fl_patch){.channels = channels};
    whole->data = stbi_load_from_callbacks(&callbacks, &source, &whole->rect.width,
                                           &whole->rect.height, NULL, channels);
    whole->stride = (ptrdiff_t)whole->rect.width * channels;
    if (whole->data && !source.ran_out)
        return FL_OK;
    fl_stb_free(whole);
    const char *reason = stbi_failure_reason();
    if (!source.ran_out && reason && strcmp(reason, "outofmem") == 0)
        return fl_fail_memory(err);
    return fl_fail_sample(err, "%s: the file is %s", file.format,
                          source.ran_out ? "truncated" : "damaged");
}

void fl_stb_free(fl_patch *whole)
{
    stbi_image_free(whole->data);
    whole->data = NULL;
}
