#include "stages/geometry/projection.h"

#include "stages/random/portable_math.h"

fl_transform fl_transform_affine(fl_size size, const fl_affine *affine)
{
    double slant = fl_tan_degrees(affine->shear_x), scale = affine->scale;
    double a = fl_cos_degrees(affine->angle - affine->shear_y) / fl_cos_degrees(affine->shear_y);
    double c = fl_sin_degrees(affine->angle - affine->shear_y) / fl_cos_degrees(affine->shear_y);
    double b = -a * slant - fl_sin_degrees(affine->angle);
    double d = -c * slant + fl_cos_degrees(affine->angle);

    double cx = (size.width - 1) / 2.0, cy = (size.height - 1) / 2.0;
    fl_transform inverse = {{{d / scale, -b / scale, cx}, {-c / scale, a / scale, cy}, {0, 0, 1}}};
    return fl_transform_product(
        inverse, fl_transform_shift(-cx - affine->translate_x, -cy - affine->translate_y));
}

/* Takes the corners of the unit square to `corners`. */
static fl_transform from_square(const fl_corners *corners)
{
    double x[4], y[4];
    for (int i = 0; i < 4; i++) {
        x[i] = corners->at[i][0];
        y[i] = corners->at[i][1];
    }
    double skew_x = x[0] - x[1] + x[2] - x[3], skew_y = y[0] - y[1] + y[2] - y[3];
    double g = skew_x * (y[3] - y[2]) - skew_y * (x[3] - x[2]);
    double h = skew_y * (x[1] - x[2]) - skew_x * (y[1] - y[2]);
    double w = (x[1] - x[2]) * (y[3] - y[2]) - (x[3] - x[2]) * (y[1] - y[2]);
    return (fl_transform){{{(g + w) * x[1] - w * x[0], (h + w) * x[3] - w * x[0], w * x[0]},
                           {(g + w) * y[1] - w * y[0], (h + w) * y[3] - w * y[0], w * y[0]},
                           {g, h, w}}};
}

/* Scaled so that its largest entry is 1, which keeps it within the range of float32. */
static fl_transform invert(fl_transform t)
{
    fl_transform inverse = fl_transform_adjugate(t);
    double largest = 0;
    for (int i = 0; i < 9; i++)
        largest = fmax(largest, fabs(inverse.m[i / 3][i % 3]));
    for (int i = 0; i < 9 && largest > 0; i++)
        inverse.m[i / 3][i % 3] /= largest;
    return inverse;
}

fl_transform fl_transform_perspective(fl_size size, const fl_corners *corners)
{
    if (size.width == 1 || size.height == 1) /* a line has no corners to move */
        return fl_transform_shift(0, 0);
    /* torchvision counts from the image's edge here, so pixel centres lie at halves. */
    fl_transform to_square =
        fl_transform_product(invert(from_square(corners)), fl_transform_shift(0.5, 0.5));
    fl_transform to_input = {{{size.width - 1, 0, -0.5}, {0, size.height - 1, -0.5}, {0, 0, 1}}};
    return fl_transform_product(to_input, to_square);
}
