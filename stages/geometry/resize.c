#include "stages/geometry/geometry.h"
#include "stages/geometry/resizing.h"

typedef enum { STRETCH, CONTAIN, COVER } fit_kind;

static const char *const fit_names[] = {"stretch", "contain", "cover", NULL};

typedef struct {
    fl_resizing resizing;
    fl_ints size;
    int max_size;
    fit_kind fit;
    fl_size_rule rule;
} resize_opts;

static const fl_option options[] = {
    FL_OPT(resize_opts, size, INTS, .required = true, .min = 1, .max = FL_MAX_SIDE, .max_count = 2,
           .help = "the length of the shorter side, or [height, width]"),
    FL_OPT(resize_opts, max_size, INT, .min = 2, .max = FL_MAX_SIDE,
           .help = "the maximum length of the longer side, if size is a single number"),
    FL_OPT(
        resize_opts, fit, ENUM, .def = "stretch", .names = fit_names,
        .help =
            "if size is [height, width]: stretch gives exactly that size, while contain and cover "
            "keep the aspect ratio so that the image just fits inside it or just covers it"),
    FL_SIZE_RULE_OPTION(resize_opts),
    FL_RESIZING_OPTIONS,
    {0},
};

static fl_status prepare(void *opts, fl_format *format, fl_arena *arena, fl_error *err)
{
    (void)format, (void)arena;
    const resize_opts *o = opts;
    if (o->max_size > 0 && o->size.count == 2)
        return fl_fail(err, FL_ERR_VALUE, "max_size needs a size that is the shorter side alone");
    if (o->fit != STRETCH && o->size.count != 2)
        return fl_fail(err, FL_ERR_VALUE, "fit %s needs a size of [height, width]",
                       fit_names[o->fit]);
    FL_TRY(fl_resizing_check_max(o->size.at[0], o->max_size, err));
    return fl_resizing_check(&o->resizing, err);
}

static fl_size output_size(const void *opts, fl_rng *slice_rng, fl_size in)
{
    (void)slice_rng;
    const resize_opts *o = opts;
    if (o->size.count == 1)
        return in.width > 0 ? fl_shorter_side(in, o->size.at[0], o->max_size, o->rule) : in;
    fl_size size = {o->size.at[0], o->size.at[1]};
    if (o->fit == STRETCH)
        return size;
    return in.width > 0 ? fl_size_for_frame(in, size, o->fit == COVER, o->rule) : in;
}

static fl_status draw(const void *opts, fl_draw *d, fl_error *err)
{
    const resize_opts *o = opts;
    fl_size out = output_size(o, NULL, fl_plan_size(d->plan));
    fl_note_size(d, out);
    return fl_resizing_draw(&o->resizing, d, out, err);
}

const fl_stage_def fl_stage_resize = {
    .name = "resize",
    .help = "Resize to a fixed size, or so that the shorter side has a fixed length.",
    .role = FL_ROLE_PIXELS,
    .takes_deep_pixels = true,
    .options = options,
    .opts_size = sizeof(resize_opts),
    .prepare = prepare,
    .shared_size = output_size,
    .is_fixed = fl_resizing_is_fixed,
    .draw = draw,
};
