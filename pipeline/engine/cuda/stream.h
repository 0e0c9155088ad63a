/* A CUDA stream with the memory for one GPU batch. One thread at a time. */
#pragma once

#include "kernels/cuda/launchers.h"
#include "pipeline/engine/cuda/gpu_batch.h"

/* In nanoseconds, from events. A stage that was fused into another has none. */
typedef struct {
    int64_t upload, stages[FL_MAX_STAGES], download;
} fl_gpu_times;

/* The last is where a stage ends, plus its position in the recipe. */
enum { FL_EVENT_START, FL_EVENT_UPLOADED, FL_EVENT_END, FL_EVENT_STAGE };

typedef struct {
    int device;
    int64_t patience;  /* how long a wait may last */
    bool lost;         /* the device may be dead, or may still be using the memory */
    bool was_unpinned; /* the memory of the latest download, which so took another copy */
    cudaStream_t handle;
    cudaEvent_t events[FL_EVENT_STAGE + FL_MAX_STAGES];
    fl_gpu_batch gpu_batch;
} fl_cuda_stream;

/* Takes that much of the device's memory, and pins the staging. `sizes` has no pointers. */
fl_status fl_cuda_stream_new(int device, fl_gpu_batch_memory sizes, int64_t patience,
                             fl_cuda_stream **stream, fl_error *err);
void fl_cuda_stream_destroy(fl_cuda_stream **stream);

/* Waits for work that the caller has queued itself, also if `queued` says that this failed half
 * way, and then gives that status. Unless `total` is NULL, it gains the time since FL_EVENT_START.
 */
fl_status fl_cuda_stream_wait(fl_cuda_stream *stream, fl_status queued, int64_t *total,
                              fl_error *err);

/* These two block, and are called in this order by one thread. The download is a call of its own so
 * that a kernel that hangs leaves no copy queued into memory that the caller may reuse. Unless the
 * stream is lost, the device has let go of all memory when they return, also after a failure. */

/* Closes the GPU batch, uploads it and runs its steps. */
fl_status fl_cuda_stream_compute(fl_cuda_stream *stream, fl_gpu_times *times, fl_error *err);

/* Copies the results to their offsets in `batch`. */
fl_status fl_cuda_stream_download(fl_cuda_stream *stream, uint8_t *batch, fl_gpu_times *times,
                                  fl_error *err);
