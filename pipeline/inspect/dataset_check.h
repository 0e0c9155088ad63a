/* Decodes every file of a dataset whole, to learn before training what it holds. */
#pragma once

#include "pipeline/engine/pipeline.h"

typedef struct {
    int least, median, most;
} fl_spread;

typedef struct {
    const char **faults; /* for each sample, why it cannot be used, or NULL */
    int64_t fault_count;
    fl_spread height, width; /* of the upright pictures that decode; zeros if none does */
    int64_t bytes;           /* of the files that could be read */
    /* For each named class, its samples that decode. NULL if the labels are not classes. */
    int64_t *class_sizes;
    fl_arena arena;
} fl_survey;

/* Works on the feed's number of workers, and tells its log the progress. Only a lack of memory
 * fails. Call fl_survey_free even then. */
fl_status fl_survey_take(const fl_feed *feed, fl_survey *survey, fl_error *err);
void fl_survey_free(fl_survey *survey);
