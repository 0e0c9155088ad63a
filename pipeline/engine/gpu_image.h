/* What both hosts of the GPU executor, the daemon and the trainer, hand to a GPU batch. */
#pragma once

#include "kernels/jpeg/coded.h"
#include "stages/format.h"
#include "stages/plan/plan.h"

/* The views of one image, as the device is to make them. */
typedef struct {
    const fl_plan *plans;
    int count;
    const fl_plan *partners[FL_MAX_INPUTS]; /* by input; NULL for those that the image lacks */
    fl_size padding[FL_MAX_VIEWS];          /* that the batch adds below and to the right */
    /* By input. One that is not NULL is decoded on the device, once for all the views. It is sound,
     * as fl_coded_check would find, and its window holds the source windows of its plans. */
    const fl_coded_image *coded[FL_MAX_INPUTS];
    /* By input. For pixels, the caller sets the rectangle, which holds the source windows of its
     * plans. For a coded image, only `data` counts: its bytes are to be copied there. */
    fl_patch staged[FL_MAX_INPUTS];
} fl_gpu_image;
