/* The images' sizes, for samplers that arrange an epoch by shape.
 *
 * They are found while a source is listed, and only if the recipe needs them. A sample's size is
 * the first of these that it has: what a part's saved listing holds, the values of
 * `source.size_columns`, the size that its annotation declares, and what its header says.
 *
 * The listing keeps them in an undeclared inline column: the height and the width, as two
 * little-endian numbers of 16 bits. They are 0 if the header could not be read. A value is absent
 * if the run does not use the sample.
 *
 * A listed size is a claim, and only decides the order. Stages draw from the decoded size. */
#pragma once

#include "pipeline/dataset/parts/parts.h"
#include "pipeline/dataset/sample_file.h"

/* The column that holds the sizes as this source decodes them, upright or not, or FL_NO_COLUMN. */
int fl_image_sizes_find_column(const fl_listing *listing, const fl_source_opts *opts);

/* Whether it is such a column, which users do not know of. */
bool fl_image_sizes_are_in(const fl_listing_column *column);

/* False if the value holds no size. */
bool fl_image_size_decode(fl_bytes value, fl_size *size);

/* Adds that column to a builder, of which `listed` is a view that selects the samples whose sizes
 * are wanted. `parts` may be NULL. Blocks, and reads in parallel. */
fl_status fl_image_sizes_list(const fl_dataset *listed, const fl_parts *parts, fl_builder *builder,
                              const fl_log *log, fl_error *err);

/* For this folder's own use */

/* One thread's. Starts zeroed. */
typedef struct {
    fl_decoder *decoder;
    fl_sample_file file;
} fl_header_reader;

/* Reads as little of the sample's image as gives its size. Fails as fl_dataset_read_value does. */
fl_status fl_header_read_size(fl_header_reader *reader, const fl_dataset *dataset, int64_t index,
                              const fl_decode_opts *decode, fl_size *size, fl_error *err);
void fl_header_reader_free(fl_header_reader *reader);
