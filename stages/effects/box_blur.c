#include "stages/effects/ranges.h"

typedef struct {
    fl_range kernel_size;
} box_blur_opts;

static const fl_option options[] = {
    FL_KERNEL_SIZE_OPTION(box_blur_opts, FL_MAX_BLUR_RADIUS),
    {0},
};

static fl_status prepare(void *opts, fl_format *format, fl_arena *arena, fl_error *err)
{
    (void)format, (void)arena;
    return fl_check_odd("kernel_size", ((box_blur_opts *)opts)->kernel_size, err);
}

static fl_status draw(const void *opts, fl_draw *d, fl_error *err)
{
    const box_blur_opts *o = opts;
    int radius = fl_draw_radius(d, o->kernel_size);
    fl_op op = {FL_OP_BLUR, .out = fl_plan_size(d->plan),
                .blur = {.reflect = true, .radius = radius}};
    for (int k = 0; k <= radius; k++)
        op.blur.weights[k] = (1 << FL_BLUR_BITS) / (2 * radius + 1);
    FL_TRY(fl_draw_op(d, op, err));
    op.blur.vertical = true;
    return fl_draw_op(d, op, err);
}

const fl_stage_def fl_stage_box_blur = {
    .name = "box_blur",
    .help = "Replace each pixel by the mean of a square around it.",
    .role = FL_ROLE_PIXELS,
    .options = options,
    .opts_size = sizeof(box_blur_opts),
    .prepare = prepare,
    .draw = draw,
};
