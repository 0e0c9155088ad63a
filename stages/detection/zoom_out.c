#include "stages/geometry/geometry.h"
#include "stages/stage.h"

typedef struct {
    fl_range scale;
    fl_fill fill;
    double p;
} zoom_out_opts;

static const fl_option options[] = {
    FL_OPT(zoom_out_opts, scale, RANGE, .def = "[1, 4]", .min = 1, .max = 1000,
           .help =
               "how many times as wide and as high as the image the canvas is, picked uniformly"),
    FL_OPT(zoom_out_opts, fill, FILL, .def = "0",
           .help = "the color of the canvas: one value, or one for each channel"),
    FL_OPT(zoom_out_opts, p, REAL, .def = "0.5", .max = 1,
           .help = "the probability of zooming out"),
    {0},
};

static fl_status prepare(void *opts, fl_format *format, fl_arena *arena, fl_error *err)
{
    (void)arena;
    return fl_fill_prepare(&((zoom_out_opts *)opts)->fill, format, err);
}

static fl_size shared_size(const void *opts, fl_rng *slice_rng, fl_size in)
{
    (void)slice_rng;
    return ((const zoom_out_opts *)opts)->p == 0 ? in : (fl_size){0, 0};
}

static fl_status draw(const void *opts, fl_draw *d, fl_error *err)
{
    const zoom_out_opts *o = opts;
    bool applied = fl_rng_chance(&d->rng, o->p);
    fl_note(d, "{s:b}", "applied", applied);
    if (!applied)
        return FL_OK;
    fl_size in = fl_plan_size(d->plan);
    fl_size canvas = fl_size_scaled(in, fl_rng_uniform(&d->rng, o->scale), trunc);
    int above = (int)fl_rng_uniform(&d->rng, (fl_range){0, canvas.height - in.height});
    int before = (int)fl_rng_uniform(&d->rng, (fl_range){0, canvas.width - in.width});
    return fl_draw_crop(d, (fl_rect){-above, -before, canvas.height, canvas.width}, o->fill, err);
}

const fl_stage_def fl_stage_zoom_out = {
    .name = "zoom_out",
    .help = "Place the image at a random position on a larger canvas, as torchvision's "
            "RandomZoomOut does. The canvas has the image's aspect ratio.",
    .role = FL_ROLE_PIXELS,
    .takes_deep_pixels = true,
    .options = options,
    .opts_size = sizeof(zoom_out_opts),
    .prepare = prepare,
    .shared_size = shared_size,
    .draw = draw,
};
