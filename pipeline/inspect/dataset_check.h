/* Decodes every file of a dataset whole, to learn before training what it holds. */
#pragma once

#include "pipeline/engine/mask_values.h"
#include "pipeline/inspect/channel_stats.h"

typedef struct {
    int least, median, most;
} fl_spread;

typedef struct {
    const char **faults; /* for each sample, why it cannot be used, or NULL */
    int64_t fault_count;
    fl_size *sizes;          /* for each sample, that of its upright image, or zeros */
    fl_spread height, width; /* of the upright images that decode; zeros if none does */
    int64_t bytes;           /* of the files that could be read */
    /* For each named class, its samples that decode. NULL if the labels are not classes. */
    int64_t *class_sizes;
    fl_mask_values mask_values; /* of the masks that decode, whether or not they can be used */
    fl_channel_stats decoded;   /* of the main images that decode, as `decode` gives them */
    fl_channel_stats stored;    /* of those whose values `decode` scales, before it does so */
    fl_arena arena;
} fl_dataset_check;

/* For a pass over every file: two for each of the pipeline's workers, or more for URLs. */
int fl_dataset_check_threads(const fl_pipeline *pipeline);

/* Runs on that many threads, and reports progress to the pipeline's log. A bad
 * sample goes into the result, so only a lack of memory is a failure. Call fl_dataset_check_free
 * even then. */
fl_status fl_dataset_check_run(const fl_pipeline *pipeline, fl_dataset_check *result,
                               fl_error *err);
void fl_dataset_check_free(fl_dataset_check *result);
