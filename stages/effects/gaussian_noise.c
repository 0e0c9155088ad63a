#include "stages/random/portable_math.h"
#include "stages/stage.h"

typedef struct {
    fl_range std, mean;
    bool per_channel;
    const float *quantiles;
} gaussian_noise_opts;

static const fl_option options[] = {
    FL_OPT(gaussian_noise_opts, std, RANGE, .required = true, .max = 1,
           .help = "the standard deviation, as a fraction of 255; 0.02 is faint"),
    FL_OPT(gaussian_noise_opts, mean, RANGE, .def = "0", .min = -1, .max = 1,
           .help = "the mean, as a fraction of 255"),
    FL_OPT(gaussian_noise_opts, per_channel, BOOL, .def = "true",
           .help = "if false, all the channels of a pixel get the same noise"),
    {0},
};

/* The standard normal's density, times the square root of 2 pi. */
static double bell(double z)
{
    return fl_exp(-z * z / 2);
}

/* The value at the middle of each equally likely slice. From one to the next, two steps of Newton's
 * method find where the area under the density, by Simpson's rule, has grown by a slice. */
static void fill_quantiles(float quantiles[FL_QUANTILES])
{
    const double slice = sqrt(2 * M_PI) / FL_QUANTILES;
    double z = 0;
    for (int i = 0; i < FL_QUANTILES / 2; i++) {
        double area = i == 0 ? slice / 2 : slice, start = bell(z), step = area / start;
        for (int round = 0; round < 2; round++) {
            double end = bell(z + step);
            step += (area - step * (start + 4 * bell(z + step / 2) + end) / 6) / end;
        }
        z += step;
        quantiles[FL_QUANTILES / 2 + i] = (float)z;
        quantiles[FL_QUANTILES / 2 - 1 - i] = (float)-z;
    }
}

static fl_status prepare(void *opts, fl_format *format, fl_arena *arena, fl_error *err)
{
    (void)format;
    float *quantiles = fl_arena_alloc(arena, FL_QUANTILES * sizeof *quantiles);
    if (!quantiles)
        return fl_fail_memory(err);
    fill_quantiles(quantiles);
    ((gaussian_noise_opts *)opts)->quantiles = quantiles;
    return FL_OK;
}

static fl_status draw(const void *opts, fl_draw *d, fl_error *err)
{
    const gaussian_noise_opts *o = opts;
    double deviation = fl_rng_uniform(&d->rng, o->std), mean = fl_rng_uniform(&d->rng, o->mean);
    fl_note(d, "{s:f, s:f}", "std", deviation, "mean", mean);
    fl_added_noise noise = {fl_rng_bits(&d->rng), (float)(mean * UINT8_MAX),
                            (float)(deviation * UINT8_MAX), o->per_channel, o->quantiles};
    return fl_draw_op(d, (fl_op){FL_OP_NOISE, .out = fl_plan_size(d->plan), .noise = noise}, err);
}

const fl_stage_def fl_stage_gaussian_noise = {
    .name = "gaussian_noise",
    .help = "Add Gaussian noise. The noise is rounded toward 0 to whole numbers.",
    .role = FL_ROLE_PIXELS,
    .options = options,
    .opts_size = sizeof(gaussian_noise_opts),
    .effect = &fl_op_noise,
    .prepare = prepare,
    .draw = draw,
};
