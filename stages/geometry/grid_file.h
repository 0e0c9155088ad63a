/* A sampling grid as numpy.save writes it. */
#pragma once

#include "kernels/base/arena.h"
#include "kernels/base/buffer.h"
#include "kernels/image/warp.h"

typedef struct {
    fl_size size;
    const fl_point *points;
} fl_grid;

/* Reads float32 or float64 of shape (H, W, 2) or (1, H, W, 2), with no side over `max_side`.
 * `file` may hold anything at all. The points live in `arena`. */
fl_status fl_grid_parse(fl_bytes file, int max_side, fl_arena *arena, fl_grid *grid, fl_error *err);
