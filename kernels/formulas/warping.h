/* Where one output pixel of a warp looks, and what it finds there. */
#pragma once

#include "kernels/base/image.h"
#include "kernels/formulas/sampling.h"

typedef struct {
    float x, y;
} fl_point;

/* Displacements, in pixels, at the knots of a cubic B-spline that spans the output. */
typedef struct {
    int cells;             /* along each axis */
    const fl_point *knots; /* cells + 3 rows of cells + 3; NULL for no displacement */
} fl_lattice;

/* Scales the distance from the centre by 1 + k r^2, with r in pixels. */
typedef struct {
    fl_point centre;
    float k;
} fl_lens;

/* Takes (x, y, 1) to a position, after dividing by the last row. */
typedef struct {
    float m[3][3];
} fl_projection;

/* The spline between knots b and c, at `t` from 0 to 1. */
FL_FORMULA float fl_spline(float a, float b, float c, float d, float t)
{
    float cube = (d - a) / 6 + (b - c) / 2, square = (a + c) / 2 - b;
    return ((cube * t + square) * t + (c - a) / 2) * t + (a + 4 * b + c) / 6;
}

/* The spline through four knots that lie `step` apart. */
FL_FORMULA fl_point fl_spline_point(const fl_point *knots, int step, float t)
{
    fl_point a = knots[0], b = knots[step], c = knots[2 * step], d = knots[3 * step];
    fl_point p = {fl_spline(a.x, b.x, c.x, d.x, t), fl_spline(a.y, b.y, c.y, d.y, t)};
    return p;
}

/* Pixel `index` of `length` lies `phase / length` of the way through `cell`. */
typedef struct {
    int cell, phase;
} fl_lattice_place;

FL_FORMULA fl_lattice_place fl_lattice_locate(int cells, int index, int length)
{
    int64_t scaled = (int64_t)index * cells;
    fl_lattice_place place = {(int)(scaled / length), (int)(scaled % length)};
    return place;
}

FL_FORMULA float fl_lattice_fraction(int phase, int length)
{
    return (float)phase * (1 / (float)length);
}

FL_FORMULA fl_point fl_lens_apply(const fl_lens *lens, fl_point p)
{
    float dx = p.x - lens->centre.x, dy = p.y - lens->centre.y;
    float gain = lens->k * (dx * dx + dy * dy);
    fl_point moved = {p.x + dx * gain, p.y + dy * gain};
    return moved;
}

FL_FORMULA float fl_projection_row(const float row[3], fl_point p)
{
    return row[0] * p.x + (row[1] * p.y + row[2]);
}

FL_FORMULA bool fl_projection_is_affine(const fl_projection *projection)
{
    const float *last = projection->m[2];
    return last[0] == 0 && last[1] == 0 && last[2] == 1;
}

FL_FORMULA fl_point fl_projection_apply(const fl_projection *projection, bool affine, fl_point p)
{
    float w = affine ? 1 : fl_projection_row(projection->m[2], p);
    fl_point moved = {fl_projection_row(projection->m[0], p) / w,
                      fl_projection_row(projection->m[1], p) / w};
    return moved;
}

/* Blends along row `y` of one channel of a patch whose surroundings are `fill`. */
FL_FORMULA float fl_sample_row(int count, const fl_taps_f32 *across, const fl_patch *src, int y,
                               int channel, uint8_t fill)
{
    float taps[FL_MAX_TAPS] = {0};
    for (int k = 0; k < count; k++) {
        int x = across->index[k];
        taps[k] = y == FL_OUTSIDE || x == FL_OUTSIDE ? fill : fl_patch_at(src, y, x)[channel];
    }
    return fl_blend_f32(count, across->weight, taps);
}

/* As fl_sample_plane, for one channel of such a patch. */
FL_FORMULA uint8_t fl_sample_patch(int count, const fl_taps_f32 *across, const fl_taps_f32 *down,
                                   const fl_patch *src, int channel, uint8_t fill)
{
    float rows[FL_MAX_TAPS] = {0};
    for (int j = 0; j < count; j++)
        rows[j] = fl_sample_row(count, across, src, down->index[j], channel, fill);
    return fl_round_to_uint8(fl_blend_f32(count, down->weight, rows));
}
