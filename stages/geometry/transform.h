/* Plane transforms in float64. Each takes an output pixel to its position in the input. */
#pragma once

#include "kernels/image/warp.h"

typedef struct {
    double m[3][3];
} fl_transform;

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

/* The image is transformed by `first`, and the result by `second`. */
fl_transform fl_transform_then(fl_transform first, fl_transform second);

/* In the precision of the kernels. */
fl_projection fl_transform_projection(fl_transform transform);
