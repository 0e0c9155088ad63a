#include "stages/batch/mix.h"

#include <math.h>

#include "stages/random/portable_math.h"
#include "stages/stage.h"

const char *const fl_mix_kind_names[] = {"none", "mixup", "cutmix"};

static const char *const partner_names[] = {"roll", "reverse", NULL};

static const fl_option options[] = {
    FL_OPT(fl_mix_opts, mixup, REAL, .def = "0", .max = 1000,
           .help = "mixup's alpha; 0 leaves mixup out"),
    FL_OPT(fl_mix_opts, cutmix, REAL, .def = "0", .max = 1000,
           .help = "CutMix's alpha; 0 leaves CutMix out"),
    FL_OPT(fl_mix_opts, cutmix_share, REAL, .def = "0.5", .max = 1,
           .help = "the share of mixed batches that get CutMix, when both are on"),
    FL_OPT(fl_mix_opts, p, REAL, .def = "1", .max = 1,
           .help = "the probability of mixing a batch; its labels are soft either way"),
    FL_OPT(fl_mix_opts, smoothing, REAL, .def = "0", .max = 1,
           .help = "the share of each label that is spread over all the classes"),
    FL_OPT(fl_mix_opts, partner, ENUM, .def = "roll", .names = partner_names,
           .help = "roll takes the row before, as torchvision does; reverse takes the batch "
                   "backwards, as timm does"),
    FL_OPT(fl_mix_opts, classes, INT, .min = 1, .max = 1 << 24,
           .help = "the width of a soft label; without it, the dataset's classes"),
    {0},
};

static double draw_log_of_unit(fl_rng *rng)
{
    return fl_log_e(1 - fl_rng_uniform(rng, (fl_range){0, 1}));
}

/* The logarithm of a gamma variate, which for a small shape would itself underflow. The variate is
 * the product of U^(1/shape) and one of shape + 1, which comes from Cheng's rejection method. */
static double draw_log_gamma(fl_rng *rng, double shape)
{
    double a = shape + 1, spread = sqrt(2 * a - 1);
    for (;;) {
        double u = fl_rng_uniform(rng, (fl_range){0x1p-53, 1 - 0x1p-53});
        double v = fl_log_e(u / (1 - u)) / spread;
        double bound = a - 2 * M_LN2 + (a + spread) * v - a * fl_exp(v);
        if (bound >= 2 * fl_log_e(u) + draw_log_of_unit(rng))
            return fl_log_e(a) + v + draw_log_of_unit(rng) / shape;
    }
}

/* Beta(alpha, alpha): the first of two gamma variates over their sum. */
static double draw_beta(fl_rng *rng, double alpha)
{
    double own = draw_log_gamma(rng, alpha), other = draw_log_gamma(rng, alpha);
    return 1 / (1 + fl_exp(fmin(fmax(other - own, -80), 80)));
}

static fl_mix draw_paste(fl_rng *rng, double alpha, fl_size size)
{
    double half = sqrt(1 - draw_beta(rng, alpha)) / 2;
    int up = (int)(half * size.height), across = (int)(half * size.width);
    int y = (int)fl_rng_int(rng, 0, size.height - 1), x = (int)fl_rng_int(rng, 0, size.width - 1);
    fl_rect box =
        fl_rect_intersect((fl_rect){y - up, x - across, 2 * up, 2 * across}, fl_rect_whole(size));
    double taken = (double)box.height * box.width / ((double)size.height * size.width);
    return (fl_mix){FL_MIX_PASTE, 1 - taken, box};
}

fl_mix fl_mix_draw(const fl_mix_opts *opts, fl_rng *slice_rng, fl_size size)
{
    if (!fl_rng_chance(slice_rng, opts->p) || (opts->mixup == 0 && opts->cutmix == 0))
        return (fl_mix){FL_MIX_NONE, 1};
    bool pastes = fl_rng_chance(slice_rng, opts->cutmix_share);
    if (opts->cutmix > 0 && (pastes || opts->mixup == 0))
        return draw_paste(slice_rng, opts->cutmix, size);
    return (fl_mix){FL_MIX_BLEND, draw_beta(slice_rng, opts->mixup)};
}

/* Blending infinities would give NaNs, whose bits differ between devices. */
static fl_status check_finite(const fl_pack *pack, fl_error *err)
{
    const float largest_float16 = 65504;
    for (int c = 0; pack->normalize && pack->dtype == FL_FLOAT16 && c < FL_MAX_CHANNELS; c++)
        if (fmaxf(fabsf(pack->mean[c]), 1 - pack->mean[c]) / pack->std[c] > largest_float16)
            return fl_fail(err, FL_ERR_VALUE,
                           "normalize's std %g overflows float16, which mixup cannot blend",
                           pack->std[c]);
    return FL_OK;
}

static fl_status prepare(void *opts, fl_format *format, fl_arena *arena, fl_error *err)
{
    (void)arena;
    format->mix = opts;
    if (format->views > 0)
        return fl_fail(err, FL_ERR_VALUE, "a recipe with views cannot mix");
    if (format->mix->mixup > 0 && format->pack.dtype == FL_UINT8)
        return fl_fail(err, FL_ERR_VALUE,
                       "mixup needs a float dtype; set batch.dtype, or normalize");
    return format->mix->mixup > 0 ? check_finite(&format->pack, err) : FL_OK;
}

const fl_stage_def fl_stage_mix = {
    .name = "mix",
    .help = "Mix each picture with another of its batch, by mixup or CutMix. Labels become float32 "
            "rows of probabilities.",
    .role = FL_ROLE_MIX,
    .options = options,
    .opts_size = sizeof(fl_mix_opts),
    .prepare = prepare,
};
