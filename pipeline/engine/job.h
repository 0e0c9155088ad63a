/* The making of one slice: its shape, its memory and its rows. */
#pragma once

#include <pthread.h>
#include <sys/queue.h>

#include "pipeline/engine/pipeline.h"

/* Gives the batch's memory, aligned to 64 bytes. Called once at most, from any thread. */
typedef fl_status fl_reserve_fn(void *owner, size_t bytes, uint8_t **data, fl_error *err);

typedef struct {
    int64_t index; /* -1 for padding */
    bool valid;
    int partner; /* the row that `mix` pairs a valid one with */
} fl_batch_row;

typedef struct fl_job {
    const fl_pipeline *pipeline;
    fl_slice slice;
    fl_reserve_fn *reserve;
    void *owner; /* for the caller to set before it submits the job */

    /* The result, once the engine has handed the job back. */
    fl_error error;
    fl_manifest manifest;
    uint8_t *data;

    /* The rest is the engine's. */
    struct fl_engine *engine;
    pthread_mutex_t lock; /* over the shape, and held while the memory is being reserved */
    atomic_bool failed;
    fl_size sizes[FL_MAX_OUTPUTS]; /* known from the start if the manifest has fields */
    int64_t first_index;           /* the sample that settled the size */
    int samples;                   /* rows that are not padding */
    int next_row, unfinished;
    bool flushed; /* the workers are done with it, but the GPU is not */
    bool mixed;   /* the GPU has mixed its images */
    STAILQ_ENTRY(fl_job) link;
    fl_batch_row rows[];
} fl_job;

/* Refuses a slice that is too large. The manifest is ready if the recipe fixes the size of the
 * images; otherwise it has no fields until the job is done. */
fl_status fl_job_new(const fl_pipeline *pipeline, fl_slice slice, fl_reserve_fn *reserve,
                     fl_job **job, fl_error *err);
void fl_job_destroy(fl_job **job);

/* The rest is for the engine's threads. */

/* The first failure is the job's. Never blocks. */
void fl_job_fail(fl_job *job, const fl_error *error);

/* Before a row is written, with its outputs' plans. The first row settles the batch's shapes and
 * memory, and the others must agree. */
fl_status fl_job_fix_shape(fl_job *job, int row, const fl_plan *plans, fl_error *err);

static inline size_t fl_job_row_bytes(const fl_job *job, int field)
{
    return job->manifest.fields[field].bytes / job->slice.count;
}

static inline void *fl_job_row(const fl_job *job, int field, int row)
{
    return job->data + job->manifest.fields[field].offset + row * fl_job_row_bytes(job, field);
}

/* After the last row: blanks the rows that have no image, mixes, and writes the other tensors.
 * The plans, one for each output, are used only if no row has an image. */
void fl_job_finish(fl_job *job, fl_plan *spare_plans, fl_thread_counters *counters);
