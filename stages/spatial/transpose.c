#include "stages/objects/objects.h"
#include "stages/stage.h"

typedef struct {
    double p;
} transpose_opts;

static const fl_option options[] = {
    FL_OPT(transpose_opts, p, REAL, .def = "0.5", .max = 1,
           .help = "the probability of transposing"),
    {0},
};

static const fl_turn transposition = {.transposes = true};

static fl_status check_annotations(const void *opts, const fl_annotation_format *format,
                                   fl_error *err)
{
    const transpose_opts *o = opts;
    if (format && format->keypoint_count > 0 && !format->flip_order && o->p > 0)
        return fl_fail(err, FL_ERR_VALUE, FL_NO_FLIP_ORDER ", or set transpose.p to 0");
    return FL_OK;
}

static fl_size shared_size(const void *opts, fl_rng *slice_rng, fl_size in)
{
    (void)slice_rng;
    const transpose_opts *o = opts;
    if (o->p == 0 || in.height == in.width)
        return in;
    return o->p == 1 ? fl_turn_size(transposition, in) : (fl_size){0};
}

static fl_status draw(const void *opts, fl_draw *d, fl_error *err)
{
    const transpose_opts *o = opts;
    bool applied = fl_rng_chance(&d->rng, o->p);
    fl_note(d, "{s:b}", "applied", applied);
    fl_op op = {FL_OP_TURN, .out = fl_turn_size(transposition, fl_plan_size(d->plan)),
                .turn = transposition};
    return applied ? fl_draw_op(d, op, err) : FL_OK;
}

const fl_stage_def fl_stage_transpose = {
    .name = "transpose",
    .help = "Swap the rows and the columns at random, which mirrors the image about its diagonal.",
    .role = FL_ROLE_PIXELS,
    .takes_deep_pixels = true,
    .options = options,
    .opts_size = sizeof(transpose_opts),
    .check_annotations = check_annotations,
    .shared_size = shared_size,
    .draw = draw,
};
