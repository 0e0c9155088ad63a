/* Runs a plan's ops on the calling thread, while the image is in its cache. */
#pragma once

#include "pipeline/engine/pipeline.h"

/* Starts zeroed. One thread at a time. */
typedef struct {
    fl_buffer images[2]; /* each op reads one and writes the other */
    fl_buffer scratch;
} fl_cpu_executor;

/* Takes `pixels` from the plan's source window to its result, which lasts until the next run. */
fl_status fl_cpu_run(fl_cpu_executor *executor, const fl_engine_config *config, const fl_plan *plan,
                     fl_patch *pixels, fl_stopwatch *watch, fl_error *err);

/* Writes that result to its row of the batch, and runs the ops that work on the packed row. */
void fl_cpu_pack(const fl_engine_config *config, const fl_plan *plan, const fl_pack *pack,
                 const fl_patch *pixels, void *row);

/* Before the first run. */
void fl_cpu_executor_set_allocator(fl_cpu_executor *executor, fl_allocator *allocator);

void fl_cpu_executor_free(fl_cpu_executor *executor);
