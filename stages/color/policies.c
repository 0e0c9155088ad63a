/* The stages that augment by a policy, rand_augment and trivial_augment. Each draws adjustments
 * from a fixed list, and a magnitude says how strong they are. The order of the lists and of the
 * draws decides every batch, so it never changes. */
#include "stages/color/adjustment.h"

/* The first member of each policy's options. */
typedef struct {
    int num_magnitude_bins;
    fl_ints mode;
    fl_fill fill;
} policy_opts;

#define POLICY_OPTIONS                                                                            \
    FL_OPT(policy_opts, num_magnitude_bins, INT, .def = "31", .min = 2, .max = 1000,              \
           .help =                                                                                \
               "the number of magnitudes from the weakest to the strongest, as in torchvision"),  \
        FL_OPT(policy_opts, mode, ENUMS, .def = "nearest", .names = fl_sample_mode_names,         \
               .help =                                                                            \
                   "the interpolation; from a list, one is picked at random for each operation"), \
        FL_OPT(policy_opts, fill, FILL, .def = "0",                                               \
               .help = "the color outside the image: one value, or one for each channel")

/* What the strongest magnitude does. */
typedef struct {
    double shear, translate_x, translate_y, rotate;
    double enhance;   /* how far a factor is from 1 */
    int dropped_bits; /* by posterize */
} policy_limits;

/* Gives an adjustment the policy's fill, and draws its mode. */
static fl_adjustment complete_adjustment(const policy_opts *policy, fl_adjustment_kind kind,
                                         double value, fl_rng *rng)
{
    return (fl_adjustment){
        .kind = kind, .mode = fl_rng_pick(rng, policy->mode), .value = value, .fill = policy->fill};
}

/* torchvision's 14 choices. */
static const fl_adjustment_kind choices[] = {
    FL_ADJUST_IDENTITY,     FL_ADJUST_SHEAR_X,   FL_ADJUST_SHEAR_Y,    FL_ADJUST_TRANSLATE_X,
    FL_ADJUST_TRANSLATE_Y,  FL_ADJUST_ROTATE,    FL_ADJUST_BRIGHTNESS, FL_ADJUST_SATURATION,
    FL_ADJUST_CONTRAST,     FL_ADJUST_SHARPNESS, FL_ADJUST_POSTERIZE,  FL_ADJUST_SOLARIZE,
    FL_ADJUST_AUTOCONTRAST, FL_ADJUST_EQUALIZE,
};

/* `strength` is from -1 to 1. */
static double value_at(fl_adjustment_kind kind, const policy_limits *limits, double strength)
{
    switch (kind) {
    case FL_ADJUST_SHEAR_X:
    case FL_ADJUST_SHEAR_Y:
        return limits->shear * strength;
    case FL_ADJUST_TRANSLATE_X:
        return (int)(limits->translate_x * strength);
    case FL_ADJUST_TRANSLATE_Y:
        return (int)(limits->translate_y * strength);
    case FL_ADJUST_ROTATE:
        return limits->rotate * strength;
    case FL_ADJUST_BRIGHTNESS:
    case FL_ADJUST_SATURATION:
    case FL_ADJUST_CONTRAST:
    case FL_ADJUST_SHARPNESS:
        return 1 + limits->enhance * strength;
    case FL_ADJUST_POSTERIZE:
        return 8 - rint(limits->dropped_bits * fabs(strength));
    case FL_ADJUST_SOLARIZE:
        return (float)(255 * (1 - fabs(strength))); /* a whole threshold must come out whole */
    default:
        return 0;
    }
}

/* Draws one of torchvision's choices, and its sign, at the magnitude of that bin. */
static fl_adjustment choose_at_bin(const policy_opts *policy, const policy_limits *limits, int bin,
                                   fl_rng *rng)
{
    fl_adjustment_kind kind = choices[fl_rng_int(rng, 0, FL_COUNT(choices) - 1)];
    double strength = fl_rng_sign(rng) * bin / (policy->num_magnitude_bins - 1.0);
    return complete_adjustment(policy, kind, value_at(kind, limits, strength), rng);
}

/* rand_augment */

enum { MAX_OPS = 32, TIMM_MAX_MAGNITUDE = 10 };

typedef enum { TORCHVISION, TIMM, TIMM_INCREASING } augment_rule;

static const char *const rule_names[] = {"torchvision", "timm", "timm_increasing", NULL};

typedef struct {
    policy_opts policy;
    double magnitude, magnitude_std;
    int num_ops;
    augment_rule rule;
} rand_augment_opts;

static const fl_option rand_options[] = {
    FL_OPT(rand_augment_opts, magnitude, REAL, .def = "9", .max = 1000,
           .help = "the strength: a bin's number for torchvision, or from 0 to 10 for timm"),
    FL_OPT(rand_augment_opts, num_ops, INT, .def = "2", .max = MAX_OPS,
           .help = "the number of operations to pick"),
    FL_OPT(rand_augment_opts, rule, ENUM, .def = "torchvision", .names = rule_names,
           .help = "which library's operations and magnitudes to use; timm applies each operation "
                   "with probability 0.5, and timm_increasing is its inc1"),
    FL_OPT(rand_augment_opts, magnitude_std, REAL, .def = "0", .max = 100,
           .help = "timm's mstd: the standard deviation of the noise that is added to each "
                   "operation's magnitude"),
    POLICY_OPTIONS,
    {0},
};

static fl_status rand_prepare(void *opts, fl_format *format, fl_arena *arena, fl_error *err)
{
    (void)arena;
    rand_augment_opts *o = opts;
    int most = o->rule == TORCHVISION ? o->policy.num_magnitude_bins - 1 : TIMM_MAX_MAGNITUDE;
    if (o->magnitude > most)
        return fl_fail(err, FL_ERR_VALUE, "magnitude %g is above %d, the most under rule %s",
                       o->magnitude, most, rule_names[o->rule]);
    if (o->rule == TORCHVISION && o->magnitude != trunc(o->magnitude))
        return fl_fail(err, FL_ERR_VALUE, "magnitude %g must be whole under rule torchvision",
                       o->magnitude);
    if (o->rule == TORCHVISION && o->magnitude_std > 0)
        return fl_fail(err, FL_ERR_VALUE, "magnitude_std %g needs rule timm or timm_increasing",
                       o->magnitude_std);
    return fl_fill_prepare(&o->policy.fill, format, err);
}

static fl_adjustment choose_as_torchvision(const rand_augment_opts *o, fl_size size, fl_rng *rng)
{
    const double shift = 150.0 / 331;
    policy_limits limits = {
        .shear = 0.3,
        .translate_x = shift * size.width,
        .translate_y = shift * size.height,
        .rotate = 30,
        .enhance = 0.9,
        .dropped_bits = 4,
    };
    return choose_at_bin(&o->policy, &limits, (int)o->magnitude, rng);
}

static const fl_adjustment_kind timm_choices[] = {
    FL_ADJUST_AUTOCONTRAST, FL_ADJUST_EQUALIZE,    FL_ADJUST_INVERT,       FL_ADJUST_ROTATE,
    FL_ADJUST_POSTERIZE,    FL_ADJUST_SOLARIZE,    FL_ADJUST_SOLARIZE_ADD, FL_ADJUST_SATURATION,
    FL_ADJUST_CONTRAST,     FL_ADJUST_BRIGHTNESS,  FL_ADJUST_SHARPNESS,    FL_ADJUST_SHEAR_X,
    FL_ADJUST_SHEAR_Y,      FL_ADJUST_TRANSLATE_X, FL_ADJUST_TRANSLATE_Y,
};

/* `strength` is from -1 to 1. */
static double timm_value(fl_adjustment_kind kind, bool increasing, double strength, fl_size size)
{
    double level = fabs(strength);
    switch (kind) {
    case FL_ADJUST_ROTATE:
        return 30 * strength;
    case FL_ADJUST_SHEAR_X:
    case FL_ADJUST_SHEAR_Y:
        return 0.3 * strength;
    case FL_ADJUST_TRANSLATE_X:
        return 0.45 * strength * size.width;
    case FL_ADJUST_TRANSLATE_Y:
        return 0.45 * strength * size.height;
    case FL_ADJUST_SATURATION:
    case FL_ADJUST_CONTRAST:
    case FL_ADJUST_BRIGHTNESS:
    case FL_ADJUST_SHARPNESS:
        return increasing ? 1 + 0.9 * strength : 0.1 + 1.8 * level;
    case FL_ADJUST_POSTERIZE:
        return increasing ? 4 - trunc(4 * level) : trunc(4 * level);
    case FL_ADJUST_SOLARIZE:
        return increasing ? 256 - trunc(256 * level) : trunc(256 * level);
    case FL_ADJUST_SOLARIZE_ADD:
        return trunc(110 * level);
    default:
        return 0;
    }
}

static fl_adjustment choose_as_timm(const rand_augment_opts *o, fl_size size, fl_rng *rng)
{
    if (fl_rng_chance(rng, 0.5))
        return (fl_adjustment){FL_ADJUST_IDENTITY};
    fl_adjustment_kind kind = timm_choices[fl_rng_int(rng, 0, FL_COUNT(timm_choices) - 1)];
    double magnitude = o->magnitude + o->magnitude_std * fl_rng_normal(rng);
    double strength = fl_rng_sign(rng) * fmin(fmax(magnitude / TIMM_MAX_MAGNITUDE, 0), 1);
    double value = timm_value(kind, o->rule == TIMM_INCREASING, strength, size);
    return complete_adjustment(&o->policy, kind, value, rng);
}

static fl_status rand_draw(const void *opts, fl_draw *d, fl_error *err)
{
    const rand_augment_opts *o = opts;
    fl_size size = fl_plan_size(d->plan);
    fl_adjustment chosen[MAX_OPS];
    for (int i = 0; i < o->num_ops; i++)
        chosen[i] = o->rule == TORCHVISION ? choose_as_torchvision(o, size, &d->rng)
                                           : choose_as_timm(o, size, &d->rng);
    return fl_adjust_in_turn(d, chosen, o->num_ops, err);
}

const fl_stage_def fl_stage_rand_augment = {
    .name = "rand_augment",
    .help = "Apply a few random operations at one magnitude, as torchvision's RandAugment or "
            "timm's does.",
    .role = FL_ROLE_PIXELS,
    .options = rand_options,
    .opts_size = sizeof(rand_augment_opts),
    .prepare = rand_prepare,
    .draw = rand_draw,
};

/* trivial_augment */

static const fl_option trivial_options[] = {POLICY_OPTIONS, {0}};

static fl_status trivial_prepare(void *opts, fl_format *format, fl_arena *arena, fl_error *err)
{
    (void)arena;
    return fl_fill_prepare(&((policy_opts *)opts)->fill, format, err);
}

static fl_status trivial_draw(const void *opts, fl_draw *d, fl_error *err)
{
    static const policy_limits wide = {
        .shear = 0.99,
        .translate_x = 32,
        .translate_y = 32,
        .rotate = 135,
        .enhance = 0.99,
        .dropped_bits = 6,
    };
    const policy_opts *policy = opts;
    int bin = (int)fl_rng_int(&d->rng, 0, policy->num_magnitude_bins - 1);
    fl_adjustment chosen = choose_at_bin(policy, &wide, bin, &d->rng);
    return fl_adjust_in_turn(d, &chosen, 1, err);
}

const fl_stage_def fl_stage_trivial_augment = {
    .name = "trivial_augment",
    .help = "Apply one of 14 operations at a random magnitude, as TrivialAugmentWide does.",
    .role = FL_ROLE_PIXELS,
    .options = trivial_options,
    .opts_size = sizeof(policy_opts),
    .prepare = trivial_prepare,
    .draw = trivial_draw,
};
