#include "stages/decode/array/array.h"

#include <string.h>

#include "kernels/base/scratch.h"

bool fl_window_wants(const fl_window *window, int first_channel, int count)
{
    for (int c = first_channel; c < first_channel + count; c++)
        if (window->wants_all || fl_needs_channel(window->file, c))
            return true;
    return false;
}

fl_status fl_window_allocate(fl_window *window, int pixel_bytes, size_t spare_bytes,
                             uint8_t **spare, fl_error *err)
{
    fl_image_file *file = window->file;
    size_t stride = (size_t)window->rect.width * pixel_bytes, size = stride * window->rect.height;
    FL_TRY(fl_buffer_resize(&file->pixels, fl_scratch_round(size) + spare_bytes, err));
    window->out = (fl_patch){file->pixels.data, (ptrdiff_t)stride, pixel_bytes, window->rect};
    if (spare)
        *spare = file->pixels.data + fl_scratch_round(size);
    return FL_OK;
}

/* Copying */

FL_FORMULA void copy_sized(const uint8_t *in, ptrdiff_t in_step, size_t size, int count,
                           uint8_t *out, ptrdiff_t out_step)
{
#pragma GCC unroll 4
    for (int i = 0; i < count; i++)
        memcpy(out + i * out_step, in + i * in_step, size);
}

static void copy_values(const uint8_t *in, ptrdiff_t in_step, int size, int count, uint8_t *out,
                        ptrdiff_t out_step)
{
    if (in_step == size && out_step == size)
        memcpy(out, in, (size_t)count * size);
    else if (size == 1)
        copy_sized(in, in_step, 1, count, out, out_step);
    else if (size == 2)
        copy_sized(in, in_step, 2, count, out, out_step);
    else if (size == 4)
        copy_sized(in, in_step, 4, count, out, out_step);
    else
        copy_sized(in, in_step, size, count, out, out_step);
}

static int64_t offset_of(const fl_array *array, int y, int x)
{
    return (y - array->rect.top) * array->row_step + (x - array->rect.left) * array->pixel_step;
}

/* In Fortran order a column lies together, and not a row. */
static bool has_column_lines(const fl_array *array)
{
    return array->pixel_step > array->row_step;
}

void fl_window_copy(const fl_window *window, const fl_array *array, const uint8_t *data)
{
    const fl_patch *out = &window->out;
    fl_rect part = fl_rect_intersect(array->rect, window->rect);
    int size = array->value_bytes;
    /* Whole pixels move at once, which is cheaper than passing over their unwanted channels. */
    bool by_pixel = array->channel_step == size && array->channels * size == out->channels;
    bool by_column = has_column_lines(array);
    for (int line = 0; line < (by_column ? part.width : part.height); line++) {
        int y = part.top + (by_column ? 0 : line), x = part.left + (by_column ? line : 0);
        const uint8_t *from = data + offset_of(array, y, x);
        uint8_t *to = fl_patch_at(out, y, x) + (ptrdiff_t)array->first_channel * size;
        for (int c = 0; c < (by_pixel ? 1 : array->channels); c++)
            if (by_pixel || fl_window_wants(window, array->first_channel + c, 1))
                copy_values(from + c * array->channel_step,
                            by_column ? array->row_step : array->pixel_step,
                            by_pixel ? out->channels : size, by_column ? part.height : part.width,
                            to + (ptrdiff_t)c * size, by_column ? out->stride : out->channels);
    }
}

/* Reading */

enum {
    MAX_GAP = 2048, /* between lines that are read as one range, which is cheaper than two */
    BAND_BYTES =
        128 << 10 /* of the window's rows that get all their planes while they are cached */
};

static fl_status read_part(const fl_window *window, const fl_array *array, int64_t offset,
                           fl_rect rect, fl_error *err)
{
    fl_array part = *array;
    part.rect = rect;
    fl_byte_range range = {
        offset + offset_of(array, rect.top, rect.left),
        offset_of(&part, rect.top + rect.height - 1, rect.left + rect.width - 1) +
            (part.channels - 1) * part.channel_step + part.value_bytes};
    if (!window->out.data)
        return fl_file_want(window->file, range, err);
    fl_bytes bytes;
    FL_TRY(fl_file_get(window->file, range, &bytes, err));
    fl_window_copy(window, &part, bytes.data);
    return FL_OK;
}

/* The array's channels are interleaved, or it has one. */
static fl_status read_lines(const fl_window *window, const fl_array *array, int64_t offset,
                            fl_error *err)
{
    fl_rect part = fl_rect_intersect(array->rect, window->rect);
    bool by_column = has_column_lines(array);
    int64_t gap = by_column ? (array->rect.height - part.height) * array->row_step
                            : (array->rect.width - part.width) * array->pixel_step;
    if (gap <= MAX_GAP)
        return read_part(window, array, offset, part, err);
    for (int i = 0; i < (by_column ? part.width : part.height); i++)
        FL_TRY(read_part(window, array, offset,
                         by_column ? (fl_rect){part.top, part.left + i, part.height, 1}
                                   : (fl_rect){part.top + i, part.left, 1, part.width},
                         err));
    return FL_OK;
}

fl_status fl_window_read(const fl_window *window, const fl_array *array, int64_t offset,
                         fl_error *err)
{
    if (array->channel_step == array->value_bytes)
        return read_lines(window, array, offset, err);
    fl_rect rect = window->rect;
    int64_t row_bytes = (int64_t)rect.width * array->channels * array->value_bytes;
    int rows = has_column_lines(array) ? rect.height : (int)FL_MAX(BAND_BYTES / row_bytes, 1);
    fl_window band = *window;
    fl_array plane = *array;
    plane.channels = 1;
    for (int top = rect.top; top < rect.top + rect.height; top += rows) {
        band.rect = fl_rect_intersect(rect, (fl_rect){top, rect.left, rows, rect.width});
        for (int c = 0; c < array->channels; c++) {
            plane.first_channel = array->first_channel + c;
            if (fl_window_wants(window, plane.first_channel, 1))
                FL_TRY(read_lines(&band, &plane, offset + c * array->channel_step, err));
        }
    }
    return FL_OK;
}

/* Axes */

/* How strongly the options and the shape say that the axis at `end` has the channels. Being the
 * shorter end is not enough: (40, 100, 200) may be a narrow strip of 200 bands. */
static int weigh_axis(const fl_decode_opts *opts, const int64_t shape[3], int end)
{
    int64_t length = shape[end], other_end = shape[2 - end];
    if (opts->axes != FL_AXES_AUTO)
        return (opts->axes == FL_AXES_HWC) == (end == 2);
    if (!opts->bands.at && length == (opts->mask ? FL_GREY : opts->channels))
        return 2;
    if (length <= FL_RGBA)
        return FL_MIN(other_end, shape[1]) > FL_RGBA;
    return other_end > FL_MAX_STORED_CHANNELS ||
           (length <= FL_MAX_CHANNELS && length < other_end && other_end == shape[1]);
}

fl_status fl_array_find_channels(const fl_decode_opts *opts, const int64_t shape[3], bool *are_last,
                                 fl_error *err)
{
    int first = weigh_axis(opts, shape, 0), last = weigh_axis(opts, shape, 2);
    *are_last = last > first;
    int64_t channels = first == last ? FL_MIN(shape[0], shape[2]) : shape[*are_last ? 2 : 0];
    if (first != last && channels <= FL_MAX_STORED_CHANNELS)
        return FL_OK;
    fl_error_set(err, FL_ERR_BAD_SAMPLE, "its shape is (%lld, %lld, %lld), ", (long long)shape[0],
                 (long long)shape[1], (long long)shape[2]);
    if (channels > FL_MAX_STORED_CHANNELS)
        return fl_error_append(err, "but a file may have at most %d channels",
                               FL_MAX_STORED_CHANNELS);
    return fl_error_append(err, "so the channels may come first or last, and decode.channels does "
                                "not tell which; set decode.axes to chw or hwc");
}
