#include "stages/effects/ranges.h"

typedef struct {
    fl_range kernel_size;
} median_blur_opts;

static const fl_option options[] = {
    FL_KERNEL_SIZE_OPTION(median_blur_opts, FL_MAX_MEDIAN_RADIUS),
    {0},
};

static fl_status prepare(void *opts, fl_format *format, fl_arena *arena, fl_error *err)
{
    (void)format, (void)arena;
    return fl_check_odd("kernel_size", ((median_blur_opts *)opts)->kernel_size, err);
}

static fl_status draw(const void *opts, fl_draw *d, fl_error *err)
{
    const median_blur_opts *o = opts;
    fl_op op = {FL_OP_NEIGHBORHOOD, .out = fl_plan_size(d->plan)};
    op.neighborhood.radius = fl_draw_radius(d, o->kernel_size);
    return fl_draw_op(d, op, err);
}

const fl_stage_def fl_stage_median_blur = {
    .name = "median_blur",
    .help = "Replace each value by the median of a square around it.",
    .role = FL_ROLE_PIXELS,
    .options = options,
    .opts_size = sizeof(median_blur_opts),
    .effect = &fl_op_neighborhood,
    .prepare = prepare,
    .draw = draw,
};
