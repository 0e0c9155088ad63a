#include <math.h>

#include "stages/compose/compose.h"

typedef struct {
    double alpha;
    fl_fill fill;
} mixup_opts;

static const fl_option options[] = {
    FL_OPT(mixup_opts, alpha, REAL, .def = "32", .min = 0.01, .max = 1000,
           .help = "the image's weight is drawn from Beta(alpha, alpha), in steps of 1/256"),
    FL_OPT(mixup_opts, fill, FILL, .def = "114",
           .help = "the color that pads the smaller image at the bottom and the right"),
    {0},
};

static fl_status prepare(void *opts, fl_format *format, fl_arena *arena, fl_error *err)
{
    (void)arena;
    return fl_fill_prepare(&((mixup_opts *)opts)->fill, format, err);
}

static fl_status pad_to(fl_draw draw, fl_plan *plan, fl_size size, fl_fill fill, fl_error *err)
{
    draw.plan = plan;
    draw.notes = NULL;
    return fl_draw_crop(&draw, fl_rect_whole(size), fill, err);
}

static fl_status draw(const void *opts, fl_draw *d, fl_error *err)
{
    const mixup_opts *o = opts;
    int weight = (int)lround(fl_rng_beta(&d->rng, o->alpha) * FL_OPAQUE);
    fl_note(d, "{s:f}", "weight", (double)weight / FL_OPAQUE);
    fl_size size = fl_size_union(fl_plan_size(d->plan), fl_plan_size(d->partners->plan));
    FL_TRY(pad_to(*d, d->plan, size, o->fill, err));
    FL_TRY(pad_to(*d, d->partners->plan, size, o->fill, err));
    fl_layer layer = fl_layer_of_partner(d->partners, 0, 0);
    layer.weight = FL_OPAQUE - weight;
    return fl_draw_layers(d, &layer, 1, err);
}

const fl_stage_def fl_stage_mixup = {
    .name = "mixup",
    .help = "Blend the image with another sample, and keep the objects of both. The other sample "
            "also goes through the earlier stages. To mix class labels, use `mix`.",
    .role = FL_ROLE_PIXELS,
    .takes_deep_pixels = true,
    .options = options,
    .opts_size = sizeof(mixup_opts),
    .partners = 1,
    .prepare = prepare,
    .draw = draw,
};
