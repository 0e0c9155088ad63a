#include "stages/color/policy.h"

static const fl_option options[] = {FL_POLICY_OPTIONS, {0}};

static fl_status prepare(void *opts, fl_format *format, fl_arena *arena, fl_error *err)
{
    (void)arena;
    return fl_check_per_channel("fill", ((fl_policy *)opts)->fill.count, format, err);
}

static fl_status draw(const void *opts, fl_draw *d, fl_error *err)
{
    static const fl_policy_limits wide = {
        .shear = 0.99,
        .translate_x = 32,
        .translate_y = 32,
        .rotate = 135,
        .enhance = 0.99,
        .dropped_bits = 6,
    };
    const fl_policy *policy = opts;
    int bin = (int)fl_rng_int(&d->rng, 0, policy->num_magnitude_bins - 1);
    fl_adjustment chosen = fl_policy_choose(policy, &wide, bin, &d->rng);
    return fl_adjust_in_turn(d, &chosen, 1, err);
}

const fl_stage_def fl_stage_trivial_augment = {
    .name = "trivial_augment",
    .help = "Apply one of 14 operations at a random magnitude, as TrivialAugmentWide does.",
    .role = FL_ROLE_PIXELS,
    .options = options,
    .opts_size = sizeof(fl_policy),
    .prepare = prepare,
    .draw = draw,
};
