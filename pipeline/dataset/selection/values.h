/* The values of one column for all samples, as filters, groups and parts need them before a run:
 * which column a key leads to, reading it, and comparing what it holds. */
#pragma once

#include "pipeline/dataset/dataset.h"
#include "pipeline/dataset/listing/builder.h"

typedef struct {
    const fl_dataset *dataset;
    const fl_field_opts *field;
    fl_field_source source;
    const fl_log *log;
    /* Called for each sample in order. The value lasts for the call, and its data is NULL if it is
     * absent. A label is given as its class's name, or else as decimal text. */
    fl_status (*visit)(void *context, int64_t index, fl_bytes value, fl_error *err);
    void *context;
} fl_values_reading;

/* Files and members are read in parallel, and one that cannot be read fails the whole; blocks. For
 * a selector, a key that no sample's JSON has is refused. */
fl_status fl_values_read(const fl_values_reading *reading, fl_error *err);

/* The same, into an inline column. */
fl_status fl_values_copy(fl_values_reading reading, fl_column_builder *column, fl_error *err);

/* Finds the column that one of fl_source_selectors names, or refuses it with those there are. */
fl_status fl_values_find(const fl_dataset *dataset, const fl_source_opts *opts,
                         const fl_field_opts *selector, fl_field_source *source, fl_error *err);

/* For a source that has just been listed into `builder`, of which `listed` is a view. Copies the
 * selectors' values that lie in files or members into the listing, so that a run reads them once,
 * and keeps the columns that only selectors name out of the fingerprint. */
fl_status fl_values_keep_selectors(const fl_dataset *listed, const fl_source_opts *opts,
                                   fl_builder *builder, const fl_log *log, fl_error *err);

/* Whether the column is such a copy, which users do not know of. */
bool fl_values_are_a_copy(const fl_listing_column *column);

/* Gives the one spelling of all values that are equal, which lasts until `buffer` changes: of
 * 1, 1.0, " 1" and True, or of a word however its accents are composed. An id keeps its leading
 * zeros. A value that is absent, empty or NaN gives the `missing` of `field`, which may be NULL, or
 * else "". */
fl_status fl_value_spell(fl_bytes value, const fl_field_opts *field, fl_buffer *buffer,
                         const char **text, fl_error *err);
