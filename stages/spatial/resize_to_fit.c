#include "stages/geometry/geometry.h"
#include "stages/geometry/resizing.h"

typedef struct {
    fl_resizing resizing;
    int height, width;
    bool cover;
} resize_to_fit_opts;

static const fl_option options[] = {
    FL_OPT(resize_to_fit_opts, height, INT, .min = 1, .max = FL_MAX_SIDE,
           .help =
               "alone, it is the result's, as for lines of text; pad the widths with batch.pad_to"),
    FL_OPT(
        resize_to_fit_opts, width, INT, .min = 1, .max = FL_MAX_SIDE,
        .help =
            "alone, it is the result's; with a height, the result reaches one and passes neither"),
    FL_OPT(resize_to_fit_opts, cover, BOOL, .def = "false",
           .help = "true gives the smallest result that reaches both"),
    FL_RESIZING_OPTIONS,
    {0},
};

static fl_status prepare(void *opts, fl_format *format, fl_arena *arena, fl_error *err)
{
    (void)format, (void)arena;
    const resize_to_fit_opts *o = opts;
    if (o->height == 0 && o->width == 0)
        return fl_fail(err, FL_ERR_VALUE, "give a height, a width or both");
    return fl_resizing_check(&o->resizing, err);
}

static fl_size output_size(const void *opts, fl_rng *slice_rng, fl_size in)
{
    (void)slice_rng;
    const resize_to_fit_opts *o = opts;
    if (in.width == 0)
        return in;
    double down = (double)o->height / in.height, across = (double)o->width / in.width;
    bool takes_larger = o->cover || o->height == 0 || o->width == 0;
    return fl_size_scaled(in, takes_larger ? fmax(down, across) : fmin(down, across), rint);
}

static fl_status draw(const void *opts, fl_draw *d, fl_error *err)
{
    const resize_to_fit_opts *o = opts;
    fl_size out = output_size(o, NULL, fl_plan_size(d->plan));
    fl_note_size(d, out);
    return fl_resizing_draw(&o->resizing, d, out, err);
}

const fl_stage_def fl_stage_resize_to_fit = {
    .name = "resize_to_fit",
    .help = "Resize to a fixed height or width, or so as to fit into both, keeping the "
            "proportions. The other side is rounded to the nearest.",
    .role = FL_ROLE_PIXELS,
    .options = options,
    .opts_size = sizeof(resize_to_fit_opts),
    .prepare = prepare,
    .shared_size = output_size,
    .is_fixed = fl_resizing_is_fixed,
    .draw = draw,
};
