/* The recipe's `storage` section. */
#pragma once

#include "pipeline/recipe/recipe.h"
#include "pipeline/yaml/node.h"

extern const fl_option fl_storage_options[];

/* Checks what the option table cannot, after the section has been read. */
fl_status fl_storage_section_finish(const fl_node *root, fl_storage_opts *opts, fl_error *err);
