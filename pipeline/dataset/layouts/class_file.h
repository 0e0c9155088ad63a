/* Reads the file that `source.classes` names. It has a name on each line or, with
 * `source.class_columns`, is a table of ids and names. */
#pragma once

#include "pipeline/dataset/listing/source.h"
#include "pipeline/support/log.h"

/* Sets `classes` and `class_ids`, in `arena`. Classes with numbers for ids come in their order, and
 * others in that of the rows. */
fl_status fl_class_file_read(const char *path, fl_source_opts *opts, fl_arena *arena,
                             fl_error *err);

/* For labels that are positions in the file: warns if its lines may not be bare names, since
 * nothing else would show that every name is off by one. */
void fl_class_file_warn(const fl_source_opts *opts, const fl_log *log);
