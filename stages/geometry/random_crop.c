#include "stages/stage.h"

typedef struct {
    fl_size size;
    int padding;
    bool pad_if_needed;
    fl_fill fill;
} random_crop_opts;

static const fl_option options[] = {
    FL_OPT(random_crop_opts, size, SIZE, .required = true, .min = 1, .max = FL_MAX_SIDE,
           .help = "the output size"),
    FL_OPT(random_crop_opts, padding, INT, .def = "0", .max = FL_MAX_SIDE,
           .help = "the pixels of padding to add on every side before cropping"),
    FL_OPT(random_crop_opts, pad_if_needed, BOOL, .def = "false",
           .help = "if a side is too short, pad it at both ends instead of failing"),
    FL_OPT(random_crop_opts, fill, FILL, .def = "0",
           .help = "the padding color: one value, or one for each channel"),
    {0},
};

static fl_status prepare(void *opts, fl_format *format, fl_arena *arena, fl_error *err)
{
    (void)arena;
    return fl_fill_prepare(&((random_crop_opts *)opts)->fill, format, err);
}

static fl_size shared_size(const void *opts, fl_rng *slice_rng, fl_size in)
{
    (void)slice_rng, (void)in;
    return ((const random_crop_opts *)opts)->size;
}

/* Counted from the unpadded image's edge, so an offset within the padding is negative. */
static int draw_offset(const random_crop_opts *o, fl_rng *rng, int length, int kept)
{
    int padding = o->padding + FL_MAX(kept - length - 2 * o->padding, 0);
    return (int)fl_rng_int(rng, -padding, length + padding - kept);
}

static fl_status draw(const void *opts, fl_draw *d, fl_error *err)
{
    const random_crop_opts *o = opts;
    fl_size in = fl_plan_size(d->plan);
    bool fits =
        o->size.height <= in.height + 2 * o->padding && o->size.width <= in.width + 2 * o->padding;
    if (!fits && !o->pad_if_needed)
        return fl_fail(err, FL_ERR_VALUE,
                       "size is %s, but the image is only %s; resize first, or set pad_if_needed",
                       fl_size_describe(o->size).text, fl_size_describe(in).text);
    int top = draw_offset(o, &d->rng, in.height, o->size.height);
    int left = draw_offset(o, &d->rng, in.width, o->size.width);
    return fl_draw_crop(d, (fl_rect){top, left, o->size.height, o->size.width}, o->fill, err);
}

const fl_stage_def fl_stage_random_crop = {
    .name = "random_crop",
    .help = "Crop a region of a fixed size at a random position.",
    .role = FL_ROLE_PIXELS,
    .takes_deep_pixels = true,
    .options = options,
    .opts_size = sizeof(random_crop_opts),
    .prepare = prepare,
    .shared_size = shared_size,
    .draw = draw,
};
