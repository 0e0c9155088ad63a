/* A plan says what to do to one image: a list of primitive ops, as plain data and without pixels.
 * Stages write it, and the executors read nothing else. A plan goes through these steps:
 *
 *     start, add    the stages draw their ops
 *     follow        a mask copies the geometry, and `matrix` sums it up for annotations
 *     shrink        if the decoder is to give a smaller source
 *     fuse          drops and merges ops
 *     narrow        goes backwards, to find the pixels that the result depends on
 *     check         refuses what cannot or should not run
 *
 * Each op's `in` is the `out` of the one before, and its window lies inside its `out`. Fusing and
 * narrowing change no byte of the result. What they know about an op comes from its class. */
#pragma once

#include "kernels/base/arena.h"
#include "stages/plan/op.h"

enum { FL_MAX_OPS = 128 };

typedef struct fl_objects fl_objects; /* see stages/objects/objects.h */

/* Starts zeroed, and is reused from image to image. */
typedef struct {
    fl_size source;
    fl_dtype dtype; /* of the pixels, which no op changes */
    int channels;
    fl_rect source_window; /* the part of the source to decode */
    int count;
    fl_op ops[FL_MAX_OPS];
    fl_arena arena;      /* for tables that ops point to; lasts until the next start */
    fl_objects *objects; /* as the ops so far leave them, or NULL without annotations */
} fl_plan;

void fl_plan_start(fl_plan *plan, fl_size source, fl_dtype dtype, int channels);
void fl_plan_free(fl_plan *plan);

/* The image's size after the ops so far. */
fl_size fl_plan_size(const fl_plan *plan);

/* How many of the ops run before the image is packed: all but those with `run_packed`. */
int fl_plan_count_before_pack(const fl_plan *plan);

/* Whether every op has a CUDA kernel. */
bool fl_plan_runs_on_cuda(const fl_plan *plan);

/* Appends an op, filling in its `in`, and a `window` that is all of `out`. The plan's objects
 * follow it. */
fl_status fl_plan_add(fl_plan *plan, fl_op op, fl_error *err);

/* How many times smaller the source could be, and still have a pixel for each one that the plan's
 * first resample makes. It is 1 if an op that depends on the scale comes before that. */
int fl_plan_spare_factor(const fl_plan *plan);

/* Fits the plan to a source that is `factor` times smaller, 2 to its spare factor. A crop's edges
 * move to the nearest of the larger pixels. */
void fl_plan_shrink(fl_plan *plan, int factor);

/* These two split a plan that is not yet fused at the first op of `stage`. The copy holds the ops
 * before, and must not outlast the plan; dropping them makes their result the plan's source. */
void fl_plan_copy_head(fl_plan *head, const fl_plan *plan, int stage);
void fl_plan_drop_head(fl_plan *plan, int stage);

/* Starts `mask` and gives it the geometric ops of `image`, which is not yet fused and must
 * outlast it. What lies outside the image becomes `fill`. */
void fl_plan_follow(fl_plan *mask, const fl_plan *image, fl_dtype dtype, int fill);

/* The same for a declared image or mask. Gives FL_ERR_VALUE for an op that it cannot follow at its
 * scale. */
fl_status fl_plan_follow_pair(fl_plan *pair, const fl_plan *image, const fl_pairing *pairing,
                              fl_error *err);

/* Gives the row-major 3 x 3 map that takes a point (x, y, 1) of the source to its place in the
 * result, for a plan that is not yet fused. Pixel edges lie at integers, so pixel i covers i to
 * i + 1. The last element is 1. False if there is no such matrix, as with a lens, an elastic field
 * or a grid. Where padding repeats or mirrors a point, the map gives the original. */
bool fl_plan_matrix(const fl_plan *plan, double matrix[9]);

/* Drops ops that change nothing and merges those that one kernel can do. Comes before narrowing,
 * and changes no byte of the result. */
void fl_plan_fuse(fl_plan *plan);

/* Shrinks each window, and the source's, to what the result depends on. None becomes empty. */
void fl_plan_narrow(fl_plan *plan);

/* The same for a partner's plan, of whose result only `needed` shows. */
void fl_plan_narrow_to(fl_plan *plan, fl_rect needed);

/* Sets, by input, the part of each partner's result that the plan's windows depend on. */
void fl_plan_partner_sources(const fl_plan *plan, fl_rect sources[FL_MAX_INPUTS]);

/* Refuses a plan with an op that cannot take its pixel format, or that would hold an unreasonably
 * large window in memory. */
fl_status fl_plan_check(const fl_plan *plan, fl_error *err);
