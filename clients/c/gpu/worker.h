/* The thread that runs packets on the trainer's GPU, one at a time, each into one of two buffers.
 *
 *     free --submit--> held by a batch --release--> draining --its reads have run--> free
 *
 * CUDA's calls may block for as long as the device does, so only this thread makes those that
 * allocate, free or wait, and no function here waits for it without a limit. It outlives its owner
 * for as long as a batch holds a buffer.
 *
 * One thread at a time calls the fl_gpu_worker functions. */
#pragma once

#include "clients/c/gpu/backend.h"
#include "clients/c/include/feedline.h"
#include "pipeline/support/gpu_limits.h"

typedef struct fl_gpu_worker fl_gpu_worker;
typedef struct fl_gpu_buffer fl_gpu_buffer;

/* Does not wait for the device. It raises `event` whenever a call below may give something new. */
fl_status fl_gpu_worker_start(int device, fl_gpu_limits limits, int event, fl_gpu_worker **worker,
                              fl_error *err);

/* Waits up to `patience` nanoseconds for the device's memory to be freed, which otherwise happens
 * later. Clears the pointer, and is safe twice. */
void fl_gpu_worker_stop(fl_gpu_worker **worker, int64_t patience);

typedef enum {
    FL_GPU_SUBMITTED,
    FL_GPU_DRAINING, /* a buffer will soon be free */
    FL_GPU_ALL_HELD, /* none will be until a batch is released */
} fl_gpu_submission;

/* Takes a batch that has a packet, if a buffer is free. The last one must have been collected. */
fl_gpu_submission fl_gpu_worker_submit(fl_gpu_worker *worker, feedline_batch **batch);

typedef struct {
    bool is_done;
    feedline_batch *batch; /* the caller's; NULL if it must be asked for in the ordinary form */
    fl_error refusal;      /* why the packet failed its checks, or FL_OK */
    fl_gpu_work work;
} fl_gpu_outcome;

/* What became of the submitted batch. Fails, now and later, if the GPU cannot be used. */
fl_status fl_gpu_worker_collect(fl_gpu_worker *worker, fl_gpu_outcome *outcome, fl_error *err);

/* For the batch that holds the buffer. */

const fl_gpu_memory *fl_gpu_buffer_memory(const fl_gpu_buffer *buffer);

/* As the backend's `read`. */
fl_status fl_gpu_buffer_read(fl_gpu_buffer *buffer, size_t offset, size_t size, void *destination,
                             void *stream, fl_error *err);

/* Any thread may call, also in a forked child. Clears the pointer, and is safe twice. */
void fl_gpu_buffer_release(fl_gpu_buffer **buffer);
