/* The CUDA executor, as the engine sees it. Workers give it coded images or pixels, and plans, and
 * it fills those rows of the batch. In a build without CUDA, no device ever passes the probe. */
#pragma once

#include "pipeline/engine/gpu_image.h"
#include "pipeline/engine/job.h"

/* Whether CUDA device `device` can run this build's kernels. If not, the error says why. */
fl_status fl_gpu_probe(int device, fl_error *err);

/* False while work on the device is overdue, and for good once it is lost. It may then still write
 * to memory that it has pinned, and unpinning would wait for it. Any thread may call. */
bool fl_gpu_answers(int device);

/* Lets the device write straight into memory that will hold many batches. False if it cannot, which
 * costs only speed. Unpin before freeing the memory, when no job has it. Any thread may call. */
bool fl_gpu_pin(int device, void *data, size_t size);

/* False if the device does not answer. The memory must then stay mapped, or CUDA would take other
 * memory at that address for it. */
bool fl_gpu_unpin(int device, void *data);

/* Serves every device. It takes a device's memory and starts its threads when a row first needs
 * them, and never takes more. */
typedef struct fl_gpu fl_gpu;

typedef void fl_gpu_done_fn(void *context, fl_job *job);

fl_status fl_gpu_new(const fl_engine_config *config, fl_gpu_done_fn *done, void *context,
                     fl_gpu **gpu, fl_error *err);

/* After the workers have stopped. Waits for the work that is on a device, and drops the rest. */
void fl_gpu_destroy(fl_gpu **gpu);

/* The host memory that it has pinned for staging. Never blocks, and any thread may call. */
size_t fl_gpu_staging_bytes(const fl_gpu *gpu);

/* Views of one image that have room on the device, and wait for their pixels. */
typedef struct {
    struct fl_gpu_stream *gpu_stream; /* NULL for none */
    int first_row, count;             /* in the stream's GPU batch */
} fl_gpu_reservation;

/* Makes room for the views, and gives each of `staged` pinned memory. Waits while the device is
 * behind, so the caller must have no other reservation. False if they alone would overflow the
 * device's memory, or the job has failed, which this may cause. */
bool fl_gpu_reserve(fl_gpu *gpu, fl_job *job, fl_gpu_image *image, fl_gpu_reservation *reservation);

/* Ends a reservation. The sources are staged, and the views belong at `offsets` in the job's data.
 */
void fl_gpu_end_reservation(fl_gpu_reservation *reservation, const size_t *offsets);

/* After the job's last row. True if a device still has some, and so will pass the job to `done`,
 * from a thread of its own. */
bool fl_gpu_flush(fl_gpu *gpu, fl_job *job);
