#include <stdlib.h>

#include "stages/effects/ranges.h"
#include "stages/random/portable_math.h"

typedef struct {
    fl_range kernel_size, angle, direction;
    bool shift;
} motion_blur_opts;

static const fl_option options[] = {
    FL_KERNEL_SIZE_OPTION(motion_blur_opts, FL_MAX_BLUR_RADIUS),
    FL_OPT(motion_blur_opts, angle, RANGE, .def = "[0, 360]", .min = -360, .max = 360,
           .help = "the line's angle in degrees, clockwise from pointing right"),
    FL_OPT(motion_blur_opts, direction, RANGE, .def = "[-1, 1]", .min = -1, .max = 1,
           .help = "0 blurs along the whole line, 1 only along its forward half, and -1 only along "
                   "its backward half"),
    FL_OPT(motion_blur_opts, shift, BOOL, .def = "true",
           .help = "move the line off the kernel's center by up to a quarter of its size; this "
                   "shifts the image slightly, but not its boxes or masks"),
    {0},
};

static fl_status prepare(void *opts, fl_format *format, fl_arena *arena, fl_error *err)
{
    (void)format, (void)arena;
    return fl_check_odd("kernel_size", ((motion_blur_opts *)opts)->kernel_size, err);
}

/* The pixel of the square that is nearest to a point, both counted from the center. */
static int nearest_offset(int radius, double offset)
{
    return fl_clamp((int)rint(radius + offset), 0, 2 * radius) - radius;
}

static int compare_taps(const void *left, const void *right)
{
    const fl_weighted_tap *a = left, *b = right;
    return a->down != b->down ? a->down - b->down : a->across - b->across;
}

static fl_status draw(const void *opts, fl_draw *d, fl_error *err)
{
    const motion_blur_opts *o = opts;
    int radius = fl_draw_radius(d, o->kernel_size), points = 2 * radius + 1;
    double angle = fl_rng_uniform(&d->rng, o->angle);
    double direction = fl_rng_uniform(&d->rng, o->direction);
    fl_range shifts = o->shift ? (fl_range){-radius / 2.0, radius / 2.0} : (fl_range){0};
    double x = fl_rng_uniform(&d->rng, shifts), y = fl_rng_uniform(&d->rng, shifts);
    fl_note(d, "{s:f, s:f, s:[f, f]}", "angle", angle, "direction", direction, "shift", x, y);
    fl_weighted_tap *taps = fl_arena_alloc(&d->plan->arena, points * sizeof *taps);
    if (!taps)
        return fl_fail_memory(err);

    /* Points at even distances along the line mark its pixels, and each pixel counts once. */
    double start = -radius * (1 - fmax(direction, 0)), end = radius * (1 + fmin(direction, 0));
    double step = (end - start) / FL_MAX(points - 1, 1);
    double cosine = fl_cos_degrees(angle), sine = fl_sin_degrees(angle);
    int count = 0;
    for (int i = 0; i < points; i++) {
        double along = start + i * step;
        taps[count] = (fl_weighted_tap){nearest_offset(radius, y + sine * along),
                                        nearest_offset(radius, x + cosine * along)};
        count += count == 0 || compare_taps(&taps[count], &taps[count - 1]) != 0;
    }
    qsort(taps, count, sizeof *taps, compare_taps); /* the order of the sum decides its last bit */
    for (int i = 0; i < count; i++)
        taps[i].weight = 1 / (float)count;
    fl_op op = {FL_OP_NEIGHBORHOOD, .out = fl_plan_size(d->plan),
                .neighborhood = {radius, count, taps}};
    return fl_draw_op(d, op, err);
}

const fl_stage_def fl_stage_motion_blur = {
    .name = "motion_blur",
    .help = "Blur the image along a short line, as if the camera had moved.",
    .role = FL_ROLE_PIXELS,
    .options = options,
    .opts_size = sizeof(motion_blur_opts),
    .effect = &fl_op_neighborhood,
    .prepare = prepare,
    .draw = draw,
};
