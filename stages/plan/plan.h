/* What to do to one image: a list of primitive ops, as plain data and without pixels. Stages
 * write it; narrowing, fusing and the executors read nothing else. */
#pragma once

#include "kernels/base/arena.h"
#include "kernels/image/blur.h"
#include "kernels/image/color.h"
#include "kernels/image/erase.h"
#include "kernels/image/flip.h"
#include "kernels/image/resample.h"
#include "kernels/image/sharpen.h"
#include "kernels/image/tone.h"
#include "kernels/image/warp.h"

typedef enum {
    FL_OP_CROP,
    FL_OP_FLIP,
    FL_OP_RESAMPLE,
    FL_OP_WARP,
    FL_OP_TONE,
    FL_OP_COLOR,
    FL_OP_SHARPEN,
    FL_OP_BLUR,
    FL_OP_ERASE, /* only ever the last, as it acts on the packed row */
} fl_op_kind;

/* The box may reach outside the image, which pads it. */
typedef struct {
    int top, left;
    uint8_t fill[FL_MAX_CHANNELS];
} fl_crop;

typedef struct {
    fl_op_kind kind;
    int stage; /* the position in the recipe of the stage that asked for it */
    fl_size in, out;
    fl_rect window; /* the part of the output to compute */
    union {
        fl_crop crop;
        fl_axis flip;
        fl_resample resample;
        fl_warp warp;
        fl_tone tone;
        fl_color color;
        float sharpness;
        fl_blur blur;
        fl_erase erase;
    };
} fl_op;

enum { FL_MAX_OPS = 128 };

/* Starts zeroed, and is reused from image to image. */
typedef struct {
    fl_size source;
    int channels;
    fl_rect source_window; /* the part of the source to decode */
    int count;
    fl_op ops[FL_MAX_OPS];
    fl_arena arena; /* for tables that ops point to; lasts until the next start */
} fl_plan;

void fl_plan_start(fl_plan *plan, fl_size source, int channels);
void fl_plan_free(fl_plan *plan);

/* The image's size after the ops so far. */
fl_size fl_plan_size(const fl_plan *plan);

/* How many of the ops run before the image is packed: all but an erase. */
int fl_plan_count_before_pack(const fl_plan *plan);

/* Appends an op, filling in its `in`, and a `window` that is all of `out`. */
fl_status fl_plan_add(fl_plan *plan, fl_op op, fl_error *err);

/* How many times smaller the source could be, and still have a pixel for each of the plan's first
 * resample. It is 1 if anything but crops and flips comes before that. */
int fl_plan_spare_factor(const fl_plan *plan);

/* Fits the plan to a source that is `factor` times smaller, 2 to its spare factor. A crop's edges
 * move to the nearest of the larger pixels. */
void fl_plan_shrink(fl_plan *plan, int factor);

/* These two part a plan that is not yet fused at the first op of `stage`. The copy holds the ops
 * before, and must not outlast the plan; dropping them makes their result the plan's source. */
void fl_plan_copy_head(fl_plan *head, const fl_plan *plan, int stage);
void fl_plan_drop_head(fl_plan *plan, int stage);

/* Starts `mask` and gives it the geometric ops of `image`, which is not yet fused and must
 * outlast it. What lies outside the image becomes `fill`. */
void fl_plan_follow(fl_plan *mask, const fl_plan *image, uint8_t fill);

/* Drops ops that change nothing and merges those that one kernel can do. Comes before narrowing,
 * and changes no byte of the result. */
void fl_plan_fuse(fl_plan *plan);

/* Shrinks each window, and the source's, to what the result depends on. None becomes empty. */
void fl_plan_narrow(fl_plan *plan);

/* Refuses a plan that would hold an unreasonably large window in memory. */
fl_status fl_plan_check(const fl_plan *plan, fl_error *err);

/* Where the window of a crop lies in its input; padding lies outside. */
static inline fl_rect fl_crop_source(const fl_op *op)
{
    return (fl_rect){op->window.top + op->crop.top, op->window.left + op->crop.left,
                     op->window.height, op->window.width};
}

/* A crop without padding only gives the same pixels other coordinates. False if it pads. */
bool fl_crop_in_place(const fl_op *op, fl_patch *pixels);
