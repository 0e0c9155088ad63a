/* Makes the seek indexes of a whole dataset ahead of training, and keeps them on disk. */
#pragma once

#include "pipeline/engine/pipeline.h"

typedef struct {
    int64_t made, found; /* samples whose index is new, and whose index was on disk already */
    int64_t unsuited;    /* samples that get no index, such as PNGs */
    int64_t unreadable;  /* bad or missing samples */
    fl_record_cache_state cache;
} fl_seek_indexing;

/* Runs in parallel, and reports progress to the pipeline's log. What it has written stays, however
 * it ends. It fails if storage does, or as soon as the index cache takes no more. */
fl_status fl_seek_indexing_run(const fl_pipeline *pipeline, fl_seek_indexing *result,
                               fl_error *err);
