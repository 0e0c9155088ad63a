/* A table's boxes and their classes, which become the listing's annotations. A row has two lists of
 * the same length: as columns, as keys of a struct, or as keys of the structs in a list. */
#pragma once

#include "pipeline/dataset/layouts/tables/table.h"

/* A list with an item for each of a row's objects. */
typedef struct {
    int column;       /* -1 if the table has no such list */
    const char *key;  /* NULL if the cell is the list */
    bool is_optional; /* a struct may lack the key */
} fl_object_list;

typedef struct {
    fl_object_list boxes, classes, crowds;
} fl_box_columns;

/* Follows `source.box_columns`, or else takes the one evident choice. */
fl_status fl_table_find_boxes(const fl_table *table, fl_box_columns *columns, fl_error *err);

/* For a table that is read without boxes: tells the log if it evidently has some. */
fl_status fl_table_mention_boxes(const fl_table *table, fl_error *err);

/* Gives the builder, which has a sample for each row, their annotations, while the columns still
 * have their cells. `is_kept` says for each row whether it got one. */
fl_status fl_table_add_boxes(const fl_table *table, const fl_box_columns *columns, bool *is_kept,
                             fl_error *err);

/* Last of all, removes the samples of the other rows from every column. */
void fl_table_remove_samples(const fl_table *table, const bool *is_kept);
