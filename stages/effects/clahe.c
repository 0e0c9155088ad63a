#include "stages/random/portable_math.h"
#include "stages/stage.h"

typedef struct {
    fl_range clip_limit;
    fl_size tiles;
    const fl_lab_tables *lab;
} clahe_opts;

static const fl_option options[] = {
    FL_OPT(clahe_opts, clip_limit, RANGE, .def = "[1, 4]", .min = 0.001, .max = 1000,
           .help = "the limit on a bin of a tile's histogram, as a multiple of the mean; a higher "
                   "limit gives more contrast"),
    FL_OPT(clahe_opts, tiles, SIZE, .def = "8", .min = 1, .max = 256,
           .help = "the number of rows and columns of tiles"),
    {0},
};

static double power(double base, double exponent)
{
    return fl_exp(exponent * fl_log_e(base));
}

/* The primaries and the curve of sRGB, and the white of D65. */
static void fill_tables(fl_lab_tables *lab)
{
    static const double white[3] = {0.950456, 1, 1.088754};
    static const fl_transform to_xyz = {{{0.412453, 0.357580, 0.180423},
                                         {0.212671, 0.715160, 0.072169},
                                         {0.019334, 0.119193, 0.950227}}};
    fl_transform back = fl_transform_adjugate(to_xyz);
    for (int row = 0; row < 3; row++) {
        for (int column = 0; column < 3; column++) {
            lab->to_xyz[row][column] =
                fl_round_to_int32(to_xyz.m[row][column] / white[row] * (1 << FL_LAB_MATRIX_BITS));
            lab->to_rgb[row][column] =
                (float)(back.m[row][column] * white[column] / fl_transform_determinant(to_xyz));
        }
        assert(lab->to_xyz[row][0] + lab->to_xyz[row][1] + lab->to_xyz[row][2] ==
               1 << FL_LAB_MATRIX_BITS);
    }
    for (int level = 0; level < FL_LEVELS; level++) {
        double v = level / 255.0,
               light = v <= 0.04045 ? v / 12.92 : power((v + 0.055) / 1.055, 2.4);
        lab->linear[level] = fl_round_to_int32(light * FL_LAB_LINEAR_ONE);
    }
    for (int step = 0; step <= FL_LAB_LINEAR_ONE; step++) {
        double share = (double)step / FL_LAB_LINEAR_ONE,
               line = share * FL_LAB_SLOPE + FL_LAB_OFFSET;
        double root = line < FL_LAB_KNEE ? line : power(share, 1.0 / 3);
        /* OpenCV rounds to float32 first, which decides two of the entries. */
        lab->roots[step] = (int32_t)rintf((float)root * (1 << FL_LAB_ROOT_BITS));
    }
    for (int step = 0; step < FL_LAB_STEPS_BACK; step++) {
        double light = (double)step / FL_LAB_STEPS_BACK;
        double v = light <= 0.0031308 ? 12.92 * light : 1.055 * power(light, 1 / 2.4) - 0.055;
        lab->levels[step] = fl_round_to_int32(255 * v);
    }
}

static fl_status prepare(void *opts, fl_format *format, fl_arena *arena, fl_error *err)
{
    (void)format;
    fl_lab_tables *lab = fl_arena_alloc(arena, sizeof *lab);
    if (!lab)
        return fl_fail_memory(err);
    fill_tables(lab);
    ((clahe_opts *)opts)->lab = lab;
    return FL_OK;
}

static bool is_fixed(const void *opts)
{
    const clahe_opts *o = opts;
    return o->clip_limit.low == o->clip_limit.high;
}

static fl_status draw(const void *opts, fl_draw *d, fl_error *err)
{
    const clahe_opts *o = opts;
    fl_clahe clahe = {fl_rng_uniform(&d->rng, o->clip_limit), o->tiles, o->lab};
    fl_note(d, "{s:f}", "clip_limit", clahe.clip_limit);
    return fl_draw_op(d, (fl_op){FL_OP_CLAHE, .out = fl_plan_size(d->plan), .clahe = clahe}, err);
}

const fl_stage_def fl_stage_clahe = {
    .name = "clahe",
    .help = "Apply contrast-limited adaptive histogram equalization to the lightness, as OpenCV's "
            "CLAHE does.",
    .role = FL_ROLE_PIXELS,
    .options = options,
    .opts_size = sizeof(clahe_opts),
    .effect = &fl_op_clahe,
    .prepare = prepare,
    .is_fixed = is_fixed,
    .draw = draw,
};
