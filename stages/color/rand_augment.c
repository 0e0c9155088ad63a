#include "stages/color/policy.h"

enum { MAX_OPS = 32, TIMM_MAX_MAGNITUDE = 10 };

typedef enum { TORCHVISION, TIMM, TIMM_INCREASING } augment_rule;

static const char *const rule_names[] = {"torchvision", "timm", "timm_increasing", NULL};

typedef struct {
    fl_policy policy;
    double magnitude, magnitude_std;
    int num_ops;
    augment_rule rule;
} rand_augment_opts;

static const fl_option options[] = {
    FL_OPT(rand_augment_opts, magnitude, REAL, .def = "9", .max = 1000,
           .help = "the number of a bin for torchvision, and from 0 to 10 for timm"),
    FL_OPT(rand_augment_opts, num_ops, INT, .def = "2", .max = MAX_OPS,
           .help = "how many operations to draw"),
    FL_OPT(rand_augment_opts, rule, ENUM, .def = "torchvision", .names = rule_names,
           .help = "whose operations and magnitudes; timm applies each with probability 0.5, and "
                   "timm_increasing is its inc1"),
    FL_OPT(rand_augment_opts, magnitude_std, REAL, .def = "0", .max = 100,
           .help = "timm's mstd: the deviation of normal noise on each operation's magnitude"),
    FL_POLICY_OPTIONS,
    {0},
};

static fl_status prepare(void *opts, fl_format *format, fl_arena *arena, fl_error *err)
{
    (void)arena;
    const rand_augment_opts *o = opts;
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
    return fl_check_per_channel("fill", o->policy.fill.count, format, err);
}

static fl_adjustment choose_as_torchvision(const rand_augment_opts *o, fl_size size, fl_rng *rng)
{
    const double shift = 150.0 / 331;
    fl_policy_limits limits = {
        .shear = 0.3,
        .translate_x = shift * size.width,
        .translate_y = shift * size.height,
        .rotate = 30,
        .enhance = 0.9,
        .dropped_bits = 4,
    };
    return fl_policy_choose(&o->policy, &limits, (int)o->magnitude, rng);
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
    return fl_policy_adjustment(&o->policy, kind, value, rng);
}

static fl_status draw(const void *opts, fl_draw *d, fl_error *err)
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
    .options = options,
    .opts_size = sizeof(rand_augment_opts),
    .prepare = prepare,
    .draw = draw,
};
