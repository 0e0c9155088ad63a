#include <math.h>

#include "stages/geometry/geometry.h"
#include "stages/geometry/resizing.h"

typedef enum { RETRY, LIMIT_AREA } box_rule;

static const char *const rule_names[] = {"retry", "limit_area", NULL};
static const char *const old_rule_names[] = {"torchvision", "paddleclas", NULL};

typedef struct {
    fl_resizing resizing;
    fl_size size;
    fl_range scale, ratio;
    box_rule rule;
} resized_crop_opts;

static const fl_option options[] = {
    FL_OPT(resized_crop_opts, size, SIZE, .required = true, .min = 1, .max = FL_MAX_SIDE,
           .help = "the output size"),
    FL_OPT(resized_crop_opts, scale, RANGE, .def = "[0.08, 1]", .min = 0, .max = 100,
           .help = "the rectangle's area, as a fraction of the image's"),
    FL_OPT(resized_crop_opts, ratio, RANGE, .def = "[3/4, 4/3]", .min = 0.001, .max = 1000,
           .help = "the crop's aspect ratio: its width divided by its height"),
    FL_OPT(resized_crop_opts, rule, ENUM, .def = "torchvision", .names = rule_names,
           .old_names = old_rule_names,
           .help = "retry picks the ratio log-uniformly and tries again if the crop does not fit, "
                   "as torchvision does; limit_area picks it uniformly, as PaddleClas does"),
    FL_RESIZING_OPTIONS,
    {0},
};

static fl_rect torchvision_box(const resized_crop_opts *o, fl_rng *rng, fl_size in)
{
    for (int attempt = 0; attempt < FL_BOX_ATTEMPTS; attempt++) {
        double share = fl_rng_uniform(rng, o->scale);
        double ratio = fl_rng_log_uniform(rng, o->ratio);
        fl_size box;
        if (fl_box_of_area(in, share, ratio, &box))
            return fl_place_anywhere(rng, in, box);
    }
    return fl_fallback_box(in, o->ratio.low, o->ratio.high);
}

static fl_rect paddleclas_box(const resized_crop_opts *o, fl_rng *rng, fl_size in)
{
    double ratio = fl_rng_uniform(rng, o->ratio);
    double own_ratio = (double)in.width / in.height;
    double largest = fmin(own_ratio / ratio, ratio / own_ratio);
    fl_range shares = {fmin(o->scale.low, largest), fmin(o->scale.high, largest)};
    double area = (double)in.height * in.width * fl_rng_uniform(rng, shares);
    int height = (int)sqrt(area / ratio), width = (int)sqrt(area * ratio);
    return fl_place_anywhere(rng, in, (fl_size){FL_MAX(height, 1), FL_MAX(width, 1)});
}

static fl_status prepare(void *opts, fl_format *format, fl_arena *arena, fl_error *err)
{
    (void)format, (void)arena;
    const resized_crop_opts *o = opts;
    if (o->scale.low > 1)
        return fl_fail(err, FL_ERR_VALUE, "scale is a share of the area, so it cannot start at %g",
                       o->scale.low);
    return fl_resizing_check(&o->resizing, err);
}

static fl_size shared_size(const void *opts, fl_rng *slice_rng, fl_size in)
{
    (void)slice_rng, (void)in;
    return ((const resized_crop_opts *)opts)->size;
}

static fl_status draw(const void *opts, fl_draw *d, fl_error *err)
{
    const resized_crop_opts *o = opts;
    fl_size in = fl_plan_size(d->plan);
    fl_rect box =
        o->rule == LIMIT_AREA ? paddleclas_box(o, &d->rng, in) : torchvision_box(o, &d->rng, in);
    FL_TRY(fl_draw_crop(d, box, (fl_fill){0}, err));
    return fl_resizing_draw(&o->resizing, d, o->size, err);
}

const fl_stage_def fl_stage_random_resized_crop = {
    .name = "random_resized_crop",
    .help = "Crop a region of random area and aspect ratio, and resize it, as torchvision's "
            "RandomResizedCrop does.",
    .role = FL_ROLE_PIXELS,
    .takes_deep_pixels = true,
    .options = options,
    .opts_size = sizeof(resized_crop_opts),
    .prepare = prepare,
    .shared_size = shared_size,
    .draw = draw,
};
