#include "pipeline/storage/remote/spare_buffers.h"

enum { USUAL_SIZE = 256 << 10, MAX_WASTE = 1 << 20 };

fl_status fl_spare_buffers_take(fl_spare_buffers *spares, size_t size, fl_buffer *buffer,
                                fl_error *err)
{
    pthread_mutex_lock(&spares->lock);
    *buffer = spares->count > 0 ? spares->stack[--spares->count] : (fl_buffer){0};
    spares->bytes -= buffer->capacity;
    pthread_mutex_unlock(&spares->lock);
    if (buffer->capacity > size + MAX_WASTE)
        fl_buffer_free(buffer);
    /* Pages that stay untouched cost nothing, while growing would lose those in use. */
    FL_TRY(fl_buffer_resize(buffer, FL_MAX(size, USUAL_SIZE), err));
    buffer->size = 0;
    return FL_OK;
}

void fl_spare_buffers_give(fl_spare_buffers *spares, fl_buffer *buffer)
{
    pthread_mutex_lock(&spares->lock);
    if (buffer->data && spares->count < FL_COUNT(spares->stack) &&
        spares->bytes + buffer->capacity <= spares->max_bytes) {
        spares->bytes += buffer->capacity;
        spares->stack[spares->count++] = *buffer;
        *buffer = (fl_buffer){0};
    }
    pthread_mutex_unlock(&spares->lock);
    fl_buffer_free(buffer);
}

void fl_spare_buffers_free(fl_spare_buffers *spares)
{
    pthread_mutex_lock(&spares->lock);
    while (spares->count > 0)
        fl_buffer_free(&spares->stack[--spares->count]);
    spares->bytes = 0;
    pthread_mutex_unlock(&spares->lock);
}
