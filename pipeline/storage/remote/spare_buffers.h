/* Keeps the memory of answers for later ones. Fresh pages would cost more than receiving does. Any
 * thread may call these functions. */
#pragma once

#include <pthread.h>
#include <stdatomic.h>

#include "kernels/base/buffer.h"

/* Starts zeroed, and keeps nothing until `max_bytes` is set. */
typedef struct {
    atomic_size_t max_bytes;
    pthread_mutex_t lock; /* over the rest */
    fl_buffer stack[256];
    size_t count, bytes;
} fl_spare_buffers;

/* Gives an empty buffer with room for `size` bytes. */
fl_status fl_spare_buffers_take(fl_spare_buffers *spares, size_t size, fl_buffer *buffer,
                                fl_error *err);

/* Keeps or frees the buffer's memory, and leaves it zeroed. */
void fl_spare_buffers_give(fl_spare_buffers *spares, fl_buffer *buffer);

void fl_spare_buffers_free(fl_spare_buffers *spares);
