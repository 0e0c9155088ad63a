#include "stages/stage.h"

typedef struct {
    fl_ints turns;
    double p;
} quarter_turn_opts;

static const fl_option options[] = {
    FL_OPT(quarter_turn_opts, turns, INTS, .def = "[0, 1, 2, 3]", .max = 3,
           .help = "the numbers of turns to pick from, counter-clockwise as in numpy.rot90"),
    FL_OPT(quarter_turn_opts, p, REAL, .def = "1", .max = 1,
           .help = "the probability of applying the stage"),
    {0},
};

static fl_turn turn_by(int turns)
{
    return (fl_turn){
        .transposes = turns % 2, .mirrors_x = turns >= 2, .mirrors_y = turns == 1 || turns == 2};
}

static fl_size shared_size(const void *opts, fl_rng *slice_rng, fl_size in)
{
    (void)slice_rng;
    const quarter_turn_opts *o = opts;
    fl_size common = o->p < 1 ? in : fl_turn_size(turn_by(o->turns.at[0]), in);
    for (int i = 0; o->p > 0 && i < o->turns.count; i++)
        if (!fl_size_equal(fl_turn_size(turn_by(o->turns.at[i]), in), common))
            return (fl_size){0};
    return common;
}

static fl_status draw(const void *opts, fl_draw *d, fl_error *err)
{
    const quarter_turn_opts *o = opts;
    int turns = fl_rng_chance(&d->rng, o->p) ? fl_rng_pick(&d->rng, o->turns) : 0;
    fl_note(d, "{s:i}", "turns", turns);
    fl_op op = {FL_OP_TURN, .turn = turn_by(turns)};
    op.out = fl_turn_size(op.turn, fl_plan_size(d->plan));
    return turns > 0 ? fl_draw_op(d, op, err) : FL_OK;
}

const fl_stage_def fl_stage_quarter_turn = {
    .name = "quarter_turn",
    .help = "Rotate the image by a random multiple of 90 degrees. An odd number of turns swaps its "
            "height and width.",
    .role = FL_ROLE_PIXELS,
    .takes_deep_pixels = true,
    .options = options,
    .opts_size = sizeof(quarter_turn_opts),
    .shared_size = shared_size,
    .draw = draw,
};
