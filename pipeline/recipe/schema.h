/* The fields that a recipe and its dataset give together: the built-in ones, those that
 * `source.fields` declares, and a typed table's other columns. This is the one place that knows
 * them by name. */
#pragma once

#include "pipeline/recipe/recipe.h"

/* Reads a few samples if a field's width depends on its values, and so may block. The recipe and
 * the dataset must outlast the schema. */
fl_status fl_schema_build(const fl_recipe *recipe, const fl_dataset *dataset, const fl_log *log,
                          fl_schema *schema, fl_error *err);

/* The fields with those names, or the default ones if there is no name. */
fl_status fl_schema_select(const fl_schema *schema, fl_texts names, fl_field_set *set,
                           fl_error *err);
fl_field_set fl_schema_default_fields(const fl_schema *schema);

/* Prefixes the error's message with the field's name and with where its value is stored. */
fl_status fl_field_add_location(const fl_field *field, const fl_dataset *dataset, int64_t index,
                                fl_error *err);

/* Whether the name is that of a built-in field, even one that this dataset lacks. */
bool fl_is_built_in_field(const char *name);
