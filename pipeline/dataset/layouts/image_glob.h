/* A `source.path` such as a glob for the JPEG files at any depth of a folder. It stands for the
 * tree in which it starts, so classes, order and names are the tree's, and only chooses among its
 * files.
 *
 * Each part between slashes is a shell's pattern, and a part of two stars is any number of folders.
 * Braces give alternatives. */
#pragma once

#include "pipeline/dataset/listing/builder.h"

/* For a `source.path` that has wildcards and names no object: whether it is for images, as opposed
 * to shards. */
bool fl_is_image_glob(const fl_source_opts *opts);

/* Gives the folder that the tree starts in, and the rest of `source.path`, which is NULL for a
 * plain folder. */
fl_status fl_image_glob_split(const fl_source_opts *opts, fl_arena *arena, const char **root,
                              const char **pattern, fl_error *err);

/* Starts zeroed, and then matches everything. */
typedef struct {
    fl_buffer patterns; /* of fl_texts: the parts of each alternative, in the builder's arena */
} fl_image_glob;

/* Sets the builder's root. If `source.path` is a plain folder, that is all. The caller frees
 * `patterns`, even if this fails. */
fl_status fl_image_glob_open(fl_builder *builder, fl_image_glob *glob, fl_error *err);

typedef enum { FL_GLOB_MATCH, FL_GLOB_OTHER_CASE, FL_GLOB_NO_MATCH } fl_glob_match;

/* For an entry of `folder`, which starts from the root. A folder matches if a file in it could. Any
 * thread may call it. */
fl_glob_match fl_image_glob_match(const fl_image_glob *glob, const char *folder, const char *name,
                                  bool is_folder);
