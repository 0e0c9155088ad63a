/* A stage decides shapes and random draws, and adds ops to the plan. It never sees a pixel. */
#pragma once

#include <jansson.h>

#include "stages/batch/batch_stage.h"
#include "stages/objects/annotation.h"
#include "stages/option.h"
#include "stages/plan/plan.h"
#include "stages/random/rng.h"

/* The largest side that an option may name. */
enum { FL_MAX_SIDE = 16384 };

/* A recipe's stages stand in this order. Only the pixel stages may repeat. */
typedef enum {
    FL_ROLE_DECODE,
    FL_ROLE_PIXELS,
    FL_ROLE_NORMALIZE,
    FL_ROLE_ERASE,
    FL_ROLE_BATCH,
    FL_ROLE_MIX,
    FL_ROLE_RESHAPE,
} fl_stage_role;

/* Another sample, which has been through the stages before this one with draws of its own. */
typedef struct {
    int input;
    fl_plan *plan;
} fl_partner;

/* What a stage works with while it draws for one image. */
typedef struct {
    fl_plan *plan;
    int stage;
    fl_rng rng;                 /* this stage's own, for this position */
    fl_rng slice_rng;           /* the same, but alike for every row of the batch */
    json_t *notes;              /* NULL unless someone asked what was drawn */
    int pillow;                 /* the recipe's: the version of Pillow that a resize must equal */
    int view;                   /* which one is being drawn; 0 before the stage that makes them */
    const fl_partner *partners; /* as many as the stage's definition says */
    fl_size bucket;             /* of this position, or {0, 0} without `sampler.buckets` */
} fl_draw;

/* Whether a stage has branches, and if so, whether an image takes one or all of them. */
typedef enum { FL_NO_BRANCHES, FL_BRANCH_ONE, FL_BRANCH_ALL } fl_branching;

typedef struct {
    double weight;
    int count;
    int first, end; /* its stages, by their positions in the recipe */
} fl_branch;

typedef struct {
    const char *name;
    const char *help;
    fl_stage_role role;
    bool takes_deep_pixels; /* else a pixel stage takes only 8-bit grey and RGB */
    const fl_option *options;
    size_t opts_size;
    fl_branching branching;
    const fl_option *branch_options; /* fill a fl_branch */
    bool takes_bucket; /* it needs `sampler.buckets`; `shared_size` gets the bucket as `in` */
    int views;         /* how many it makes without branches, by drawing each its own way; or 0 */
    int partners;      /* how many other samples it joins to an image, up to FL_MAX_LAYERS */
    const fl_op_class *effect; /* the op of effect_ops.c that it appends, if any; for `check` */

    /* Each callback is optional. */

    /* Once, when the recipe loads: checks the options against each other and against the format
     * so far, derives what it needs into `opts` and `arena`, and adds to the format. */
    fl_status (*prepare)(void *opts, fl_format *format, fl_arena *arena, fl_error *err);

    /* Once, when the pipeline opens: refuses annotations that could not follow the stage, or lack
     * what it needs. `format` is NULL for a dataset without any. */
    fl_status (*check_annotations)(const void *opts, const fl_annotation_format *format,
                                   fl_error *err);

    /* The size that every image of a batch will have, or {0, 0} if they may differ, which is
     * also what `in` may say. Without it the stage keeps the size, and so can take a `p`. */
    fl_size (*shared_size)(const void *opts, fl_rng *slice_rng, fl_size in);

    /* Whether it does the same to an image every time, so that its result can be cached. */
    bool (*is_fixed)(const void *opts);

    /* For each image, from any thread. */
    fl_status (*draw)(const void *opts, fl_draw *draw, fl_error *err);

    /* For a stage that stands after `batch`, and so acts on a whole batch. */
    fl_batch_stage batch;
} fl_stage_def;

/* Whether recipes may give the stage the `p` of fl_chance_options, beside its own options. */
bool fl_stage_takes_p(const fl_stage_def *def);

/* Fills a double. */
extern const fl_option fl_chance_options[];

/* Every stage, in the order of the reference, ending in NULL. */
extern const fl_stage_def *const fl_stage_defs[];

/* NULL if there is none. */
const fl_stage_def *fl_stage_find(const char *name);

/* An `is_fixed` for a stage that draws nothing. */
bool fl_always_fixed(const void *opts);

/* Appends an op of this stage to the plan. */
fl_status fl_draw_op(fl_draw *draw, fl_op op, fl_error *err);

/* Notes the box, and appends a crop to it. `fill` is an option, or empty for zeros. */
fl_status fl_draw_crop(fl_draw *draw, fl_rect box, fl_fill fill, fl_error *err);

/* Records what was drawn, for `feedline explain`. The format is json_pack's, for one object:
 * fl_note(draw, "{s:b}", "applied", applied). */
void fl_note(fl_draw *draw, const char *format, ...);

void fl_note_box(fl_draw *draw, fl_rect box);

/* Refuses a list option that has neither one value nor one for each channel. */
fl_status fl_check_per_channel(const char *name, int count, const fl_format *format, fl_error *err);

/* The value for a channel, of a list that passed that check. */
#define FL_FOR_CHANNEL(list, channel) ((list).at[(channel) < (list).count ? (channel) : 0])

/* Refuses a stage that cannot take the format's pixels. */
fl_status fl_stage_check_pixels(const fl_stage_def *def, const fl_format *format, fl_error *err);

/* Refuses a value of the option `name` that pixels of that dtype cannot hold. */
fl_status fl_check_pixel_value(const char *name, double value, fl_dtype dtype, fl_error *err);

/* Checks an option `fill` against the format. A default is a level of 8 bits, which means nothing
 * in other pixels, so for those it becomes 0. */
fl_status fl_fill_prepare(fl_fill *fill, const fl_format *format, fl_error *err);

/* Writes a prepared fill as one pixel, aligned to its dtype. An empty list gives zeros. */
void fl_fill_pixel(fl_fill fill, fl_dtype dtype, int channels, void *pixel);
