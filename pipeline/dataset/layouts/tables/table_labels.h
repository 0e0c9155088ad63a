/* The labels of a typed table. The columns' types settle what a label list would have to guess, and
 * the cells then go through labels.h as a list's do. */
#pragma once

#include "pipeline/dataset/layouts/labels.h"
#include "pipeline/dataset/layouts/tables/table.h"

typedef struct {
    const fl_table *table;
    fl_ints columns;
    bool gives_names; /* integers are passed on as their classes' names, to match source.classes */
    size_t width;     /* of the first list, if lists are rows of values */
    fl_labels labels;
    fl_buffer cells; /* of const char *, for one row */
    fl_arena scratch;
} fl_table_labels;

/* Gives the builder options of its own, with the column's classes and type. Call
 * fl_table_labels_free even if this fails. */
fl_status fl_table_labels_start(fl_table_labels *reader, const fl_table *table, fl_ints columns,
                                fl_error *err);

/* Adds the row's sample to the builder, under that name. */
fl_status fl_table_labels_add_sample(fl_table_labels *reader, int64_t row, const char *name,
                                     fl_error *err);

void fl_table_labels_free(fl_table_labels *reader);
