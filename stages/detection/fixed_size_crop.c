#include "stages/stage.h"

typedef struct {
    fl_size size;
    fl_fill fill;
} fixed_size_crop_opts;

static const fl_option options[] = {
    FL_OPT(fixed_size_crop_opts, size, SIZE, .required = true, .min = 1, .max = FL_MAX_SIDE,
           .help = "the output size"),
    FL_OPT(fixed_size_crop_opts, fill, FILL, .def = "0",
           .help = "the padding color: one value, or one for each channel"),
    {0},
};

static fl_status prepare(void *opts, fl_format *format, fl_arena *arena, fl_error *err)
{
    (void)arena;
    return fl_fill_prepare(&((fixed_size_crop_opts *)opts)->fill, format, err);
}

static fl_size shared_size(const void *opts, fl_rng *slice_rng, fl_size in)
{
    (void)slice_rng, (void)in;
    return ((const fixed_size_crop_opts *)opts)->size;
}

static fl_status draw(const void *opts, fl_draw *d, fl_error *err)
{
    const fixed_size_crop_opts *o = opts;
    fl_size in = fl_plan_size(d->plan);
    double share = fl_rng_uniform(&d->rng, (fl_range){0, 1});
    int top = (int)(FL_MAX(in.height - o->size.height, 0) * share);
    int left = (int)(FL_MAX(in.width - o->size.width, 0) * share);
    return fl_draw_crop(d, (fl_rect){top, left, o->size.height, o->size.width}, o->fill, err);
}

const fl_stage_def fl_stage_fixed_size_crop = {
    .name = "fixed_size_crop",
    .help = "Crop or pad to a fixed size, as torchvision's FixedSizeCrop does. The crop lies at a "
            "random position between the top left and the bottom right corner. A side that is too "
            "short is padded at the bottom or the right.",
    .role = FL_ROLE_PIXELS,
    .takes_deep_pixels = true,
    .options = options,
    .opts_size = sizeof(fixed_size_crop_opts),
    .prepare = prepare,
    .shared_size = shared_size,
    .draw = draw,
};
