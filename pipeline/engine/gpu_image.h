/* What both hosts of the GPU executor, the daemon and the trainer, hand to a GPU batch. */
#pragma once

#include "stages/plan/plan.h"

/* The views of one image, as the device is to make them. */
typedef struct {
    const fl_plan *plans;
    int count;
    const fl_plan *partners[FL_MAX_INPUTS]; /* by input; NULL for those that the image lacks */
    fl_size padding;                        /* that the batch adds below and to the right */
    /* By input. The caller sets each rectangle, which holds the source windows of its plans. */
    fl_patch staged[FL_MAX_INPUTS];
} fl_gpu_image;
