/* One row of a warp's grid. The loops are simple enough for the compiler to vectorise, so each
 * instruction set compiles this same text. */
#pragma once

#include "kernels/dispatch.h"

static inline void fl_positions_start(const fl_warp *warp, int y, int left, int count,
                                      float *restrict xs, float *restrict ys)
{
    if (!warp->grid) {
        for (int i = 0; i < count; i++) {
            xs[i] = (float)(left + i);
            ys[i] = (float)y;
        }
        return;
    }
    const fl_point *grid = warp->grid + (size_t)y * warp->out.width + left;
    for (int i = 0; i < count; i++) {
        xs[i] = fl_unnormalize_f32(grid[i].x, warp->in.width, warp->sampling.align_corners);
        ys[i] = fl_unnormalize_f32(grid[i].y, warp->in.height, warp->sampling.align_corners);
    }
}

/* Goes cell by cell, because the pixels of a row within one cell share four knots. */
static inline void fl_positions_displace(const fl_warp *warp, int y, int left, int count,
                                         float *restrict xs, float *restrict ys)
{
    int cells = warp->elastic.cells, side = cells + 3, width = warp->out.width;
    fl_lattice_place row = fl_lattice_locate(cells, y, warp->out.height);
    float down = fl_lattice_fraction(row.phase, warp->out.height);
    for (int done = 0, run; done < count; done += run) {
        fl_lattice_place column = fl_lattice_locate(cells, left + done, width);
        const fl_point *corner = warp->elastic.knots + row.cell * side + column.cell;
        fl_point knots[4];
        for (int k = 0; k < 4; k++)
            knots[k] = fl_spline_point(corner + k, side, down);
        run = FL_MIN((width - 1 - column.phase) / cells + 1, count - done);
        for (int i = 0; i < run; i++) {
            fl_point shift =
                fl_spline_point(knots, 1, fl_lattice_fraction(column.phase + i * cells, width));
            xs[done + i] += shift.x;
            ys[done + i] += shift.y;
        }
    }
}

static inline void fl_positions_bend(fl_lens lens, int count, float *restrict xs,
                                     float *restrict ys)
{
    for (int i = 0; i < count; i++) {
        fl_point p = fl_lens_apply(&lens, (fl_point){xs[i], ys[i]});
        xs[i] = p.x;
        ys[i] = p.y;
    }
}

FL_SPECIALIZED void fl_positions_project(fl_projection projection, bool affine, int count,
                                         float *restrict xs, float *restrict ys)
{
    for (int i = 0; i < count; i++) {
        fl_point p = fl_projection_apply(&projection, affine, (fl_point){xs[i], ys[i]});
        xs[i] = p.x;
        ys[i] = p.y;
    }
}

/* The commonest warp is only an affine map, which takes one pass. */
static inline void fl_positions_map(fl_projection projection, int y, int left, int count,
                                    float *restrict xs, float *restrict ys)
{
    for (int i = 0; i < count; i++) {
        fl_point p =
            fl_projection_apply(&projection, true, (fl_point){(float)(left + i), (float)y});
        xs[i] = p.x;
        ys[i] = p.y;
    }
}

static inline void fl_positions_find(const fl_warp *warp, int y, int left, const fl_positions *at)
{
    if (fl_warp_is_projective(warp) && fl_projection_is_affine(&warp->projection)) {
        fl_positions_map(warp->projection, y, left, at->count, at->x, at->y);
        return;
    }
    fl_positions_start(warp, y, left, at->count, at->x, at->y);
    if (warp->elastic.knots)
        fl_positions_displace(warp, y, left, at->count, at->x, at->y);
    if (warp->lens.k != 0)
        fl_positions_bend(warp->lens, at->count, at->x, at->y);
    if (fl_projection_is_affine(&warp->projection))
        fl_positions_project(warp->projection, true, at->count, at->x, at->y);
    else
        fl_positions_project(warp->projection, false, at->count, at->x, at->y);
}
