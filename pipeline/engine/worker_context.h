/* From a sample's bytes to its plans and the decoded pixels that they need. */
#pragma once

#include "pipeline/engine/cpu/cpu.h"

/* Starts zeroed but for the address. `error.status` says whether it has got this far. */
typedef struct {
    fl_address address;
    int64_t index;
    fl_buffer file, mask_file;
    const fl_cached_picture *cached; /* in place of the file, or NULL */
    fl_error error;
} fl_sample;

/* One thread's tools, reused from sample to sample. */
typedef struct {
    fl_decoder *decoder, *mask_decoder;
    fl_lender lender; /* for the pixels that all the views start from; it may be unset */
    fl_decode_opts mask_opts;
    fl_cpu_executor executor;
    fl_plan fixed_plan; /* the part that the pixel cache keeps the result of */

    fl_plan plans[FL_MAX_OUTPUTS];
    fl_patch pixels, mask; /* each holds the source windows of all its plans */
} fl_workbench;

fl_status fl_workbench_new(fl_workbench **bench, fl_error *err);
void fl_workbench_destroy(fl_workbench **bench);

/* Before its first sample. Every buffer that grows with a picture then comes from `allocator`,
 * which may empty them after fl_workbench_close_files. */
void fl_workbench_set_allocator(fl_workbench *bench, fl_allocator *allocator);
void fl_workbench_close_files(fl_workbench *bench);

/* Probes, draws, narrows and decodes; a failure goes to the sample's error. `notes` is NULL, or a
 * JSON array for what each stage drew. */
fl_status fl_workbench_prepare(fl_workbench *bench, const fl_feed *feed, fl_slice slice,
                               fl_sample *sample, json_t *notes, fl_tally *tally);

/* The pixels that an output's plan starts from, which other outputs may need too. */
fl_patch fl_workbench_source(const fl_workbench *bench, const fl_feed *feed, int output);
