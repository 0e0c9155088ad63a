/* torchvision's FiveCrop and TenCrop, as stages that make a view of each crop. */
#include "stages/geometry/geometry.h"
#include "stages/stage.h"

/* In the order of the views. */
enum { TOP_LEFT, TOP_RIGHT, BOTTOM_LEFT, BOTTOM_RIGHT, CENTER, PLACES };

typedef struct {
    fl_size size;
    fl_axis axis;
} crops_opts;

#define SIZE_OPTION                                                                \
    FL_OPT(crops_opts, size, SIZE, .required = true, .min = 1, .max = FL_MAX_SIDE, \
           .help = "the size of each crop")

static const fl_option five_options[] = {SIZE_OPTION, {0}};

static const fl_option ten_options[] = {
    SIZE_OPTION,
    FL_OPT(crops_opts, axis, ENUM, .def = "horizontal", .names = fl_axis_names,
           .help = "the direction of the flip; horizontal swaps left and right"),
    {0},
};

static fl_size shared_size(const void *opts, fl_rng *slice_rng, fl_size in)
{
    (void)slice_rng, (void)in;
    return ((const crops_opts *)opts)->size;
}

static fl_rect box_at(int place, fl_size in, fl_size size)
{
    if (place == CENTER)
        return fl_center_box(in, size, FL_CENTER_HALF_TO_EVEN);
    int top = place == BOTTOM_LEFT || place == BOTTOM_RIGHT ? in.height - size.height : 0;
    int left = place == TOP_RIGHT || place == BOTTOM_RIGHT ? in.width - size.width : 0;
    return (fl_rect){top, left, size.height, size.width};
}

static fl_status draw_five(const void *opts, fl_draw *d, fl_error *err)
{
    const crops_opts *o = opts;
    fl_size in = fl_plan_size(d->plan);
    if (o->size.height > in.height || o->size.width > in.width)
        return fl_fail(err, FL_ERR_VALUE,
                       "size is %s, but the image is only %s; resize or pad first",
                       fl_size_describe(o->size).text, fl_size_describe(in).text);
    return fl_draw_crop(d, box_at(d->view % PLACES, in, o->size), (fl_fill){0}, err);
}

/* The flip comes first, which matters to the center when its margins are uneven. */
static fl_status draw_ten(const void *opts, fl_draw *d, fl_error *err)
{
    const crops_opts *o = opts;
    fl_op flip = {.kind = FL_OP_FLIP, .out = fl_plan_size(d->plan), .flip = o->axis};
    bool flipped = d->view >= PLACES;
    fl_note(d, "{s:b}", "flipped", flipped);
    if (flipped)
        FL_TRY(fl_draw_op(d, flip, err));
    return draw_five(o, d, err);
}

const fl_stage_def fl_stage_five_crop = {
    .name = "five_crop",
    .help = "Crop the four corners and the center, as five views. Their order is top left, top "
            "right, bottom left, bottom right and center.",
    .role = FL_ROLE_PIXELS,
    .takes_deep_pixels = true,
    .options = five_options,
    .opts_size = sizeof(crops_opts),
    .views = PLACES,
    .shared_size = shared_size,
    .draw = draw_five,
};

const fl_stage_def fl_stage_ten_crop = {
    .name = "ten_crop",
    .help = "Make the views of `five_crop` from the image and from its flipped copy.",
    .role = FL_ROLE_PIXELS,
    .takes_deep_pixels = true,
    .options = ten_options,
    .opts_size = sizeof(crops_opts),
    .views = 2 * PLACES,
    .shared_size = shared_size,
    .draw = draw_ten,
};
