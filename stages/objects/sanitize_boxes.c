#include "stages/objects/objects.h"
#include "stages/stage.h"

typedef struct {
    double min_size, min_area, max_ratio, min_visible;
} sanitize_opts;

static const fl_option options[] = {
    FL_OPT(sanitize_opts, min_size, REAL, .def = "1", .max = FL_MAX_SIDE,
           .help = "the minimum width and height of a box, in pixels; Ultralytics uses 2"),
    FL_OPT(sanitize_opts, min_area, REAL, .def = "1", .max = (double)FL_MAX_SIDE * FL_MAX_SIDE,
           .help = "the minimum area of a box, in pixels"),
    FL_OPT(sanitize_opts, max_ratio, REAL, .min = 1, .max = 1000000,
           .help = "a box's longer side divided by its shorter side must be below this; "
                   "Ultralytics uses 100"),
    FL_OPT(sanitize_opts, min_visible, REAL, .def = "0", .max = 1,
           .help = "the minimum fraction of a box that must survive cropping, counted from the "
                   "last stage that combined images; Ultralytics uses 0.1, or 0.01 with polygons"),
    {0},
};

/* A side of exactly the limit passes, though the sum of its coordinates was rounded. */
static bool reaches(double value, double limit)
{
    return value >= limit * (1 - 1e-9);
}

static bool is_sound(const sanitize_opts *o, const fl_instance *object)
{
    double width = object->box.x2 - object->box.x1, height = object->box.y2 - object->box.y1;
    double shorter = fmin(width, height), longer = fmax(width, height);
    return reaches(shorter, o->min_size) && reaches(width * height, o->min_area) &&
           (o->max_ratio == 0 || longer < o->max_ratio * shorter) &&
           reaches(width * height, o->min_visible * object->uncut_area);
}

static fl_status draw(const void *opts, fl_draw *d, fl_error *err)
{
    (void)err;
    fl_objects *objects = d->plan->objects;
    if (!objects) /* a recipe for training can also read images without annotations */
        return FL_OK;
    int before = objects->count;
    for (fl_instance *object = objects->at; object < objects->at + objects->count; object++)
        if (!is_sound(opts, object))
            object->box = (fl_box){0};
    fl_objects_remove_empty(objects);
    fl_note(d, "{s:i}", "removed", before - objects->count);
    return FL_OK;
}

const fl_stage_def fl_stage_sanitize_boxes = {
    .name = "sanitize_boxes",
    .help =
        "Remove the objects whose boxes are too small, too thin or mostly cut off. The defaults "
        "are those of torchvision's SanitizeBoundingBoxes.",
    .role = FL_ROLE_PIXELS,
    .takes_deep_pixels = true,
    .options = options,
    .opts_size = sizeof(sanitize_opts),
    .is_fixed = fl_always_fixed,
    .draw = draw,
};
