/* Looks at which values masks hold: at a few masks when a pipeline opens, to catch a wrong or
 * missing mask_labels before training, and at all of them for `feedline check --files`. */
#pragma once

#include "pipeline/dataset/sample_file.h"
#include "pipeline/engine/pipeline.h"

enum { FL_MAX_COUNTED_VALUES = 512 };

typedef struct {
    uint32_t value; /* as mask_labels.h defines it */
    int64_t pixels, masks;
} fl_mask_value_count;

/* Starts zeroed. It keeps the smallest values, so the order of counting does not matter. */
typedef struct {
    fl_mask_value_count at[FL_MAX_COUNTED_VALUES]; /* by rising value */
    int count;
    bool has_more;
    int64_t pixels;
} fl_mask_values;

/* Replaces `values` by those of the mask in `file`. `decoder` is left closed. */
fl_status fl_mask_values_count(fl_decoder *decoder, const fl_decode_opts *mask_opts,
                               const fl_sample_file *file, fl_mask_values *values, fl_error *err);

void fl_mask_values_add(fl_mask_values *total, const fl_mask_values *values);

/* Reads a few masks, if the pipeline has any, and warns of what is probably a mistake. Gives
 * FL_ERR_VALUE if most of them hold a value that has no label, and FL_ERR_MISSING if none exists.
 * Any other fault of a mask is left to the batch that needs it. */
fl_status fl_masks_check_at_start(const fl_pipeline *pipeline, fl_error *err);
