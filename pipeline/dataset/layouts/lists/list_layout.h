/* Works out from a label list's first rows how it is separated, where its data start, and which
 * columns hold the path and the label. */
#pragma once

#include "pipeline/dataset/layouts/lists/list_head.h"
#include "pipeline/storage/names.h"

typedef struct {
    fl_csv_reading reading;   /* of the data rows; without a visitor */
    int min_cells, max_cells; /* in each of them */
    int min_written_cells;    /* the same with empty ones, if there are selectors; or 0 */
    int path_column;
    int mask_column;          /* or -1 */
    const char *path_heading; /* empty without a header */
    fl_ints label_columns;
    bool names_images; /* the paths end in images' extensions, as opposed to being ids */
} fl_list_layout;

/* `builder` has its root, and its arena will hold the layout's columns and heading. */
fl_status fl_list_layout_find(fl_builder *builder, const fl_log *log, fl_list_layout *layout,
                              fl_error *err);

/* In list_selectors.c: decides whether the selectors' columns hold labels, and notes the labels'
 * headings. The layout has its other label columns, in `columns`, which has room for one more.
 * `header` may be NULL. */
fl_status fl_list_resolve_selectors(fl_builder *builder, const fl_list_head *head,
                                    const fl_csv_row *header, fl_list_layout *layout, int *columns,
                                    fl_error *err);
