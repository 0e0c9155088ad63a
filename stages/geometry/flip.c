#include "stages/geometry/geometry.h"
#include "stages/objects/objects.h"
#include "stages/stage.h"

typedef struct {
    double p;
    fl_axis axis;
} flip_opts;

static const fl_option options[] = {
    FL_OPT(flip_opts, p, REAL, .def = "0.5", .max = 1, .help = "the probability of flipping"),
    FL_OPT(flip_opts, axis, ENUM, .def = "horizontal", .names = fl_axis_names,
           .help = "horizontal swaps left and right"),
    {0},
};

static fl_status check_annotations(const void *opts, const fl_annotation_format *format,
                                   fl_error *err)
{
    const flip_opts *o = opts;
    if (format && format->keypoint_count > 0 && !format->flip_order && o->p > 0)
        return fl_fail(err, FL_ERR_VALUE, FL_NO_FLIP_ORDER ", or set flip.p to 0");
    return FL_OK;
}

static fl_status draw(const void *opts, fl_draw *d, fl_error *err)
{
    const flip_opts *o = opts;
    bool applied = fl_rng_chance(&d->rng, o->p);
    fl_note(d, "{s:b}", "applied", applied);
    fl_op op = {.kind = FL_OP_FLIP, .out = fl_plan_size(d->plan), .flip = o->axis};
    return applied ? fl_draw_op(d, op, err) : FL_OK;
}

const fl_stage_def fl_stage_flip = {
    .name = "flip",
    .help = "Flip the image horizontally or vertically, at random.",
    .role = FL_ROLE_PIXELS,
    .takes_deep_pixels = true,
    .options = options,
    .opts_size = sizeof(flip_opts),
    .check_annotations = check_annotations,
    .draw = draw,
};
