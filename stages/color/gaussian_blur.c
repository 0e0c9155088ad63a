#include "stages/random/portable_math.h"
#include "stages/stage.h"

enum { ONE = 1 << FL_BLUR_BITS, PILLOW_BOXES = 3 };

/* A box of Pillow's has a radius below sigma, so this keeps it within FL_MAX_BLUR_RADIUS. */
enum { MAX_SIGMA = 60 };

typedef enum { TORCHVISION, PILLOW } blur_rule;

static const char *const rule_names[] = {"torchvision", "pillow", NULL};

typedef struct {
    fl_size kernel_size;
    fl_range sigma;
    blur_rule rule;
} blur_opts;

static const fl_option options[] = {
    FL_OPT(blur_opts, kernel_size, SIZE, .min = 1, .max = 2 * FL_MAX_BLUR_RADIUS + 1,
           .help = "the kernel's size, which must be odd; it is required with rule torchvision, "
                   "and not allowed with rule pillow"),
    FL_OPT(blur_opts, sigma, RANGE, .def = "[0.1, 2]", .min = 0.001, .max = MAX_SIGMA,
           .help = "the standard deviation in pixels, which Pillow calls the radius"),
    FL_OPT(blur_opts, rule, ENUM, .def = "torchvision", .names = rule_names,
           .help = "torchvision samples a Gaussian and reflects the edges; pillow runs three box "
                   "filters and repeats the edges"),
    {0},
};

static fl_status prepare(void *opts, fl_format *format, fl_arena *arena, fl_error *err)
{
    (void)format, (void)arena;
    const blur_opts *o = opts;
    fl_size size = o->kernel_size;
    if (o->rule == PILLOW && size.width > 0)
        return fl_fail(err, FL_ERR_VALUE, "rule pillow has no kernel_size, but it is %s",
                       fl_size_describe(size).text);
    if (o->rule == TORCHVISION && size.width == 0)
        return fl_fail(err, FL_ERR_VALUE, "give a kernel_size, such as 23, or 'rule: pillow'");
    if (o->rule == TORCHVISION && (size.height % 2 == 0 || size.width % 2 == 0))
        return fl_fail(err, FL_ERR_VALUE, "kernel_size is %s, but both sides must be odd",
                       fl_size_describe(size).text);
    return FL_OK;
}

/* Leaves out the taps whose weights round to nothing. */
static fl_blur sampled_gaussian(double sigma, int taps)
{
    const double negligible_sigmas = 8;
    int radius = FL_MIN(taps / 2, (int)(negligible_sigmas * sigma));
    double density[FL_MAX_BLUR_RADIUS + 1], total = 1;
    for (int k = 1; k <= radius; k++) {
        density[k] = fl_exp(-0.5 * (k / sigma) * (k / sigma));
        total += 2 * density[k];
    }
    fl_blur blur = {.reflect = true, .weights = {ONE}};
    for (int k = 1; k <= radius && (blur.weights[k] = (uint32_t)(density[k] / total * ONE)); k++) {
        blur.weights[0] -= 2 * blur.weights[k];
        blur.radius = k;
    }
    return blur;
}

/* The extended box of Gwosdek et al. that has this variance: whole taps, and a part of one more at
 * each end. The mix of float and double is Pillow's, and decides the weights' last bits. */
static fl_blur extended_box(float variance)
{
    float length = (float)sqrt(12.0 * variance + 1), whole = (float)floor((length - 1.0) / 2);
    float part = (2 * whole + 1) * (whole * (whole + 1) - 3 * variance) /
                 (6 * (variance - (whole + 1) * (whole + 1)));
    float radius = whole + part;
    uint32_t inner = (uint32_t)((float)ONE / (2 * radius + 1));
    fl_blur blur = {.radius = (int)radius + 1};
    for (int k = 0; k < blur.radius; k++)
        blur.weights[k] = inner;
    blur.weights[blur.radius] = (ONE - (2 * blur.radius - 1) * inner) / 2;
    return blur;
}

static fl_status draw_axis(const blur_opts *o, fl_draw *d, double sigma, bool vertical,
                           fl_error *err)
{
    int taps = vertical ? o->kernel_size.height : o->kernel_size.width;
    int passes = o->rule == PILLOW ? PILLOW_BOXES : 1;
    fl_op op = {.kind = FL_OP_BLUR, .out = fl_plan_size(d->plan)};
    op.blur = o->rule == PILLOW ? extended_box((float)sigma * (float)sigma / PILLOW_BOXES)
                                : sampled_gaussian(sigma, taps);
    op.blur.vertical = vertical;
    for (int pass = 0; pass < passes; pass++)
        FL_TRY(fl_draw_op(d, op, err));
    return FL_OK;
}

static fl_status draw(const void *opts, fl_draw *d, fl_error *err)
{
    const blur_opts *o = opts;
    double sigma = fl_rng_uniform(&d->rng, o->sigma);
    fl_note(d, "{s:f}", "sigma", sigma);
    FL_TRY(draw_axis(o, d, sigma, false, err));
    return draw_axis(o, d, sigma, true, err);
}

const fl_stage_def fl_stage_gaussian_blur = {
    .name = "gaussian_blur",
    .help = "Apply a Gaussian blur with a random sigma.",
    .role = FL_ROLE_PIXELS,
    .options = options,
    .opts_size = sizeof(blur_opts),
    .prepare = prepare,
    .draw = draw,
};
