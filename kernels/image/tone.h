/* Replaces each level of an image through a table. */
#pragma once

#include "kernels/formulas/toning.h"
#include "kernels/kernels.h"

/* The part of an image of `size` that `window` of the output depends on. */
fl_rect fl_tone_source(const fl_tone *tone, fl_size size, fl_rect window);

/* Fills `dst`. `src` holds at least the source of its rectangle, and does not overlap it. */
void fl_tone_run(const fl_kernels *kernels, const fl_tone *tone, fl_size size, const fl_patch *src,
                 const fl_patch *dst);
