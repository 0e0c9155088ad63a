#include "stages/geometry/border.h"
#include "stages/geometry/geometry.h"

typedef enum { TOP_LEFT, TOP_RIGHT, BOTTOM_LEFT, BOTTOM_RIGHT, CENTER, RANDOM } pad_position;

static const char *const position_names[] = {"top_left", "top_right", "bottom_left", "bottom_right",
                                             "center",   "random",    NULL};

typedef struct {
    fl_ints padding;
    fl_size min_size, multiple;
    pad_position position;
    fl_fill fill;
    fl_border padding_mode;
} pad_opts;

static const fl_option options[] = {
    FL_OPT(pad_opts, padding, INTS, .def = "0", .max = FL_MAX_SIDE, .max_count = 4,
           .help = "the border in pixels: one number for all sides, [horizontal, vertical], or "
                   "[left, top, right, bottom]"),
    FL_OPT(pad_opts, min_size, SIZE, .min = 1, .max = FL_MAX_SIDE,
           .help = "after adding the border, pad the image to at least this size"),
    FL_OPT(pad_opts, multiple, SIZE, .def = "1", .min = 1, .max = FL_MAX_SIDE,
           .help = "finally, pad the height and the width to multiples of this"),
    FL_OPT(pad_opts, position, ENUM, .def = "top_left", .names = position_names,
           .help = "where the image is placed within the padding that min_size and multiple add"),
    FL_BORDER_OPTIONS(pad_opts),
    {0},
};

static fl_status prepare(void *opts, fl_format *format, fl_arena *arena, fl_error *err)
{
    (void)arena;
    pad_opts *o = opts;
    if (o->padding.count == 3)
        return fl_fail(err, FL_ERR_VALUE, "padding has 3 values, not 1, 2 or 4");
    return fl_border_prepare(o->padding_mode, &o->fill, format, err);
}

static fl_status check_annotations(const void *opts, const fl_annotation_format *format,
                                   fl_error *err)
{
    return fl_border_check_annotations(((const pad_opts *)opts)->padding_mode, format, err);
}

/* The image and its `padding`, in the coordinates of the image. */
static fl_rect padded_box(const pad_opts *o, fl_size in)
{
    const int *at = o->padding.at, count = o->padding.count;
    int left = at[0], top = at[1 % count], right = at[2 % count], bottom = at[3 % count];
    return (fl_rect){-top, -left, top + in.height + bottom, left + in.width + right};
}

static fl_size output_size(const void *opts, fl_rng *slice_rng, fl_size in)
{
    (void)slice_rng;
    const pad_opts *o = opts;
    if (in.height == 0)
        return in;
    fl_size least = fl_size_union(fl_rect_size(padded_box(o, in)), o->min_size), step = o->multiple;
    return (fl_size){(least.height + step.height - 1) / step.height * step.height,
                     (least.width + step.width - 1) / step.width * step.width};
}

/* Widens the box to the size of the result. */
static fl_rect place(const pad_opts *o, fl_rng *rng, fl_rect box, fl_size out)
{
    fl_rect within = {0};
    if (o->position == RANDOM)
        within = fl_place_anywhere(rng, out, fl_rect_size(box));
    else if (o->position == CENTER)
        within = (fl_rect){(out.height - box.height) / 2, (out.width - box.width) / 2};
    if (o->position == BOTTOM_LEFT || o->position == BOTTOM_RIGHT)
        within.top = out.height - box.height;
    if (o->position == TOP_RIGHT || o->position == BOTTOM_RIGHT)
        within.left = out.width - box.width;
    return (fl_rect){box.top - within.top, box.left - within.left, out.height, out.width};
}

static fl_status draw(const void *opts, fl_draw *d, fl_error *err)
{
    const pad_opts *o = opts;
    fl_size in = fl_plan_size(d->plan);
    fl_rect box = place(o, &d->rng, padded_box(o, in), output_size(o, NULL, in));
    if (o->padding_mode == FL_BORDER_CONSTANT)
        return fl_draw_crop(d, box, o->fill, err);

    fl_note_box(d, box);
    fl_warp warp = {
        .in = in,
        .out = {box.height, box.width},
        .sampling = fl_border_sampling(o->padding_mode, FL_SAMPLE_NEAREST),
        .projection = {{{1, 0, (float)box.left}, {0, 1, (float)box.top}, {0, 0, 1}}},
    };
    return fl_draw_op(d, (fl_op){.kind = FL_OP_WARP, .out = warp.out, .warp = warp}, err);
}

const fl_stage_def fl_stage_pad = {
    .name = "pad",
    .help = "Add a border around the image.",
    .role = FL_ROLE_PIXELS,
    .takes_deep_pixels = true,
    .options = options,
    .opts_size = sizeof(pad_opts),
    .prepare = prepare,
    .check_annotations = check_annotations,
    .shared_size = output_size,
    .draw = draw,
};
