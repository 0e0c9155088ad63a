#include "stages/geometry/geometry.h"
#include "stages/geometry/resizing.h"

typedef enum { CROP_CENTER, CROP_RANDOM } crop_place;

static const char *const crop_names[] = {[CROP_CENTER] = "center", [CROP_RANDOM] = "random", NULL};

typedef struct {
    fl_resizing resizing;
    crop_place crop;
} bucket_opts;

static const fl_option options[] = {
    FL_OPT(bucket_opts, crop, ENUM, .def = "center", .names = crop_names,
           .help = "where to crop the resized image"),
    FL_RESIZING_OPTIONS,
    {0},
};

static fl_status prepare(void *opts, fl_format *format, fl_arena *arena, fl_error *err)
{
    (void)format, (void)arena;
    return fl_resizing_check(&((const bucket_opts *)opts)->resizing, err);
}

static fl_size shared_size(const void *opts, fl_rng *slice_rng, fl_size bucket)
{
    (void)opts, (void)slice_rng;
    return bucket;
}

static fl_status draw(const void *opts, fl_draw *d, fl_error *err)
{
    const bucket_opts *o = opts;
    fl_size bucket = d->bucket, cover = fl_covering_size(fl_plan_size(d->plan), bucket);
    fl_note(d, "{s:i, s:i}", "resized_height", cover.height, "resized_width", cover.width);
    FL_TRY(fl_resizing_draw(&o->resizing, d, cover, err));
    fl_rect box = {(cover.height - bucket.height) / 2, (cover.width - bucket.width) / 2,
                   bucket.height, bucket.width};
    if (o->crop == CROP_RANDOM)
        box = fl_place_anywhere(&d->rng, cover, bucket);
    return fl_draw_crop(d, box, (fl_fill){0}, err);
}

const fl_stage_def fl_stage_resize_to_bucket = {
    .name = "resize_to_bucket",
    .help = "Resize and crop the image to the size of its aspect-ratio bucket. It needs "
            "sampler.buckets.",
    .role = FL_ROLE_PIXELS,
    .takes_deep_pixels = true,
    .options = options,
    .opts_size = sizeof(bucket_opts),
    .takes_bucket = true,
    .prepare = prepare,
    .shared_size = shared_size,
    .draw = draw,
};
