/* Projective maps of the plane, in float64. A map takes the column (x, y, 1) to a point, after
 * dividing by the last row, so all multiples of a matrix are the same map. */
#pragma once

#include "kernels/formulas/warping.h"

typedef struct {
    double m[3][3];
} fl_transform;

static inline fl_transform fl_transform_shift(double x, double y)
{
    return (fl_transform){{{1, 0, x}, {0, 1, y}, {0, 0, 1}}};
}

static inline fl_transform fl_transform_scale(double x, double y)
{
    return (fl_transform){{{x, 0, 0}, {0, y, 0}, {0, 0, 1}}};
}

/* The matrix product, which takes a point through `right` and then through `left`. */
static inline fl_transform fl_transform_product(fl_transform left, fl_transform right)
{
    fl_transform product = {0};
    for (int i = 0; i < 3; i++)
        for (int j = 0; j < 3; j++)
            for (int k = 0; k < 3; k++)
                product.m[i][j] += left.m[i][k] * right.m[k][j];
    return product;
}

/* The inverse times the determinant. Unless that is 0, it is the inverse map. */
static inline fl_transform fl_transform_adjugate(fl_transform t)
{
    fl_transform adjugate;
    for (int i = 0; i < 3; i++) {
        for (int j = 0; j < 3; j++) {
            const double *upper = t.m[(j + 1) % 3], *lower = t.m[(j + 2) % 3];
            int left = (i + 1) % 3, right = (i + 2) % 3;
            adjugate.m[i][j] = upper[left] * lower[right] - upper[right] * lower[left];
        }
    }
    return adjugate;
}

static inline double fl_transform_determinant(fl_transform t)
{
    return fl_transform_product(t, fl_transform_adjugate(t)).m[0][0];
}

/* To and from the precision of the kernels. */

static inline fl_projection fl_transform_projection(fl_transform transform)
{
    fl_projection projection;
    for (int i = 0; i < 9; i++)
        projection.m[i / 3][i % 3] = (float)transform.m[i / 3][i % 3];
    return projection;
}

static inline fl_transform fl_transform_of_projection(const fl_projection *projection)
{
    fl_transform transform;
    for (int i = 0; i < 9; i++)
        transform.m[i / 3][i % 3] = projection->m[i / 3][i % 3];
    return transform;
}
