#include "stages/stage.h"

typedef enum { CONSTANT, EDGE, REFLECT, SYMMETRIC } pad_mode;

static const char *const mode_names[] = {"constant", "edge", "reflect", "symmetric", NULL};

typedef struct {
    fl_ints padding;
    fl_size min_size;
    fl_ints fill;
    pad_mode padding_mode;
} pad_opts;

static const fl_option options[] = {
    FL_OPT(pad_opts, padding, INTS, .def = "0", .max = FL_MAX_SIDE, .max_count = 4,
           .help = "pixels: one for all sides, [left and right, top and bottom], or [left, top, "
                   "right, bottom]"),
    FL_OPT(pad_opts, min_size, SIZE, .min = 1, .max = FL_MAX_SIDE,
           .help = "then pad the bottom and the right of a picture that is smaller than this"),
    FL_OPT(pad_opts, fill, INTS, .def = "0", .max = 255,
           .help = "the constant: one value, or one for each channel"),
    FL_OPT(pad_opts, padding_mode, ENUM, .def = "constant", .names = mode_names,
           .help = "edge repeats the outermost pixel; reflect mirrors about it, and symmetric "
                   "beyond it"),
    {0},
};

static fl_status prepare(void *opts, fl_format *format, fl_arena *arena, fl_error *err)
{
    (void)arena;
    const pad_opts *o = opts;
    if (o->padding.count == 3)
        return fl_fail(err, FL_ERR_VALUE, "padding has 3 values, not 1, 2 or 4");
    for (int i = 0; i < o->fill.count; i++)
        if (o->fill.at[i] != 0 && o->padding_mode != CONSTANT)
            return fl_fail(err, FL_ERR_VALUE, "fill needs padding_mode constant, not %s",
                           mode_names[o->padding_mode]);
    return fl_check_per_channel("fill", o->fill.count, format, err);
}

static fl_status check_annotations(const void *opts, const fl_annotation_format *format,
                                   fl_error *err)
{
    pad_mode mode = ((const pad_opts *)opts)->padding_mode;
    if (format && (mode == REFLECT || mode == SYMMETRIC))
        return fl_fail(err, FL_ERR_VALUE,
                       "padding_mode %s would show copies of objects that have no boxes; use "
                       "constant or edge",
                       mode_names[mode]);
    return FL_OK;
}

/* The result, in the coordinates of the image. */
static fl_rect padded_box(const pad_opts *o, fl_size in)
{
    const int *at = o->padding.at, count = o->padding.count;
    int left = at[0], top = at[1 % count], right = at[2 % count], bottom = at[3 % count];
    return (fl_rect){-top, -left, FL_MAX(top + in.height + bottom, o->min_size.height),
                     FL_MAX(left + in.width + right, o->min_size.width)};
}

static fl_size shared_size(const void *opts, fl_rng *slice_rng, fl_size in)
{
    (void)slice_rng;
    fl_rect box = padded_box(opts, in);
    return in.height == 0 ? in : (fl_size){box.height, box.width};
}

static fl_status draw(const void *opts, fl_draw *d, fl_error *err)
{
    const pad_opts *o = opts;
    fl_size in = fl_plan_size(d->plan);
    fl_rect box = padded_box(o, in);
    if (o->padding_mode == CONSTANT)
        return fl_draw_crop(d, box, o->fill, err);

    fl_note_box(d, box);
    fl_warp warp = {
        .in = in,
        .out = {box.height, box.width},
        .sampling = {FL_SAMPLE_NEAREST, o->padding_mode == EDGE ? FL_PAD_BORDER : FL_PAD_REFLECTION,
                     .align_corners = o->padding_mode == REFLECT},
        .projection = {{{1, 0, (float)box.left}, {0, 1, (float)box.top}, {0, 0, 1}}},
    };
    return fl_draw_op(d, (fl_op){.kind = FL_OP_WARP, .out = warp.out, .warp = warp}, err);
}

const fl_stage_def fl_stage_pad = {
    .name = "pad",
    .help = "Add a border around the picture.",
    .role = FL_ROLE_PIXELS,
    .options = options,
    .opts_size = sizeof(pad_opts),
    .prepare = prepare,
    .check_annotations = check_annotations,
    .shared_size = shared_size,
    .draw = draw,
};
