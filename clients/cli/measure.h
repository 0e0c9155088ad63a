/* Times a recipe as a trainer would use it: through libfeedline and a daemon. */
#pragma once

#include "pipeline/recipe/recipe.h"

/* Prints the rate, the CPU time per image, and the time of each stage. 0 threads is every core. */
fl_status fl_measure(const fl_recipe_spec *spec, int64_t threads, double seconds, fl_error *err);
