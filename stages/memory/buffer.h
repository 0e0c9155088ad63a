/* Bytes that grow and are reused, so that memory is flat after warm-up. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "kernels/image.h"

/* Borrowed bytes. */
typedef struct {
    const uint8_t *data;
    size_t size;
} fl_bytes;

/* Starts zeroed. `data` is aligned to 64 bytes, and FL_ROW_SLACK more can always be read. */
typedef struct {
    uint8_t *data;
    size_t size, capacity;
} fl_buffer;

/* Sets the size. The contents are unspecified afterwards. */
fl_status fl_buffer_resize(fl_buffer *buffer, size_t size, fl_error *err);

/* Adds to the end, in amortised constant time. */
fl_status fl_buffer_append(fl_buffer *buffer, const void *bytes, size_t size, fl_error *err);

/* Resizes the buffer to hold the pixels of `rect`, and describes them in `patch`. */
fl_status fl_buffer_patch(fl_buffer *buffer, fl_rect rect, int channels, fl_patch *patch,
                          fl_error *err);

void fl_buffer_free(fl_buffer *buffer);

static inline fl_bytes fl_buffer_bytes(const fl_buffer *buffer)
{
    return (fl_bytes){buffer->data, buffer->size};
}
