#include "stages/stage.h"

static const fl_option branch_options[] = {
    FL_OPT(fl_branch, weight, REAL, .def = "1", .max = 1e9,
           .help = "a branch's probability is its weight divided by the sum of all the weights"),
    {0},
};

const fl_stage_def fl_stage_one_of = {
    .name = "one_of",
    .help = "Send each image through one of several branches, picked at random. It takes a list of "
            "branches, each with its own `stages`.",
    .role = FL_ROLE_PIXELS,
    .takes_deep_pixels = true,
    .options = (const fl_option[]){{0}},
    .branching = FL_BRANCH_ONE,
    .branch_options = branch_options,
};
