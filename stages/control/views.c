#include "stages/stage.h"

static const fl_option branch_options[] = {
    FL_OPT(fl_branch, count, INT, .def = "1", .min = 1, .max = FL_MAX_VIEWS,
           .help = "the number of views that a branch makes, each with its own random parameters"),
    {0},
};

const fl_stage_def fl_stage_views = {
    .name = "views",
    .help = "Make several augmented views of each image, as for multi-crop and contrastive "
            "learning. It takes a list of branches, each with its own `stages`. The stages after "
            "it apply to every view.",
    .role = FL_ROLE_PIXELS,
    .takes_deep_pixels = true,
    .options = (const fl_option[]){{0}},
    .branching = FL_BRANCH_ALL,
    .branch_options = branch_options,
};
