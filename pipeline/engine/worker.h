/* What a worker thread does with one sample, from its files' bytes to its row of the batch.
 *
 * The worker decodes the sample (sample.h), and then runs each output's plan and writes the result
 * into the job's memory. With a GPU it leaves the main image's plans to the device: it reserves
 * room in a stream's staging memory, copies the coded image or the pixels there, and tells the
 * stream where the row belongs. A reservation holds up its stream, so nothing waits while it lasts.
 */
#pragma once

#include "pipeline/engine/gpu.h"
#include "pipeline/engine/memory_budget.h"
#include "pipeline/engine/packet/writer.h"
#include "pipeline/engine/sample.h"

typedef struct {
    fl_worker_context *context;
    fl_gpu *gpu;           /* the engine's */
    fl_reservation memory; /* of the context's buffers */
    fl_gpu_batch *dry_run; /* for fl_packet_add_planned; NULL until a job has a packet */
} fl_worker;

/* Free it also after a failure. It must not move. */
fl_status fl_worker_init(fl_worker *worker, fl_gpu *gpu, fl_memory_budget *budget, fl_error *err);

/* Writes the row, hands it to the GPU, or fails the job. False if the sample was replaced and must
 * be read again. */
bool fl_worker_make_row(fl_worker *worker, fl_job *job, int row, fl_sample *sample,
                        fl_thread_counters *counters);

void fl_worker_free(fl_worker *worker);
