/* Completes a declared image or mask from the rest of the recipe and from the dataset. */
#pragma once

#include "pipeline/recipe/recipe.h"

/* `field` has its column. Reads the headers of a few samples, and so blocks. */
fl_status fl_pair_field_open(const fl_recipe *recipe, const fl_field_opts *opts,
                             const fl_dataset *dataset, const fl_log *log, fl_field *field,
                             fl_error *err);
