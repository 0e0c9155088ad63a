#include "stages/decode/orientation.h"

#include <errno.h>
#include <string.h>

#include <libexif/exif-data.h>

/* Columns copied at a time, so that a transposition's source rows stay in the cache. */
enum { STRIP_WIDTH = 64 };

static const char exif_prefix[] = "Exif\0";

static const fl_orientation by_exif_value[] = {
    [2] = {.mirror_x = true},
    [3] = {.mirror_x = true, .mirror_y = true},
    [4] = {.mirror_y = true},
    [5] = {.transpose = true},
    [6] = {.mirror_y = true, .transpose = true},
    [7] = {.mirror_x = true, .mirror_y = true, .transpose = true},
    [8] = {.mirror_x = true, .transpose = true},
};

/* 0 if there is none. The standard asks for a short, but some writers store a long. */
static size_t orientation_value(ExifData *data)
{
    const ExifEntry *entry = exif_content_get_entry(data->ifd[EXIF_IFD_0], EXIF_TAG_ORIENTATION);
    if (!entry || !entry->data || entry->components < 1)
        return 0;
    ExifByteOrder order = exif_data_get_byte_order(data);
    if (entry->format == EXIF_FORMAT_LONG)
        return exif_get_long(entry->data, order);
    return entry->format == EXIF_FORMAT_SHORT ? exif_get_short(entry->data, order) : 0;
}

static fl_status read_prefixed(fl_bytes exif, fl_orientation *orientation, fl_error *err)
{
    ExifData *data = exif_data_new();
    if (!data)
        return fl_fail_memory(err);
    /* Repairing the block would drop a tag of the wrong type, and costs more than reading it. */
    exif_data_unset_option(data, EXIF_DATA_OPTION_FOLLOW_SPECIFICATION);
    errno = 0; /* the only sign that libexif left out a tag for lack of memory */
    exif_data_load_data(data, exif.data, exif.size);
    bool is_whole = errno != ENOMEM;
    size_t value = orientation_value(data);
    *orientation = by_exif_value[value < FL_COUNT(by_exif_value) ? value : 0];
    exif_data_unref(data);
    return is_whole ? FL_OK : fl_fail_memory(err);
}

fl_status fl_orientation_read(fl_bytes exif, fl_orientation *orientation, fl_error *err)
{
    if (exif.size >= sizeof exif_prefix && memcmp(exif.data, exif_prefix, sizeof exif_prefix) == 0)
        return read_prefixed(exif, orientation, err);
    fl_buffer block = {0};
    fl_status status = fl_buffer_append(&block, exif_prefix, sizeof exif_prefix, err);
    if (status == FL_OK)
        status = fl_buffer_append(&block, exif.data, exif.size, err);
    if (status == FL_OK)
        status = read_prefixed(fl_buffer_bytes(&block), orientation, err);
    fl_buffer_free(&block);
    return status;
}

fl_size fl_orientation_size(fl_orientation orientation, fl_size stored)
{
    return orientation.transpose ? (fl_size){stored.width, stored.height} : stored;
}

fl_rect fl_orientation_source(fl_orientation orientation, fl_size stored, fl_rect upright)
{
    fl_rect rect = upright;
    if (orientation.transpose)
        rect = (fl_rect){upright.left, upright.top, upright.width, upright.height};
    if (orientation.mirror_x)
        rect.left = stored.width - rect.left - rect.width;
    if (orientation.mirror_y)
        rect.top = stored.height - rect.top - rect.height;
    return rect;
}

static void gather_pixels(const uint8_t *in, ptrdiff_t step, bool rgb, int count, uint8_t *out)
{
    for (int x = 0; x < count; x++) {
        if (rgb)
            memcpy(out + x * 3, in + x * step, 3);
        else
            out[x] = in[x * step];
    }
}

void fl_orientation_apply(fl_orientation orientation, const fl_patch *stored,
                          const fl_patch *upright)
{
    fl_rect from = stored->rect, to = upright->rect;
    int channels = stored->channels;
    bool rgb = fl_is_rgb(channels);
    assert(upright->channels == channels);
    const uint8_t *corner =
        fl_patch_at(stored, from.top + (orientation.mirror_y ? from.height - 1 : 0),
                    from.left + (orientation.mirror_x ? from.width - 1 : 0));
    ptrdiff_t along_x = orientation.mirror_x ? -channels : channels;
    ptrdiff_t along_y = orientation.mirror_y ? -stored->stride : stored->stride;
    ptrdiff_t right = orientation.transpose ? along_y : along_x;
    ptrdiff_t down = orientation.transpose ? along_x : along_y;
    int strip = orientation.transpose ? STRIP_WIDTH : to.width;

    for (int x = 0; x < to.width; x += strip)
        for (int y = 0; y < to.height; y++)
            gather_pixels(corner + y * down + x * right, right, rgb, FL_MIN(strip, to.width - x),
                          fl_patch_at(upright, to.top + y, to.left + x));
}
