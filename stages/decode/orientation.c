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

static int valid_or_upright(size_t value)
{
    return value > 0 && value < FL_COUNT(by_exif_value) ? (int)value : FL_EXIF_UPRIGHT;
}

/* The standard asks for an unsigned short, but some writers store another kind of integer. */
static size_t integer_of(const ExifEntry *entry, ExifByteOrder order)
{
    if (entry->format == EXIF_FORMAT_LONG || entry->format == EXIF_FORMAT_SLONG)
        return exif_get_long(entry->data, order);
    bool is_short = entry->format == EXIF_FORMAT_SHORT || entry->format == EXIF_FORMAT_SSHORT;
    return is_short ? exif_get_short(entry->data, order) : 0;
}

static fl_status find_in_prefixed_exif(fl_bytes exif, int *value, fl_error *err)
{
    ExifData *data = exif_data_new();
    if (!data)
        return fl_fail_memory(err);
    /* Repairing the block would drop a tag of the wrong type, and costs more than reading it. */
    exif_data_unset_option(data, EXIF_DATA_OPTION_FOLLOW_SPECIFICATION);
    errno = 0; /* the only sign that libexif left out a tag for lack of memory */
    exif_data_load_data(data, exif.data, exif.size);
    bool is_whole = errno != ENOMEM;
    const ExifEntry *entry = exif_content_get_entry(data->ifd[EXIF_IFD_0], EXIF_TAG_ORIENTATION);
    if (entry && entry->data && entry->components > 0)
        *value = valid_or_upright(integer_of(entry, exif_data_get_byte_order(data)));
    exif_data_unref(data);
    return is_whole ? FL_OK : fl_fail_memory(err);
}

static bool has_exif_prefix(fl_bytes exif, size_t at)
{
    return exif.size >= at + sizeof exif_prefix &&
           memcmp(exif.data + at, exif_prefix, sizeof exif_prefix) == 0;
}

/* libexif wants exactly one prefix, and files have none, one or two. */
static fl_status find_in_exif(fl_bytes exif, int *value, fl_error *err)
{
    if (has_exif_prefix(exif, 0)) {
        size_t skip = has_exif_prefix(exif, sizeof exif_prefix) ? sizeof exif_prefix : 0;
        return find_in_prefixed_exif((fl_bytes){exif.data + skip, exif.size - skip}, value, err);
    }
    fl_buffer block = {0};
    fl_status status = fl_buffer_append(&block, exif_prefix, sizeof exif_prefix, err);
    if (status == FL_OK)
        status = fl_buffer_append(&block, exif.data, exif.size, err);
    if (status == FL_OK)
        status = find_in_prefixed_exif(fl_buffer_bytes(&block), value, err);
    fl_buffer_free(&block);
    return status;
}

/* Like Pillow, takes the first digit that stands as the property's attribute or as its element's
 * text, without parsing the XML. */
static int find_in_xmp(fl_bytes xmp)
{
    static const char name[] = "tiff:Orientation";
    const uint8_t *at = xmp.data, *end = at + xmp.size;
    while ((at = memmem(at, end - at, name, strlen(name)))) {
        at += strlen(name);
        int gap = end - at > 2 && at[0] == '=' && at[1] == '"' ? 2 : end - at > 1 && at[0] == '>';
        if (gap > 0 && at[gap] >= '0' && at[gap] <= '9')
            return valid_or_upright(at[gap] - '0');
    }
    return 0;
}

fl_status fl_metadata_find_orientation(const fl_metadata *metadata, int *value, fl_error *err)
{
    *value = metadata->orientation ? valid_or_upright(metadata->orientation) : 0;
    if (*value == 0 && metadata->exif.size > 0)
        FL_TRY(find_in_exif(metadata->exif, value, err));
    if (*value == 0 && metadata->xmp.size > 0)
        *value = find_in_xmp(metadata->xmp);
    return FL_OK;
}

fl_status fl_orientation_read(const fl_metadata *metadata, fl_orientation *orientation,
                              fl_error *err)
{
    int value;
    FL_TRY(fl_metadata_find_orientation(metadata, &value, err));
    *orientation = by_exif_value[value];
    return FL_OK;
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

static void gather_pixels(const uint8_t *in, ptrdiff_t step, int size, int count, uint8_t *out)
{
    for (int x = 0; x < count; x++) {
        if (size == 3)
            memcpy(out + x * 3, in + x * step, 3);
        else if (size == 1)
            out[x] = in[x * step];
        else
            memcpy(out + x * size, in + x * step, size);
    }
}

void fl_orientation_apply(fl_orientation orientation, const fl_patch *stored,
                          const fl_patch *upright)
{
    fl_rect from = stored->rect, to = upright->rect;
    int size = fl_patch_pixel_bytes(stored);
    assert(upright->channels == stored->channels && upright->dtype == stored->dtype);
    const uint8_t *corner =
        fl_patch_at(stored, from.top + (orientation.mirror_y ? from.height - 1 : 0),
                    from.left + (orientation.mirror_x ? from.width - 1 : 0));
    ptrdiff_t along_x = orientation.mirror_x ? -size : size;
    ptrdiff_t along_y = orientation.mirror_y ? -stored->stride : stored->stride;
    ptrdiff_t right = orientation.transpose ? along_y : along_x;
    ptrdiff_t down = orientation.transpose ? along_x : along_y;
    int strip = orientation.transpose ? STRIP_WIDTH : to.width;

    for (int x = 0; x < to.width; x += strip)
        for (int y = 0; y < to.height; y++)
            gather_pixels(corner + y * down + x * right, right, size, FL_MIN(strip, to.width - x),
                          fl_patch_at(upright, to.top + y, to.left + x));
}
