/* A reader's work on a row: picking its samples, and reading their files.
 *
 * Which bytes of a sparse file are needed depends on the draws. So for a row that has one, the
 * reader parses the headers and draws the plans too, and then fetches the ranges of all the row's
 * windows together. The worker repeats those steps from memory and comes to the same windows. */
#pragma once

#include "pipeline/engine/sample.h"

/* Picks the samples for the address and reads their files, retrying an I/O error. It blocks, unless
 * a read is deferred. With a `context` to draw in, the sparse files get their windows and are then
 * frozen. Without one, they fetch what they need while they are decoded. */
void fl_sample_read(const fl_decode_request *request, fl_sample *sample,
                    fl_worker_context *context);

/* Reads the files of the sample with that index, as without a context. */
fl_status fl_sample_read_index(const fl_pipeline *pipeline, int64_t index, fl_sample *sample);

static inline bool fl_field_is_in_storage(const fl_pipeline *pipeline, const fl_field *field)
{
    return field->column != FL_NO_COLUMN &&
           fl_dataset_column(pipeline->dataset, field->column).is_reference;
}

/* Puts the field's name and place before the message of `err`, and gives its status. */
fl_status fl_sample_fail_on_field(const fl_pipeline *pipeline, const fl_field *field, int64_t index,
                                  fl_error *err);
