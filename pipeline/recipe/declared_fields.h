/* `source.fields`. load.h has the reading of the section. */
#pragma once

#include "pipeline/recipe/recipe.h"
#include "stages/fields/field.h"

/* The field that an entry declares, without what depends on the dataset. */
fl_field fl_declared_field(const fl_field_opts *opts);
