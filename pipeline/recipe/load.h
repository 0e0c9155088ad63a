/* The steps of loading a recipe, for this folder's own use. */
#pragma once

#include "pipeline/recipe/recipe.h"
#include "pipeline/yaml/node.h"

/* Rewrites each item of the `stages` list, however it was abbreviated, as a map of options whose
 * key is the name of a known stage. Doing so twice is harmless. */
fl_status fl_stages_expand(fl_node *root, fl_arena *arena, fl_error *err);

/* The first branch of an expanded stage, or NULL if it has none. Each branch is a map. */
fl_node *fl_first_branch(const fl_node *stage);

/* Fills the recipe's stages and format from the expanded list. */
fl_status fl_stages_read(const fl_node *root, fl_recipe *recipe, fl_error *err);

/* Applies each --set and then --data. The stages must be expanded, and stay expanded. */
fl_status fl_overrides_apply(const fl_recipe_spec *spec, fl_node *root, fl_arena *arena,
                             fl_error *err);

fl_status fl_recipe_fingerprint(fl_recipe *recipe, fl_error *err);

/* The keys of the top level that are not options, ending in NULL. */
extern const char *const fl_recipe_parts[];

/* The options of each entry of `source.fields`. They fill an fl_field_opts. */
extern const fl_option fl_field_options[];

/* Fills the fields of the recipe's source from that section, which may be NULL. */
fl_status fl_declared_fields_read(const fl_node *map, fl_recipe *recipe, fl_error *err);

/* Reads the `where` and the `parts` of the source's map, which may be NULL, and checks its split.
 * All else of the source has been read. */
fl_status fl_selection_read(const fl_node *map, fl_recipe *recipe, fl_error *err);

/* Rewrites an entry of `source.parts` as a map, if it is only a path, and refuses any other. */
fl_status fl_part_expand(fl_node *part, fl_arena *arena, fl_error *err);

/* Reads the file that `classes` names, if any. `section` is the source's or a part's map. */
fl_status fl_recipe_read_class_file(const fl_node *section, fl_source_opts *source, fl_arena *arena,
                                    fl_error *err);
