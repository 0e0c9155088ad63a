/* Bytes that grow and are reused, so that memory is flat after warm-up. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "kernels/base/image.h"

/* Borrowed bytes. */
typedef struct {
    const uint8_t *data;
    size_t size;
} fl_bytes;

enum { FL_BUFFER_ALIGNMENT = 64 };

typedef struct fl_allocator fl_allocator;

/* Starts zeroed. `data` is aligned to 64 bytes, and FL_ROW_SLACK more can always be read. */
typedef struct {
    uint8_t *data;
    size_t size, capacity;
    fl_allocator *allocator; /* NULL for malloc. Set it while the buffer has no memory. */
} fl_buffer;

/* Keeps buffers within a budget. `grow` and `count` may wait for room, and fail if the work is
 * cancelled meanwhile. A buffer that failed to grow may have been emptied. */
struct fl_allocator {
    /* Sets `data` and `capacity` to hold `size` bytes, of which the first `kept` survive. */
    fl_status (*grow)(fl_buffer *buffer, size_t size, size_t kept, fl_error *err);
    void (*free)(fl_buffer *buffer);
    /* Counts memory that a library is about to allocate by itself. */
    fl_status (*count)(fl_allocator *allocator, size_t bytes, fl_error *err);
};

/* A capacity of at least `size`, with which repeated growth takes amortised constant time. */
static inline size_t fl_buffer_next_capacity(const fl_buffer *buffer, size_t size)
{
    return FL_MAX(size, buffer->capacity + buffer->capacity / 2);
}

/* Sets the size. The contents are unspecified afterwards. */
fl_status fl_buffer_resize(fl_buffer *buffer, size_t size, fl_error *err);

/* Makes room for `size` bytes in all, and keeps the contents. */
fl_status fl_buffer_reserve(fl_buffer *buffer, size_t size, fl_error *err);

/* Adds to the end, in amortised constant time. */
fl_status fl_buffer_append(fl_buffer *buffer, const void *bytes, size_t size, fl_error *err);

/* Resizes the buffer to hold the pixels of `rect`, and describes them in `patch`. */
fl_status fl_buffer_typed_patch(fl_buffer *buffer, fl_rect rect, fl_dtype dtype, int channels,
                                fl_patch *patch, fl_error *err);

/* The same for uint8. */
static inline fl_status fl_buffer_patch(fl_buffer *buffer, fl_rect rect, int channels,
                                        fl_patch *patch, fl_error *err)
{
    return fl_buffer_typed_patch(buffer, rect, FL_UINT8, channels, patch, err);
}

/* The buffer keeps its allocator, and can be used again. */
void fl_buffer_free(fl_buffer *buffer);

/* Gives the whole pages within the bytes back to the system, so their contents are lost. free()
 * alone often keeps them in the process. */
void fl_discard_pages(fl_bytes bytes);

static inline fl_bytes fl_buffer_bytes(const fl_buffer *buffer)
{
    return (fl_bytes){buffer->data, buffer->size};
}
