/* YOLO's warp. It differs from `grid_sample` in having an output size, which is what brings a
 * mosaic down to the model's, and in what its shear, shift and perspective mean. */
#include "stages/random/portable_math.h"
#include "stages/stage.h"

typedef struct {
    fl_size size;
    fl_range scale;
    double translate;
    fl_range rotate, shear;
    double perspective;
    fl_sample_mode mode;
    fl_fill fill;
} affine_warp_opts;

static const fl_option options[] = {
    FL_OPT(affine_warp_opts, size, SIZE, .required = true, .min = 1, .max = FL_MAX_SIDE,
           .help = "the output size"),
    FL_OPT(affine_warp_opts, scale, RANGE, .def = "1", .min = 0.001, .max = 1000,
           .help = "the scale factor; values above 1 enlarge the image, and Ultralytics' scale=0.5 "
                   "is [0.5, 1.5]"),
    FL_OPT(affine_warp_opts, translate, REAL, .def = "0", .max = 1,
           .help = "the maximum shift of the image's center from the output's, as a fraction of "
                   "the output's width and height"),
    FL_OPT(affine_warp_opts, rotate, SWING, .def = "0", .min = -360, .max = 360,
           .help = "the angle in degrees, clockwise"),
    /* At 45 degrees along both axes, the image would collapse into a line. */
    FL_OPT(affine_warp_opts, shear, SWING, .def = "0", .min = -44, .max = 44,
           .help = "the shear in degrees, picked separately for each axis"),
    FL_OPT(affine_warp_opts, perspective, REAL, .def = "0", .max = 0.01,
           .help = "the maximum perspective coefficient, as in Ultralytics; it is picked "
                   "separately for each axis"),
    FL_OPT(affine_warp_opts, mode, ENUM, .def = "bilinear", .names = fl_sample_mode_names,
           .help = "the interpolation"),
    FL_OPT(affine_warp_opts, fill, FILL, .def = "114",
           .help = "the color outside the image: one value, or one for each channel"),
    {0},
};

static fl_status prepare(void *opts, fl_format *format, fl_arena *arena, fl_error *err)
{
    (void)arena;
    return fl_fill_prepare(&((affine_warp_opts *)opts)->fill, format, err);
}

static fl_size shared_size(const void *opts, fl_rng *slice_rng, fl_size in)
{
    (void)slice_rng, (void)in;
    return ((const affine_warp_opts *)opts)->size;
}

/* Each of these draws one step of the map from the input to the output. */

/* The depth is 1 at the centre. A corner at a depth of 0 or less would land on the far side of the
 * horizon and turn its boxes inside out, so a tilt that comes near that is reduced. */
static fl_transform draw_tilt(const affine_warp_opts *o, fl_draw *d, fl_size in)
{
    const double most_change = 0.9;
    fl_range range = {-o->perspective, o->perspective};
    double x = fl_rng_uniform(&d->rng, range), y = fl_rng_uniform(&d->rng, range);
    double change = (fabs(x) * in.width + fabs(y) * in.height) / 2;
    if (change > most_change) {
        x *= most_change / change;
        y *= most_change / change;
    }
    fl_note(d, "{s:[f, f]}", "perspective", x, y);
    return (fl_transform){{{1, 0, 0}, {0, 1, 0}, {x, y, 1}}};
}

static fl_transform draw_turn(const affine_warp_opts *o, fl_draw *d)
{
    double angle = fl_rng_uniform(&d->rng, o->rotate), scale = fl_rng_uniform(&d->rng, o->scale);
    fl_note(d, "{s:f, s:f}", "angle", angle, "scale", scale);
    double c = scale * fl_cos_degrees(angle), s = scale * fl_sin_degrees(angle);
    return (fl_transform){{{c, -s, 0}, {s, c, 0}, {0, 0, 1}}};
}

static fl_transform draw_shear(const affine_warp_opts *o, fl_draw *d)
{
    double x = fl_rng_uniform(&d->rng, o->shear), y = fl_rng_uniform(&d->rng, o->shear);
    fl_note(d, "{s:[f, f]}", "shear", x, y);
    return (fl_transform){{{1, fl_tan_degrees(x), 0}, {fl_tan_degrees(y), 1, 0}, {0, 0, 1}}};
}

static fl_transform draw_center(const affine_warp_opts *o, fl_draw *d)
{
    fl_range range = {0.5 - o->translate, 0.5 + o->translate};
    double x = fl_rng_uniform(&d->rng, range) * o->size.width;
    double y = fl_rng_uniform(&d->rng, range) * o->size.height;
    fl_note(d, "{s:[f, f]}", "center", x, y);
    return fl_transform_shift(x, y);
}

/* A projection runs backwards, and has pixel centres at integers, where `forwards` has pixel edges.
 * That of an affine map ends in exactly (0, 0, 1), which lets the kernels take their fast paths. */
static fl_projection projection_of(fl_transform forwards, bool is_affine)
{
    fl_transform backwards = fl_transform_adjugate(forwards);
    double divisor = is_affine ? backwards.m[2][2] : fl_transform_determinant(forwards);
    for (int i = 0; i < 9; i++)
        backwards.m[i / 3][i % 3] /= divisor;
    backwards = fl_transform_product(backwards, fl_transform_shift(0.5, 0.5));
    return fl_transform_projection(fl_transform_product(fl_transform_shift(-0.5, -0.5), backwards));
}

static fl_status draw(const void *opts, fl_draw *d, fl_error *err)
{
    const affine_warp_opts *o = opts;
    fl_size in = fl_plan_size(d->plan);
    fl_transform map = fl_transform_shift(-in.width / 2.0, -in.height / 2.0);
    map = fl_transform_product(draw_tilt(o, d, in), map);
    map = fl_transform_product(draw_turn(o, d), map);
    map = fl_transform_product(draw_shear(o, d), map);
    map = fl_transform_product(draw_center(o, d), map);

    fl_warp warp = {.in = in,
                    .out = o->size,
                    .sampling = {o->mode},
                    .projection = projection_of(map, o->perspective == 0)};
    fl_fill_pixel(o->fill, d->plan->dtype, d->plan->channels, warp.fill);
    return fl_draw_op(d, (fl_op){.kind = FL_OP_WARP, .out = warp.out, .warp = warp}, err);
}

const fl_stage_def fl_stage_affine_warp = {
    .name = "affine_warp",
    .help =
        "Apply YOLO's random affine or perspective transform. It scales, rotates and shears the "
        "image about its center, and puts that center near the middle of an output of fixed size.",
    .role = FL_ROLE_PIXELS,
    .takes_deep_pixels = true,
    .options = options,
    .opts_size = sizeof(affine_warp_opts),
    .prepare = prepare,
    .shared_size = shared_size,
    .draw = draw,
};
