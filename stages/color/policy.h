/* What the automatic augmentation stages share: their options, and torchvision's 14 choices. */
#pragma once

#include "stages/color/adjustment.h"

/* The first member of each policy's options. */
typedef struct {
    int num_magnitude_bins;
    fl_ints mode, fill;
} fl_policy;

#define FL_POLICY_OPTIONS                                                                     \
    FL_OPT(fl_policy, num_magnitude_bins, INT, .def = "31", .min = 2, .max = 1000,            \
           .help = "torchvision's steps from the weakest magnitude to the strongest"),        \
        FL_OPT(fl_policy, mode, ENUMS, .def = "nearest", .names = fl_sample_mode_names,       \
               .help = "how to read between pixels, or a list to draw one from for each op"), \
        FL_OPT(fl_policy, fill, INTS, .def = "0", .max = 255,                                 \
               .help = "the colour outside the picture: one value, or one for each channel")

/* What the strongest magnitude does. */
typedef struct {
    double shear, translate_x, translate_y, rotate;
    double enhance;   /* how far a factor is from 1 */
    int dropped_bits; /* by posterize */
} fl_policy_limits;

/* Draws one of torchvision's choices, and its sign, at the magnitude of that bin. */
fl_adjustment fl_policy_choose(const fl_policy *policy, const fl_policy_limits *limits, int bin,
                               fl_rng *rng);

/* Gives an adjustment the policy's fill, and draws its mode. */
fl_adjustment fl_policy_adjustment(const fl_policy *policy, fl_adjustment_kind kind, double value,
                                   fl_rng *rng);
