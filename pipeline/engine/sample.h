/* One position's way from its file to decoded pixels and a plan. The engine and `explain` both
 * take it, so they agree on which samples are bad. */
#pragma once

#include "pipeline/engine/worker_context.h"

typedef enum {
    FL_SAMPLE_GOOD,
    FL_SAMPLE_REPLACED, /* the address has its next attempt: read again */
    FL_SAMPLE_BLANK,
    FL_SAMPLE_FAILS_BATCH, /* the error says why */
} fl_sample_verdict;

/* Picks the sample for the address and reads its files, retrying an I/O error. Blocks. */
void fl_sample_read(const fl_pipeline *pipeline, fl_sample *sample, fl_thread_counters *counters);

/* Probes, draws, narrows and decodes a sample that was read, and applies `on_bad_sample`. `notes`
 * is NULL, or a JSON array for what each stage drew. */
fl_sample_verdict fl_sample_decode(const fl_pipeline *pipeline, fl_slice slice, fl_sample *sample,
                                   fl_worker_context *context, json_t *notes,
                                   fl_thread_counters *counters);

/* Puts the sample's path before the message of `err`. */
fl_status fl_sample_add_path(const fl_pipeline *pipeline, int64_t index, fl_error *err);

/* Before the first read. The sample's files then go to memory from `allocator`. */
void fl_sample_set_allocator(fl_sample *sample, fl_allocator *allocator);

void fl_sample_free(fl_sample *sample);
