#include "stages/geometry/geometry.h"
#include "stages/stage.h"

/* Indexed by fl_center_rule. */
static const char *const rule_names[] = {"half_to_even", "truncate", "floor", NULL};
static const char *const old_rule_names[] = {"torchvision", "paddleclas", NULL};

typedef struct {
    fl_size size;
    fl_center_rule rule;
    fl_fill fill;
} center_crop_opts;

static const fl_option options[] = {
    FL_OPT(center_crop_opts, size, SIZE, .required = true, .min = 1, .max = FL_MAX_SIDE,
           .help = "the output size"),
    FL_OPT(center_crop_opts, rule, ENUM, .def = "torchvision", .names = rule_names,
           .old_names = old_rule_names,
           .help = "how to round the offset if the margin is odd: half_to_even matches "
                   "torchvision, truncate matches PaddleClas, and floor matches Albumentations and "
                   "Hugging Face's Pillow backend; the last two differ only when padding, where "
                   "floor puts the odd pixel at the top or the left"),
    FL_OPT(center_crop_opts, fill, FILL, .def = "0",
           .help = "the padding color: one value, or one for each channel"),
    {0},
};

static fl_status prepare(void *opts, fl_format *format, fl_arena *arena, fl_error *err)
{
    (void)arena;
    return fl_fill_prepare(&((center_crop_opts *)opts)->fill, format, err);
}

static fl_size shared_size(const void *opts, fl_rng *slice_rng, fl_size in)
{
    (void)slice_rng, (void)in;
    return ((const center_crop_opts *)opts)->size;
}

static fl_status draw(const void *opts, fl_draw *d, fl_error *err)
{
    const center_crop_opts *o = opts;
    fl_rect box = fl_center_box(fl_plan_size(d->plan), o->size, o->rule);
    return fl_draw_crop(d, box, o->fill, err);
}

const fl_stage_def fl_stage_center_crop = {
    .name = "center_crop",
    .help = "Crop the center of the image. An image that is too small is padded.",
    .role = FL_ROLE_PIXELS,
    .takes_deep_pixels = true,
    .options = options,
    .opts_size = sizeof(center_crop_opts),
    .prepare = prepare,
    .shared_size = shared_size,
    .is_fixed = fl_always_fixed,
    .draw = draw,
};
