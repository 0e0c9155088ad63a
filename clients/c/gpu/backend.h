/* What libfeedline needs of CUDA, as a table of functions that libfeedline_cuda fills. So a process
 * loads a CUDA runtime only once it has packets to run. Both libraries are of one release, and the
 * table may change freely. */
#pragma once

#include "kernels/base/buffer.h"

enum { FL_GPU_TIMED_STAGES = 64 };

typedef struct {
    int64_t images, decoded;                  /* the second, from their compressed bytes */
    int64_t stage_times[FL_GPU_TIMED_STAGES]; /* in nanoseconds; the first includes the upload */
} fl_gpu_work;

/* The device memory of one batch. It starts zeroed but for `device`. */
typedef struct {
    int device;
    uint8_t *data;
    size_t size;
    fl_buffer outgrown; /* of pointers: its earlier and smaller allocations */
    void *read_event;
    bool is_being_read; /* the event has been recorded, and has not been seen to pass */
} fl_gpu_memory;

typedef struct fl_packet_executor fl_packet_executor;

typedef struct {
    /* One thread calls these, beginning with `open`. Any of them may wait for the device. */
    fl_status (*open)(int device, size_t work_area, int64_t patience, fl_packet_executor **executor,
                      fl_error *err);
    void (*close)(fl_packet_executor **executor);
    fl_status (*reserve)(fl_gpu_memory *memory, size_t size, fl_error *err);
    void (*free)(fl_gpu_memory *memory);
    /* FL_ERR_PROTOCOL refuses the packet. `overflowed` is that of packet_executor.h. */
    fl_status (*run)(fl_packet_executor *executor, fl_bytes packet, void *output, size_t size,
                     fl_gpu_work *work, bool *overflowed, fl_error *err);
    bool (*is_lost)(const fl_packet_executor *executor);
    /* Clears `is_being_read` if the event has passed. */
    fl_status (*poll)(fl_gpu_memory *memory, fl_error *err);

    /* The batch's user calls this, and it never waits. It queues a copy of `size` bytes, which may
     * be 0, and makes the memory count as being read until the stream has come that far. */
    fl_status (*read)(fl_gpu_memory *memory, size_t offset, size_t size, void *destination,
                      void *stream, fl_error *err);
} fl_gpu_backend;

/* What feedline_cuda_backend must be given. */
#define FL_GPU_BACKEND_VERSION(packet_version) \
    ((packet_version) << 16 | (int)sizeof(fl_gpu_backend))
