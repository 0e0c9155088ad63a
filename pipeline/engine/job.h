/* The making of one slice: its shape, its memory and its rows. */
#pragma once

#include <pthread.h>
#include <sys/queue.h>

#include "pipeline/engine/feed.h"

/* Gives the batch's memory, aligned to 64 bytes. Called once at most, from any thread. */
typedef fl_status fl_reserve_fn(void *owner, size_t bytes, uint8_t **data, fl_error *err);

typedef struct {
    int64_t index; /* -1 for padding */
    bool valid;
} fl_row;

typedef struct fl_job {
    const fl_feed *feed;
    fl_slice slice;
    fl_reserve_fn *reserve;
    void *owner; /* for the caller to set before it submits the job */

    /* The result, once the engine has handed the job back. */
    fl_error error;
    fl_manifest manifest;
    uint8_t *data;

    /* The rest is the engine's. */
    pthread_mutex_t lock; /* over the error, and the shape until it is settled */
    atomic_bool failed;
    fl_size size;        /* of every picture; {0, 0} until the first, unless the recipe fixes it */
    int64_t first_index; /* the sample that settled the size */
    int samples;         /* rows that are not padding */
    int next_row, unfinished;
    bool flushed; /* the workers are done with it, but the GPU is not */
    STAILQ_ENTRY(fl_job) link;
    fl_row rows[];
} fl_job;

/* Refuses a slice that is too large. The manifest is ready if the recipe fixes the size of the
 * pictures; otherwise it has no fields until the job is done. */
fl_status fl_job_new(const fl_feed *feed, fl_slice slice, fl_reserve_fn *reserve, fl_job **job,
                     fl_error *err);
void fl_job_destroy(fl_job **job);

/* These three are for the engine's threads. */

/* The first failure is the job's. */
void fl_job_fail(fl_job *job, const fl_error *error);

/* Where the row's picture goes. The first picture settles the batch's shape and memory. */
fl_status fl_job_row_pixels(fl_job *job, int row, fl_size size, void **pixels, fl_error *err);

/* After the last row: blanks the rows that have no picture, and writes the other tensors. The
 * plan is used only if no row has a picture. */
void fl_job_finish(fl_job *job, fl_plan *spare_plan);
