#include "stages/geometry/geometry.h"
#include "stages/geometry/resizing.h"

typedef struct {
    fl_resizing resizing;
    int height, max_width;
} resize_to_height_opts;

static const fl_option options[] = {
    FL_OPT(resize_to_height_opts, height, INT, .required = true, .min = 1, .max = FL_MAX_SIDE,
           .help =
               "the output height; the width keeps the aspect ratio, rounded to the nearest pixel"),
    FL_OPT(resize_to_height_opts, max_width, INT, .min = 1, .max = FL_MAX_SIDE,
           .help = "an image that would be wider than this is squeezed to this width"),
    FL_RESIZING_OPTIONS,
    {0},
};

static fl_status prepare(void *opts, fl_format *format, fl_arena *arena, fl_error *err)
{
    (void)format, (void)arena;
    return fl_resizing_check(&((resize_to_height_opts *)opts)->resizing, err);
}

static fl_size output_size(const void *opts, fl_rng *slice_rng, fl_size in)
{
    (void)slice_rng;
    const resize_to_height_opts *o = opts;
    if (in.width == 0)
        return in;
    int width = fl_size_scaled(in, (double)o->height / in.height, rint).width;
    return (fl_size){o->height, o->max_width > 0 ? FL_MIN(width, o->max_width) : width};
}

static fl_status draw(const void *opts, fl_draw *d, fl_error *err)
{
    const resize_to_height_opts *o = opts;
    fl_size out = output_size(o, NULL, fl_plan_size(d->plan));
    fl_note_size(d, out);
    return fl_resizing_draw(&o->resizing, d, out, err);
}

const fl_stage_def fl_stage_resize_to_height = {
    .name = "resize_to_height",
    .help = "Resize to a fixed height, as for lines of text in OCR. Use `batch.pad_to` to give the "
            "images the same width.",
    .role = FL_ROLE_PIXELS,
    .takes_deep_pixels = true,
    .options = options,
    .opts_size = sizeof(resize_to_height_opts),
    .prepare = prepare,
    .shared_size = output_size,
    .is_fixed = fl_resizing_is_fixed,
    .draw = draw,
};
