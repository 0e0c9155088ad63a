/* The eight symmetries of a square: quarter turns, mirrors and the two transpositions. */
#pragma once

#include "kernels/base/image.h"
#include "kernels/kernels.h"

/* The image is transposed first, if at all, and the result is then mirrored. */
typedef struct {
    bool transposes;
    bool mirrors_x, mirrors_y;
} fl_turn;

static inline fl_size fl_turn_size(fl_turn turn, fl_size in)
{
    return turn.transposes ? (fl_size){in.width, in.height} : in;
}

/* The part of the input that becomes `window` of an output of size `out`. */
fl_rect fl_turn_source(fl_turn turn, fl_size out, fl_rect window);

void fl_turn_run(const fl_kernels *kernels, fl_turn turn, fl_size out, const fl_patch *src,
                 const fl_patch *dst);
