/* NumPy's .npy: an array of shape (H, W), (H, W, C) or (C, H, W), in C or Fortran order. It has no
 * checksum, so only damage to its header or its length can be noticed. */
#include <stdlib.h>
#include <string.h>

#include "stages/decode/array/array.h"
#include "stages/decode/array/npy_header.h"

typedef struct {
    fl_array array;
    int64_t offset;
    bool is_bool;
} npy_file;

static const struct {
    char code[3];
    fl_stored_type type;
} types[] = {
    {"b1", FL_STORED_UINT8},   {"u1", FL_STORED_UINT8},   {"i1", FL_STORED_INT8},
    {"u2", FL_STORED_UINT16},  {"i2", FL_STORED_INT16},   {"u4", FL_STORED_UINT32},
    {"i4", FL_STORED_INT32},   {"u8", FL_STORED_UINT64},  {"i8", FL_STORED_INT64},
    {"f2", FL_STORED_FLOAT16}, {"f4", FL_STORED_FLOAT32}, {"f8", FL_STORED_FLOAT64},
};

static fl_status read_header(fl_image_file *file, fl_npy_header *header, int64_t *offset,
                             fl_error *err)
{
    size_t size;
    fl_bytes bytes;
    FL_TRY(fl_npy_header_size(file->bytes, fl_file_size(file), &size, err));
    *offset = (int64_t)size;
    FL_TRY(fl_file_get(file, (fl_byte_range){0, *offset}, &bytes, err));
    return fl_npy_header_parse(bytes, header, err);
}

/* A dtype is spelled as '<f4' is: the byte order, the kind and the size. */
static fl_status find_type(const char *dtype, fl_stored_format *format, fl_error *err)
{
    bool is_plain = strlen(dtype) == strlen("'<f4'") && strchr("<>|", dtype[1]);
    for (size_t i = 0; is_plain && i < FL_COUNT(types); i++) {
        if (strncmp(dtype + 2, types[i].code, 2) == 0) {
            *format = (fl_stored_format){.type = types[i].type, .is_big_endian = dtype[1] == '>'};
            return FL_OK;
        }
    }
    return fl_fail_sample(err, "its dtype is %s, not bool, an integer or a float of up to 64 bits",
                          dtype);
}

/* Gives each axis its step, once the file has proved to hold them all. */
static fl_status find_steps(const fl_npy_header *header, int value_bytes, int64_t available,
                            int64_t steps[FL_NPY_MAX_RANK], fl_error *err)
{
    for (int axis = 0; axis < header->rank; axis++)
        if (header->dims[axis] == 0 || header->dims[axis] > INT32_MAX)
            return fl_fail_sample(err, "its shape is %s, which no image has", header->shape);
    int64_t size = value_bytes;
    for (int i = 0; i < header->rank; i++) {
        int axis = header->is_fortran_order ? i : header->rank - 1 - i;
        int64_t length = header->dims[axis];
        if (length > available / size)
            return fl_fail_sample(err,
                                  "the file is truncated: its %lld bytes of data are too few for "
                                  "the shape %s",
                                  (long long)available, header->shape);
        steps[axis] = size;
        size *= length;
    }
    return FL_OK;
}

static fl_status describe_array(fl_image_file *file, npy_file *npy, fl_error *err)
{
    fl_npy_header header;
    int64_t steps[FL_NPY_MAX_RANK];
    FL_TRY(read_header(file, &header, &npy->offset, err));
    FL_TRY(find_type(header.dtype, &file->stored, err));
    npy->is_bool = header.dtype[2] == 'b';
    int value_bytes = fl_stored_type_bytes(file->stored.type), first = 0;
    FL_TRY(find_steps(&header, value_bytes, fl_file_size(file) - npy->offset, steps, err));

    while (header.rank - first > 3 && header.dims[first] == 1)
        first++;
    int rank = header.rank - first;
    bool channels_last = true;
    if (rank != 2 && rank != 3)
        return fl_fail_sample(err, "its shape is %s, not (H, W), (H, W, C) or (C, H, W)",
                              header.shape);
    if (rank == 3)
        FL_TRY(fl_array_find_channels(file->opts, header.dims + first, &channels_last, err));
    int y = first + !channels_last, x = y + 1, c = channels_last ? x + 1 : first;
    file->size = (fl_size){(int)header.dims[y], (int)header.dims[x]};
    npy->array = (fl_array){.rect = fl_rect_whole(file->size),
                            .channels = rank == 3 ? (int)header.dims[c] : 1,
                            .value_bytes = value_bytes,
                            .row_step = steps[y],
                            .pixel_step = steps[x],
                            .channel_step = rank == 3 ? steps[c] : value_bytes};
    return FL_OK;
}

static fl_status npy_probe(fl_image_file *file, fl_error *err)
{
    npy_file *npy = file->state = calloc(1, sizeof *npy);
    if (!npy)
        return fl_fail_memory(err);
    if (describe_array(file, npy, err) != FL_OK) {
        err->status = err->status == FL_ERR_VALUE ? FL_ERR_BAD_SAMPLE : err->status;
        return fl_error_context(err, "NumPy array");
    }
    file->stored.channels = npy->array.channels;
    file->stored.meaning = fl_is_grey_or_rgb(npy->array.channels) ? FL_COLORS : FL_BANDS;
    file->has_byte_values = file->stored.type == FL_STORED_UINT8 && npy->array.channels == 1;
    return FL_OK;
}

static fl_status npy_list_ranges(fl_image_file *file, fl_rect rect, fl_error *err)
{
    const npy_file *npy = file->state;
    fl_window window = {file, rect};
    return fl_window_read(&window, &npy->array, npy->offset, err);
}

static fl_status npy_read(fl_image_file *file, fl_rect rect, fl_patch *pixels, fl_error *err)
{
    const npy_file *npy = file->state;
    fl_window window = {file, rect};
    FL_TRY(fl_window_allocate(&window, fl_stored_pixel_bytes(file->stored), 0, NULL, err));
    FL_TRY(fl_window_read(&window, &npy->array, npy->offset, err));
    *pixels = window.out;
    /* True is white, as in any image of one bit. */
    uint8_t white = fl_wants_stored_values(file) ? 1 : UINT8_MAX, *values = pixels->data;
    for (ptrdiff_t i = 0, count = npy->is_bool ? pixels->stride * rect.height : 0; i < count; i++)
        values[i] = values[i] ? white : 0;
    return FL_OK;
}

static void npy_close(fl_image_file *file)
{
    free(file->state);
}

const fl_codec fl_codec_npy = {
    .probe = npy_probe, .read = npy_read, .list_ranges = npy_list_ranges, .close = npy_close};
