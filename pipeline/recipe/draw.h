/* Turns a recipe into the plan for one view of one sample, by walking the tree of stages and
 * letting each draw its random numbers. Every function here is pure and sees no pixels, so any
 * thread may call it. */
#pragma once

#include "pipeline/recipe/recipe.h"
#include "pipeline/support/slice.h"

/* Runs the stages' draws for the key's view, on a plan that was just started. If `notes` is a JSON
 * array, it gains an object for each stage. A view after the first adds objects only for the stages
 * that differ between views. */
fl_status fl_recipe_draw(const fl_recipe *recipe, fl_slice slice, fl_draw_key key, fl_plan *plan,
                         json_t *notes, fl_error *err);

/* The size that a view of every image of the slice has after the stage at `last`, or {0, 0} if
 * that depends on the images. A stage within a branch must be one that the view can reach. */
fl_size fl_recipe_shared_size(const fl_recipe *recipe, fl_slice slice, int view, int last);

/* The first view that the stage applies to. */
int fl_recipe_view_at(const fl_recipe *recipe, int stage);

/* The random numbers that a stage draws once for a whole slice. */
fl_rng fl_stage_slice_rng(const fl_stage *stage, fl_slice slice, int view);

/* The shape of `count` images of that size after the stage at `last`, which is `batch` or a later
 * one. */
fl_status fl_recipe_batch_shape(const fl_recipe *recipe, int64_t count, fl_size size, int last,
                                fl_shape *shape, fl_error *err);
