#include "stages/stage.h"

typedef struct {
    fl_range amount, lightness;
} sharpen_edges_opts;

static const fl_option options[] = {
    FL_OPT(sharpen_edges_opts, amount, RANGE, .def = "[0.2, 0.5]", .max = 1,
           .help = "the weight of the sharpened image in its blend with the original"),
    FL_OPT(sharpen_edges_opts, lightness, RANGE, .def = "[0.5, 1]", .max = 1000,
           .help = "the brightness of the sharpened image; 1 keeps the original brightness"),
    {0},
};

static fl_status draw(const void *opts, fl_draw *d, fl_error *err)
{
    const sharpen_edges_opts *o = opts;
    enum { TAPS = 9 };
    double amount = fl_rng_uniform(&d->rng, o->amount);
    double lightness = fl_rng_uniform(&d->rng, o->lightness);
    fl_note(d, "{s:f, s:f}", "amount", amount, "lightness", lightness);
    fl_weighted_tap *taps = fl_arena_alloc(&d->plan->arena, TAPS * sizeof *taps);
    if (!taps)
        return fl_fail_memory(err);
    for (int i = 0; i < TAPS; i++)
        taps[i] = (fl_weighted_tap){i / 3 - 1, i % 3 - 1, (float)-amount};
    taps[TAPS / 2].weight = (float)(1 - amount + amount * (TAPS - 1 + lightness));
    fl_op op = {FL_OP_NEIGHBORHOOD, .out = fl_plan_size(d->plan), .neighborhood = {1, TAPS, taps}};
    return fl_draw_op(d, op, err);
}

const fl_stage_def fl_stage_sharpen_edges = {
    .name = "sharpen_edges",
    .help = "Sharpen the image with a 3 x 3 Laplacian kernel, as Albumentations' Sharpen does. "
            "`sharpness` is Pillow's milder filter.",
    .role = FL_ROLE_PIXELS,
    .options = options,
    .opts_size = sizeof(sharpen_edges_opts),
    .effect = &fl_op_neighborhood,
    .draw = draw,
};
