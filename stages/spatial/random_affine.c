#include "stages/geometry/border.h"
#include "stages/random/portable_math.h"

static const char *const unit_names[] = {"shares", "pixels", NULL};

typedef struct {
    fl_range scale, scale_y;
    bool balance_scale;
    fl_range rotate, shear_x, shear_y, translate_x, translate_y;
    enum { IN_SHARES, IN_PIXELS } unit;
    fl_sample_mode mode;
    fl_fill fill;
    fl_border padding_mode;
} random_affine_opts;

static const fl_option options[] = {
    FL_OPT(random_affine_opts, scale, RANGE, .def = "1", .min = 0.001, .max = 1000,
           .help = "the scale factor; values above 1 enlarge the image"),
    FL_OPT(random_affine_opts, scale_y, RANGE, .min = 0.001, .max = 1000,
           .help = "a separate scale factor for the height; by default, the aspect ratio is kept"),
    FL_OPT(
        random_affine_opts, balance_scale, BOOL, .def = "false",
        .help =
            "make shrinking and enlarging equally likely, even if the range is not centered on 1"),
    FL_OPT(random_affine_opts, rotate, SWING, .def = "0", .min = -360, .max = 360,
           .help = "the angle in degrees, clockwise"),
    FL_OPT(random_affine_opts, shear_x, SWING, .def = "0", .min = -89, .max = 89,
           .help = "the horizontal shear in degrees; a positive value moves the top to the right"),
    FL_OPT(random_affine_opts, shear_y, SWING, .def = "0", .min = -89, .max = 89,
           .help = "the vertical shear in degrees; a positive value moves the left side down"),
    FL_OPT(random_affine_opts, translate_x, SWING, .def = "0", .min = -FL_MAX_SIDE,
           .max = FL_MAX_SIDE, .help = "the shift to the right, truncated to whole pixels"),
    FL_OPT(random_affine_opts, translate_y, SWING, .def = "0", .min = -FL_MAX_SIDE,
           .max = FL_MAX_SIDE, .help = "the shift downward, truncated to whole pixels"),
    FL_OPT(random_affine_opts, unit, ENUM, .def = "shares", .names = unit_names,
           .help = "the unit of translate_x and translate_y; shares means fractions of the width "
                   "and the height"),
    FL_OPT(random_affine_opts, mode, ENUM, .def = "bilinear", .names = fl_sample_mode_names,
           .help = "the interpolation"),
    FL_BORDER_OPTIONS(random_affine_opts),
    {0},
};

static double largest(fl_range range)
{
    return fmax(fabs(range.low), fabs(range.high));
}

static fl_status prepare(void *opts, fl_format *format, fl_arena *arena, fl_error *err)
{
    (void)arena;
    random_affine_opts *o = opts;
    double shift = fmax(largest(o->translate_x), largest(o->translate_y));
    if (o->unit == IN_SHARES && shift > 1)
        return fl_fail(err, FL_ERR_VALUE,
                       "a shift of %g is more than the whole image; for pixels, set 'unit: pixels'",
                       shift);
    return fl_border_prepare(o->padding_mode, &o->fill, format, err);
}

static fl_status check_annotations(const void *opts, const fl_annotation_format *format,
                                   fl_error *err)
{
    return fl_border_check_annotations(((const random_affine_opts *)opts)->padding_mode, format,
                                       err);
}

static double draw_scale(const random_affine_opts *o, fl_rng *rng, fl_range range)
{
    if (o->balance_scale && range.low < 1 && range.high > 1)
        range = fl_rng_chance(rng, 0.5) ? (fl_range){range.low, 1} : (fl_range){1, range.high};
    return fl_rng_uniform(rng, range);
}

static int draw_shift(const random_affine_opts *o, fl_rng *rng, fl_range range, int side)
{
    return o->unit == IN_PIXELS ? (int)fl_rng_int(rng, (int)range.low, (int)range.high)
                                : (int)(fl_rng_uniform(rng, range) * side);
}

static fl_status draw(const void *opts, fl_draw *d, fl_error *err)
{
    const random_affine_opts *o = opts;
    fl_size size = fl_plan_size(d->plan);
    double scale_x = draw_scale(o, &d->rng, o->scale);
    double scale_y = o->scale_y.high > 0 ? draw_scale(o, &d->rng, o->scale_y) : scale_x;
    double angle = fl_rng_uniform(&d->rng, o->rotate);
    double shear_x = fl_rng_uniform(&d->rng, o->shear_x);
    double shear_y = fl_rng_uniform(&d->rng, o->shear_y);
    int right = draw_shift(o, &d->rng, o->translate_x, size.width);
    int down = draw_shift(o, &d->rng, o->translate_y, size.height);
    fl_note(d, "{s:[f, f], s:f, s:[f, f], s:[i, i]}", "scale", scale_x, scale_y, "angle", angle,
            "shear", shear_x, shear_y, "translate", right, down);

    /* A projection runs backwards, so it undoes the last step first. Two shears that add up to a
     * right angle flatten the image, and nothing can undo that, so they are left out. */
    double tan_x = fl_tan_degrees(shear_x), tan_y = fl_tan_degrees(shear_y),
           area = 1 - tan_x * tan_y;
    fl_transform unshear =
        fabs(area) < 1e-6
            ? fl_transform_shift(0, 0)
            : (fl_transform){{{1 / area, tan_x / area, 0}, {tan_y / area, 1 / area, 0}, {0, 0, 1}}};
    double x = (size.width - 1) / 2.0, y = (size.height - 1) / 2.0;
    double c = fl_cos_degrees(angle), s = fl_sin_degrees(angle);
    fl_transform rest = {
        {{c / scale_x, s / scale_x, x}, {-s / scale_y, c / scale_y, y}, {0, 0, 1}}};
    fl_transform map = fl_transform_product(
        rest, fl_transform_product(unshear, fl_transform_shift(-x - right, -y - down)));

    fl_warp warp = {size, size, fl_border_sampling(o->padding_mode, o->mode),
                    .projection = fl_transform_projection(map)};
    fl_fill_pixel(o->fill, d->plan->dtype, d->plan->channels, warp.fill);
    return fl_draw_op(d, (fl_op){FL_OP_WARP, .out = size, .warp = warp}, err);
}

const fl_stage_def fl_stage_random_affine = {
    .name = "random_affine",
    .help = "Apply a random affine transform, as Albumentations' Affine does. It scales, rotates, "
            "shears and translates the image about its center, in that order.",
    .role = FL_ROLE_PIXELS,
    .takes_deep_pixels = true,
    .options = options,
    .opts_size = sizeof(random_affine_opts),
    .prepare = prepare,
    .check_annotations = check_annotations,
    .draw = draw,
};
