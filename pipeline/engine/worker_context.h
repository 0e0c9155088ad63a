/* From a sample's bytes to its plans and the decoded pixels that they need. */
#pragma once

#include "pipeline/engine/cpu/cpu.h"

/* Starts zeroed but for the address. `error.status` says whether it has got this far. */
typedef struct {
    fl_draw_key address;
    int64_t index;
    fl_buffer file, mask_file;
    const fl_cached_image *cached; /* in place of the file, or NULL */
    fl_error error;
} fl_sample;

/* One thread's tools, reused from sample to sample. */
typedef struct {
    fl_decoder *decoder, *mask_decoder;
    fl_pixel_allocator
        pixel_allocator; /* for the pixels that all the views start from; it may be unset */
    fl_decode_opts mask_opts;
    fl_cpu_executor executor;
    fl_plan fixed_plan; /* the part that the pixel cache keeps the result of */

    fl_plan plans[FL_MAX_OUTPUTS];
    fl_patch pixels, mask; /* each holds the source windows of all its plans */
} fl_worker_context;

fl_status fl_worker_context_new(fl_worker_context **context, fl_error *err);
void fl_worker_context_destroy(fl_worker_context **context);

/* Before its first sample. Every buffer that grows with an image then comes from `allocator`,
 * which may empty them after fl_worker_context_close_files. */
void fl_worker_context_set_allocator(fl_worker_context *context, fl_allocator *allocator);
void fl_worker_context_close_files(fl_worker_context *context);

/* Probes, draws, narrows and decodes; a failure goes to the sample's error. `notes` is NULL, or a
 * JSON array for what each stage drew. */
fl_status fl_worker_context_prepare(fl_worker_context *context, const fl_pipeline *pipeline,
                                    fl_slice slice, fl_sample *sample, json_t *notes,
                                    fl_thread_counters *counters);

/* The pixels that an output's plan starts from, which other outputs may need too. */
fl_patch fl_worker_context_source(const fl_worker_context *context, const fl_pipeline *pipeline,
                                  int output);
