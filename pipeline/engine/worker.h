/* What a worker thread does with one sample, from its file's bytes to its row of the batch. */
#pragma once

#include "pipeline/engine/gpu.h"
#include "pipeline/engine/memory_budget.h"
#include "pipeline/engine/sample.h"

typedef struct {
    fl_worker_context *context;
    fl_gpu *gpu;           /* the engine's */
    fl_reservation memory; /* of the context's buffers */
} fl_worker;

/* Free it also after a failure. It must not move. */
fl_status fl_worker_init(fl_worker *worker, fl_gpu *gpu, fl_memory_budget *budget, fl_error *err);

/* Writes the row, hands it to the GPU, or fails the job. False if the sample was replaced and must
 * be read again. */
bool fl_worker_make_row(fl_worker *worker, fl_job *job, int row, fl_sample *sample,
                        fl_thread_counters *counters);

void fl_worker_free(fl_worker *worker);
