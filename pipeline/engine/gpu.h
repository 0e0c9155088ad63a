/* The CUDA executor, as the engine sees it. Workers give it coded images or pixels, and plans, and
 * it fills those rows of the batch. In a build without CUDA, no device ever passes the probe. */
#pragma once

#include "pipeline/engine/gpu_image.h"
#include "pipeline/engine/job/job.h"

typedef struct {
    int visible;       /* how many GPUs are */
    bool is_exclusive; /* only one process may have a context on this one */
} fl_gpu_facts;

/* Fails, with the reason, unless CUDA device `device` is there. It makes no context. */
fl_status fl_gpu_describe(int device, fl_gpu_facts *facts, fl_error *err);

/* The same, and then makes a context and loads every kernel, which may fail too. */
fl_status fl_gpu_probe(int device, fl_error *err);

/* Lets the GPUs write straight into memory that will hold many batches. False if they cannot, which
 * costs only speed; the first failure is logged. Unpin before freeing the memory, when no job has
 * it. Any thread may call these two, and both wait for the work that is on the GPUs. */
bool fl_gpu_pin(int device, void *data, size_t size, const fl_log *log);

/* False once a GPU is lost. The memory must then stay mapped: the GPU may still write to it, and
 * CUDA would take other memory at that address for it. */
bool fl_gpu_unpin(int device, void *data);

/* Serves every device, with the memory that it took at the start. A job whose rows a device fails
 * to make is repeated on the CPU, and once a device is lost, later jobs do not try it. */
typedef struct fl_gpu fl_gpu;

typedef void fl_gpu_done_fn(void *context, fl_job *job);

fl_status fl_gpu_new(const fl_engine_config *config, fl_gpu_done_fn *done, void *context,
                     fl_gpu **gpu, fl_error *err);

/* See fl_engine_start_gpus. */
fl_status fl_gpu_start(fl_gpu *gpu, const fl_pipeline *const *pipelines, int count, fl_error *err);

/* The device for a new job: its pipeline's GPU, or FL_CPU if that cannot be used. Never blocks. */
int fl_gpu_admit(fl_gpu *gpu, const fl_job *job);

/* After the workers have stopped. Waits for the work that is on a device, and drops the rest. */
void fl_gpu_destroy(fl_gpu **gpu);

/* The host memory that it has pinned for staging. Never blocks, and any thread may call. */
size_t fl_gpu_staging_bytes(const fl_gpu *gpu);

/* Views of one image that have room on the device, and wait for their pixels. */
typedef struct {
    struct fl_gpu_stream *gpu_stream; /* NULL for none */
    int first_row, count;             /* in the stream's GPU batch */
} fl_gpu_reservation;

/* Makes room for the views, and sets `staged` to pinned memory. Waits while the device is
 * behind, so the caller must have no other reservation. False if they alone would overflow the
 * device's memory, if the device is lost, or if the job has failed. */
bool fl_gpu_reserve(fl_gpu *gpu, fl_job *job, fl_gpu_image *image, fl_gpu_reservation *reservation);

/* Ends a reservation. The sources are staged, and the views belong at `offsets` in the job's data.
 */
void fl_gpu_end_reservation(fl_gpu_reservation *reservation, const size_t *offsets);

/* After the job's last row. True if a device still has some, and so will pass the job to `done`,
 * from a thread of its own. */
bool fl_gpu_flush(fl_gpu *gpu, fl_job *job);
