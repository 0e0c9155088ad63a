/* Lets the layouts that read loose files read within zip files. While a source is listed, a zip
 * file is a folder. Afterwards each column that names files in one gets their extents.
 *
 * - The samples, labels and fingerprint are those of the unpacked files.
 * - A name that the zip file lacks is missing when it is read, as a loose file is.
 * - A member that is encrypted, or compressed in an unknown way, is refused only if it is used. */
#pragma once

#include "pipeline/dataset/containers/zip/zip_storage.h"
#include "pipeline/dataset/layouts/layouts.h"

typedef fl_status fl_layout_lister(fl_builder *builder, fl_path_kind kind, const fl_log *log,
                                   fl_error *err);

/* As fl_layouts_list. `list` does the listing itself, and never gets FL_PATH_ZIP. */
fl_status fl_zip_source_list(fl_builder *builder, fl_path_kind kind, fl_layout_lister *list,
                             const fl_log *log, fl_error *err);

/* The second step, in zip_members.c: makes members of the files that lie in zip files. */
fl_status fl_zip_members_find(fl_builder *builder, fl_zip_storage *zips, const fl_log *log,
                              fl_error *err);
