#include "kernels/operators/flatten.h"

#include "stages/stage.h"

typedef struct {
    int start_axis, stop_axis;
} flatten_opts;

static const fl_option options[] = {
    FL_OPT(flatten_opts, start_axis, INT, .def = "0", .min = -4, .max = 3,
           .help = "the first axis to merge; 1 keeps the rows apart"),
    FL_OPT(flatten_opts, stop_axis, INT, .def = "-1", .min = -4, .max = 3,
           .help = "the last axis to merge; negative axes count from the end"),
    {0},
};

static fl_status prepare(void *opts, fl_format *format, fl_arena *arena, fl_error *err)
{
    (void)arena;
    const flatten_opts *o = opts;
    format->flatten = true;
    format->start_axis = o->start_axis;
    format->stop_axis = o->stop_axis;
    fl_shape any_batch = {4, {1, 1, 1, 1}}, flat;
    return fl_flatten_shape(&any_batch, o->start_axis, o->stop_axis, &flat, err);
}

const fl_stage_def fl_stage_flatten = {
    .name = "flatten",
    .help = "Merge neighbouring axes of the batch of images. Only the shape changes.",
    .role = FL_ROLE_RESHAPE,
    .options = options,
    .opts_size = sizeof(flatten_opts),
    .prepare = prepare,
};
