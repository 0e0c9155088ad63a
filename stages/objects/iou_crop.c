#include "stages/objects/objects.h"
#include "stages/stage.h"

/* torchvision draws thresholds for ever. With its default ones, this many are never needed. */
enum { MAX_THRESHOLDS_TRIED = 100 };

typedef struct {
    double p;
    fl_range scale, ratio;
    fl_reals thresholds;
    int trials;
} iou_crop_opts;

static const fl_option options[] = {
    FL_OPT(iou_crop_opts, p, REAL, .def = "1", .max = 1,
           .help = "the probability of trying to crop"),
    FL_OPT(iou_crop_opts, scale, RANGE, .def = "[0.3, 1]", .max = 1,
           .help = "the crop's width and height, as fractions of the image's"),
    FL_OPT(iou_crop_opts, ratio, RANGE, .def = "[0.5, 2]", .min = 0.001, .max = 1000,
           .help = "the allowed aspect ratios of the crop: its width divided by its height"),
    FL_OPT(iou_crop_opts, thresholds, REALS, .def = "[0, 0.1, 0.3, 0.5, 0.7, 0.9, 1]", .max = 1,
           .help = "one of these is picked at random, and the crop's IoU with at least one box "
                   "must reach it; 1 means no crop"),
    FL_OPT(iou_crop_opts, trials, INT, .def = "40", .min = 1, .max = 1000,
           .help = "the number of crops to try before picking another threshold; after 100 "
                   "thresholds, the image is not cropped"),
    {0},
};

static fl_status check_annotations(const void *opts, const fl_annotation_format *format,
                                   fl_error *err)
{
    (void)opts;
    return format ? FL_OK
                  : fl_fail(err, FL_ERR_VALUE,
                            "it needs boxes, but the dataset has no annotations; use "
                            "random_resized_crop");
}

static fl_size shared_size(const void *opts, fl_rng *slice_rng, fl_size in)
{
    (void)slice_rng;
    return ((const iou_crop_opts *)opts)->p == 0 ? in : (fl_size){0, 0};
}

static bool holds_center(fl_box crop, fl_box box)
{
    fl_vertex center = fl_box_center(box);
    return crop.x1 < center.x && center.x < crop.x2 && crop.y1 < center.y && center.y < crop.y2;
}

static bool is_good(fl_box crop, const fl_objects *objects, double threshold)
{
    for (const fl_instance *object = objects->at; object < objects->at + objects->count; object++) {
        if (!holds_center(crop, object->box))
            continue;
        double common = fl_box_area(fl_box_intersect(crop, object->box));
        if (common / (fl_box_area(crop) + fl_box_area(object->box) - common) >= threshold)
            return true;
    }
    return false;
}

static bool try_crop(const iou_crop_opts *o, fl_draw *d, double threshold, fl_rect *crop)
{
    const fl_range anywhere = {0, 1};
    fl_size in = fl_plan_size(d->plan);
    crop->width = (int)(in.width * fl_rng_uniform(&d->rng, o->scale));
    crop->height = (int)(in.height * fl_rng_uniform(&d->rng, o->scale));
    if (fl_rect_is_empty(*crop))
        return false;
    double ratio = (double)crop->width / crop->height;
    if (ratio < o->ratio.low || ratio > o->ratio.high)
        return false;
    crop->left = (int)((in.width - crop->width) * fl_rng_uniform(&d->rng, anywhere));
    crop->top = (int)((in.height - crop->height) * fl_rng_uniform(&d->rng, anywhere));
    return is_good(fl_box_of_rect(*crop), d->plan->objects, threshold);
}

static bool find_crop(const iou_crop_opts *o, fl_draw *d, double *threshold, fl_rect *crop)
{
    for (int round = 0; round < MAX_THRESHOLDS_TRIED; round++) {
        *threshold = o->thresholds.at[fl_rng_int(&d->rng, 0, o->thresholds.count - 1)];
        if (*threshold >= 1)
            return false;
        for (int trial = 0; trial < o->trials; trial++)
            if (try_crop(o, d, *threshold, crop))
                return true;
    }
    return false;
}

static fl_status draw(const void *opts, fl_draw *d, fl_error *err)
{
    const iou_crop_opts *o = opts;
    fl_objects *objects = d->plan->objects;
    double threshold;
    fl_rect crop;
    bool applied = fl_rng_chance(&d->rng, o->p) && objects && objects->count > 0 &&
                   find_crop(o, d, &threshold, &crop);
    fl_note(d, "{s:b}", "applied", applied);
    if (!applied)
        return FL_OK;
    fl_note(d, "{s:f}", "threshold", threshold);
    for (fl_instance *object = objects->at; object < objects->at + objects->count; object++)
        if (!holds_center(fl_box_of_rect(crop), object->box))
            object->box = (fl_box){0};
    fl_objects_remove_empty(objects);
    return fl_draw_crop(d, crop, (fl_fill){0}, err);
}

const fl_stage_def fl_stage_iou_crop = {
    .name = "iou_crop",
    .help = "Crop a random region that overlaps an object, as torchvision's RandomIoUCrop does. "
            "Objects whose center is outside the crop are removed.",
    .role = FL_ROLE_PIXELS,
    .takes_deep_pixels = true,
    .options = options,
    .opts_size = sizeof(iou_crop_opts),
    .check_annotations = check_annotations,
    .shared_size = shared_size,
    .draw = draw,
};
