#include "stages/geometry/grid_file.h"
#include "stages/geometry/projection.h"
#include "stages/stage.h"

typedef struct {
    fl_range rotate;
    fl_reals translate;
    fl_range scale;
    fl_reals shear;
    double perspective;
    fl_range lens;
    double elastic;
    int elastic_cells;
    fl_bytes grid;
    fl_sample_mode mode;
    fl_padding_mode padding_mode;
    bool align_corners;
    fl_fill fill;
    double p;

    fl_range shear_x, shear_y; /* from `shear` */
    fl_grid fixed;             /* from `grid` */
} grid_sample_opts;

static const fl_option options[] = {
    FL_OPT(grid_sample_opts, rotate, SWING, .def = "0", .min = -360, .max = 360,
           .help = "the angle in degrees, clockwise"),
    FL_OPT(grid_sample_opts, translate, REALS, .def = "0", .max = 1, .max_count = 2,
           .help = "the maximum shift, as [fraction of the width, fraction of the height] or one "
                   "number for both"),
    FL_OPT(grid_sample_opts, scale, RANGE, .def = "1", .min = 0.001, .max = 1000,
           .help = "the scale factor; values above 1 enlarge the image"),
    FL_OPT(grid_sample_opts, shear, REALS, .def = "0", .min = -89, .max = 89, .max_count = 4,
           .help = "the shear in degrees: x (meaning [-x, x]) or [low, high] shears horizontally, "
                   "and two more numbers give a vertical range"),
    FL_OPT(
        grid_sample_opts, perspective, REAL, .def = "0", .max = 1,
        .help =
            "how far each corner may move toward the center, like torchvision's distortion_scale"),
    FL_OPT(grid_sample_opts, lens, SWING, .def = "0", .min = -1, .max = 1,
           .help = "the lens distortion k in r(1 + k r^2), where r is 1 at the corners; a positive "
                   "value gives barrel distortion"),
    FL_OPT(grid_sample_opts, elastic, REAL, .def = "0", .max = FL_MAX_SIDE,
           .help = "the strength of elastic deformation: the maximum displacement along each axis, "
                   "in pixels"),
    FL_OPT(grid_sample_opts, elastic_cells, INT, .def = "4", .min = 1, .max = FL_MAX_LATTICE_CELLS,
           .help = "the number of grid cells along each axis for elastic deformation; more cells "
                   "give finer ripples"),
    FL_OPT(grid_sample_opts, grid, FILE,
           .help = "a .npy file of shape (H, W, 2) that holds (x, y) positions from -1 to 1; the "
                   "output size is then H x W"),
    FL_OPT(grid_sample_opts, mode, ENUM, .def = "bilinear", .names = fl_sample_mode_names,
           .help = "the interpolation"),
    FL_OPT(grid_sample_opts, padding_mode, ENUM, .def = "zeros", .names = fl_padding_mode_names,
           .help = "how to fill the area outside the image, as in PyTorch, except that zeros uses "
                   "the color `fill`"),
    FL_OPT(grid_sample_opts, align_corners, BOOL, .def = "false",
           .help = "whether -1 and 1 are the centers of the outermost pixels instead of the "
                   "image's edges; reflection mirrors at the same places"),
    FL_OPT(grid_sample_opts, fill, FILL, .def = "0",
           .help = "the color outside the image: one value, or one for each channel"),
    FL_OPT(grid_sample_opts, p, REAL, .def = "1", .max = 1, .help = "the probability of warping"),
    {0},
};

static fl_status prepare_shear(grid_sample_opts *o, fl_error *err)
{
    const double *at = o->shear.at;
    if (o->shear.count != 1 && o->shear.count != 2 && o->shear.count != 4)
        return fl_fail(err, FL_ERR_VALUE, "shear has %d values, not 1, 2 or 4", o->shear.count);
    for (int i = 1; i < o->shear.count; i += 2)
        if (at[i - 1] > at[i])
            return fl_fail(err, FL_ERR_VALUE, "shear runs from %g down to %g; put the lower first",
                           at[i - 1], at[i]);
    o->shear_x =
        o->shear.count == 1 ? (fl_range){-fabs(at[0]), fabs(at[0])} : (fl_range){at[0], at[1]};
    o->shear_y = o->shear.count == 4 ? (fl_range){at[2], at[3]} : (fl_range){0, 0};
    return FL_OK;
}

static fl_status prepare(void *opts, fl_format *format, fl_arena *arena, fl_error *err)
{
    grid_sample_opts *o = opts;
    FL_TRY(prepare_shear(o, err));
    FL_TRY(fl_fill_prepare(&o->fill, format, err));
    for (int i = 0; i < o->fill.count; i++)
        if (o->fill.at[i] != 0 && o->padding_mode != FL_PAD_ZEROS)
            return fl_fail(err, FL_ERR_VALUE, "fill needs padding_mode zeros, not %s",
                           fl_padding_mode_names[o->padding_mode]);
    if (o->grid.data && fl_grid_parse(o->grid, FL_MAX_SIDE, arena, &o->fixed, err) != FL_OK)
        return fl_error_context(err, "grid");
    return FL_OK;
}

static fl_status check_annotations(const void *opts, const fl_annotation_format *format,
                                   fl_error *err)
{
    const grid_sample_opts *o = opts;
    if (!format || o->p == 0)
        return FL_OK;
    const char *option = o->lens.low != 0 || o->lens.high != 0 ? "lens"
                         : o->elastic > 0                      ? "elastic"
                         : o->fixed.points                     ? "grid"
                                                               : NULL;
    if (option)
        return fl_fail(err, FL_ERR_VALUE,
                       "boxes cannot follow `%s`, which does not say where a point goes; remove it",
                       option);
    if (o->padding_mode == FL_PAD_REFLECTION)
        return fl_fail(err, FL_ERR_VALUE,
                       "padding_mode reflection would show copies of objects that have no boxes; "
                       "use zeros or border");
    return FL_OK;
}

static fl_size shared_size(const void *opts, fl_rng *slice_rng, fl_size in)
{
    (void)slice_rng;
    const grid_sample_opts *o = opts;
    if (!o->fixed.points || o->p == 0)
        return in;
    return o->p == 1 || fl_size_equal(in, o->fixed.size) ? o->fixed.size : (fl_size){0, 0};
}

static double draw_swing(fl_draw *d, double most)
{
    return fl_rng_uniform(&d->rng, (fl_range){-most, most});
}

static fl_transform draw_affine(const grid_sample_opts *o, fl_draw *d, fl_size size)
{
    fl_affine a;
    a.angle = fl_rng_uniform(&d->rng, o->rotate);
    a.translate_x = rint(draw_swing(d, o->translate.at[0] * size.width));
    a.translate_y = rint(draw_swing(d, o->translate.at[o->translate.count - 1] * size.height));
    a.scale = fl_rng_uniform(&d->rng, o->scale);
    a.shear_x = fl_rng_uniform(&d->rng, o->shear_x);
    a.shear_y = fl_rng_uniform(&d->rng, o->shear_y);
    fl_note(d, "{s:f, s:[i, i], s:f, s:[f, f]}", "angle", a.angle, "translate", (int)a.translate_x,
            (int)a.translate_y, "scale", a.scale, "shear", a.shear_x, a.shear_y);
    return fl_transform_affine(size, &a);
}

static int draw_corner(const grid_sample_opts *o, fl_draw *d, int length, bool far_end)
{
    int half = length / 2;
    int inset = (int)fl_rng_int(&d->rng, 0, (int)(o->perspective * half));
    return far_end ? length - 1 - inset : inset;
}

static fl_transform draw_perspective(const grid_sample_opts *o, fl_draw *d, fl_size size)
{
    fl_corners c;
    for (int i = 0; i < 4; i++) {
        c.at[i][0] = draw_corner(o, d, size.width, i == 1 || i == 2);
        c.at[i][1] = draw_corner(o, d, size.height, i >= 2);
    }
    fl_note(d, "{s:[[i, i], [i, i], [i, i], [i, i]]}", "corners", c.at[0][0], c.at[0][1],
            c.at[1][0], c.at[1][1], c.at[2][0], c.at[2][1], c.at[3][0], c.at[3][1]);
    return fl_transform_perspective(size, &c);
}

static fl_lens draw_lens(const grid_sample_opts *o, fl_draw *d, fl_size size)
{
    double k = fl_rng_uniform(&d->rng, o->lens), width = size.width, height = size.height;
    fl_note(d, "{s:f}", "lens", k);
    fl_point centre = {(float)((width - 1) / 2), (float)((height - 1) / 2)};
    return (fl_lens){centre, (float)(k / ((width * width + height * height) / 4))};
}

static void note_lattice(fl_draw *d, const fl_point *knots, int side)
{
    json_t *rows = json_array();
    for (int y = 0; y < side; y++) {
        json_t *row = json_array();
        for (int x = 0; x < side; x++, knots++)
            json_array_append_new(row, json_pack("[f, f]", (double)knots->x, (double)knots->y));
        json_array_append_new(rows, row);
    }
    fl_note(d, "{s:o}", "elastic", rows);
}

static fl_status draw_elastic(const grid_sample_opts *o, fl_draw *d, fl_lattice *lattice,
                              fl_error *err)
{
    int side = o->elastic_cells + 3;
    fl_point *knots = fl_arena_alloc(&d->plan->arena, sizeof *knots * side * side);
    if (!knots)
        return fl_fail_memory(err);
    for (int i = 0; i < side * side; i++) {
        knots[i].x = (float)draw_swing(d, o->elastic);
        knots[i].y = (float)draw_swing(d, o->elastic);
    }
    if (d->notes)
        note_lattice(d, knots, side);
    *lattice = (fl_lattice){o->elastic_cells, knots};
    return FL_OK;
}

static fl_status draw(const void *opts, fl_draw *d, fl_error *err)
{
    const grid_sample_opts *o = opts;
    bool applied = fl_rng_chance(&d->rng, o->p);
    fl_note(d, "{s:b}", "applied", applied);
    if (!applied)
        return FL_OK;

    fl_size in = fl_plan_size(d->plan);
    fl_warp warp = {
        .in = in,
        .out = o->fixed.points ? o->fixed.size : in,
        .sampling = {o->mode, o->padding_mode, o->align_corners},
        .grid = o->fixed.points,
    };
    fl_fill_pixel(o->fill, d->plan->dtype, d->plan->channels, warp.fill);

    fl_transform transform = draw_affine(o, d, in);
    if (o->perspective > 0)
        transform = fl_transform_product(transform, draw_perspective(o, d, in));
    warp.projection = fl_transform_projection(transform);
    if (o->lens.low != 0 || o->lens.high != 0)
        warp.lens = draw_lens(o, d, in);
    if (o->elastic > 0)
        FL_TRY(draw_elastic(o, d, &warp.elastic, err));
    return fl_draw_op(d, (fl_op){.kind = FL_OP_WARP, .out = warp.out, .warp = warp}, err);
}

const fl_stage_def fl_stage_grid_sample = {
    .name = "grid_sample",
    .help = "Warp the image with an affine, perspective, lens or elastic transform, or with a "
            "fixed grid. Any combination of them resamples the image only once.",
    .role = FL_ROLE_PIXELS,
    .takes_deep_pixels = true,
    .options = options,
    .opts_size = sizeof(grid_sample_opts),
    .prepare = prepare,
    .check_annotations = check_annotations,
    .shared_size = shared_size,
    .draw = draw,
};
