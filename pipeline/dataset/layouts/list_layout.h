/* Works out from a label list's first rows how it is separated, where its data start, and which
 * columns hold the path and the label. */
#pragma once

#include "pipeline/dataset/layouts/csv.h"
#include "pipeline/dataset/listing.h"
#include "pipeline/dataset/names.h"

typedef struct {
    fl_table_reading reading; /* of the data rows; without a visitor */
    int min_cells, max_cells; /* in each of them */
    int path_column;
    int mask_column;          /* or -1 */
    const char *path_heading; /* empty without a header */
    fl_ints label_columns;
    bool names_images; /* the paths end in images' extensions, as opposed to being ids */
} fl_list_layout;

/* `listing` has its root, and its arena will hold the layout's columns and heading. */
fl_status fl_list_layout_find(fl_listing *listing, const fl_log *log, fl_list_layout *layout,
                              fl_error *err);

/* The sample's name for a path cell: `source.pattern` applied, and Windows' backslashes turned. */
fl_status fl_list_sample_name(const fl_source_opts *opts, const char *cell, char name[PATH_MAX],
                              fl_error *err);

/* Finds whether there is a regular file of that name under the listing's root. Failing storage is
 * an error, and not a missing file. */
fl_status fl_list_look_for(const fl_listing *listing, const char *name, bool *exists,
                           fl_error *err);
