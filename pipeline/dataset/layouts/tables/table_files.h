/* Which files make a table, and reading them into one. */
#pragma once

#include "pipeline/dataset/layouts/tables/table.h"

/* The column of an image folder's metadata that names the images. */
#define FL_METADATA_PATHS "file_name"

/* Each gives the format of the table that `source.path` names, or FL_SOURCE_AUTO if it is none.
 * `start` is what the file starts with. */
fl_source_format fl_table_recognise_file(const fl_source_opts *opts, fl_bytes start);
fl_source_format fl_table_recognise_folder(const fl_source_opts *opts);
fl_source_format fl_table_recognise_pattern(const fl_source_opts *opts);

/* Fills an empty table, of the format that the builder has. `folder` is where it lies. */
fl_status fl_table_read(fl_table *table, const char **folder, fl_error *err);

/* For a folder that has been read as a class tree: warns if it also has an image folder's metadata,
 * or more files of a table than images. */
void fl_table_warn_of_tree(const fl_builder *builder, const fl_log *log);
