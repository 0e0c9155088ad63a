/* The engine: the reader and worker threads, which turn jobs into batches.
 *
 * A job is one batch (job/job.h). In each of its passes, each row travels through the engine on a
 * task:
 *
 *     free --> a reader --> ready --> a worker --> free
 *                 ^                      |
 *                 +------ replaced <-----+  the sample was bad, and another takes its place
 *
 * Readers wait for storage, and workers decode and run the stages. Jobs are started in the order in
 * which they were submitted, but may end in any. The worker that ends a job's last row finishes the
 * job, unless a GPU still has some of its rows, in which case the GPU's thread does. Work on the
 * whole batch, such as mixing, is first split into parts, which the workers take before any row.
 *
 * A read from remote storage does not keep its reader. The task is parked, and a reader takes it up
 * again when the answers have come (see storage/deferral.h).
 *
 * The number of tasks is fixed, which bounds every queue, and a replaced sample keeps its task. So
 * no thread ever blocks on a full queue. One lock guards the queues, and is not held during any
 * work or system call.
 *
 * Files and pixels have a memory budget each. If they shared one, the files that were read ahead
 * could leave no room to decode them. A worker never waits for the files' budget, so the files that
 * are ready always drain.
 *
 * One thread, the engine's caller, uses these functions. */
#pragma once

#include "pipeline/engine/job/job.h"
#include "pipeline/engine/memory_budget.h"

typedef struct fl_engine fl_engine;

/* Every job's pipeline must have been opened with the same config. The engine raises `event` (see
 * thread.h) whenever there is a job to collect. */
fl_status fl_engine_new(const fl_engine_config *config, int event, fl_engine **engine,
                        fl_error *err);

/* Takes the memory and starts the threads of the GPUs that these pipelines name. Call it once,
 * before the first job. If a GPU lacks the memory, this fails, unless `device: auto` chose it. */
fl_status fl_engine_start_gpus(fl_engine *engine, const fl_pipeline *const *pipelines, int count,
                               fl_error *err);

/* Waits for the samples in progress. Jobs that were not collected stay the caller's. */
void fl_engine_destroy(fl_engine **engine);

/* Never blocks. The caller leaves the job alone until it has collected it. */
void fl_engine_submit(fl_engine *engine, fl_job *job);

/* Fails a submitted job early; it must still be collected. Never blocks. */
void fl_engine_cancel(fl_job *job);

/* A job that is done or has failed, or NULL. */
fl_job *fl_engine_collect(fl_engine *engine);

/* Whether to submit another job: with only that many jobs and rows under way, the threads could
 * run out of work before the caller learns that one is done. */
bool fl_engine_wants_more(const fl_engine *engine, int jobs, int rows);

/* Sets what the buffers of the samples being read and decoded may take, which is at first
 * unlimited. Samples with large buffers then wait for room, though one may always go on. Never
 * blocks. */
void fl_engine_limit_buffers(fl_engine *engine, size_t bytes);

/* The peak is the sum of the two budgets' peaks, which may have come at different times. */
fl_memory_usage fl_engine_buffer_usage(fl_engine *engine);

/* Gives the large buffers that were last used before that time back to the system. It may be slow,
 * and any thread may call it. */
void fl_engine_trim_buffers(fl_engine *engine, int64_t used_before);

/* How many samples are being read, and how many have been and wait for a worker. */
void fl_engine_queues(fl_engine *engine, int *reading, int *ready);
