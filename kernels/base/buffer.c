#include "kernels/base/buffer.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

/* Makes room for `size` bytes, of which the first `kept` survive. */
static fl_status reserve(fl_buffer *buffer, size_t size, size_t kept, fl_error *err)
{
    if (buffer->data && size <= buffer->capacity)
        return FL_OK;
    size_t capacity = fl_buffer_next_capacity(buffer, size);
    if (buffer->allocator && capacity <= PTRDIFF_MAX)
        return buffer->allocator->grow(buffer, size, kept, err);
    void *data = NULL;
    if (capacity > PTRDIFF_MAX ||
        posix_memalign(&data, FL_BUFFER_ALIGNMENT, capacity + FL_ROW_SLACK) != 0)
        return fl_fail(err, FL_ERR_MEMORY, "out of memory for %zu bytes", size);
    if (buffer->data)
        memcpy(data, buffer->data, kept);
    free(buffer->data);
    buffer->data = data;
    buffer->capacity = capacity;
    return FL_OK;
}

fl_status fl_buffer_resize(fl_buffer *buffer, size_t size, fl_error *err)
{
    FL_TRY(reserve(buffer, size, 0, err));
    buffer->size = size;
    return FL_OK;
}

fl_status fl_buffer_reserve(fl_buffer *buffer, size_t size, fl_error *err)
{
    return reserve(buffer, size, buffer->size, err);
}

fl_status fl_buffer_append(fl_buffer *buffer, const void *bytes, size_t size, fl_error *err)
{
    FL_TRY(reserve(buffer, buffer->size + size, buffer->size, err));
    if (size > 0)
        memcpy(buffer->data + buffer->size, bytes, size);
    buffer->size += size;
    return FL_OK;
}

fl_status fl_buffer_typed_patch(fl_buffer *buffer, fl_rect rect, fl_dtype dtype, int channels,
                                fl_patch *patch, fl_error *err)
{
    size_t stride = (size_t)rect.width * channels * fl_value_bytes(dtype);
    FL_TRY(fl_buffer_resize(buffer, stride * rect.height, err));
    *patch = (fl_patch){buffer->data, (ptrdiff_t)stride, channels, rect, dtype};
    return FL_OK;
}

void fl_buffer_free(fl_buffer *buffer)
{
    if (buffer->allocator && buffer->data)
        buffer->allocator->free(buffer);
    else
        free(buffer->data);
    *buffer = (fl_buffer){.allocator = buffer->allocator};
}

void fl_discard_pages(fl_bytes bytes)
{
    size_t page = (size_t)sysconf(_SC_PAGESIZE), skipped = -(uintptr_t)bytes.data % page;
    if (bytes.size > skipped + page)
        madvise((void *)(bytes.data + skipped), (bytes.size - skipped) / page * page,
                MADV_DONTNEED);
}
