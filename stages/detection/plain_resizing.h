/* The stages of this folder are those that detectors train with. Each follows one reference, down
 * to the rounding of sizes and offsets. None of them looks at an object: boxes, keypoints and masks
 * follow the ops that they append.
 *
 * This header is for the two that follow Ultralytics. It resizes with OpenCV, so unlike the other
 * resizing stages they do not antialias unless a recipe asks. */
#pragma once

#include "stages/geometry/resizing.h"

/* The first member of such a stage's options is an fl_resizing. */
#define FL_PLAIN_RESIZING_OPTIONS                                                             \
    FL_OPT(fl_resizing, mode, ENUMS, .def = "bilinear", .names = fl_resize_mode_names,        \
           .help = "the interpolation; from a list, one is picked at random for each image"), \
        FL_OPT(fl_resizing, antialias, ENUM, .def = "false", .names = fl_antialias_names,     \
               .help = "false interpolates as OpenCV does, and true antialiases as Pillow does")
