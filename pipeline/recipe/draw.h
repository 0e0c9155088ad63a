/* Turns a recipe into the plan for one view of one sample, by walking the tree of stages and
 * letting each draw its random numbers. Every function here is pure and sees no pixels, so any
 * thread may call it. */
#pragma once

#include "pipeline/recipe/recipe.h"
#include "pipeline/support/slice.h"

/* The partners that the stages will join to the key's sample, as a bit for each input. That depends
 * on no image, so that their files can be read first. */
uint32_t fl_recipe_partners(const fl_recipe *recipe, fl_draw_key key);

/* Where a partner's draws are made. A recipe with partners has no views, so the input's number
 * takes the place of the view. */
static inline fl_draw_key fl_partner_key(fl_draw_key row, int input)
{
    return (fl_draw_key){row.seed, row.epoch, row.position, .view = (uint32_t)input};
}

/* A partner's sample, and its plan, which was just started. */
typedef struct {
    int64_t index;
    fl_plan *plan;
    bool has_failed; /* drawing sets it if a stage fails on this partner, or on one of its own */
} fl_partner_start;

/* Runs the stages' draws for the key's view, on a plan that was just started. `partners` has those
 * that fl_recipe_partners names, by input; it may be NULL if there are none. `bucket` is the
 * sampler's for the position.
 *
 * If `notes` is a JSON array, it gains an object for each stage. A view after the first adds
 * objects only for the stages that differ between views. */
fl_status fl_recipe_draw(const fl_recipe *recipe, fl_slice slice, fl_draw_key key, fl_size bucket,
                         fl_plan *plan, fl_partner_start *partners, json_t *notes, fl_error *err);

/* Draws as if every partner were as large as the plan's source. The plan then tells its size, but
 * cannot run if it has partners. */
fl_status fl_recipe_draw_for_size(const fl_recipe *recipe, fl_slice slice, fl_draw_key key,
                                  fl_size bucket, fl_plan *plan, fl_error *err);

/* The size that a view of every image of the slice has after the stage at `last`, or {0, 0} if
 * that depends on the images. A stage within a branch must be one that the view can reach. */
fl_size fl_recipe_shared_size(const fl_recipe *recipe, fl_slice slice, fl_size bucket, int view,
                              int last);

/* The first view that the stage applies to. */
int fl_recipe_view_at(const fl_recipe *recipe, int stage);

/* The random numbers that a stage draws once for a whole slice. */
fl_rng fl_stage_slice_rng(const fl_stage *stage, fl_slice slice, int view);

/* The shape of `count` images of that size after the stage at `last`, which is `batch` or a later
 * one. */
fl_status fl_recipe_batch_shape(const fl_recipe *recipe, int64_t count, fl_size size, int last,
                                fl_shape *shape, fl_error *err);
