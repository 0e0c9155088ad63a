#include "stages/compose/compose.h"

typedef struct {
    fl_size size;
    fl_range center;
    fl_fill fill;
} mosaic_opts;

static const fl_option options[] = {
    FL_OPT(mosaic_opts, size, SIZE, .required = true, .min = 1, .max = FL_MAX_SIDE,
           .help = "the size of the canvas, usually twice that of the images"),
    FL_OPT(mosaic_opts, center, RANGE, .def = "[0.25, 0.75]", .max = 1,
           .help = "where the four images meet, as a fraction of the canvas's width and height"),
    FL_OPT(mosaic_opts, fill, FILL, .def = "114", .help = "the color of the canvas"),
    {0},
};

static fl_status prepare(void *opts, fl_format *format, fl_arena *arena, fl_error *err)
{
    (void)arena;
    return fl_fill_prepare(&((mosaic_opts *)opts)->fill, format, err);
}

static fl_size shared_size(const void *opts, fl_rng *slice_rng, fl_size in)
{
    (void)slice_rng, (void)in;
    return ((const mosaic_opts *)opts)->size;
}

static fl_status draw(const void *opts, fl_draw *d, fl_error *err)
{
    const mosaic_opts *o = opts;
    int y = (int)(o->size.height * fl_rng_uniform(&d->rng, o->center));
    int x = (int)(o->size.width * fl_rng_uniform(&d->rng, o->center));
    fl_note(d, "{s:i, s:i}", "center_y", y, "center_x", x);
    fl_size own = fl_plan_size(d->plan);
    fl_rect canvas = {own.height - y, own.width - x, o->size.height, o->size.width};
    FL_TRY(fl_draw_crop(d, canvas, o->fill, err));
    const fl_partner *partners = d->partners;
    const fl_layer layers[] = {
        fl_layer_of_partner(&partners[0], y - fl_plan_size(partners[0].plan).height, x),
        fl_layer_of_partner(&partners[1], y, x - fl_plan_size(partners[1].plan).width),
        fl_layer_of_partner(&partners[2], y, x),
    };
    return fl_draw_layers(d, layers, FL_COUNT(layers), err);
}

const fl_stage_def fl_stage_mosaic = {
    .name = "mosaic",
    .help = "Combine the image with three other samples in a 2 x 2 mosaic. The image is at the top "
            "left. The other samples also go through the earlier stages, and keep their objects.",
    .role = FL_ROLE_PIXELS,
    .takes_deep_pixels = true,
    .options = options,
    .opts_size = sizeof(mosaic_opts),
    .partners = 3,
    .prepare = prepare,
    .shared_size = shared_size,
    .draw = draw,
};
