#include "stages/detection/plain_resizing.h"
#include "stages/geometry/geometry.h"

typedef struct {
    fl_resizing resizing;
    fl_size size;
    bool enlarge, center;
    int stride;
    fl_fill fill;
} letterbox_opts;

static const fl_option options[] = {
    FL_OPT(letterbox_opts, size, SIZE, .required = true, .min = 1, .max = FL_MAX_SIDE,
           .help = "the output size"),
    FL_OPT(letterbox_opts, enlarge, BOOL, .def = "true",
           .help = "if false, an image that already fits is only padded"),
    FL_OPT(letterbox_opts, center, BOOL, .def = "true",
           .help = "if false, all the padding goes at the bottom and the right"),
    FL_OPT(letterbox_opts, stride, INT, .min = 1, .max = FL_MAX_SIDE,
           .help = "reduce the padding of each axis by as many multiples of this as possible, like "
                   "Ultralytics' auto=True; the outputs then differ in size"),
    FL_OPT(letterbox_opts, fill, FILL, .def = "114",
           .help = "the padding color: one value, or one for each channel"),
    FL_PLAIN_RESIZING_OPTIONS,
    {0},
};

static fl_status prepare(void *opts, fl_format *format, fl_arena *arena, fl_error *err)
{
    (void)arena;
    letterbox_opts *o = opts;
    FL_TRY(fl_fill_prepare(&o->fill, format, err));
    return fl_resizing_check(&o->resizing, err);
}

static fl_size resized_size(const letterbox_opts *o, fl_size in)
{
    double factor = fl_factor_to_fit(in, o->size);
    return fl_size_scaled(in, o->enlarge ? factor : fmin(factor, 1), rint);
}

/* The result, in the coordinates of the resized image. An odd pixel goes to the far end. */
static fl_rect padded_box(const letterbox_opts *o, fl_size resized)
{
    int rows = o->size.height - resized.height, columns = o->size.width - resized.width;
    if (o->stride > 0) {
        rows %= o->stride;
        columns %= o->stride;
    }
    return (fl_rect){o->center ? -rows / 2 : 0, o->center ? -columns / 2 : 0, resized.height + rows,
                     resized.width + columns};
}

static fl_size shared_size(const void *opts, fl_rng *slice_rng, fl_size in)
{
    (void)slice_rng;
    const letterbox_opts *o = opts;
    if (in.width == 0)
        return o->stride > 0 ? in : o->size;
    fl_rect box = padded_box(o, resized_size(o, in));
    return (fl_size){box.height, box.width};
}

static fl_status draw(const void *opts, fl_draw *d, fl_error *err)
{
    const letterbox_opts *o = opts;
    fl_size resized = resized_size(o, fl_plan_size(d->plan));
    fl_note(d, "{s:[i, i]}", "resized", resized.height, resized.width);
    FL_TRY(fl_resizing_draw(&o->resizing, d, resized, err));
    return fl_draw_crop(d, padded_box(o, resized), o->fill, err);
}

const fl_stage_def fl_stage_letterbox = {
    .name = "letterbox",
    .help = "Resize the image to fit a size, keeping its aspect ratio, and pad the rest.",
    .role = FL_ROLE_PIXELS,
    .takes_deep_pixels = true,
    .options = options,
    .opts_size = sizeof(letterbox_opts),
    .prepare = prepare,
    .shared_size = shared_size,
    .is_fixed = fl_resizing_is_fixed,
    .draw = draw,
};
