/* `source.fields`. load.h has the reading of the section. */
#pragma once

#include "pipeline/recipe/recipe.h"
#include "pipeline/recipe/section.h"
#include "stages/fields/field.h"

/* The field that an entry declares, without what depends on the dataset. */
fl_field fl_declared_field(const fl_field_opts *opts);

/* Reads what a part says of a field into its copy of the whole's entry. `entry` is a map. */
fl_status fl_declared_field_read_place(const fl_node *entry, fl_field_opts *opts, fl_arena *arena,
                                       fl_error *err);
