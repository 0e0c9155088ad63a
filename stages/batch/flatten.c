#include "kernels/operators/flatten.h"

#include "stages/stage.h"

typedef struct {
    int start_axis, stop_axis;
} flatten_opts;

static const fl_option options[] = {
    FL_OPT(flatten_opts, start_axis, INT, .def = "0", .min = -4, .max = 3,
           .help = "the first axis to merge; 1 keeps the batch axis"),
    FL_OPT(flatten_opts, stop_axis, INT, .def = "-1", .min = -4, .max = 3,
           .help = "the last axis to merge; negative axes count from the end"),
    {0},
};

static fl_status reshape(const void *opts, fl_shape *shape, fl_error *err)
{
    const flatten_opts *o = opts;
    fl_shape stacked = *shape;
    return fl_flatten_shape(&stacked, o->start_axis, o->stop_axis, shape, err);
}

static fl_status prepare(void *opts, fl_format *format, fl_arena *arena, fl_error *err)
{
    (void)format;
    (void)arena;
    return reshape(opts, &(fl_shape){4, {1, 1, 1, 1}}, err);
}

const fl_stage_def fl_stage_flatten = {
    .name = "flatten",
    .help = "Merge adjacent axes of the batch of images. Only the shape changes.",
    .role = FL_ROLE_RESHAPE,
    .options = options,
    .opts_size = sizeof(flatten_opts),
    .prepare = prepare,
    .batch = {.reshape = reshape},
};
