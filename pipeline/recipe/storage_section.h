/* The recipe's `storage` section. */
#pragma once

#include "pipeline/recipe/recipe.h"
#include "pipeline/yaml/node.h"

extern const fl_option fl_storage_options[];

/* Checks what the option table cannot, after the section has been read. */
fl_status fl_storage_section_finish(const fl_node *root, fl_storage_opts *opts, fl_error *err);

/* For an option that bounds a cache on disk: checks what was read, and makes it -1 if absent. */
fl_status fl_cache_size_finish(const fl_node *section, const char *key, int64_t *size,
                               fl_error *err);
