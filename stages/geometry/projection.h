/* torchvision's affine and perspective transforms, as the projection of a warp. Each takes an
 * output pixel to its position in the input, with pixel centres at integers. Because they run
 * backwards, fl_transform_product(a, b) transforms the image by `a` and then the result by `b`. */
#pragma once

#include "stages/plan/transform.h"

/* The arguments of torchvision's `affine`. Angles are in degrees, and positive is clockwise. */
typedef struct {
    double angle, translate_x, translate_y, scale, shear_x, shear_y;
} fl_affine;

/* Four points as (x, y), clockwise from the top left. */
typedef struct {
    int at[4][2];
} fl_corners;

/* About the image's centre. */
fl_transform fl_transform_affine(fl_size size, const fl_affine *affine);

/* torchvision's `perspective`, moving the image's corners to `corners`. */
fl_transform fl_transform_perspective(fl_size size, const fl_corners *corners);
