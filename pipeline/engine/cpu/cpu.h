/* The CPU executor runs a plan's ops on the calling thread, one image at a time, so that the image
 * stays in that core's cache from decoding to packing. Each op reads one of two buffers and writes
 * the other, and a crop without padding writes nothing. The source is never changed, so the views
 * of an image can share it. */
#pragma once

#include "pipeline/engine/pipeline.h"

/* Starts zeroed. One thread at a time. */
typedef struct {
    fl_buffer images[2];
    fl_buffer scratch;
} fl_cpu_executor;

/* Takes `pixels` from the plan's source window to its result, which lasts until the next run.
 * `partners` has the results of the plan's partners, by input, and may be NULL if it has none.
 * `row` is NULL, or the batch's row if fl_cpu_packs_by_copying. A final resize then writes there.
 */
fl_status fl_cpu_run(fl_cpu_executor *executor, const fl_engine_config *config, const fl_plan *plan,
                     const fl_patch *partners, uint8_t *row, fl_patch *pixels, fl_stopwatch *watch,
                     fl_error *err);

/* Whether the batch's row holds the plan's result exactly as an op writes it. */
bool fl_cpu_packs_by_copying(const fl_plan *plan, const fl_format *format, fl_size padded);

/* Writes that result to its row of the batch, and runs the ops that work on the packed row. */
void fl_cpu_pack(const fl_engine_config *config, const fl_plan *plan, const fl_pack *pack,
                 const fl_patch *pixels, fl_size padded, void *row);

/* In its place, for a format with patches: writes the result's own patches, and no spare ones. */
fl_status fl_cpu_patchify(fl_cpu_executor *executor, const fl_engine_config *config,
                          const fl_plan *plan, const fl_format *format, const fl_patch *pixels,
                          void *row, fl_error *err);

/* Before the first run. */
void fl_cpu_executor_set_allocator(fl_cpu_executor *executor, fl_allocator *allocator);

void fl_cpu_executor_free(fl_cpu_executor *executor);
