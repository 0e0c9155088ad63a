#include "stages/geometry/geometry.h"
#include "stages/geometry/resizing.h"

typedef enum { PER_SAMPLE, PER_BATCH } draw_scope;

static const char *const scope_names[] = {"sample", "batch", NULL};

typedef struct {
    fl_resizing resizing;
    fl_ints range, sizes;
    int max_size;
    bool square;
    draw_scope per;
    fl_size_rule rule;
} random_resize_opts;

static const fl_option options[] = {
    FL_OPT(random_resize_opts, range, INTS, .min = 1, .max = FL_MAX_SIDE, .max_count = 2,
           .help = "[low, high]: the shorter side is picked uniformly from this range, including "
                   "both ends"),
    FL_OPT(random_resize_opts, sizes, INTS, .min = 1, .max = FL_MAX_SIDE,
           .help = "the shorter side is picked from this list, instead of from range"),
    FL_OPT(random_resize_opts, max_size, INT, .min = 2, .max = FL_MAX_SIDE,
           .help = "the maximum length of the longer side"),
    FL_OPT(random_resize_opts, square, BOOL, .def = "false",
           .help = "resize both sides to the picked length"),
    FL_OPT(random_resize_opts, per, ENUM, .def = "sample", .names = scope_names,
           .help = "batch picks one length for the whole batch, for multi-scale training"),
    FL_SIZE_RULE_OPTION(random_resize_opts),
    FL_RESIZING_OPTIONS,
    {0},
};

static fl_status prepare(void *opts, fl_format *format, fl_arena *arena, fl_error *err)
{
    (void)format, (void)arena;
    const random_resize_opts *o = opts;
    if ((o->range.count > 0) == (o->sizes.count > 0))
        return fl_fail(err, FL_ERR_VALUE, "give either range: [low, high] or sizes: [a, b, ...]");
    if (o->range.count == 1 || (o->range.count == 2 && o->range.at[0] > o->range.at[1]))
        return fl_fail(err, FL_ERR_VALUE, "range must be [low, high], with the smaller first");
    if (o->square && o->max_size > 0)
        return fl_fail(err, FL_ERR_VALUE, "max_size has no meaning for a square");
    fl_ints lengths = o->range.count > 0 ? o->range : o->sizes;
    for (int i = 0; i < lengths.count; i++)
        FL_TRY(fl_resizing_check_max(lengths.at[i], o->max_size, err));
    return fl_resizing_check(&o->resizing, err);
}

static fl_size draw_size(const random_resize_opts *o, fl_rng *rng, fl_size in)
{
    int side = o->range.count > 0 ? (int)fl_rng_int(rng, o->range.at[0], o->range.at[1])
                                  : fl_rng_pick(rng, o->sizes);
    if (o->square)
        return (fl_size){side, side};
    return in.width > 0 ? fl_shorter_side(in, side, o->max_size, o->rule) : in;
}

static fl_size shared_size(const void *opts, fl_rng *slice_rng, fl_size in)
{
    const random_resize_opts *o = opts;
    return o->per == PER_BATCH ? draw_size(o, slice_rng, in) : (fl_size){0, 0};
}

static fl_status draw(const void *opts, fl_draw *d, fl_error *err)
{
    const random_resize_opts *o = opts;
    fl_rng *rng = o->per == PER_BATCH ? &d->slice_rng : &d->rng;
    fl_size out = draw_size(o, rng, fl_plan_size(d->plan));
    fl_note_size(d, out);
    return fl_resizing_draw(&o->resizing, d, out, err);
}

const fl_stage_def fl_stage_random_resize = {
    .name = "random_resize",
    .help = "Resize so that the shorter side has a random length.",
    .role = FL_ROLE_PIXELS,
    .takes_deep_pixels = true,
    .options = options,
    .opts_size = sizeof(random_resize_opts),
    .prepare = prepare,
    .shared_size = shared_size,
    .draw = draw,
};
