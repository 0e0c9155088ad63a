#include "stages/detection/plain_resizing.h"
#include "stages/geometry/geometry.h"

typedef enum { UP, NEAREST, DOWN } rounding_rule;

static const char *const rounding_names[] = {"up", "nearest", "down", NULL};

typedef struct {
    fl_resizing resizing;
    int size;
    rounding_rule rounding;
} resize_longer_opts;

static const fl_option options[] = {
    FL_OPT(resize_longer_opts, size, INT, .required = true, .min = 1, .max = FL_MAX_SIDE,
           .help = "the length of the longer side"),
    FL_OPT(resize_longer_opts, rounding, ENUM, .def = "up", .names = rounding_names,
           .help = "how to round the shorter side; Ultralytics rounds it up"),
    FL_PLAIN_RESIZING_OPTIONS,
    {0},
};

static fl_status prepare(void *opts, fl_format *format, fl_arena *arena, fl_error *err)
{
    (void)format, (void)arena;
    return fl_resizing_check(&((resize_longer_opts *)opts)->resizing, err);
}

static fl_size output_size(const void *opts, fl_rng *slice_rng, fl_size in)
{
    (void)slice_rng;
    static double (*const roundings[])(double) = {[UP] = ceil, [NEAREST] = rint, [DOWN] = trunc};
    const resize_longer_opts *o = opts;
    if (in.width == 0)
        return in;
    int longer = FL_MAX(in.height, in.width);
    fl_size out = fl_size_scaled(in, (double)o->size / longer, roundings[o->rounding]);
    /* The product may miss the longer side by its last bit. */
    return (fl_size){in.height == longer ? o->size : out.height,
                     in.width == longer ? o->size : out.width};
}

static fl_status draw(const void *opts, fl_draw *d, fl_error *err)
{
    const resize_longer_opts *o = opts;
    fl_size out = output_size(o, NULL, fl_plan_size(d->plan));
    fl_note_size(d, out);
    return fl_resizing_draw(&o->resizing, d, out, err);
}

const fl_stage_def fl_stage_resize_longer = {
    .name = "resize_longer",
    .help = "Resize so that the longer side has a fixed length.",
    .role = FL_ROLE_PIXELS,
    .takes_deep_pixels = true,
    .options = options,
    .opts_size = sizeof(resize_longer_opts),
    .prepare = prepare,
    .shared_size = output_size,
    .is_fixed = fl_resizing_is_fixed,
    .draw = draw,
};
