#include "pipeline/dataset/containers/parquet/parquet_input.h"

#include <assert.h>

#include "pipeline/storage/files.h"
#include "pipeline/support/clock.h"

enum { SMALL_READ_BYTES = 4 << 10, LARGE_READ_BYTES = 8 << 20 };

/* In this time a disk or a network delivers a few photos, so passing over them saves nothing. One
 * slow read may only mean that the thread was preempted. */
#define SLOW_READ (2 * FL_MILLISECOND)
enum { SLOW_READS_IN_A_ROW = 3 };

static fl_status fill_window(fl_parquet_input *input, int64_t offset, int64_t size,
                             fl_parquet_access access, fl_error *err)
{
    bool is_slow =
        input->object.storage != &fl_file_storage || input->slow_reads >= SLOW_READS_IN_A_ROW;
    bool is_large = is_slow || access == FL_PARQUET_SEQUENTIAL;
    /* On slow storage, one read may serve several small chunks. */
    int64_t left = (is_slow ? input->file_size : input->end) - offset;
    size = FL_MAX(size, FL_MIN(left, is_large ? LARGE_READ_BYTES : SMALL_READ_BYTES));
    input->window_offset = offset;
    int64_t began = fl_now();
    FL_TRY(fl_object_read_range(input->object, offset, size, &input->window, err));
    if (!is_large)
        input->slow_reads = fl_now() - began > SLOW_READ ? input->slow_reads + 1 : 0;
    return FL_OK;
}

fl_status fl_parquet_input_view(fl_parquet_input *input, int64_t offset, int64_t size,
                                fl_parquet_access access, fl_bytes *view, fl_error *err)
{
    assert(offset >= 0 && size > 0 && input->end <= input->file_size);
    if (size > input->end - offset)
        return fl_parquet_fail_corrupt(err, "a page runs past the end of its column");
    if (offset < input->window_offset ||
        offset + size > input->window_offset + (int64_t)input->window.size)
        FL_TRY(fill_window(input, offset, size, access, err));
    size_t start = offset - input->window_offset;
    *view = (fl_bytes){input->window.data + start, input->window.size - start};
    return FL_OK;
}

fl_status fl_parquet_read_varint(fl_parquet_byte_reader *next, void *context, uint64_t *value,
                                 fl_error *err)
{
    *value = 0;
    for (int shift = 0; shift < 64; shift += 7) {
        uint8_t byte;
        FL_TRY(next(context, &byte, err));
        *value |= (uint64_t)(byte & 0x7f) << shift;
        if (byte < 0x80)
            return FL_OK;
    }
    return fl_parquet_fail_corrupt(err, "a number does not end");
}

fl_status fl_parquet_cursor_byte(void *cursor, uint8_t *byte, fl_error *err)
{
    fl_parquet_cursor *at = cursor;
    fl_bytes view;
    FL_TRY(fl_parquet_input_view(at->input, at->offset++, 1, FL_PARQUET_SPARSE, &view, err));
    *byte = *view.data;
    return FL_OK;
}
