#include "stages/geometry/geometry.h"
#include "stages/stage.h"

typedef struct {
    fl_size size;
    fl_rule rule;
} center_crop_opts;

static const fl_option options[] = {
    FL_OPT(center_crop_opts, size, SIZE, .required = true, .min = 1, .max = FL_MAX_SIDE,
           .help = "of the result"),
    FL_OPT(center_crop_opts, rule, ENUM, .def = "torchvision", .names = fl_rule_names,
           .help = "torchvision rounds an odd margin's half to even; paddleclas rounds it down"),
    {0},
};

static fl_size shared_size(const void *opts, fl_rng *slice_rng, fl_size in)
{
    (void)slice_rng, (void)in;
    return ((const center_crop_opts *)opts)->size;
}

static fl_status draw(const void *opts, fl_draw *d, fl_error *err)
{
    const center_crop_opts *o = opts;
    fl_rect box = fl_center_box(fl_plan_size(d->plan), o->size, o->rule);
    return fl_draw_crop(d, box, (fl_ints){0}, err);
}

const fl_stage_def fl_stage_center_crop = {
    .name = "center_crop",
    .help = "Cut out the centre. A picture that is too small is padded with black.",
    .role = FL_ROLE_PIXELS,
    .options = options,
    .opts_size = sizeof(center_crop_opts),
    .shared_size = shared_size,
    .is_fixed = fl_always_fixed,
    .draw = draw,
};
