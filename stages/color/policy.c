#include "stages/color/policy.h"

static const fl_adjustment_kind choices[] = {
    FL_ADJUST_IDENTITY,     FL_ADJUST_SHEAR_X,   FL_ADJUST_SHEAR_Y,    FL_ADJUST_TRANSLATE_X,
    FL_ADJUST_TRANSLATE_Y,  FL_ADJUST_ROTATE,    FL_ADJUST_BRIGHTNESS, FL_ADJUST_SATURATION,
    FL_ADJUST_CONTRAST,     FL_ADJUST_SHARPNESS, FL_ADJUST_POSTERIZE,  FL_ADJUST_SOLARIZE,
    FL_ADJUST_AUTOCONTRAST, FL_ADJUST_EQUALIZE,
};

/* `strength` is from -1 to 1. */
static double value_at(fl_adjustment_kind kind, const fl_policy_limits *limits, double strength)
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

fl_adjustment fl_policy_choose(const fl_policy *policy, const fl_policy_limits *limits, int bin,
                               fl_rng *rng)
{
    fl_adjustment_kind kind = choices[fl_rng_int(rng, 0, FL_COUNT(choices) - 1)];
    double strength = fl_rng_sign(rng) * bin / (policy->num_magnitude_bins - 1.0);
    return fl_policy_adjustment(policy, kind, value_at(kind, limits, strength), rng);
}

fl_adjustment fl_policy_adjustment(const fl_policy *policy, fl_adjustment_kind kind, double value,
                                   fl_rng *rng)
{
    return (fl_adjustment){kind, fl_rng_pick(rng, policy->mode), value, policy->fill};
}
