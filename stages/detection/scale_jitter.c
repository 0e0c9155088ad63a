#include "stages/geometry/geometry.h"
#include "stages/geometry/resizing.h"

typedef struct {
    fl_resizing resizing;
    fl_size size;
    fl_range scale;
} scale_jitter_opts;

static const fl_option options[] = {
    FL_OPT(scale_jitter_opts, size, SIZE, .required = true, .min = 1, .max = FL_MAX_SIDE,
           .help = "at a scale of 1, the image just fits inside this size"),
    FL_OPT(scale_jitter_opts, scale, RANGE, .def = "[0.1, 2]", .min = 0.001, .max = 1000,
           .help = "the range of the scale factor, which is picked uniformly"),
    FL_RESIZING_OPTIONS,
    {0},
};

static fl_status prepare(void *opts, fl_format *format, fl_arena *arena, fl_error *err)
{
    (void)format, (void)arena;
    return fl_resizing_check(&((scale_jitter_opts *)opts)->resizing, err);
}

static fl_size shared_size(const void *opts, fl_rng *slice_rng, fl_size in)
{
    (void)opts, (void)slice_rng, (void)in;
    return (fl_size){0, 0};
}

static fl_status draw(const void *opts, fl_draw *d, fl_error *err)
{
    const scale_jitter_opts *o = opts;
    fl_size in = fl_plan_size(d->plan);
    double scale = fl_rng_uniform(&d->rng, o->scale);
    fl_size out = fl_size_scaled(in, fl_factor_to_fit(in, o->size) * scale, trunc);
    fl_note(d, "{s:f}", "scale", scale);
    fl_note_size(d, out);
    return fl_resizing_draw(&o->resizing, d, out, err);
}

const fl_stage_def fl_stage_scale_jitter = {
    .name = "scale_jitter",
    .help = "Resize the image by a random factor, as torchvision's ScaleJitter does. Follow it "
            "with `fixed_size_crop` for large-scale jitter (LSJ).",
    .role = FL_ROLE_PIXELS,
    .takes_deep_pixels = true,
    .options = options,
    .opts_size = sizeof(scale_jitter_opts),
    .prepare = prepare,
    .shared_size = shared_size,
    .draw = draw,
};
