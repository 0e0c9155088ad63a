#include "stages/geometry/geometry.h"
#include "stages/stage.h"

typedef struct {
    fl_ints range;
} random_size_crop_opts;

static const fl_option options[] = {
    FL_OPT(random_size_crop_opts, range, INTS, .required = true, .min = 1, .max = FL_MAX_SIDE,
           .max_count = 2,
           .help = "[low, high]: each side is picked uniformly from this range, including both "
                   "ends, but is never longer than the image's side"),
    {0},
};

static fl_status prepare(void *opts, fl_format *format, fl_arena *arena, fl_error *err)
{
    (void)format, (void)arena;
    fl_ints range = ((random_size_crop_opts *)opts)->range;
    if (range.count != 2 || range.at[0] > range.at[1])
        return fl_fail(err, FL_ERR_VALUE, "range must be [low, high], with the smaller first");
    return FL_OK;
}

static fl_size shared_size(const void *opts, fl_rng *slice_rng, fl_size in)
{
    (void)opts, (void)slice_rng, (void)in;
    return (fl_size){0, 0};
}

static int draw_side(fl_rng *rng, fl_ints range, int length)
{
    return (int)fl_rng_int(rng, FL_MIN(range.at[0], length), FL_MIN(range.at[1], length));
}

static fl_status draw(const void *opts, fl_draw *d, fl_error *err)
{
    const random_size_crop_opts *o = opts;
    fl_size in = fl_plan_size(d->plan), box;
    box.height = draw_side(&d->rng, o->range, in.height);
    box.width = draw_side(&d->rng, o->range, in.width);
    return fl_draw_crop(d, fl_place_anywhere(&d->rng, in, box), (fl_fill){0}, err);
}

const fl_stage_def fl_stage_random_size_crop = {
    .name = "random_size_crop",
    .help = "Crop a region of random height and width at a random position, as DETR does. The crop "
            "is not resized.",
    .role = FL_ROLE_PIXELS,
    .takes_deep_pixels = true,
    .options = options,
    .opts_size = sizeof(random_size_crop_opts),
    .prepare = prepare,
    .shared_size = shared_size,
    .draw = draw,
};
